"""Reflectors, rotations and interchanges: LAPACK's recipe, run-time arguments and hard cases."""

import numpy as np
import pytest

from soldx import (
    BatchesPerBlock,
    Block,
    DescriptorError,
    Direct,
    Function,
    Pivot,
    Side,
    Size,
    Storev,
    Thread,
    TransposeMode,
    Type,
)

from ..references import REFERENCES
from ..references.elementary import interchanged
from ..references.unitary import assert_near, factored, reflectors
from ..support import matrices as mx
from ..support.embedding import execute
from ..support.grid import describe
from ..support.running import BACKEND, fetched, one_of_each_schedule, placed, run


@pytest.mark.parametrize(
    ("suffix", "dtype"), [("qr", np.float32), ("lq", np.complex128), ("ql", np.float64)]
)
def test_lapack_recipe(rng, suffix, dtype):
    """LAPACK factors. Q is then unitary, rebuilds A, and is what applying the reflectors does."""
    order, count = 10, 5
    tall = [mx.lapack_matrix(rng, kind, order, count, dtype) for kind in mx.SHARED_TYPES]
    tall = np.array([*tall, np.triu(tall[1]), np.tril(tall[1])])
    turned = mx.adjoint if suffix == "lq" else np.asarray  # LQ is QR of the adjoint
    stored, tau = map(np.array, zip(*(factored(suffix, a) for a in turned(tall)), strict=True))

    square = np.full((len(tall), order, order), np.nan, dtype)
    square[..., np.s_[-count:] if suffix == "ql" else np.s_[:count]] = turned(stored)
    (q,) = run(describe(f"ung{suffix}", (order, order, count), dtype), turned(square), tau)
    q = mx.wide(q)
    r = np.tril(stored, count - order) if suffix == "ql" else np.triu(turned(stored))
    mx.assert_small(np.eye(order) - mx.adjoint(q) @ q, order, dtype)
    mx.assert_small(r - mx.adjoint(turned(q)) @ tall, order * mx.norm(mx.wide(tall)), dtype)

    c = mx.gaussian(rng, square.shape, dtype)
    for side, transpose in ("left", "transposed"), ("right", "conj_transposed"):
        solver = describe(
            f"unm{suffix}", (order, order, count), dtype, Side(side), TransposeMode(transpose)
        )
        expected = mx.applied(q, transpose) @ c if side == "left" else c @ mx.applied(q, transpose)
        assert_near(run(solver, stored, tau, c).c, expected, order)


def test_block_reflector_is_the_product_of_its_reflectors(rng):
    dtype, options = np.complex64, (Direct("backward"), Storev("row_wise"))
    v, tau = reflectors(rng, 2, 9, 4, dtype, row_wise=True, backward=True)
    tau[1, 2] = 0
    c = mx.gaussian(rng, (2, 9, 3), dtype)
    (t,) = run(describe("larft", (9, 9, 4), dtype, *options), v, tau)
    (found,) = run(describe("larfb", (9, 3, 4), dtype, *options), v, t, c)
    for i in range(4):
        x = np.nan_to_num(v[:, i]).conj()
        x[:, 5 + i] = 1
        (c,) = run(describe("larf", (9, 3), dtype), x, tau[:, i], c)
    assert_near(found, c, 9)


def test_a_zero_tau_hides_its_reflector(rng):
    solver = describe("unmqr", (7, 6, 5), np.float32)
    v, tau = np.full((2, 7, 5), np.nan, np.float32), np.zeros((2, 5), np.float32)
    c = mx.gaussian(rng, (2, 7, 6), np.float32)
    c[0, 3, 2] = np.inf
    for plan in one_of_each_schedule(solver):
        assert mx.same_bits(run(solver, v, tau, c, plan=plan).c, c)


def test_a_bad_problem_leaves_its_neighbours_alone(rng):
    solver = describe("ungqr", (7, 6, 5), np.float32)
    a, tau = REFERENCES["ungqr"].make(solver._spec, rng, 5)
    clean = run(solver, a, tau).a
    a[2, 4, 1] = np.nan
    found = run(solver, a, tau).a
    assert np.isnan(found[2]).any()
    assert mx.same_bits(np.delete(found, 2, 0), np.delete(clean, 2, 0))


@pytest.mark.parametrize("execution", [Thread(), Block()], ids=repr)
def test_larfg_over_the_exponent_range(execution):
    scales = np.float32([1, 2.0**125, 2.0**-140])
    alpha = np.float32([*3 * scales, -3, 0, 0, 1])
    x = np.float32([*([4 * s, 0] for s in scales), [0, 0], [0, 0], [np.inf, 1e-40], [np.nan, 0]])
    beta, v, tau = run(Size(3) + Function("larfg") + execution, alpha, x)
    np.testing.assert_allclose(beta[:5], [*-5 * scales, -3, 0], rtol=1e-6)
    np.testing.assert_allclose(tau[:5], [1.6, 1.6, 1.6, 0, 0], rtol=1e-6)
    np.testing.assert_allclose(v[:5], [[0.5, 0]] * 3 + [[0, 0]] * 2, rtol=1e-6)
    assert not np.isfinite(beta[5:]).any()


def test_larfg_makes_a_lone_complex_alpha_real():
    solver = describe("larfg", (1,), np.complex128)
    beta, _, tau = run(solver, np.array([3 + 4j, 2]), np.empty((2, 0), complex))
    np.testing.assert_allclose([beta, tau], [[-5, 2], [1.6 + 0.8j, 0]])


def test_identity_rotations_do_not_spread_nan():
    a = np.float32([[1, np.nan], [np.inf, 2], [3, 4]])
    solver = Size(3, 2) + Function("lasr")
    assert mx.same_bits(run(solver, np.ones(2, np.float32), np.zeros(2, np.float32), a).a, a)


@pytest.mark.parametrize(
    ("name", "size", "execution"),
    [
        ("larf", (5, 3), Thread()),
        ("larf", (5, 3), Block(BatchesPerBlock(2))),
        ("lacgv", (5,), Block()),
    ],
    ids=str,
)
def test_negative_increment(rng, name, size, execution):
    solver, reference = describe(name, size, np.complex64, execution), REFERENCES[name]
    inputs = reference.make(solver._spec, rng, 4)
    reference.verify(solver._spec, inputs, execute(solver, *inputs, inc=-2))


SWAP = Size(6, 4) + Function("laswp")


def swap_inputs(rng, length):
    return mx.gaussian(rng, (4, 6, 4), np.float32), rng.integers(1, 7, (4, length), np.int32)


@pytest.mark.parametrize(
    ("k1", "k2", "incx", "length"),
    [
        (1, 3, 1, 3),
        (2, 5, -1, 6),
        (2, 6, 3, 14),
        (3, 5, -2, 20),
        (4, 4, 1, 4),
        (1, 6, 0, 6),
        (1, 1, 1, 1),
    ],
)
def test_laswp_ranges(rng, k1, k2, incx, length):
    a, ipiv = swap_inputs(rng, length)
    found = run(SWAP, a, ipiv, k1=k1, k2=k2, incx=incx).a
    assert mx.same_bits(found, interchanged(a, ipiv, k1, k2, incx))


def test_laswp_in_execute(rng):
    a, ipiv = swap_inputs(rng, 11)
    found = execute(SWAP + Block(BatchesPerBlock(2)), a, ipiv, extra_ld=1, k1=2, k2=5, incx=-3).a
    assert mx.same_bits(found, interchanged(a, ipiv, 2, 5, -3))


def test_laswp_with_shared_strided_pivots(rng):
    a, ipiv = swap_inputs(rng, 12)
    found = SWAP(placed(a), placed(ipiv)[0, ::-2], backend=BACKEND).a
    assert mx.same_bits(fetched(found), interchanged(a, ipiv[[0] * 4, ::-2], 1, 6, 1))


def test_a_pivot_that_names_no_row_spoils_its_problem_in_laswp(rng):
    a, ipiv = swap_inputs(rng, 6)[0][0], np.int32([np.arange(1, 7)] * 7)
    np.fill_diagonal(ipiv, [0, -1, 7, 2**31 - 1, -(2**31), 7])
    found = run(SWAP, a, ipiv).a
    assert np.isnan(found[:6]).all() and mx.same_bits(found[6], a)
    assert mx.same_bits(run(SWAP, a, ipiv, k1=2, k2=5).a[5], a)


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ({"k1": 0}, ValueError, "count from 1"),
        ({"k1": 4, "k2": 3}, ValueError, "k1 <= k2"),
        ({"k2": 7}, ValueError, "k2=7"),
        ({"incx": -2}, ValueError, "ipiv needs 11 elements, but it has 6"),
        ({"incx": 2**31, "k2": 1}, ValueError, "32 bits"),
        ({"k1": 1.0}, TypeError, "must be an integer"),
        ({"k1": True}, TypeError, "must be an integer"),
        ({"k3": 1}, TypeError, "unexpected argument 'k3'"),
    ],
)
def test_bad_values_are_refused_before_any_write(rng, values, error, message):
    a, ipiv = swap_inputs(rng, 6)
    target = placed(a)
    with pytest.raises(error, match=message):
        SWAP(target, placed(ipiv), overwrite=True, backend=BACKEND, **values)
    assert mx.same_bits(fetched(target), a)


@pytest.mark.parametrize(
    ("size", "name", "extra", "message"),
    [
        ((4, 5, 2), "ungqr", (), "m >= n >= k"),
        ((5, 4, 2), "orgl2", (), "n >= m >= k"),
        ((4, 9, 5), "unmqr", (Side("left"),), "more reflectors"),
        ((9, 4, 5), "larfb", (Side("right"),), "more reflectors"),
        ((5, 3), "larft", (), "one length"),
        ((4,), "ormqr", (Type("complex"),), "only real"),
        ((4,), "lacgv", (Type("real"),), "only complex"),
        ((4,), "larf", (Pivot("top"),), "applies to lasr"),
    ],
)
def test_refusals(size, name, extra, message):
    with pytest.raises(DescriptorError, match=message):
        sum(extra, Size(*size) + Function(name))


def test_side_may_come_after_a_size_that_needs_it():
    solver = Size(4, 9, 5) + Function("unmqr")
    assert (solver + Side("right")).lda == 9
    with pytest.raises(DescriptorError, match="more reflectors"):
        solver.lda  # noqa: B018


def test_lacgv_asks_for_its_type():
    with pytest.raises(DescriptorError, match=r"needs Type\('complex'\)"):
        (Size(3) + Function("lacgv"))(np.ones(3, np.complex64))


def test_traits_of_the_auxiliary_options():
    plain = Size(4) + Function("lasr")
    assert (plain.direct, plain.storev, plain.pivot) == ("forward", "column_wise", "variable")
    stated = plain + Direct("Backward") + Pivot("TOP") + Thread()
    assert (stated.direct, stated.pivot) == ("backward", "top")
    assert "pivot = ::soldx::pivot::top" in stated.source("S")
