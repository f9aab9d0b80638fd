"""`source()` in other people's builds: nvcc, CuPy, PyTorch and Numba."""

import re
import runpy
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from soldx import Block, BlockDim, Function, Kernel, Precision, Size, Thread, Type
from soldx._backends import nvrtc

from ..support import grid
from ..support.embedding import kernel_text
from ..support.running import FULL
from .test_source import CLUSTER, HELPERS, POSV, TRAITS

EXAMPLES = Path(__file__).parents[2] / "examples"
IN_WHEEL = Path(sysconfig.get_path("purelib"), "nvidia/cu13/bin")  # of nvidia-cuda-nvcc
NVCC = shutil.which("nvcc") or shutil.which("nvcc", path=IN_WHEEL)
STRICT = ("-std=c++17", "-Werror", "all-warnings", "-Xcompiler", "-Wall,-Wextra,-Werror")

needs_nvcc = pytest.mark.skipif(not NVCC, reason="needs nvcc")


def nvcc(folder, *arguments, target="sm_90"):
    command = [NVCC, *STRICT, f"-arch={target}", *arguments]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (built.returncode, built.stdout + built.stderr) == (0, "")


def embedded(solver, name):
    """A struct and a kernel that calls it, with names of their own."""
    kernel = re.sub(r"\bS\b", name, kernel_text(solver)).replace("embedded", f"run_{name}")
    return f"{solver.source(name)}{kernel}\n"


def every_routine():
    """Under FULL, the text of every routine, real and complex."""
    for name in grid.distinct_routines() if FULL else []:
        size = grid.describe_any(name)._spec
        dtypes = grid.dtypes_of(name)
        solvers = (
            grid.describe(name, (size.m, size.n, size.k), dtype, execution)
            for dtype, execution in ((dtypes[0], Thread()), (dtypes[-1], Block()))
        )
        texts = (embedded(s, f"S{i}") for i, s in enumerate(solvers) if s.is_supported())
        yield pytest.param("".join(texts), id=name)


GEMM = Size(5, 4, 3) + Type("complex") + Function("gemm") + Thread()
MIXED = POSV.source("S") + TRAITS + HELPERS + embedded(CLUSTER, "C") + embedded(GEMM, "G")


@pytest.mark.host
@needs_nvcc
@pytest.mark.parametrize("text", [pytest.param(MIXED, id="mixed"), *every_routine()])
def test_nvcc_takes_it_without_a_warning(tmp_path, text):
    (tmp_path / "user.cu").write_text(text)
    nvcc(tmp_path, "-c", "user.cu")


FIRST = """
#include <cstdio>
#include "potrf.cuh"
#include "potrf.cuh"
int solved_elsewhere(double* a, double* b, int* info);

__global__ void factor(double* a, int* info) { Potrf::execute(a, info); }

int main(int count, char**) {
  std::printf("%d\\n", Potrf::m_size);
  if (count == 1) return 0;

  struct Data { double a[4], again[4], b[2]; int info[2]; }* data;
  if (cudaMallocManaged(&data, sizeof *data) != cudaSuccess) return 1;
  *data = {{4, 2, 2, 10}, {4, 2, 2, 10}, {8, 22}, {-1, -1}};
  factor<<<1, Potrf::block_dim>>>(data->a, data->info);
  if (solved_elsewhere(data->again, data->b, data->info + 1) != cudaSuccess) return 2;
  std::printf("%.6f %.6f %.6f ", data->a[0], data->a[1], data->a[3]);
  std::printf("%.6f %.6f %d %d\\n", data->b[0], data->b[1], data->info[0], data->info[1]);
}
"""
SECOND = """
#include "potrs.cuh"
#include "potrf.cuh"

__global__ void solve(double* a, double* b, int* info) {
  Potrf::execute(a, info);
  Potrs::execute(a, b);
}

int solved_elsewhere(double* a, double* b, int* info) {
  solve<<<1, Potrs::block_dim>>>(a, b, info);
  return cudaDeviceSynchronize();
}
"""


def linked_program(folder, flags, target="sm_90"):
    """Two translation units that share one solver, and meet the public helpers in either order."""
    for name in "potrf", "potrs":
        solver = Size(2) + Precision("f64") + Function(name) + Block(BlockDim(32))
        (folder / f"{name}.cuh").write_text(f"#pragma once\n{solver.source(name.title())}")
    (folder / "first.cu").write_text(FIRST)
    (folder / "second.cu").write_text(SECOND)
    libraries = f"-L{Path(NVCC).parent.parent / 'lib'}"  # where the wheel has them
    nvcc(folder, *flags, libraries, "first.cu", "second.cu", "-o", "program", target=target)
    return folder / "program"


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.host
@needs_nvcc
@pytest.mark.parametrize("flags", [["-rdc=true"], *[[]] * FULL], ids=str)
def test_two_translation_units_link(tmp_path, flags):
    """With relocatable device code, the device's symbols meet as well as the host's."""
    assert output_of(linked_program(tmp_path, flags)) == "2\n"


@pytest.mark.gpu
@needs_nvcc
@pytest.mark.parametrize("flags", [["-rdc=true"], []], ids=str)
def test_two_translation_units_run(tmp_path, flags):
    printed = output_of(linked_program(tmp_path, flags, "native"), "on the GPU")
    assert np.array(printed.split(), float).tolist() == [2, 2, 1, 3, 1, 2, 0, 0]


def compile_as_cupy_does(text, name):
    """RawKernel itself needs a driver."""
    headers = Path(pytest.importorskip("cupy").__file__).parent / "_core/include"
    folders = [headers, *(headers / "cupy/_cccl" / name for name in ("thrust", "libcudacxx"))]
    flags = [
        *(f"-I{folder}" for folder in folders),
        "-ftz=true",
        "--device-as-default-execution-space",
    ]
    binary = nvrtc.compile_kernel(text, name, "sm_90", flags)
    assert "warning" not in binary.log and nvrtc.resources(binary).registers > 0


CUPY_SCALES = """
__global__ void run(complex<float>* a, complex<float>* b, complex<float>* c) {
  G::execute(conj(a[0]), a, b, complex<float>(0, 1), c);
}
"""


@pytest.mark.host
@pytest.mark.parametrize("text", [pytest.param("", id="gemm"), *every_routine()])
def test_it_builds_beside_cupys_complex_type(text):
    header = "#include <cupy/complex.cuh>\n"
    compile_as_cupy_does(header + text + GEMM.source("G") + CUPY_SCALES, "run")


@pytest.mark.host
def test_the_cupy_example_compiles():
    compile_as_cupy_does(runpy.run_path(str(EXAMPLES / "gpu/cupy_raw_kernel.py"))["CODE"], "run")


@pytest.mark.host
def test_the_pytorch_example_compiles():
    pytest.importorskip("torch")
    text = runpy.run_path(str(EXAMPLES / "gpu/torch_kernel.py"))["CODE"]
    assert Kernel(text, "run").resources().registers > 0


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("example", "library"),
    [("cupy_raw_kernel", "cupy"), ("torch_kernel", "torch"), ("numba_kernel", "numba_cuda")],
)
def test_examples_for_other_libraries(example, library, capsys, monkeypatch):
    module = pytest.importorskip(library)
    if library == "torch" and not module.cuda.is_available():
        pytest.skip("needs PyTorch's CUDA build")
    if library == "numba_cuda" and not hasattr(np, "row_stack"):
        # Up to 0.30 at least, it fails on any kernel without this alias, which NumPy 2.5 dropped.
        monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)
    runpy.run_path(str(EXAMPLES / f"gpu/{example}.py"), run_name="__main__")
    assert "differ from" in capsys.readouterr().out


@pytest.mark.host
@pytest.mark.parametrize(
    "example",
    [
        "blocked_cholesky",
        "cluster_cholesky_by_hand",
        "cluster_tall_qr",
        "regularised_least_squares",
    ],
)
def test_examples_of_several_solvers_compile_without_spills(example):
    found = runpy.run_path(str(EXAMPLES / f"{example}.py")).values()
    used = [kernel.resources() for kernel in found if isinstance(kernel, Kernel)]
    assert used and all(u.registers > 0 and u.spills == 0 for u in used)
