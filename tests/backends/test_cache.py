import errno
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from soldx import Function, Size
from soldx._backends import cache, cache_folder, host_compiler, nvrtc
from soldx._call.runner import program_of
from soldx._codegen import render

pytestmark = pytest.mark.host

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act for another user")

PRELUDE = f"""
import os, numpy as np
from unittest import mock
from soldx import Function, Size, _backends
from soldx._backends import cache

def load_runtime():  # from the suite's cache, as it is slow to build
    with mock.patch.dict(os.environ, SOLDX_CACHE_DIR={str(cache_folder.folder())!r}):
        _backends.cpu._runtime()

def solve():
    a = np.full((5000, 1, 1), 4, "f4")  # enough to run on several cores
    assert ((Size(1) + Function("potrf"))(a, backend="cpu").a == 2).all() and (a == 4).all()
"""


def start(script, **options):
    command = [sys.executable, "-W", "error::UserWarning", "-c", PRELUDE + textwrap.dedent(script)]
    return subprocess.Popen(command, **options)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SOLDX_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def default_folder(tmp_path, monkeypatch):
    """That of an installation."""
    monkeypatch.delenv("SOLDX_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cache_folder, "IS_CHECKOUT", False)
    return tmp_path / "soldx"


def sources(folder):
    return sorted(path.read_text() for path in folder.glob("[!.]*/source.cu"))


class Compiler:
    builds = 0

    def fetch(self, source="text", toolchain=("v1",)):
        def build():
            self.builds += 1
            return cache.Binary(source.encode() * 1000, "log", "symbol")

        found = cache.fetch("kernel", source, toolchain, build)
        assert (found.code, found.log, found.symbol) == (source.encode() * 1000, "log", "symbol")


def test_the_key_covers_source_and_toolchain(folder):
    compiler = Compiler()
    for arguments in (), (), ("other",), ("text", ["v2"]), ("other",):
        compiler.fetch(*arguments)
    assert compiler.builds == 3
    assert sources(folder) == ["other", "text", "text"]
    assert folder.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("file", ["binary", "facts.json"])
@pytest.mark.parametrize(
    "damage", [lambda p: p.unlink(), lambda p: p.write_bytes(p.read_bytes()[:9])]
)
def test_a_damaged_entry_is_rebuilt_once(folder, file, damage):
    compiler = Compiler()
    compiler.fetch()
    damage(next(folder.glob(f"*/{file}")))
    compiler.fetch()
    compiler.fetch()
    assert compiler.builds == 2 and len(list(folder.iterdir())) == 1


def test_an_unwritable_folder_warns_once_and_work_goes_on(folder):
    folder.write_text("a file is in the way")
    compiler = Compiler()
    program_of.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compiler.fetch()
        compiler.fetch()
        factor, _ = (Size(1) + Function("potrf"))(np.full((1, 1), 9, "f4"), backend="cpu")
    assert factor == 3 and compiler.builds == 1
    assert ["SOLDX_CACHE_DIR" in str(warning.message) for warning in caught] == [True]


def test_a_read_only_folder_is_still_read(folder):
    Compiler().fetch("old")
    folder.chmod(0o555)
    script = f"""
        import warnings
        os.chdir({str(folder)!r})
        cache.cache_folder.folder = cache.Path  # its parents are closed to other users
        if os.geteuid() == 0:  # whom modes do not bind
            os.setuid({NOBODY})
        fetch = lambda text: cache.fetch("kernel", text, ["v1"], lambda: cache.Binary(b"built"))
        assert fetch("old").code == b"old" * 1000
        with warnings.catch_warnings(record=True, action="always") as caught:
            assert fetch("new").code == fetch("newer").code == b"built"
        assert ["Permission denied" in str(warning.message) for warning in caught] == [True]
    """
    assert start(script).wait() == 0
    assert sources(folder) == ["old"]


def test_a_full_disk_leaves_no_half_entry(folder, monkeypatch):
    def fill_up(path, content, write=Path.write_bytes):
        write(path, content[:100])
        if len(content) > 100:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    compiler = Compiler()
    with pytest.warns(UserWarning, match="No space left"):
        compiler.fetch()
    compiler.fetch()
    assert compiler.builds == 1 and not list(folder.iterdir())


def test_eight_threads_on_a_cold_cache_compile_each_kernel_once(folder):
    built, together = [], threading.Barrier(8)

    def work(_):
        for text in map(str, range(20)):
            together.wait()
            binary = cache.Binary(text.encode())
            found = cache.fetch("k", text, [], lambda b=binary: built.append(b) or b)
            assert found.code == binary.code

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert len(built) == len(list(folder.iterdir())) == 20


def test_eight_processes_of_eight_threads_on_a_cold_cache(folder):
    script = """
        import multiprocessing
        from concurrent.futures import ThreadPoolExecutor

        def work():
            together.wait()
            with ThreadPoolExecutor(8) as pool:
                for run in [pool.submit(solve) for _ in range(8)]:
                    run.result()

        load_runtime()
        forking = multiprocessing.get_context("fork")
        together = forking.Barrier(8)
        runs = [forking.Process(target=work) for _ in range(8)]
        [run.start() for run in runs]
        assert [run.join() or run.exitcode for run in runs] == [0] * 8
    """
    assert start(script).wait() == 0
    assert len(list(folder.iterdir())) == 1


def test_a_process_killed_while_compiling_or_storing_harms_no_other(folder, tmp_path):
    (compiler := tmp_path / "c++").write_text("#!/bin/sh\n[ $1 = --version ] || kill -9 $PPID\n")
    compiler.chmod(0o755)
    compiling = start("solve()", env=os.environ | {"CXX": str(compiler), "TMPDIR": str(tmp_path)})
    storing = start("""
        cache.Path.rename = lambda *_: os.kill(os.getpid(), 9)
        cache.fetch("kernel", "text", ["v1"], lambda: cache.Binary(b"never stored"))
    """)
    assert compiling.wait() == storing.wait() == -signal.SIGKILL
    (left,) = folder.iterdir()
    Compiler().fetch()
    assert left.exists()  # for all that is known, it is in use
    os.utime(left, (0, time.time() - 2 * cache_folder.ABANDONED_SECONDS))
    assert start("load_runtime(); solve()").wait() == 0
    assert not left.exists() and len(sources(folder)) == 2


def test_a_fork_after_use_and_while_another_thread_compiles(folder):
    script = """
        import signal, threading

        def slowly():
            begun.set()
            forked.wait()
            return cache.Binary(b"code")

        load_runtime()
        solve()
        begun, forked = threading.Event(), threading.Event()
        threading.Thread(target=cache.fetch, args=("k", "text", [], slowly)).start()
        begun.wait()
        if os.fork() == 0:
            signal.alarm(120)  # a deadlock fails, and does not hang
            solve()
            found = cache.fetch("k", "text", [], lambda: cache.Binary(b"code"))
            os._exit(found.code != b"code")
        forked.set()
        assert os.wait()[1] == 0
        solve()
    """
    assert start(script).wait() == 0


def test_an_upgraded_host_compiler_builds_anew(folder, tmp_path, monkeypatch):
    real = shutil.which("c++") or shutil.which("g++") or shutil.which("clang++")
    monkeypatch.setenv("CXX", str(compiler := tmp_path / "c++"))
    source = 'extern "C" __attribute__((visibility("default"))) int by() { return RELEASE; }'
    for release in 1, 2:
        compiler.write_text(
            f'#!/bin/sh\n[ $1 = --version ] && echo {release} || {real} -DRELEASE={release} "$@"\n'
        )
        compiler.chmod(0o755)
        host_compiler._find.cache_clear()  # as in a new process
        assert host_compiler.load_library(source, "by", []).by() == release


def test_even_a_patch_release_of_nvrtc_builds_anew(folder, monkeypatch):
    pytest.importorskip("cupy_backends")
    major, minor, patch = map(int, nvrtc.version().split("."))
    assert (major, minor) == nvrtc._binding().getVersion()
    for release in patch, patch, patch + 1:
        monkeypatch.setattr(nvrtc, "version", lambda r=release: f"{major}.{minor}.{r}")
        nvrtc.compile_kernel("__global__ void idle() {}", "idle", "sm_90")
    assert len(sources(folder)) == 2


def test_the_default_cache_is_closed_to_others_and_distrusts_what_was_open(default_folder):
    compiler = Compiler()
    compiler.fetch()
    (entry,) = default_folder.iterdir()
    for folders, builds in ([], 1), ([default_folder], 1), ([default_folder, entry], 2):
        for opened in folders:
            opened.chmod(0o777)
        compiler.fetch()
        assert compiler.builds == builds
        assert default_folder.stat().st_mode & 0o777 == entry.stat().st_mode & 0o777 == 0o700


@needs_root
def test_another_users_entry_is_not_run(default_folder):
    compiler = Compiler()
    compiler.fetch()
    os.chown(entry := next(default_folder.iterdir()), NOBODY, NOBODY)
    compiler.fetch()
    assert compiler.builds == 2 and entry.stat().st_uid == 0


@needs_root
def test_another_users_folder_is_neither_read_nor_written(default_folder):
    compiler = Compiler()
    compiler.fetch()
    os.chown(default_folder, NOBODY, NOBODY)
    with pytest.warns(UserWarning, match="belongs to another user"):
        compiler.fetch()
    compiler.fetch("other")
    assert compiler.builds == 3 and sources(default_folder) == ["text"]


@needs_root
def test_another_users_checkout_gives_way_to_the_users_own_folder(default_folder, monkeypatch):
    (local := default_folder.with_name("generated_cache")).mkdir()
    monkeypatch.setattr(cache_folder, "IS_CHECKOUT", True)
    monkeypatch.setattr(cache_folder, "TEMPLATES", local.with_name("templates"))
    assert cache_folder.folder() == local
    os.chown(local, NOBODY, NOBODY)
    assert cache_folder.folder() == default_folder


def test_a_chosen_folder_keeps_its_modes(folder):
    folder.mkdir()
    folder.chmod(0o775)
    Compiler().fetch()
    assert folder.stat().st_mode & 0o777 == 0o775


def test_the_cache_stays_under_its_size_and_keeps_what_is_used(folder, monkeypatch):
    monkeypatch.setenv("SOLDX_CACHE_SIZE", "20 kB")
    favourite = Compiler()
    favourite.fetch("ab")
    (folder / "notes.txt").write_text("mine")
    for number in range(10, 50):
        for entry in cache_folder.entries(folder):  # time passes, whatever the clock's grain
            os.utime(entry.path, (0, entry.used - 10))
        favourite.fetch("ab")
        Compiler().fetch(str(number))
        assert sum(path.stat().st_size for path in folder.glob("*/*")) <= 20 * 1024
    assert favourite.builds == 1 and (folder / "notes.txt").exists()
    assert sources(folder) == [*map(str, range(42, 50)), "ab"]


def test_a_kernel_larger_than_the_cache_still_comes_back(folder, monkeypatch):
    monkeypatch.setenv("SOLDX_CACHE_SIZE", "0")
    Compiler().fetch()
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    "text, size", [("", 2 << 30), ("123", 123), ("1.5g", 3 << 29), (" 500 MiB", 500 << 20)]
)
def test_sizes_are_read(monkeypatch, text, size):
    monkeypatch.setenv("SOLDX_CACHE_SIZE", text)
    assert cache_folder.limit() == size


@pytest.mark.parametrize("text", ["-1", "lots", "1,5G"])
def test_a_bad_size_is_refused(folder, monkeypatch, text):
    monkeypatch.setenv("SOLDX_CACHE_SIZE", text)
    with pytest.raises(ValueError, match="SOLDX_CACHE_SIZE must be a size"):
        Compiler().fetch()


def test_clearing_removes_only_entries(folder, tmp_path):
    Compiler().fetch()
    outside, lookalike = tmp_path / "outside", folder / f"backup-{'0' * 32}"
    kept = [folder / "README.md", folder / "project/binary", outside / "binary"]
    kept += [lookalike / "binary", lookalike / "thesis.tex", folder / ".partial-mine/binary"]
    for path in kept:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
        os.utime(path.parent, (0, 0))
    (folder / f"link-{'0' * 32}").symlink_to(outside)
    assert len(cache_folder.clear(folder)) == 1
    assert not sources(folder) and all(path.exists() for path in kept)


def test_a_warm_call_touches_neither_jinja_nor_the_disk(monkeypatch):
    (Size(2) + Function("potrf"))(np.ones((3, 2, 2), "f4"))
    monkeypatch.delattr(cache, "fetch")
    monkeypatch.delattr(render, "_environment")
    assert (Size(2) + Function("potrf"))(np.ones((5, 2, 2), "f4")).info.tolist() == [2] * 5
