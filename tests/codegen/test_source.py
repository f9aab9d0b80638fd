"""`source()` and `Kernel`: the C++ that users see."""

import re

import numpy as np
import pytest

from soldx import (
    SM,
    Arrangement,
    BatchesPerBlock,
    Block,
    BlockDim,
    BlocksPerCluster,
    Cluster,
    CompileError,
    DescriptorError,
    Function,
    Kernel,
    LeadingDimension,
    Precision,
    Size,
    Thread,
    Type,
)
from soldx._codegen import headers
from soldx._system.templates import TEMPLATES

from ..references.cholesky import definite
from ..support import matrices as mx
from ..support.embedding import kernel_text
from ..support.running import BACKEND, by_columns, fetched, placed

CHOL = Size(32) + Precision("f64") + Function("potrf") + Block(BlockDim(128))
POSV = (
    Size(5, 5, 2)
    + Type("complex")
    + Function("posv")
    + Arrangement("col_major", "row_major")
    + LeadingDimension(6, 3)
    + Block(BlockDim(8, 4, 2), BatchesPerBlock(3))
)
CLUSTER = Size(70) + Function("potrf") + Cluster(BlocksPerCluster(3), BlockDim(64))
IN_PLACE = 'extern "C" __global__ void run(double* a, int* info) { Chol::execute(a, info); }'

TRAITS = f"""
static_assert(S::m_size == 5 && S::n_size == 5 && S::k_size == 2 && S::sm == 900);
static_assert(S::is_block_execution && !S::is_thread_execution && !S::is_cluster_execution);
static_assert(S::type == soldx::type::complex && S::fill_mode == soldx::fill_mode::lower);
static_assert(S::a_arrangement == soldx::col_major && S::b_arrangement == soldx::row_major);
static_assert(S::lda == 6 && S::ldb == 3 && S::default_ldb == 2);
static_assert(S::a_size == 30 && S::b_size == 15);
static_assert(S::block_dim.x == 8 && S::block_dim.z == 2 && S::max_threads_per_block == 64);
static_assert(S::batches_per_block == 3 && S::workspace_size == 0);
static_assert(S::suggested_block_dim.x == {POSV.suggested_block_dim[0]});
static_assert(S::shared_memory_size == {POSV.shared_memory_size});
static_assert(S::get_shared_memory_size() == S::shared_memory_size);
static_assert(S::get_shared_memory_size(7, 5) == {POSV.get_shared_memory_size(7, 5)});
static_assert(sizeof(S::a_data_type) == 8 && sizeof(S::b_cuda_data_type) == 8);
static_assert(sizeof(S::a_precision) == 4 && sizeof(S::status_type) == 4);
static_assert(soldx::make_shared_storage_calculator().add(4, 3).add(16, 8, 5).get() == 56);
"""

HELPERS = """
struct Pair { float re, im; };

__global__ void solve(S::a_data_type* a, S::b_data_type* b, int* info) {
  SOLDX_SKIP_IF_NOT_APPLICABLE_SM(S);
  using T = S::a_data_type;
  constexpr int batches = S::batches_per_block;
  extern __shared__ __align__(16) soldx::byte memory[];
  auto [as, bs] = soldx::shared_memory::slice<T, T>(memory, 16, S::a_size * batches, alignof(T));
  soldx::copy_2d<S, 5, 5, S::a_arrangement, batches>(a, 5, as, S::lda);
  soldx::copy_2d<64, 5, 2, soldx::row_major, batches>(b, 2, bs, S::ldb);
  __syncthreads();
  S::execute(reinterpret_cast<Pair*>(as), reinterpret_cast<float2*>(bs), S::ldb, info);
  soldx::copy_2d<S, 5, 2, S::b_arrangement, batches>(bs, S::ldb, b, 2);
}
"""


def test_traits_and_helpers(rng):
    a, b = definite(rng, 3, 5, np.complex64), mx.gaussian(rng, (3, 5, 2), np.complex64)
    x, info = placed(b), placed(np.full(3, -1, np.int32))
    kernel = Kernel(TRAITS + HELPERS, "solve", solvers={"S": POSV})
    arguments = placed(by_columns(a)), x, info
    kernel(1, POSV.block_dim, arguments, shared_mem=POSV.shared_memory_size, backend=BACKEND)
    assert not fetched(info).any()
    mx.assert_solves(mx.wide(a), fetched(x), b)


def test_operands_may_stay_in_global_memory(rng):
    a = definite(rng, 1, 32, np.float64)[0]
    work, info = a.copy(), np.full(1, -1, np.int32)
    Kernel(IN_PLACE, "run", {"Chol": CHOL})((1,), (128,), (work, info), backend=BACKEND)
    np.testing.assert_allclose(np.triu(work).T, np.linalg.cholesky(a), atol=1e-13)
    assert info == 0


def test_scalars_and_aliased_views_reach_the_kernel():
    text = """__global__ void fill(float* even, float* odd, int count, float x, double y) {
      if (threadIdx.x < count) even[2 * threadIdx.x] = x, odd[2 * threadIdx.x] = y;
    }"""
    both = np.zeros(8, np.float32)
    Kernel(text, "fill")(1, 32, (both[::2], both[1::2], 3, np.float32(5), 7.0), backend=BACKEND)
    assert both.tolist() == [5, 7, 5, 7, 5, 7, 0, 0]


@pytest.mark.host
def test_texts_concatenate_even_across_releases(monkeypatch):
    ours = CHOL.source("Old") + CHOL.source("Twin") + POSV.source("Other")
    read = headers.read
    monkeypatch.setattr(headers, "read", lambda name: read(name) + "// a later release\n")
    calls = "Old::execute(a, i); Twin::execute(a, 33, i); New::execute(a, i);"
    text = ours + CHOL.source("New") + f"__global__ void k(double* a, int* i) {{ {calls} }}"
    assert "#include" not in text
    assert Kernel(text, "k").resources(750).registers > 0


@pytest.mark.host
@pytest.mark.parametrize("sm", [750, 800, 900, 1000, 1200])
def test_one_text_builds_for_every_architecture(sm):
    blocked = Size(80, 80, 9) + Precision("f64") + Function("posv") + Block(BlockDim(128))
    assert blocked.plan.schedule.name == "blocked"
    used = Kernel(kernel_text(blocked), "embedded", {"S": blocked}).resources(sm)
    assert used.static_shared_memory <= 4096


@pytest.mark.host
def test_a_small_problem_under_thread_stays_in_registers():
    solver = Size(6) + Function("posv") + Thread()
    assert Kernel(kernel_text(solver), "embedded", {"S": solver}).resources().stack == 0


@pytest.mark.host
def test_a_kernel_for_another_architecture_is_skipped():
    text = IN_PLACE.replace("{ ", "{ SOLDX_SKIP_IF_NOT_APPLICABLE_SM(Chol); ")
    kernel = Kernel(text, "run", {"Chol": CHOL + SM(800)})
    assert kernel.resources(900).registers < 8 < kernel.resources(800).registers


@pytest.mark.host
def test_resources_of_the_headline_kernel():
    used = CHOL.resources()
    assert 0 < used.registers <= 255 and used.spills == 0


@pytest.mark.parametrize("name", ["", "9lives", "a b", "x;int y", "struct", "soldx", "Ünï"])
def test_a_name_must_be_an_identifier(name):
    with pytest.raises(ValueError, match="identifier"):
        CHOL.source(name)
    with pytest.raises(ValueError, match="identifier"):
        Kernel("", name)


@pytest.mark.host
def test_a_solver_may_be_named_like_one_of_its_arguments():
    assert (
        Kernel(IN_PLACE.replace("Chol", "problem"), "run", {"problem": CHOL}).resources().registers
    )


def test_source_needs_an_execution():
    with pytest.raises(DescriptorError, match="execution operator"):
        (Size(3) + Function("potrf")).source("S")


def test_errors_point_at_the_users_line():
    kernel = Kernel("\n__global__ void run() {\n  mistake();\n}", "run", {"Chol": CHOL})
    with pytest.raises(CompileError, match=r"run\.cu[(:]3.*mistake"):
        kernel(1, 128, (), backend=BACKEND)
    with pytest.raises(CompileError, match=r"run\.cu\(3\).*mistake"):
        kernel.resources()


def test_launches_that_a_solver_was_not_built_for():
    kernel, arguments = Kernel(IN_PLACE, "run", {"Chol": CHOL}), (np.eye(32), np.zeros(1, "i4"))
    with pytest.raises(ValueError, match=r"built for \(128, 1, 1\)"):
        kernel(1, (64, 2), arguments)
    with pytest.raises(ValueError, match="shared_mem is 300000"):
        kernel(1, 128, arguments, shared_mem=300_000)
    with pytest.raises(ValueError, match="grid must be"):
        kernel(0, 128, arguments)
    with pytest.raises(ValueError, match="clusters of 3"):
        Kernel("", "run", {"C": CLUSTER})(4, 64, ())
    with pytest.raises(ValueError, match="clusters of 4"):
        Kernel("", "run", blocks_per_cluster=4)(6, 64, ())
    with pytest.raises(DescriptorError, match="the solvers have 3"):
        Kernel("", "run", {"C": CLUSTER}, blocks_per_cluster=2)
    with pytest.raises(DescriptorError, match="same block_dim"):
        Kernel("", "run", {"Chol": CHOL, "S": POSV})


@pytest.mark.host
def test_no_header_has_a_generic_lambda():
    """Some releases of NVRTC take one for a host function, where the one at hand may not."""
    generic = re.compile(r"\[[&=\w, ]*\]\s*\([^()]*\bauto\b")
    assert generic.search("[&](int i, const auto& x) {")
    assert not [p.name for p in TEMPLATES.glob("*/*.cuh") if generic.search(p.read_text())]
