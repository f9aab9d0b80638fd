"""cuSolverDx's free traits, and the struct under a plain host compiler."""

import shutil
import subprocess

import numpy as np
import pytest

import soldx
from soldx import _cli
from soldx._codegen.public import enumerated_functions
from soldx._routines import ROUTINES

from ..support.running import BACKEND
from .test_other_builds import needs_nvcc, nvcc

PASTED = """
using Solver = decltype(Size<160, 160, 2>() + Precision<double>() + Type<type::real>()
    + Function<function::posv>() + FillMode<fill_mode::upper>() + LeadingDimension<161, 3>()
    + Arrangement<col_major, row_major>() + Block() + BlockDim<16, 8>());
using Small = decltype(Size<3>() + Type<type::complex>() + Function<function::hegst>()
    + EigType<2>() + SM<800>() + Thread());
using Ours = decltype(Size<3>() + Function<trtri>() + Diag<diag::unit>() + Thread());
"""
TRAITS = """
using namespace soldx;
template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;

static_assert(size_of_v_m<Solver> == 160 && size_of_v_n<Solver> == 160 && size_of_v_k<Solver> == 2);
static_assert(size_of<Solver>::m == 160 && size_of_v<Solver>.k == 2);
static_assert(type_of_v<Solver> == type::real && type_of<Small>::value == type::complex);
static_assert(function_of_v<Solver> == function::posv && function_of_v<Ours> == function::other);
static_assert(sm_of_v<Solver> == 900 && sm_of_v<Small> == 800);
static_assert(block_dim_of_v<Solver>.x == 16 && block_dim_of_v<Solver>.y == 8);
static_assert(same<precision_of_a_t<Solver>, double> && same<precision_of_b_t<Small>, float>);
static_assert(same<precision_of_x_t<Small>, precision_of<Small>::a_type>);
static_assert(arrangement_of_v_a<Solver> == col_major && arrangement_of_v_b<Solver> == row_major);
static_assert(arrangement_of_v_c<Solver> == col_major && arrangement_of_v<Solver>.b == row_major);
static_assert(leading_dimension_of_v_a<Solver> == 161 && leading_dimension_of_v_b<Solver> == 3);
static_assert(leading_dimension_of_v_c<Small> == 0 && leading_dimension_of_v<Small>.a == 3);
static_assert(transpose_mode_of_v<Solver> == non_trans && side_of_v<Solver> == side::left);
static_assert(fill_mode_of_v<Solver> == fill_mode::upper && diag_of_v<Ours> == diag::unit);
static_assert(eig_type_of_v<Small> == 2 && eig_type_of_v<Solver> == 1);
static_assert(is_solver<Solver>::value && is_solver_execution_v<Small> && !is_solver_v<int>);
static_assert(is_complete_solver_v<Solver> && is_complete_solver_execution<Small>::value);
static_assert(is_block<Solver>::value && !is_block_v<Small>);
static_assert(is_supported_v<Solver, 900> && !is_supported<Solver, 800>::value);
static_assert(is_supported_v<Ours, 750> && !is_supported_v<Small, 900>);
"""
HOST = """
#include <cstdio>
#include "solvers.cuh"
#include "fused.cuh"
#ifdef __device__
#error a keyword of CUDA was left defined
#endif
struct dim3 {  // as CUDA's headers may come later
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
void print(dim3 block, unsigned bytes) { std::printf("%u %u %u ", block.x, block.y, bytes); }
int main() {
  print(Solver::block_dim, Solver::shared_memory_size);
  print(Solver::suggested_block_dim, Solver::get_shared_memory_size(160, 2));
  print(Fused::block_dim, Fused::shared_memory_size);
}
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pasted.h").write_text(PASTED)
    _cli.main(["emit", str(tmp_path / "pasted.h"), "-o", str(tmp_path / "solvers.cuh")])
    return tmp_path


@pytest.mark.host
def test_a_host_compiler_reads_the_traits(folder):
    fused = soldx.fuse(lambda a: a @ a @ a).as_solver(np.ones((1, 9, 9)))
    (folder / "fused.cuh").write_text(fused.source("Fused"))
    (folder / "host.cpp").write_text(HOST + TRAITS)
    strict = "-std=c++17", "-Wall", "-Wextra", "-pedantic", "-Werror"
    subprocess.run([shutil.which("c++"), *strict, "host.cpp"], cwd=folder, check=True)
    printed = subprocess.run([folder / "a.out"], capture_output=True, check=True).stdout

    solver = _cli.parse.read([str(folder / "pasted.h")])[0].descriptor
    assert list(map(int, printed.split())) == [
        *(16, 8, solver.shared_memory_size),
        *(*solver.suggested_block_dim[:2], solver.get_shared_memory_size(160, 2)),
        *(*fused.block_dim[:2], fused.shared_memory_size),
    ]


@pytest.mark.host
@needs_nvcc
@pytest.mark.parametrize("order", [1, -1], ids=["after", "before"])
def test_a_host_compiler_takes_it_beside_cudas_headers(folder, order):
    includes = ["#include <vector_types.h>\n", '#include "solvers.cuh"\n'][::order]
    use = "dim3 block = Solver::block_dim; Small::a_cuda_data_type zero{0, 0};"
    (folder / "host.cpp").write_text("".join(includes) + use)
    nvcc(folder, "-c", "host.cpp")  # which only hands it on, with the folder of those headers


@pytest.mark.host
def test_nvrtc_has_the_same_traits(folder):
    text = (folder / "solvers.cuh").read_text() + TRAITS + "__global__ void run() {}"
    assert soldx.Kernel(text, "run").resources().spills == 0


@pytest.mark.host
def test_every_enumerated_function_is_a_routine():
    assert set(enumerated_functions()) - set(ROUTINES) == {"other"}


# In the manner of cuSolverDx's samples.
KERNEL = """
namespace cusolverdx = soldx;

template <class Solver, class T = typename Solver::a_data_type>
__device__ void factor(T* a, typename Solver::status_type* info) {
  constexpr auto m = cusolverdx::size_of_v_m<Solver>, n = cusolverdx::size_of_v_n<Solver>;
  constexpr auto order = cusolverdx::arrangement_of_v_a<Solver>;
  extern __shared__ __align__(16) cusolverdx::byte memory[];
  auto [held] = cusolverdx::shared_memory::slice<T>(memory, alignof(T));
  cusolverdx::copy_2d<Solver, m, n, order>(a, m, held, Solver::lda);
  __syncthreads();
  Solver().execute(held, info);
  cusolverdx::copy_2d<Solver, m, n, order>(held, Solver::lda, a, m);
}

extern "C" __global__ void run(double* a, int* info) { factor<Chol>(a, info); }
"""
CHOL = "Size<2, 2, 1>() + Precision<double>() + Function<potrf>() + LeadingDimension<3>() + Block()"


def test_a_kernel_for_cusolverdx_needs_only_the_namespace():
    chol = _cli.parse.parse(CHOL).descriptor
    a, info = np.array([4.0, 2, 2, 10]), np.ones(1, np.int32)
    kernel = soldx.Kernel(KERNEL, "run", solvers={"Chol": chol})
    kernel(1, chol.block_dim, (a, info), shared_mem=chol.shared_memory_size, backend=BACKEND)
    np.testing.assert_allclose([*a, *info], [2, 1, 2, 3, 0], rtol=1e-15)
