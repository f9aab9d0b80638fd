"""gees, geev and trsyl on LAPACK's test matrices, and on those that break simpler codes."""

import numpy as np
import pytest
import scipy.linalg

from soldx import Job, TransposeMode
from soldx._plan.candidates import candidates

from ..references import REFERENCES
from ..references.nonsymmetric import unpacked, verify_gees, verify_geev, verify_trsyl
from ..support import matrices as mx
from ..support.grid import describe, rng_for
from ..support.running import FULL, ON_GPU, kind_of, one_of_each_kind, request_of, run

ORDER = 7
# A batch holds every kind of matrix, so the teams of a warp all go different ways.
CASES = [(ORDER, np.float64, "lanes"), (ORDER, np.float32, "held"), (5, np.complex64, "lanes")]
CASES += [
    (20, np.float32, "lanes"),
    (40, np.complex128, "warp"),
    (70, np.float32, "warps"),
] * ON_GPU
if FULL:
    CASES = [
        (n, dtype, kind)
        for n, kinds in {
            3: ["held"],
            5: ["held", "lanes"],
            20: ["lanes", "warp"],
            40: ["warps"],
        }.items()
        for dtype in mx.DTYPES
        for kind in kinds
    ]


def solve(name, a, job="all_vectors", kind="lanes"):
    solver = describe(name, a.shape[-1:], a.dtype, job if isinstance(job, Job) else Job(job))
    wanted = ("thread", "thread") if kind == "held" else ("lines", kind)
    (plan,) = (plan for plan in one_of_each_kind(solver) if kind_of(plan) == wanted)
    return solver._spec, run(solver, a, plan=plan)


def hard_matrices(n, dtype):
    """The types of LAPACK's drivers' tests, and then some."""
    rng, limits, eye = rng_for(n, dtype), np.finfo(dtype), np.eye(n)
    ulp, wide = float(limits.eps), np.result_type(dtype, np.float64)
    tiny, huge = float(limits.tiny) / ulp, float(limits.max) * ulp

    def random():
        return mx.gaussian(rng, (n, n), wide)

    def rotated(t):
        q = mx.orthonormal(rng, n, n, dtype)
        return q @ t @ mx.adjoint(q)

    def skewed(t):
        x = rotated(np.diag(np.geomspace(1, ulp**0.5, n)))
        return x @ t @ np.linalg.inv(x)

    spectra = [np.linspace(1, ulp, n), np.geomspace(1, ulp, n), np.r_[1, np.full(n - 1, ulp)]]
    diagonals = [np.diag(values * rng.choice([-1, 1], n)) for values in spectra]
    triangles = [d + np.triu(random(), 1) for d in diagonals]
    jordan, grades = eye + np.eye(n, k=1), np.geomspace(1, ulp, n)
    skew = np.eye(n, k=1) - np.eye(n, k=-1)
    turns = np.kron(np.eye(n), [[0, 1], [-1, 0]])[:n, :n]
    found = [0 * eye, eye, jordan, jordan.T, jordan - eye, np.ones((n, n)), skew, np.abs(skew)]
    found += [np.roll(eye, 1, 0), np.roll(eye, -1, 0), eye[::-1], turns, turns + np.eye(n, k=2)]
    found += [*diagonals, *map(rotated, triangles), *map(skewed, triangles + diagonals)]
    found += map(rotated, [eye, jordan, jordan - eye, turns, turns + np.eye(n, k=2), *diagonals])
    found += [jordan + ulp**power * np.eye(n, k=1 - n) for power in (0.5, 1, 2)]
    found += [
        grades[:, None] * random() * grades,
        (grades[:, None] * random() * grades)[::-1, ::-1],
    ]
    found += [size * m for size in (tiny, huge) for m in (random(), diagonals[0], skewed(jordan))]
    found += [random() * float(limits.tiny) / 16, random() * (float(limits.max) / 8 / n)]
    found += [random() * (rng.random((n, n)) < density) for density in (0.15, 0.25, 0.35, 0.5)]
    found += [rng.integers(-1, 2, (n, n)) for _ in range(8)]
    return np.array(found).astype(dtype)


@pytest.mark.parametrize(("n", "dtype", "kind"), CASES)
def test_hard_matrices(n, dtype, kind):
    a = hard_matrices(n, dtype)
    spec, result = solve("gees", a, kind=kind)
    verify_gees(spec, [a], result)
    job = Job("no_vectors" if kind == "held" else "all_vectors", "all_vectors")
    spec, result = solve("geev", a, job, kind)
    verify_geev(spec, [a], result)


def test_both_sides_at_once_at_the_least_order():
    a = hard_matrices(9, np.float32)
    solver = describe("gees", (9,), a.dtype, Job("all_vectors"))
    plan = next(plan for plan in candidates(request_of(solver)) if plan.schedule.team == 4)
    verify_gees(solver._spec, [a], run(solver, a, plan=plan))


def test_a_team_of_several_warps():
    a = mx.gaussian(rng_for("warps"), (1, 33, 33), np.float32)
    spec, result = solve("geev", a, Job("no_vectors", "all_vectors"), "warps")
    verify_geev(spec, [a], result)


@pytest.mark.parametrize("n", [3, 4, ORDER] if FULL else [ORDER])
def test_a_cyclic_shift_has_the_roots_of_unity(n):
    w = solve("geev", np.roll(np.eye(n), 1, 0)[None])[1].w[0]
    roots = np.exp(2j * np.pi * np.arange(n) / n)
    assert np.abs(w[:, None] - roots).min(axis=0).max() < 1e-14


def test_a_permuted_triangle_has_its_diagonal_exactly():
    rng = rng_for("triangles")
    t, order = np.triu(rng.standard_normal((ORDER, ORDER))), rng.permutation(ORDER)
    t[0, 0], t[1, 1], t[2, 2] = 1e-200, t[3, 3], 1e80
    for name in "gees", "geev":
        w = solve(name, np.array([t, t.T, t[order][:, order]]))[1].w
        assert np.all(np.sort(w) == np.sort(np.diag(t)))


def test_balancing_undoes_any_scaling_of_rows_against_columns():
    rng = rng_for("balance")
    a, scales = rng.standard_normal((ORDER, ORDER)), 10.0 ** rng.uniform(-120, 120, (5, ORDER))
    w = solve("geev", a * scales[:, None] / scales[..., None])[1].w
    assert np.abs(w[..., None] - np.linalg.eigvals(a)).min(axis=1).max() < 1e-13


@pytest.mark.parametrize("n", [5, ORDER] if FULL else [ORDER])
def test_balancing_spares_a_matrix_that_is_all_but_triangular(n):
    d = np.array([2.0, -1, 5, 3, 7, -4, 9])[:n]
    corners = np.multiply.outer(2.0 ** -np.arange(60, 1000, 70), np.eye(n, k=1 - n))
    a = np.diag(d) + 2 * np.eye(n, k=1) + corners
    spec, result = solve("geev", a)
    verify_geev(spec, [a], result)
    assert np.abs(np.sort(result.w) - np.sort(d)).max() < 1e-13


@pytest.mark.parametrize(("n", "dtype", "kind"), CASES)
def test_balancing_spoils_no_vector(n, dtype, kind):
    """LAPACK's own ratio, which LAPACK misses on some of these."""
    rng, shape = rng_for("spoilt", n), (max(8, 1000 // n), n, n)
    a = (mx.gaussian(rng, shape, dtype) * 10 ** rng.uniform(-10, 10, shape)).astype(dtype)
    a[::2] *= rng.random(shape)[::2] < 0.4
    a[0] = np.pad([[0, 0, -8.77e-11], [-2.05e9, 7.47e12, 0], [0, 8.84e13, 0]], (0, n - 3))
    job = Job("no_vectors" if kind == "held" else "all_vectors", "all_vectors")
    _, w, left, right, info = solve("geev", a, job, kind)[1]
    assert not info.any()
    for matrix, values, vectors in (a, w, right), (mx.adjoint(a), w.conj(), left):
        if vectors is not None:
            matrix, v = mx.wide(matrix), mx.wide(unpacked(vectors, w))
            residual, size, length = (
                np.linalg.matrix_norm(x, ord=1)
                for x in (matrix @ v - v * values[:, None], matrix, v)
            )
            assert np.all(residual <= 20 * np.finfo(dtype).eps * size * length)


def test_balancing_still_finds_the_small_roots_of_a_polynomial():
    roots = np.geomspace(1e-9, 1e9, ORDER)
    job = Job("all_vectors", "all_vectors")
    w = solve("geev", scipy.linalg.companion(np.poly(roots))[None], job)[1].w[0]
    np.testing.assert_allclose(np.sort(w), roots, 1e-12)


def test_blocks_stay_in_standard_form_where_entries_underflow():
    rng, shape = rng_for("underflow"), (3000, ORDER, ORDER)
    a = (
        rng.standard_normal(shape)
        * 10 ** rng.uniform(-320, -150, shape)
        * (rng.random(shape) < 0.4)
    )
    solver = describe("gees", (ORDER,), a.dtype, Job("all_vectors"))
    verify_gees(solver._spec, [a], solver(a, backend="cpu"))


@pytest.mark.parametrize("name", ["gees", "geev"])
def test_nan_and_inf_fail_alone(name):
    a = mx.gaussian(rng_for(name), (9, ORDER, ORDER), np.float64)
    a[5] = np.triu(a[5])
    clean, bad = solve(name, a)[1], [1, 4, 5]
    a[1, 3, 2], a[4, 0, 0], a[5, 0, 6] = np.nan, -np.inf, np.nan
    result = solve(name, a)[1]
    assert np.all(result.info[bad] == ORDER) and np.isnan(result.w[bad]).all()
    for found, expected in zip(result[1:], clean[1:], strict=True):
        assert mx.same_bits(np.delete(found, bad, 0), np.delete(expected, bad, 0))


def test_gehrd_gives_lapacks_reflectors():
    a = mx.gaussian(rng_for("gehrd"), (4, 4), np.complex128)
    result = run(describe("gehrd", (4,), a.dtype), a)
    for found, expected in zip(result, scipy.linalg.lapack.zgehrd(a), strict=False):
        np.testing.assert_allclose(found, expected, atol=1e-14)


def test_trsyl_scales_what_would_overflow_and_tells_what_is_singular():
    solver = describe("trsyl", (5, 4), np.float32, TransposeMode("transposed"))
    a, b, c = REFERENCES["trsyl"].make(solver._spec, rng_for("trsyl"), 6)
    b = -b
    a[:2], b[:2], c[1], c[2] = a[:2] * 1e-30, b[:2] * 1e-30, c[1] * 1e30, c[2] * 1e37
    a[3], b[3], c[4, 1, 1], a[5, 0, 4] = (
        np.diag([1, 2, 3, 4, 5]),
        np.diag([7, 2, 8, 9]),
        np.nan,
        np.inf,
    )
    result = run(solver, a, b, c, isgn=-1)
    assert result.info.tolist() == [0, 0, 0, 1, 1, 1]
    assert result.scale[0] == result.scale[2] == 1 and 0 < result.scale[1] < 1e-20
    verify_trsyl(solver._spec, [a[:3], b[:3], c[:3]], result._make(x[:3] for x in result), isgn=-1)


@pytest.mark.skipif(not FULL, reason="large")
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_a_matrix_past_shared_memory(dtype):
    a = mx.gaussian(rng_for(dtype), (1, 180, 180), dtype)
    solver = describe("geev", (180,), dtype, Job("no_vectors", "all_vectors"))
    verify_geev(solver._spec, [a], run(solver, a))
