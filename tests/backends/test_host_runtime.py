"""Launches on the host: stopping them, their faults, their cores, forks and unloading."""

import gc
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np
import pytest

import soldx
from soldx import BackendError, Kernel, LaunchError
from soldx._backends import cpu, host_compiler
from soldx._backends.arguments import Arguments
from soldx._call import runner

pytestmark = pytest.mark.host

# Each mode runs until x[1] is set, and counts its turns in x[0].
ENDLESS = """__global__ void run(volatile long long* x, int mode) {
  while (!x[1]) {
    x[0] = x[0] + 1;
    if (mode == 1) __syncthreads();
    if (mode == 2) printf("%s", "");
    if (mode == 3) x[2] = pow(1.5, 1. / x[0]);
  }
  x[2] = 7;
}"""


def run_script(script, **keywords):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    return subprocess.run(command, capture_output=True, text=True, timeout=100, **keywords)


@pytest.fixture
def ctrl_c_when():
    """Has Ctrl-C's handler run once `condition()` holds."""

    def arm(condition):
        def look(number, frame):
            if condition():
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
                signal.default_int_handler(number, frame)

        signal.signal(signal.SIGVTALRM, look)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01, 0.01)

    yield arm
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, signal.SIG_IGN)


@pytest.mark.parametrize("cluster", [None, 2])
@pytest.mark.parametrize("mode", range(4))
def test_ctrl_c_stops_every_thread_of_an_endless_kernel(ctrl_c_when, mode, cluster):
    kernel, x = Kernel(ENDLESS, "run", blocks_per_cluster=cluster), np.zeros(3, np.int64)
    ctrl_c_when(lambda: x[0])
    with pytest.raises(KeyboardInterrupt):
        kernel(8, 32, (x, mode), backend="cpu")
    turns = x[0]
    time.sleep(0.02)
    assert x[0] == turns
    x[1] = 1
    kernel(8, 32, (x, mode), backend="cpu")
    assert x[2] == 7


@pytest.mark.parametrize("backend", ["cpu", "emulate"])
def test_ctrl_c_stops_one_long_loop(ctrl_c_when, backend):
    logistic = soldx.fuse(lambda x, n: soldx.loop(n, lambda i, s: 3.9 * s * (1 - s), x))
    x = np.array(0.5)
    assert logistic(x, 1, backend=backend) == 3.9 / 4
    began = time.process_time()
    ctrl_c_when(lambda: time.process_time() > began + 0.1)
    with pytest.raises(KeyboardInterrupt):
        logistic(x, 10**12, backend=backend)
    assert logistic(x, 1, backend=backend) == 3.9 / 4


def test_a_handler_that_does_not_raise_lets_the_launch_finish(ctrl_c_when):
    x = np.zeros(3, np.int64)
    ctrl_c_when(lambda: x.put(1, x[0]))
    Kernel(ENDLESS, "run")(2, 32, (x, 0), backend="cpu")
    assert x[2] == 7


@pytest.mark.skipif(cpu.usable_cores() < 2, reason="there is one core")
def test_two_long_threads_of_one_block_get_two_cores():
    text = """__global__ void run(volatile int* x) {
      x[threadIdx.x] = 1;
      for (long long i = 0; i < 20'000'000'000 && !x[1 - threadIdx.x]; ++i) {}
      x[2 + threadIdx.x] = x[1 - threadIdx.x];
    }"""
    x = np.zeros(4, np.int32)
    packed = Arguments([x.ctypes.data])
    cpu.Program(text, "run", independent=True).launch((1, 1, 1), (2, 1, 1), 0, packed.address)
    assert x.all()


FAULTS = """
__device__ int deep(int n) { return n ? deep(n - 1) + 1 : 0; }
template <int N>
__device__ int large(int i) { volatile double a[N * N]; a[i] = 1; return a[i]; }
__global__ void run(int* x, int fault) {
  if (blockIdx.x < 3) return;
  if (fault == 0) *x = large<360>(*x);
  if (fault == 1) *x = large<5000>(*x);
  if (fault == 2) *x = deep(1 << 30);
  if (fault == 3) *x = *static_cast<volatile int*>(nullptr);
  if (fault == 4) *x = large<256>(*x);
}"""


@pytest.mark.parametrize("fault", range(4))
def test_a_fault_is_an_error_and_the_next_launch_works(fault):
    kernel, x = Kernel(FAULTS, "run"), np.zeros(1, np.int32)
    message = "illegal memory access at address 0x0" if fault == 3 else "local variables need more"
    with pytest.raises(LaunchError, match=f"{message}.*in block 3"):
        kernel(6, 2, (x, fault), backend="cpu")
    kernel(4, 1, (x, 4), backend="cpu")
    assert x == 1


def test_a_thread_that_outlives_the_main_one_and_a_forked_child_can_build_and_launch(tmp_path):
    wrapper = tmp_path / "slow"
    wrapper.write_text(
        f'#!/bin/sh\nif grep -qs awaited soldx.cpp; then touch "{tmp_path}/began"\n'
        f'while [ ! -e "{tmp_path}/forked" ]; do sleep 0.02; done; fi\n'
        f'exec {host_compiler._find(None, None)[0][0]} "$@"\n'
    )
    wrapper.chmod(0o755)
    script = f"""
        import os, sys, threading, time
        import numpy as np
        import soldx
        from soldx._system.compile_pool import builders

        def count(comment):
            x = np.zeros(1, np.int32)
            text = "__global__ void run(int* x) {{ atomicAdd(x, 1); }}  // " + comment
            soldx.Kernel(text, "run")(200, 32, (x,), backend="cpu")
            os.write(1, b"%d " % x[0])  # in one piece, since two processes write at once

        count("")
        new = "awaited {tmp_path} {time.time()}"
        (compiling := threading.Thread(target=count, args=(new,))).start()
        while not os.path.exists("began"):
            time.sleep(0.02)
        if not os.fork():
            open("forked", "w").close()
            sys.exit(count(new))
        os.wait(), compiling.join()

        def late():
            threading.main_thread().join()
            with builders() as pool:
                pool.submit(count, "").result()

        threading.Thread(target=late).start()
    """
    root = str(Path(soldx.__file__).parent.parent)
    run = run_script(script, cwd=tmp_path, env=os.environ | {"CXX": "./slow", "PYTHONPATH": root})
    assert run.stdout.split() == ["6400"] * 4, run.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_library_is_unloaded_with_the_last_program_that_uses_it():
    def is_mapped():
        gc.collect()
        return "/to_unload-" in Path("/proc/self/maps").read_text()

    text = "__global__ void to_unload(int* x) { extern __shared__ int s[]; *x += s[0] = 1; }"
    first, second, x = Kernel(text, "to_unload"), Kernel(text, "to_unload"), np.zeros(1, np.int32)
    first(1, 1, (x,), shared_mem=4, backend="cpu")
    second(1, 1, (x,), shared_mem=4, backend="cpu")
    del first
    assert is_mapped()
    second(1, 1, (x,), shared_mem=4, backend="cpu")
    del second
    assert not is_mapped()
    Kernel(text, "to_unload")(1, 1, (x,), shared_mem=4, backend="cpu")
    assert x == 4


@pytest.mark.parametrize(
    ("compiler", "message"),
    [
        ("false", "CXX is 'false', which fails"),
        ("true", "true cannot build a library"),
        ("absent", "CXX is 'absent', which was not found"),
        ("'g++", "which is not a command"),
        ("./text", "CXX is './text', which is not executable"),
        ("./script", "script cannot be run"),
        ("sh wrapper -no-such-flag", "(?s)cannot build a library.*no-such-flag"),
        (" ", None),
        ("./wrapper", None),
        ("sh wrapper", None),
        ("./with space", None),
    ],
)
def test_cxx_works_or_is_blamed(compiler, message, tmp_path, monkeypatch):
    real = host_compiler._find(None, None)[0][0]
    wrapper = f'#!/bin/sh\ncase "$*" in *--version) echo "$0 $*";; *) exec {real} "$@";; esac'
    for name, text in {"wrapper": wrapper, "with space": wrapper, "script": "g++"}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "text").write_text(wrapper)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CXX", compiler)
    monkeypatch.setenv("SOLDX_CACHE_DIR", str(tmp_path / "cache"))
    host_compiler._find.cache_clear()
    source = 'extern "C" __attribute__((visibility("default"))) int five() { return 5; }'
    if message is None:
        assert host_compiler.load_library(source, "five", []).five() == 5
    else:
        with pytest.raises(BackendError, match=message):
            host_compiler.load_library(source, "five", [])


def test_windows_is_told_what_it_lacks(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(BackendError, match=r"Windows lacks.*WSL"):
        host_compiler._find.__wrapped__(None, None)


def test_a_call_builds_its_kernels_at_its_own_priority(monkeypatch):
    monkeypatch.setattr(runner, "program_of", lambda kernel, device: os.nice(0))
    assert set(runner._programs({"one", "another"}, 0).values()) == {os.nice(0)}
