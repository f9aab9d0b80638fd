"""Every function's first and second derivatives, against differences."""

import numpy as np
import pytest

import soldx
from soldx import linalg

from ..support.matrices import gaussian
from ..support.running import FULL, ON_GPU
from .deriving import assert_close, assert_matches_differences, compiled, difference, interpreted


def plain(*shape):
    return lambda rng, dtype: gaussian(rng, shape, dtype)


def general(*shape):
    """Its singular values lie apart, and its pivots are not in order."""
    m, n = shape[-2:]
    spread = np.roll(np.eye(m, n) * (2 + 2 * np.arange(n)), 1, axis=0)
    return lambda rng, dtype: gaussian(rng, shape, dtype) / 3 + spread


def definite(*values):
    """Its triangles disagree, so a gradient of the wrong one shows."""
    return lambda rng, dtype: gaussian(rng, (len(values),) * 2, dtype) / 3 + np.diag(values)


def real(make):
    return lambda rng, _: make(rng, np.float64)


def outer(x, y):
    """For each pair of columns, what a phase that they share leaves unchanged."""
    return x[..., :, None, :] * y[..., None, :, :].conj()


def spectrum(w, v):
    return w, outer(v, v)


def triplets(u, s, vh):
    k, v = s.shape[-1], vh.mT.conj()
    spans = (x[..., k:] @ x[..., k:].mT.conj() for x in (u, v))
    return s, outer(u[..., :k], v[..., :k]), outer(v[..., :k], v[..., :k]), *spans


def complete(q, r):
    k = min(r.shape)
    return q[:, :k], r, q[:, k:] @ q[:, k:].T.conj()


def call(name, judge=lambda *results: results, **options):
    def function(*arrays):
        results = getattr(linalg, name)(*arrays, **options)
        return judge(*results) if isinstance(results, tuple) else (results,)

    return function


def ascending_eigenvalues(a):
    """Their own order differs between LAPACK and the kernels."""
    w = linalg.eigvals(a)
    return (w[np.argsort(w.real, stable=True)],)


def by_cholesky(lower):
    def function(c, b):
        positive = np.where(np.eye(3, dtype=bool), c.real, c)  # as a factor's diagonal is
        return (linalg.cho_solve((positive, lower), b),)

    return function


def by_band(*counts):
    return lambda ab, b: (linalg.solve_banded(counts, ab, b),)


def band(diagonals, n, main):
    is_main = np.arange(diagonals)[:, None] == main
    return lambda rng, dtype: gaussian(rng, (diagonals, n), dtype) / 3 + 4 * is_main


def near(*values):
    return lambda rng, _: rng.standard_normal(len(values)) / 9 + values


def by_lu(trans):
    return lambda lu, b: (linalg.lu_solve((lu, np.array([2, 2, 2])), b, trans),)


def solution(x, residuals, rank, s):
    return x, s


SQUARE, TALL, WIDE, SIDES, VECTOR = (
    general(3, 3),
    general(5, 3),
    general(3, 5),
    plain(3, 2),
    plain(3),
)
POSITIVE, METRIC = definite(4, 7, 12), definite(5, 3, 2)
SHAPES = {"square": SQUARE, "tall": TALL, "wide": WIDE}
STRUCTURES = (
    "gen",
    "pos",
    "her",
    "sym",
    "diagonal",
    "tridiagonal",
    "upper triangular",
    "lower triangular",
)
BOTH = False, True

CASES = {
    **{f"cholesky-{upper}": (call("cholesky", upper=upper), POSITIVE) for upper in BOTH},
    **{
        f"cho_factor-{lower}": (call("cho_factor", lambda c, _: (c,), lower=lower), POSITIVE)
        for lower in BOTH
    },
    **{
        f"cho_solve-{lower}": (by_cholesky(lower), POSITIVE, SIDES if lower else VECTOR)
        for lower in BOTH
    },
    **{
        f"lu_factor-{name}": (call("lu_factor", lambda lu, _: (lu,)), make)
        for name, make in SHAPES.items()
    },
    **{
        f"lu_solve-{trans}": (by_lu(trans), POSITIVE, SIDES if trans else VECTOR)
        for trans in range(3)
    },
    **{
        f"solve-{structure}-{transposed}-{lower}": (
            call("solve", assume_a=structure, lower=lower, transposed=transposed),
            SQUARE if structure == "gen" else POSITIVE,
            VECTOR if lower else SIDES,
        )
        for at, structure in enumerate(STRUCTURES)
        for transposed in BOTH
        for lower in BOTH
        if FULL or lower == (at + transposed) % 2
    },
    "solve-broadcast": (call("solve"), general(2, 3, 3), plain(2, 1, 3, 1)),
    "solve-real-matrix": (call("solve"), real(SQUARE), VECTOR),
    "solve-no-sides": (lambda a, b: (a, linalg.solve(a, b[:, :0])), SQUARE, SIDES),
    **{
        f"solve_triangular-{trans}": (
            call("solve_triangular", trans=trans, lower=trans != "C", unit_diagonal=trans == "T"),
            POSITIVE,
            VECTOR if trans == "N" else SIDES,
        )
        for trans in "NTC"
    },
    "inv": (call("inv"), SQUARE),
    **{f"det-{n}": (call("det"), general(n, n)) for n in range(1, 6)},
    "det-batch": (call("det"), general(2, 4, 4)),
    "slogdet": (call("slogdet"), SQUARE),
    "slogdet-sign": (call("slogdet", lambda sign, _: (sign,)), lambda rng, _: SQUARE(rng, complex)),
    **{
        f"qr-{mode}-{name}": (call("qr", mode=mode), make)
        for mode in ("reduced", "r", "raw")
        for name, make in SHAPES.items()
    },
    "qr-economic": (call("qr", mode="economic"), TALL),
    "qr-complete": (call("qr", complete, mode="complete"), TALL),
    "qr-q": (call("qr", lambda q, _: (q,)), general(2, 3, 2)),
    "qr-tau": (call("qr", lambda _, tau: (tau,), mode="raw"), TALL),
    "eigh": (call("eigh", spectrum), POSITIVE),
    "eigh-upper-vectors": (call("eigh", lambda _, v: (outer(v, v),), UPLO="U"), POSITIVE),
    "eigh-subset": (call("eigh", spectrum, subset_by_index=(1, 1)), POSITIVE),
    "eigh-batch": (
        lambda a, b: spectrum(*linalg.eigh(np.stack([a, b]))),
        POSITIVE,
        definite(1, 4, 8),
    ),
    "eigvalsh": (call("eigvalsh"), POSITIVE),
    "eigvalsh-subset": (call("eigvalsh", subset_by_index=(1, 2)), POSITIVE),
    **{
        f"eigh-type-{kind}-{name}": (
            call("eigh", spectrum, type=kind, lower=kind != 2, **options),
            POSITIVE,
            METRIC if kind == 1 else definite(2, 3, 5),
        )
        for kind in (1, 2, 3)
        for name, options in {
            "all": {},
            "values": {"eigvals_only": True},
            "subset": {"subset_by_index": (0, 1)},
        }.items()
        if FULL or name == "all" or (kind, name) in ((1, "subset"), (3, "values"))
    },
    **{
        f"eigh_tridiagonal-{name}": (
            call("eigh_tridiagonal", spectrum, **options),
            lambda rng, _: rng.random(4) + 2 * np.arange(4),
            real(VECTOR),
        )
        for name, options in {
            "all": {},
            "values": {"eigvals_only": True},
            "subset": {"select": "i", "select_range": (1, 2)},
        }.items()
    },
    **{f"svd-full-{name}": (call("svd", triplets), make) for name, make in SHAPES.items()},
    "svd-reduced": (call("svd", triplets, full_matrices=False), general(2, 3, 2)),
    "svd-polar": (call("svd", lambda u, _, vh: (u @ vh,), full_matrices=False), WIDE),
    "svd-left": (call("svd", lambda u, *_: (outer(u, u),), full_matrices=False), TALL),
    "svd-hermitian": (call("svd", triplets, hermitian=True), definite(4, -7, 12)),
    "svd-hermitian-values": (call("svd", compute_uv=False, hermitian=True), definite(4, -7, 12)),
    "eig": (call("eig"), general(2, 3, 3)),
    "eigvals": (ascending_eigenvalues, general(4, 4)),
    "hessenberg": (call("hessenberg"), general(4, 4)),
    "hessenberg-q": (call("hessenberg", calc_q=True), general(2, 4, 4)),
    "solve_sylvester": (call("solve_sylvester"), definite(4, 5, 7), definite(1, 2), plain(3, 2)),
    "solve_continuous_lyapunov": (call("solve_continuous_lyapunov"), definite(4, 5, 7), SQUARE),
    "solve_discrete_lyapunov": (call("solve_discrete_lyapunov"), definite(0, 0, 0), SQUARE),
    "polar": (call("polar"), SQUARE),
    "polar-tall": (call("polar", side="left"), TALL),
    "polar-wide": (call("polar"), general(2, 2, 3)),
    "expm": (call("expm"), lambda rng, dtype: gaussian(rng, (2, 3, 3), dtype) - np.eye(3)),
    "sqrtm": (call("sqrtm"), definite(4, 5, 7)),
    "logm": (call("logm"), definite(3, 5)),
    **{f"{f}-her": (call(f, assume_a="her"), definite(2, 3, 5)) for f in ("expm", "sqrtm", "logm")},
    "fractional_matrix_power": (
        lambda a, t: (linalg.fractional_matrix_power(a + a.mT.conj(), t[0] / 4),),
        *(definite(2, 3, 7), real(plain(1))),
    ),
    "matrix_power": (call("matrix_power", n=3), SQUARE),
    "matrix_power-inverse": (call("matrix_power", n=-2), SQUARE),
    "svdvals": (call("svdvals"), WIDE),
    "lstsq-tall": (call("lstsq", lambda x, residuals, _, s: (x, residuals, s)), TALL, plain(5, 2)),
    "lstsq-square": (call("lstsq", solution), SQUARE, VECTOR),
    "lstsq-wide": (call("lstsq", solution), WIDE, SIDES),
    "lstsq-residuals": (call("lstsq", lambda *results: results[1:2]), general(2, 5, 3), plain(5)),
    "lstsq-truncated": (call("lstsq", solution, rcond=0.5), TALL, plain(5)),
    "lstsq-no-columns": (lambda a, b: linalg.lstsq(a[:, :0], b)[1:2], SQUARE, SIDES),
    **{f"pinv-{name}": (call("pinv"), make) for name, make in SHAPES.items()},
    "pinv-truncated": (call("pinv", rcond=0.5), WIDE),
    "pinv-hermitian": (call("pinv", hermitian=True), definite(4, -7, 12)),
    "pinv-hermitian-truncated": (call("pinv", hermitian=True, rtol=0.45), definite(4, -7, 12)),
    "solve_banded": (by_band(2, 1), band(4, 5, main=1), plain(5)),
    "solve_banded-wide": (by_band(1, 3), band(5, 3, main=3), plain(3, 5)),
    "solveh_banded-upper": (call("solveh_banded"), band(3, 5, main=2), plain(5)),
    "solveh_banded-lower": (call("solveh_banded", lower=True), band(4, 3, main=0), plain(3, 2)),
    "solve_block_tridiagonal": (
        call("solve_block_tridiagonal"),
        *(plain(2, 2, 2), general(3, 2, 2), plain(2, 2, 2), plain(3, 2)),
    ),
    "cholesky_update": (call("cholesky_update"), definite(4, -7, 5), plain(3)),
    "cholesky_update-down": (call("cholesky_update", sign=-1), definite(4, -7, 5), plain(3)),
    "nnls": (call("nnls"), real(definite(4, 5, 6, 7)), near(3, -4, 5, -3)),
    "nnls-tall": (call("nnls"), real(general(5, 3)), near(1, 4, -5, 6, 2)),
    "box_qp": (
        call("box_qp"),
        *(real(definite(4, 5, 6, 7)), near(20, -30, 1, -1), near(*[-2] * 4), near(*[2] * 4)),
    ),
    **{f"cond-{p}": (call("cond", p=p), SQUARE) for p in (2, -2, 1, -np.inf, "fro", "nuc")},
}
REAL_TOO = (
    *("cholesky-False", "lu_solve-2", "det-4", "slogdet", "qr-raw-square", "qr-raw-wide"),
    *("qr-complete", "eigh", "svd-full-square", "svd-full-wide", "pinv-truncated"),
    *("eig", "hessenberg"),
)
# Complex data tries all of a formula that real data does, where the two share one.
GRID = [
    (name, dtype)
    for name in CASES
    for dtype in (complex, float)
    if FULL or dtype is complex or name in REAL_TOO
]


def arrays_for(rng, name, dtype):
    return [np.asarray(make(rng, np.dtype(dtype))) for make in CASES[name][1:]]


@pytest.mark.host
@pytest.mark.filterwarnings("ignore:qr's mode")
@pytest.mark.parametrize("seed", range(5 if FULL else 1))
@pytest.mark.parametrize(("name", "dtype"), GRID)
def test_against_differences(seed, name, dtype):
    rng = np.random.default_rng(seed)
    assert_matches_differences(rng, CASES[name][0], arrays_for(rng, name, dtype))


@pytest.mark.filterwarnings("ignore:qr's mode")
@pytest.mark.parametrize("name", CASES if FULL else ["lu_factor-tall", *REAL_TOO * ON_GPU])
def test_kernels_against_differences(rng, name):
    arrays = arrays_for(rng, name, float if name in REAL_TOO else complex)
    assert_matches_differences(rng, CASES[name][0], arrays, compiled, second=FULL)


@pytest.mark.host
def test_every_function_with_a_floating_result_is_tried():
    tried = {name.split("-")[0] for name in CASES}
    assert set(linalg.__all__) - tried == {"LinAlgError", "matrix_rank", "schur"}


@pytest.mark.host
@pytest.mark.parametrize(
    "name", ["cholesky-True", "lu_solve-1", "det-4", "eigvalsh", "svdvals", "pinv-tall"]
)
def test_jacobian(rng, name):
    """Some take forward mode, which transposes the rule."""
    a, *others = arrays_for(rng, name, float)

    def function(x):
        result = CASES[name][0](x, *others)[0]
        return np.stack([result] * a.size)

    direction, run = gaussian(rng, a.shape, float), interpreted(function, a)
    (found,) = interpreted(soldx.jacobian(function), a)(a)
    assert_close(
        (found * direction).sum(axis=(-2, -1)), difference(lambda x: run(x)[0], a, direction)
    )


@pytest.mark.host
@pytest.mark.parametrize("name", ["det-4", "cholesky-False", "svdvals"] if FULL else ["det-4"])
def test_third_order(rng, name):
    (a,) = arrays_for(rng, name, float)
    assert_matches_differences(
        rng, lambda x: (soldx.grad(lambda y: (CASES[name][0](y)[0] ** 3).sum())(x),), [a / 4]
    )
