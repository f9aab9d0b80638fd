"""What the grid leaves out of gemm, herk and syrk: alpha, beta and the second TransposeMode."""

import functools
import itertools

import numpy as np
import pytest

from soldx import Arrangement, Block, BlockDim, FillMode, Kernel, Thread, TransposeMode
from soldx._plan.candidates import candidates

from ..references.products import make, verify
from ..support import grid
from ..support import matrices as mx
from ..support.embedding import execute, kernel_text
from ..support.running import BACKEND, FULL, by_columns, request_of, run

MODES = ("non_transposed", "transposed", "conj_transposed")
SMALL = grid.describe("gemm", (3, 2, 4), np.float32)


def plan_of(solver, name, is_staged, **parameters):
    return next(
        plan
        for plan in candidates(request_of(solver))
        if plan.schedule.name == name
        and (len(plan.stages) == len(solver._spec.arguments)) == is_staged
        and parameters.items() <= dict(plan.schedule.parameters).items()
    )


def scales(solver):
    """Pairs of alpha and beta, with every case that BLAS treats apart."""
    unit = 1 - 2j if solver.type == "complex" and solver.function != "herk" else 1
    return itertools.product((0, 1, -0.75 * unit), (0, 1, 1.5 * unit))


def check_scales(solver, call, batch):
    spec = solver._spec
    for alpha, beta in scales(solver):
        inputs = make(spec, grid.rng_for(solver), batch, alpha, beta)
        result = call(*inputs, alpha=alpha, beta=beta)
        if (alpha, beta) == (0, 1):
            assert mx.same_bits(result.c, inputs[-1])
        else:
            verify(spec, inputs, result, alpha, beta)


def case(name, size, dtype, modes, fill, *how, **parameters):
    triangle = [FillMode(fill)] if fill else []
    solver = grid.describe(name, size, dtype, TransposeMode(*modes), *triangle)
    plan = plan_of(solver, *how, **parameters)
    return pytest.param(solver, plan, id=f"{plan.label} {solver}")


N, T, C = MODES
CASES = [
    case("gemm", (5, 3, 4), np.complex64, (C, T), None, "general", True, team=32),
    case("gemm", (5, 3, 35), np.complex128, (N, C), None, "outer_products", False, p=2, d=4),
    case("gemm", (70, 37, 6), np.float32, (T, T), None, "outer_products", True, q=4, team=64),
    case("gemm", (35, 19, 21), np.complex64, (C, C), None, "blocked", False, team=64),
    case("herk", (13, 13, 5), np.complex64, (C,), "upper", "outer_products", True, p=4, q=2),
    case("herk", (35, 35, 9), np.complex128, (T,), "lower", "blocked", False, team=64),
    case("syrk", (37, 37, 3), np.complex64, (C,), "upper", "outer_products", False, team=64),
]


@pytest.mark.parametrize(("solver", "plan"), CASES)
def test_alpha_and_beta(solver, plan):
    """What a zero leaves unread holds NaN."""
    check_scales(solver, functools.partial(run, solver, plan=plan), plan.problems + 1)


def random_cases():
    random = np.random.default_rng(5)
    for _ in range(300 if FULL else 4):
        name = random.choice(["gemm", "gemm", "herk", "syrk"])
        m, n, k = np.exp(random.uniform(0, 4.4, 3)).astype(int)
        a, b = random.choice(MODES, 2)
        if name == "gemm":
            size, options = (m, n, k), [TransposeMode(a, b)]
        else:
            size, options = (
                (m, m, k),
                [TransposeMode(a), FillMode(random.choice(["lower", "upper"]))],
            )
        solver = grid.describe(name, size, random.choice(mx.DTYPES), *options)
        yield pytest.param(solver, id=str(solver))


@pytest.mark.parametrize("solver", list(random_cases()))
def test_any_plan_at_any_size(solver):
    random = grid.rng_for(solver)
    by_rows, overwrite = (bool(choice) for choice in random.integers(0, 2, 2))
    plan = random.choice(candidates(request_of(solver, by_rows)))

    def call(*inputs, **values):
        laid = inputs if by_rows else map(by_columns, inputs)
        return run(solver, *laid, plan=plan, overwrite=overwrite, **values)

    check_scales(solver, call, plan.problems + 1)


def test_a_beta_of_one_keeps_a_complex_infinity(rng):
    solver, plan = CASES[1].values
    a, b, c = make(solver._spec, rng, plan.problems + 1, beta=1)
    c[0, 0, 0] = np.inf
    (result,) = run(solver, a, b, c, plan=plan, beta=1)
    assert result[0, 0, 0].real == np.inf and np.isfinite(result[0, 0, 0].imag)


def test_a_matrix_times_a_batch_of_vectors(rng):
    a, x = mx.gaussian(rng, (7, 5), np.float64), mx.gaussian(rng, (9, 5), np.float64)
    (y,) = run(grid.describe("gemm", (7, 1, 5), np.float64), a, x, np.ones(7), alpha=2, beta=-1)
    np.testing.assert_allclose(y, 2 * x @ a.T - 1, atol=1e-13)


def test_execute_takes_real_scales_in_blas_order():
    solver = grid.describe("herk", (6, 6, 20), np.complex64, TransposeMode(C), Block(BlockDim(64)))
    inputs = make(solver._spec, grid.rng_for(solver), 2, -2, 0.5)
    verify(solver._spec, inputs, execute(solver, *inputs, extra_ld=1, alpha=-2, beta=0.5), -2, 0.5)


def test_execute_takes_a_complex_scale_of_any_type(rng):
    text = """
    static_assert(S::transpose == soldx::transpose::non_transposed);
    static_assert(S::transpose_b == soldx::transpose::conj_transposed);
    __global__ void run(double2* a, double2* b, double2* c, double2 given) {
      S::execute(given, a, b, 0, c);
      S::execute(soldx::complex<double>(0, 1), a, 4, b, 0.5, c, 2);
      S::execute({2, -1}, a, b, 4, 1, c);
      S::execute(0, (double2*)nullptr, 4, (double2*)nullptr, 4, given, c, 2);
    }"""
    operators = TransposeMode(N, C), Arrangement("row_major"), Thread()
    solver = grid.describe("gemm", (3, 2, 4), np.complex128, *operators)
    a, b, c = (x[0] for x in make(solver._spec, rng, 1))
    Kernel(text, "run", {"S": solver})(1, 1, (a, b, c, 3 + 1j), backend=BACKEND)
    scale = ((3 + 1j) / 2 + 1j + (2 - 1j)) * (3 + 1j)
    np.testing.assert_allclose(c, scale * a @ b.conj().T, atol=1e-13)


@pytest.mark.parametrize(
    ("solver", "values", "message"),
    [
        (SMALL, {"alpha": 1j}, "alpha must be real, not 1j"),
        (SMALL, {"beta": np.ones(3)}, "beta must be real"),
        (grid.describe("herk", (3,), np.complex64), {"beta": 1j}, "beta must be real"),
        (grid.describe("syrk", (3,), np.complex64), {"alpha": "1"}, "alpha must be a number"),
    ],
)
def test_refused_scales(rng, solver, values, message):
    with pytest.raises(TypeError, match=message):
        solver(*make(solver._spec, rng, 1), **values)


def test_the_result_may_not_be_a_factor():
    a = np.ones((3, 3), np.float32)
    with pytest.raises(ValueError, match="overlaps"):
        grid.describe("gemm", (3, 3, 3), np.float32)(a, a.copy(), a, overwrite=True)


@pytest.mark.host
def test_a_small_product_under_thread_stays_in_registers():
    solver = grid.describe("gemm", (5, 4, 6), np.float64, TransposeMode(T), Thread())
    assert Kernel(kernel_text(solver, beta=2), "embedded", {"S": solver}).resources().stack == 0


@pytest.mark.host
@pytest.mark.parametrize("name", ["gemm", "herk"])
def test_double_precision_goes_to_the_tensor_cores(name):
    solver = grid.describe(name, (96, 96, 96), np.float64)
    assert solver.plan.schedule.tag.endswith("true>") and solver.resources().stack == 0
