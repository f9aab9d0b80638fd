"""What one-sided Jacobi finds hard. The tests of gesvd itself reach these schedules too."""

import numpy as np
import pytest
import scipy.linalg

from soldx import BatchesPerBlock, Block, BlockDim, Kernel, Thread
from soldx._backends import nvrtc
from soldx._codegen.batched import Access, Layout, batched_source, kernel_name
from soldx._plan.candidates import candidates
from soldx._plan.embedding import Embedding

from ..references import svd as reference
from ..support import matrices as mx
from ..support.embedding import execute, kernel_text
from ..support.running import FULL, request_of, run
from .test_svd import dense_types, gesvd

F32, F64, C64, C128 = mx.DTYPES
NO, ALL, SOME, OVER = "no_vectors", "all_vectors", "some_vectors", "overwrite_vectors"


def jacobi_plans(solver):
    """The most promising for each method and grid."""
    plans = reversed(candidates(request_of(solver)))
    return {p.schedule.label: p for p in plans if p.schedule.name.startswith("jacobi")}


def cases(*chosen):
    """The named plan of each; in the full suite, all its Jacobi plans."""
    return pytest.mark.parametrize(
        ("solver", "plan"),
        [
            pytest.param(solver, jacobi_plans(solver)[label], id=f"{label} {solver}")
            for solver, named in chosen
            for label in (jacobi_plans(solver) if FULL else [named])
        ],
    )


SQUARE = (
    (gesvd(7, 7, F32, ALL), "jacobi_recovered(p=1, q=1)"),
    (gesvd(7, 7, F64, ALL), "jacobi(p=2, q=2)"),
)
# Between them, each way for U and V to be found and stored, and for the columns to meet.
EVERY_PATH = cases(
    *SQUARE,
    (gesvd(9, 6, C64, ALL, OVER), "jacobi_recovered(p=2, q=2)"),
    (gesvd(7, 12, C128, SOME, OVER), "jacobi_recovered(p=2, q=2)"),
    (gesvd(11, 11, C64, NO, OVER), "jacobi(p=1, q=2)"),
    (gesvd(70, 5, F32, NO, ALL), "jacobi_recovered(p=4, q=1)"),
    (gesvd(6, 10, F64, NO, ALL), "jacobi(p=1, q=4)"),
    (gesvd(29, 29, F32, ALL), "jacobi_recovered(p=1, q=8)"),
    (gesvd(35, 33, C128, SOME), "jacobi_recovered(p=4, q=32)"),
    (gesvd(9, 9, F64, ALL), "jacobi_recovered(p=1, q=5)"),
    (gesvd(17, 17, F32, ALL), "jacobi_recovered(p=1, q=9)"),
    (gesvd(12, 11, C64, SOME), "jacobi(p=2, q=3, dealt=1)"),
    (gesvd(22, 5, F64, ALL), "jacobi_recovered(p=4, q=3, dealt=1)"),
    (gesvd(22, 22, F64, ALL), "jacobi_recovered(p=4, q=4, dealt=1)"),
    (gesvd(37, 37, F32, ALL), "jacobi_recovered(p=8, q=4, dealt=1)"),
    (gesvd(35, 35, C128, ALL), "jacobi_recovered(p=4, q=9, dealt=1)"),
)


def awkward_types(rng, m, n, dtype):
    """Columns that vanish, that are rounding errors alone, or that are nearly of one length."""
    count, eps = min(m, n), mx.eps(dtype)
    left, right = (mx.orthonormal(rng, rows, count, dtype) for rows in (m, n))
    steps, normal = np.arange(count), mx.gaussian(rng, (m, n), dtype)
    spectra = [
        *(1.0 * (steps < rank) for rank in (1, count // 2, count - 1)),
        *(1 + gap * steps for gap in (eps, eps**0.75, eps**0.5, eps**0.25)),
        np.geomspace(1, eps**2, count),
    ]
    kahan = 0.8 ** np.arange(m)[:, None] * (np.eye(m, n) - 0.6 * np.triu(np.ones((m, n)), 1))
    matrices = [
        *(left * values @ mx.adjoint(right) for values in spectra),
        normal * np.geomspace(1, eps**3, m)[:, None],
        normal * (np.arange(m) % 2)[:, None],
        normal * (np.arange(n) % 2),
        normal[:, np.arange(n) // 2],
        rng.integers(-1, 2, (m, n)) * (rng.random((m, n)) < 2 / count),
        scipy.linalg.hilbert(max(m, n))[:m, :n],
        kahan,
    ]
    return np.stack(matrices).astype(dtype)


@EVERY_PATH
def test_hard_matrices(rng, solver, plan):
    shape = solver.m_size, solver.n_size, solver.dtype
    a = np.concatenate([dense_types(rng, *shape), awkward_types(rng, *shape)])
    reference.assert_gesvd(solver._spec, a, run(solver, a, plan=plan))


@EVERY_PATH
def test_bits_do_not_depend_on_how_long_the_neighbours_take(rng, solver, plan):
    m, n = solver.m_size, solver.n_size
    signed_zeros = -np.eye(m, n) * (1 + np.arange(n) % 2)
    quick = np.stack([signed_zeros, np.ones((m, n)), mx.gaussian(rng, (m, n), solver.dtype)])
    slow = awkward_types(rng, m, n, solver.dtype)[[1, 7, 8]]
    slow[0, 0, 0] = np.inf
    mixed = np.stack([slow, quick], axis=1).reshape(-1, m, n).astype(solver.dtype)
    together = run(solver, mixed, plan=plan)
    assert list(together.info) == [min(m, n), 0, 0, 0, 0, 0] and np.isnan(together.s[0]).all()
    delivered = [argument.name for argument in solver._spec.arguments if argument.is_delivered]
    for place in 1, 3, 5:
        alone = run(solver, mixed[place : place + 1], plan=plan)
        for name in delivered:
            assert mx.same_bits(getattr(alone, name)[0], getattr(together, name)[place])


@cases(*SQUARE)
def test_diagonal_matrices_are_only_sorted(solver, plan):
    diagonal, order = np.array([2, 0, -4, 2, 1, 0, 8]), [6, 2, 0, 3, 4, 1, 5]
    limits = np.finfo(solver.dtype)
    scales = np.array([1, limits.smallest_subnormal, 2.0 ** (limits.maxexp - 4)], solver.dtype)
    a = (scales[:, None, None] * np.diag(diagonal)).astype(solver.dtype)
    result = run(solver, a, plan=plan)
    assert np.array_equal(result.s, scales[:, None] * np.abs(diagonal[order]))
    for vectors in result.u, mx.adjoint(result.vt):
        assert np.abs(np.abs(vectors) - np.eye(7)[:, order])[..., :5].max() <= 4 * limits.eps
    reference.assert_gesvd(solver._spec, a, result)


def test_execute_with_a_warp_that_is_partly_empty(rng):
    solver = gesvd(12, 12, F32, OVER, SOME) + Block(BlockDim(64), BatchesPerBlock(5))
    assert Embedding(solver._spec, solver._spec.architecture).plan.schedule.name.startswith(
        "jacobi"
    )
    a = awkward_types(rng, 12, 12, F32)
    reference.assert_gesvd(solver._spec, a, execute(solver, a))


@pytest.mark.host
def test_one_threads_operands_stay_in_registers():
    solver = gesvd(3, 3, F32, ALL) + Thread()
    assert Kernel(kernel_text(solver), "embedded", {"S": solver}).resources(900).stack == 0


@pytest.mark.host
@pytest.mark.parametrize("order", [8, 16, 32] if FULL else [16])
@pytest.mark.parametrize("dtype", mx.DTYPES if FULL else [F64])
def test_the_first_choice_does_not_spill(order, dtype):
    solver = gesvd(order, order, dtype, ALL)
    spec, plan = solver._spec, candidates(request_of(solver, by_rows=False))[0]
    assert plan.schedule.name.startswith("jacobi")
    source = batched_source(spec, plan, (Access(Layout()),) * len(spec.arguments))
    assert nvrtc.resources(nvrtc.compile_kernel(source, kernel_name(spec), "sm_90")).stack == 0
