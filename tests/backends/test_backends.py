"""The stand-in for CUDA, and what is said when a backend's tools are missing."""

import gc
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest

from soldx import (
    BackendError,
    BatchesPerBlock,
    Block,
    BlockDim,
    CompileError,
    Function,
    Kernel,
    LaunchError,
    Precision,
    Size,
)
from soldx._architectures import of_device
from soldx._backends import cpu, cuda

from ..support.running import BACKEND

REVERSE = """__global__ void run(int* x) {
  __shared__ int line[64];
  line[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = line[63 - threadIdx.x];
}"""


def launch(text, *, backend="cpu", threads=64, size=64, **keywords):
    x = np.arange(size, dtype=np.int32) + 1
    Kernel(text, "run")(1, threads, (x,), backend=backend, **keywords)
    return x.tolist()


def test_collectives_behave_as_on_a_gpu():
    text = """__global__ void run(int* x) {
      const int t = threadIdx.x, v = t + 1;
      x[t] = __shfl_sync(~0u, v, 9, 8);
      x[64 + t] = __shfl_xor_sync(~0u, v, 5);
      x[128 + t] = __shfl_up_sync(~0u, v, 2, 16);
      x[192 + t] = __shfl_down_sync(~0u, v, 3);
      x[256 + t] = __popc(__ballot_sync(~0u, t < 40)) + 100 * __all_sync(~0u, t < 40);
      x[320 + t] = __syncthreads_count(t % 4 == 0);
      if (t % 32 < 4) x[384 + t] = __shfl_sync(0xf, v, 3);
      atomicAdd(x + 448, v);
    }"""
    found, t = np.array(launch(text, backend=BACKEND, size=512)).reshape(8, 64), np.arange(64)
    expected = [
        t // 8 * 8 + 2,
        (t ^ 5) + 1,
        np.where(t % 16 < 2, t, t - 2) + 1,
        np.where(t % 32 > 28, t, t + 3) + 1,
        np.where(t < 32, 132, 8),
        np.full(64, 16),
        np.where(t % 32 < 4, t // 32 * 32 + 4, 385 + t),
    ]
    np.testing.assert_array_equal(found[:7], expected)
    assert found[7, 0] == 449 + 64 * 65 // 2


def test_a_launch_that_is_worth_optimising_gives_the_same_bits(rng):
    chol = Size(5) + Precision("f64") + Function("potrf") + Block(BlockDim(128), BatchesPerBlock(1))
    a = rng.random((cpu._FIBRES_WORTH_OPTIMISING // 128, 5, 5)) + 5 * np.eye(5)
    few, many = chol(a[:3], backend="cpu"), chol(a, backend="cpu")
    assert not many.info.any()
    assert many.a[:3].tobytes() == few.a.tobytes()


def test_a_missing_barrier_gives_a_wrong_answer_that_the_seed_repeats(monkeypatch):
    right, racy = list(range(64, 0, -1)), REVERSE.replace("__syncthreads();", "")
    racy = racy.replace(
        "x[threadIdx.x] = line[63 - threadIdx.x];", "x[threadIdx.x] = atomicAdd(x + 64, 1);"
    )
    assert launch(REVERSE) == right
    assert launch(REVERSE.replace("__syncthreads();", "")) != right
    order = launch(racy, size=65)
    assert launch(racy, size=65) == order
    monkeypatch.setenv("SOLDX_SEED", "5")
    assert launch(racy, size=65) != order


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("if (threadIdx.x < 10) __syncthreads();", "divergent barrier: 10 of 64.*run.cu:2"),
        (
            "if (threadIdx.x < 10) __syncthreads();\nelse __syncthreads();",
            r"both at run.cu:\d and at run.cu:\d",
        ),
        ("if (threadIdx.x % 2) __syncwarp();\n__syncthreads();", "divergent barrier"),
        ("__syncwarp(1);", "missing from its own mask at run.cu:2"),
        ("extern __shared__ int s[]; s[threadIdx.x] = 0;", "past the 128 bytes"),
        ("__trap();", r"__trap\(\) was called at run.cu:2"),
    ],
)
def test_misbehaviour_is_named(body, message):
    with pytest.raises(LaunchError, match=message):
        launch(f"__global__ void run(int* x) {{\n{body}\n}}", shared_mem=128)
    assert launch(REVERSE)[0] == 64


def test_cuda_outside_the_subset_is_named():
    with pytest.raises(CompileError, match=r"(?s)only the part of CUDA.*__nanosleep"):
        launch("__global__ void run(int*) { __nanosleep(1); }")


def test_arguments_are_checked_on_the_cpu():
    kernel = Kernel("__global__ void run(int* x, float y) {}", "run")
    with pytest.raises(TypeError, match="takes 2 arguments, but got 1"):
        kernel(1, 1, (np.zeros(1, "i4"),), backend="cpu")
    with pytest.raises(TypeError, match=r"argument 1.*4 bytes, but got float64"):
        kernel(1, 1, (np.zeros(1, "i4"), 1.0), backend="cpu")


def test_the_portable_context_switch(monkeypatch):
    portable = cpu._build_runtime("-DSOLDX_CPU_PORTABLE")
    monkeypatch.setattr(cpu, "_runtime", lambda: portable)
    assert launch(REVERSE) == list(range(64, 0, -1))


def test_an_unlisted_gpu_takes_the_nearest_lower_entry():
    found = of_device(1010, 1234)
    assert (found.target, found.shared_bytes, found.fast_fp64) == ("sm_101", 1234, True)


def test_no_compiler(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(BackendError, match=r"apt install g\+\+"):
        launch(REVERSE)


@pytest.mark.skipif(cuda.is_available(), reason="there is a GPU")
def test_no_gpu():
    with pytest.raises(BackendError, match=r"cuda1[23].*backend='cpu'"):
        (Size(2) + Function("potrf"))(np.eye(2, dtype="f4"), backend="cuda")


def test_no_cupy():
    script = """
import sys
sys.modules["cupy"] = sys.modules["cupy_backends"] = None
import numpy as np
from soldx import *
chol = Size(2) + Precision("f64") + Function("potrf")
assert chol(4 * np.eye(2)).a[1, 1] == 2
chol.resources()
"""
    environment = {k: v for k, v in os.environ.items() if k != "SOLDX_BACKEND"}
    run = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=environment
    )
    assert "BackendError: compiling for a GPU needs CuPy" in run.stderr
    assert "pip install '.[cuda1" in run.stderr


@pytest.mark.gpu
def test_a_kernel_is_loaded_once_and_stays_loaded():
    text = 'extern "C" __global__ void nothing() {}'
    first = weakref.ref(cuda.load(text, "nothing"))
    gc.collect()
    assert first() is cuda.load(text, "nothing")
