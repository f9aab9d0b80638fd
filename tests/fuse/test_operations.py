"""Each operation against NumPy. One function holds many, since each function is one compilation."""

import itertools

import numpy as np
import pytest

import soldx
from soldx._fuse.ir.ufuncs import FORMULAS

from .support import assert_same, check, run

TEAMS = pytest.mark.parametrize("team", [1, 4, 64])

_REALS = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, 7.25, 1e-3, -1e30, 1e-40, np.inf, -np.inf, np.nan]
_SAMPLES = {
    "bool": [False, True],
    "int8": [0, 1, -1, 5, -7, 127, -128],
    "uint32": [0, 1, 5, 31, 32, 2**32 - 1],
    "int64": [0, 1, -1, 5, -7, 63, 64, 2**63 - 1, -(2**63)],
    "float32": _REALS,
    "float64": _REALS,
    "complex64": [1, -2, 1j, 0.5 - 2j, -3 + 0.25j, -1.5 - 1j],
}


def _ufuncs(dtype):
    for name in FORMULAS[dtype.kind]:
        ufunc = getattr(np, name, None)
        if isinstance(ufunc, np.ufunc) and not (name == "power" and dtype.kind == "i"):
            yield ufunc


@pytest.mark.parametrize("dtype", list(map(np.dtype, _SAMPLES)), ids=str)
def test_every_ufunc_on_every_pair_of_hard_values(dtype):
    def every(x, y):
        results = [
            ufunc(x, np.int32(-3)) if ufunc is np.ldexp else ufunc(*(x, y)[: ufunc.nin])
            for ufunc in _ufuncs(dtype)
        ]
        return (*results, np.logical_xor(x, y), *(np.frexp(x) if dtype.kind == "f" else ()))

    x, y = np.array(list(itertools.product(_SAMPLES[dtype.name], repeat=2)), dtype).T.copy()
    with np.errstate(all="ignore"):
        expected = every(x, y)
    for ufunc, found, wanted in zip(
        [*_ufuncs(dtype), 0, 0, 0], run(every, x, y), expected, strict=False
    ):
        assert found.dtype == wanted.dtype, ufunc
        if wanted.dtype.kind in "fc":
            bound = 16 * np.finfo(dtype).eps
            tiny = 2 * np.finfo(dtype).smallest_subnormal if dtype.kind == "f" else bound
            np.testing.assert_allclose(found, wanted, rtol=bound, atol=tiny, err_msg=str(ufunc))
        else:
            np.testing.assert_array_equal(found, wanted, err_msg=str(ufunc))


def test_norms_and_complex_quotients_hold_over_the_whole_range():
    def extreme(z):
        return np.linalg.norm(z), np.linalg.norm(z.real), z[0] / z[1], np.sqrt(z[0]), np.sign(z[0])

    z = np.array([3 + 4j, 4 - 3j, 12j], np.complex64) * np.float32([[1e-42], [1e-25], [1], [2e37]])
    exact = [extreme(row) for row in z.astype(np.complex128)]
    for found, wanted in zip(run(extreme, z), zip(*exact, strict=True), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-6, atol=2e-45)


def test_types_promote_as_in_numpy(rng):
    def mixed(f, i, small, z, number, whole, single):
        return (
            *(f * number, f + whole, f * single, f * (number * 2 + 1), i * f, small * f, i / 2),
            *(
                small + whole,
                small + i,
                small < 1000,
                small > whole * 100,
                z * number,
                z / f,
                f * z,
            ),
            *(f * 1j, abs(z), np.where(f > 0, f, 0), np.where(f > 0, 1, number), i**2, f**whole),
            *(small.sum(), (f > 0).sum(), i.mean(), f.astype(np.int16), z.astype(bool), i**whole),
            *(np.concatenate([small, f]), 2**f, f**0.5, np.result_type(f, number).type(1) * f),
        )

    f, i = rng.uniform(-3, 3, (4, 3)).astype("f"), rng.integers(-9, 9, (4, 3), np.int32)
    check(mixed, f, i, i.astype(np.int8), f + 1j * f[::-1], 0.1, 3, np.float32(2))


@TEAMS
def test_arranging(rng, team):
    def arranged(a, v):
        return (
            *(a.T, a[1], a[-1, ::-2], a[None, 1:, ..., None], a[:0], a.mT[0, 1:3], a[1, 2, 3]),
            *(a.reshape(4, -1).T.reshape(3, 8), a.transpose(1, 2, 0).ravel(), a[[1, 0, -1]]),
            *(a[:, [2, 0], [1, 3]], a[[0, 1], :, [1, 3]], a[0, :, [1, 3]], v[[True, False] * 2]),
            *(np.concatenate([a, a[:, :1], a[:, :0]], 1), np.stack([v, 2 * v, v[::-1]], -1)),
            *(np.block([[a[0], a[1]], [v, v]]), np.hstack([v, v[0]]), np.vstack([a[0], v])),
            *(
                np.diag(v),
                np.diag(v, -1),
                np.diag(a[0], 1),
                np.diagonal(a, -1, 1, 2),
                np.tril(a, 1),
            ),
            *(np.triu(a[0]), np.roll(a, 1, 2), np.flip(a, 1), np.moveaxis(a, 0, -1), np.diff(a)),
            *(np.squeeze(a[:1]), np.broadcast_to(v, (2, 4)), *np.split(v, [1]), np.zeros_like(a)),
            *(np.full_like(v, v[1], shape=3), np.column_stack([v, v]), np.clip(a, -0.5, v[0] ** 2)),
            *(
                a * np.arange(4),
                a[0] @ np.eye(4, 2),
                v + np.array([1, 5, 2, -np.inf]),
                v * [1j, 2, 3, 5],
            ),
        )

    check(arranged, rng.standard_normal((9, 2, 3, 4)), rng.standard_normal((9, 4)), team=team)


@TEAMS
def test_reductions_and_products(rng, team):
    def reduced(a, z, ties):
        return (
            *(a.sum(), a.sum(0), a.mean(1, keepdims=True), a.max(1), a.min(), a.prod(0), a.std(0)),
            *(ties.argmax(), ties.argmin(1), ties.argmax(0), ties.max(1), ties.min(), a[:0].sum(0)),
            *(
                (a > 2).any(1),
                (a > -2).all(),
                np.trace(a),
                np.cumsum(a[0]),
                np.argsort(ties, 1, kind="stable"),
            ),
            *(np.sort(ties[0]), np.linalg.norm(a, axis=0), np.linalg.norm(a, 1), np.linalg.norm(z)),
            *(np.linalg.norm(a[0], np.inf), np.linalg.norm(a[0], 3), np.outer(a[0], a[:, 0])),
            *(a @ a.T, a @ a[0], a[:, 0] @ a, a[0] @ a[1], z.conj().T @ z, np.vdot(z, z), z.sum(0)),
            *(
                a.reshape(2, 3, 11) @ a.T,
                (a > 0).astype(int) @ (a.T > 0),
                np.cross(a[:, :3], a[0, 3:6]),
            ),
        )

    a, z = rng.standard_normal((9, 6, 11)), rng.standard_normal((9, 5, 6)).view(complex)
    ties = rng.choice([0, 1, 2, np.nan], (9, 3, 9), p=[0.32, 0.32, 0.32, 0.04])
    check(reduced, a, z, ties, team=team)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_a_product_streams_a_factor_too_large_for_shared_memory(rng, dtype):
    def gram(j, d):
        return j.conj().T @ (d[:, None] * j) + np.eye(19, dtype=j.dtype)

    j = rng.standard_normal((2, 3201, 19)).astype(dtype) * (1 + 0.5j if dtype != np.float32 else 1)
    d = rng.random((2, 3201), np.finfo(dtype).dtype)
    assert j[0].nbytes > 227 * 1024
    many = (np.broadcast_to(x[:1], (10_000, *x.shape[1:])) for x in (j, d))  # a few would be cut
    assert "multiply_by_warps" in soldx.fuse(gram).source(*many).partition("// Generated")[2]
    check(gram, j, d, ulps=2000, team=256)


@TEAMS
def test_at_gives_changed_copies(rng, team):
    def changes(a, i, several):
        return [
            (a, (1, slice(None)), "set", a[0]),
            (a, (slice(None, None, -2), slice(1, 4, 2)), "add", a[:2, :1]),
            (a, (..., None, 2), "set", 7),
            (a, i, "add", a[2]),
            (a, (i, i), "set", a.sum()),
            (a, (slice(1, None), i), "set", a[0, :3]),
            (a, several, "add", a[:3]),
            (a[0], several, "set", a[1, :3]),
            (a, ([0, 0, 3], [1, 1, 2]), "add", 1.5),
            (a, slice(0), "set", 1),
        ]

    def fused(a, i, several):
        return [getattr(x.at[key], how)(v) for x, key, how, v in changes(a, i, several)]

    def plain(a, i, several):
        results = []
        for x, key, how, v in changes(a, i, several):
            results.append(x := x.copy())
            np.add.at(x, key, v) if how == "add" else x.__setitem__(key, v)
        return results

    a, i = rng.standard_normal((9, 4, 5)), rng.integers(0, 4, 9)
    check(fused, a, i, rng.integers(0, 4, (9, 3), np.int32), reference=plain, team=team)


@TEAMS
def test_an_index_out_of_range_spoils_only_its_problem(rng, team):
    def gathered(table, own, index, wanted, row):
        rows = table[index]
        return rows[0], soldx.take(table, index + 100, wanted), own[row], own[:, row], index.sum()

    table, own = rng.standard_normal((200, 3)), rng.standard_normal((8, 4, 4))
    index, row = rng.integers(0, 100, (8, 5)), np.zeros(8, np.uint8)
    wanted = rng.random((8, 5)) < 0.5
    index[0, 0], wanted[0, 0] = 150, False  # out of range only where it is not wanted
    arguments = table, own, index, wanted, row
    good = run(gathered, *arguments, team=team, shared=("table",))
    assert_same(
        good, [np.stack(x) for x in zip(*map(gathered, [table] * 8, *arguments[1:]), strict=True)]
    )

    index[1, 4], index[2, 1], row[3] = -1, 2**40, 4
    index[4, 2], wanted[4, 2] = 150, True
    *floating, sums = run(gathered, *arguments, team=team, shared=("table",))
    for found, before in zip(floating, good, strict=False):
        assert np.isnan(found[1:5]).all()
        np.testing.assert_array_equal(found[[0, 5, 6, 7]], before[[0, 5, 6, 7]])
    np.testing.assert_array_equal(sums, [index[0].sum(), *[-1] * 4, *index[5:].sum(1)])


def test_a_large_constant_is_a_table(rng):
    table = rng.standard_normal((500, 2))
    check(lambda i: soldx.take(table, i) * table[:2, 0], rng.integers(0, 500, (6, 3)))


def test_inverting_an_expression_inverts_all_of_it(rng):
    def inverted(x, k):
        return ~(x < 0), ~(k == 1), ~((x < 0) | (k > 1)), ~np.where(x < 0, k, 3)

    check(inverted, rng.standard_normal((3, 5)), rng.integers(0, 4, (3, 5)))


def test_many_singles_over_one_are_rounded_as_by_a_division(rng):
    x = rng.integers(0, 2**32, (9, 300), np.uint32).view(np.float32)
    x[:, :4] = 0, -0.0, np.inf, 21
    divisors = np.array([0, -np.inf, np.nan, 1e-44, 3e38, 7, -0.3, 1e-20, 1.9999999], np.float32)
    (found,) = run(lambda x, divisor: x / divisor, x, divisors, team=4)
    with np.errstate(all="ignore"):
        wanted = x / divisors[:, None]
    np.testing.assert_allclose(found, wanted, rtol=0, atol=2.0**-149)
    assert np.signbit(found[5, :2]).tolist() == [False, True]


def test_long_sums_that_share_work_keep_their_own_values(rng):
    def sums(x, s):
        weights = np.exp(x / s)
        first = weights.sum()
        return first + s, (weights * x).sum(), (weights / first).sum(), np.sqrt(weights).sum()

    x, s = rng.standard_normal((3, 20, 20)), rng.random(3) + 1
    assert "-> Complex<double>" in soldx.fuse(sums).source(x, s).partition("// Generated")[2]
    check(sums, x, s)
