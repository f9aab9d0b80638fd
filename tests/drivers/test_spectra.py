"""heev and gesvd in several launches, beside LAPACK in the same precision."""

import numpy as np
import pytest
import scipy.linalg

from soldx import EigType, FillMode, Function, Job, Size, linalg
from soldx._drivers import Driver
from soldx._drivers.crews import Crew
from soldx._drivers.driver import Way
from soldx._drivers.svd import Crews

from ..references import REFERENCES
from ..support import matrices as mx
from ..support.running import FULL, ON_GPU, by_columns, fetched, of_dtype, placed, run
from ..support.spectra import hard_tridiagonals, sep_matrices

pytestmark = pytest.mark.usefixtures("optimised")

ALONE, CLUSTER, COOPERATIVE = Crew(1, 64), Crew(3, 64, is_cluster=True), Crew(2, 64)
DTYPES = ["float32", "float64", "complex64", "complex128"]
ORDER = 261 if ON_GPU else 101 if FULL else 37
HARD_DTYPES = DTYPES if ON_GPU or FULL else DTYPES[:1]


def heev(n, dtype, job="overwrite_vectors", fill="lower"):
    return Size(n) + Function("heev") + of_dtype(dtype) + Job(job) + FillMode(fill)


def hegv(kind, dtype, job="overwrite_vectors", fill="lower"):
    return (
        Size(ORDER) + Function("hegv") + of_dtype(dtype) + Job(job) + FillMode(fill) + EigType(kind)
    )


def gesvd(m, n, dtype, jobs=("some_vectors", "some_vectors")):
    return Size(m, n) + Function("gesvd") + of_dtype(dtype) + Job(*jobs)


def solved(solver, *inputs, crew=ALONE, **options):
    is_svd = solver._spec.routine.name == "gesvd" and isinstance(crew, Crew)
    return run(solver, *inputs, plan=Driver(Crews(crew) if is_svd else crew), **options)


def widened(a):
    return a.astype(np.result_type(a, np.float64))


def errors(a, left, values, right):
    """Of a = left diag(values) right, in eps: the residual, and each side's orthogonality."""
    size = max(np.abs(values).max(), np.finfo(a.dtype).tiny)
    eps, left, right = np.finfo(a.dtype).eps, widened(left), widened(right)
    residual = (left * (values / np.float64(size))) @ right - widened(a) * (1 / np.float64(size))
    skews = (mx.adjoint(q) @ q - np.eye(len(values)) for q in (left, mx.adjoint(right)))
    return np.array([np.linalg.norm(x, axis=0).max() for x in (residual, *skews)]) / eps


def assert_near_lapack(found, theirs, n):
    assert (found <= np.maximum(8 * theirs, n)).all(), (found, theirs)


def assert_values(found, a, exact):
    """Both ways of finding them are within n eps of the largest."""
    limits = np.finfo(a.dtype)
    bound = a.shape[-1] * (limits.eps * np.abs(exact).max(axis=-1) + limits.smallest_subnormal)
    for values in found:
        assert (np.abs(values - exact).max(axis=-1) <= bound).all()


def banded(d, e, below):
    above = np.array([np.diag(x, 1) for x in e])
    return np.array([np.diag(x) for x in d]) + above + below * above.swapaxes(1, 2)


@pytest.mark.parametrize("dtype", HARD_DTYPES)
def test_hard_eigenproblems(rng, dtype):
    n = ORDER
    bands = banded(*hard_tridiagonals(rng, n, np.finfo(dtype).dtype), below=1)
    a = np.concatenate([sep_matrices(rng, n, dtype), bands.astype(dtype)])
    v, w, info = solved(heev(n, dtype), a)
    alone = solved(heev(n, dtype, "no_vectors"), a)
    assert not info.any() and not alone.info.any()
    # Without vectors, LAPACK itself is wrong on the most steeply graded.
    assert_values((w, alone.w), a, np.linalg.eigh(widened(a)).eigenvalues)
    assert all((values[:, 1:] >= values[:, :-1]).all() for values in (w, alone.w))
    for matrix, values, vectors in zip(a, w, v, strict=True):
        their_w, their_v = scipy.linalg.eigh(matrix, driver="evd")
        theirs = errors(matrix, their_v, their_w, mx.adjoint(their_v))
        assert_near_lapack(errors(matrix, vectors, values, mx.adjoint(vectors)), theirs, n)


def test_hard_tridiagonal_matrices(rng):
    d, e = hard_tridiagonals(rng, ORDER, "float32")
    a, e[0, 5] = banded(d, e, below=1)[1:], np.inf
    solver = Size(ORDER) + Function("htev") + of_dtype("float32") + Job("all_vectors")
    w, cleared, v, info = solved(solver, d, e, crew=Way("merges"), overwrite=True)
    assert info[0] == ORDER - 1 and np.isnan(w[0]).all()
    assert not info[1:].any() and not cleared.any()
    for matrix, values, vectors in zip(a, w[1:], v[1:], strict=True):
        assert (errors(matrix, vectors, values, vectors.T) <= ORDER).all()


@pytest.mark.parametrize("dtype", HARD_DTYPES)
def test_hard_singular_value_problems(rng, dtype):
    n, eps = ORDER, np.finfo(dtype).eps
    q = mx.orthonormal(rng, n, n, dtype)
    nearly_orthogonal = [q + size * rng.standard_normal((n, n)) for size in (0, eps, eps**0.5)]
    bands = banded(*hard_tridiagonals(rng, n, np.finfo(dtype).dtype), below=0)
    dense = sep_matrices(rng, n, dtype)
    a = np.concatenate([dense[:11], q @ dense[11:], bands, nearly_orthogonal]).astype(dtype)
    _, s, u, vt, info = solved(gesvd(n, n, dtype), a)
    alone = solved(gesvd(n, n, dtype, ("no_vectors",) * 2), a)
    assert not info.any() and not alone.info.any()
    assert_values((s, alone.s), a, np.linalg.svd(widened(a), compute_uv=False))
    assert all((x[:, 1:] <= x[:, :-1]).all() and (x >= 0).all() for x in (s, alone.s))
    for matrix, *factors in zip(a, u, s, vt, strict=True):
        theirs = errors(matrix, *scipy.linalg.svd(matrix, lapack_driver="gesvd"))
        assert_near_lapack(errors(matrix, *factors), theirs, n)


def nearly_orthogonal_errors(rng, n, dtype, copies):
    """linalg's and LAPACK's, for each of some matrices. The batch has `copies` of them all."""
    q, eps = mx.orthonormal(rng, n, n, dtype), np.finfo(dtype).eps
    a = np.array([q + size * rng.standard_normal((n, n)) for size in (0, eps, eps**0.5)], dtype)
    found = (fetched(x[: len(a)]) for x in linalg.svd(placed(np.tile(a, (copies, 1, 1)))))
    for matrix, *factors in zip(a, *found, strict=True):
        yield errors(matrix, *factors), errors(matrix, *scipy.linalg.svd(matrix))


def rank_one_errors(rng, n, dtype, copies):
    x = np.array([np.ones(n), mx.gaussian(rng, n, dtype), np.geomspace(1, 1e-6, n)], dtype)
    a = x[:, :, None] * x[:, None].conj()
    found = (fetched(x[: len(a)]) for x in linalg.eigh(placed(np.tile(a, (copies, 1, 1)))))
    for matrix, *ours in zip(a, *found, strict=True):
        pairs = ours, scipy.linalg.eigh(matrix, driver="evd")
        yield tuple(errors(matrix, v, w, mx.adjoint(v)) for w, v in pairs)


@pytest.mark.gpu
@pytest.mark.parametrize("both_errors", [nearly_orthogonal_errors, rank_one_errors])
@pytest.mark.parametrize(("n", "copies"), [(100, 1), (128, 90), (200, 90), (520, 1), (520, 90)])
def test_linalg_on_large_degenerate_matrices(rng, both_errors, n, copies):
    for ours, theirs in both_errors(rng, n, "float32", copies):
        assert_near_lapack(ours, theirs, n)


@pytest.mark.parametrize("dtype", HARD_DTYPES)
def test_a_graded_diagonal_keeps_its_small_values(rng, dtype):
    limits = np.finfo(dtype)
    sizes = np.geomspace(1, 1e-30 if limits.bits == 32 else 1e-290, ORDER).astype(limits.dtype)
    a = np.diag(rng.permutation(sizes)).astype(dtype)
    for job in "no_vectors", "overwrite_vectors":
        w = solved(heev(ORDER, dtype, job), -a).w
        np.testing.assert_array_equal(w, -sizes)
    for job in "no_vectors", "some_vectors":
        turned = a * (1j if a.dtype.kind == "c" else -1)
        s = solved(gesvd(ORDER, ORDER, dtype, (job, job)), turned).s
        np.testing.assert_allclose(s, sizes, rtol=8 * limits.eps)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("crew", [ALONE, COOPERATIVE])
def test_a_problem_that_is_not_finite_fails_alone(rng, bad, crew):
    n, dtype = ORDER, "float32"
    good = mx.gaussian(rng, (3, n, n), dtype)
    a = good.copy()
    a[1, n - 2, 3] = bad
    for solver, expected in (heev(n, dtype), n - 1), (gesvd(n, n, dtype), n):
        found, clean = (solved(solver, x, crew=crew)._asdict() for x in (a, good))
        assert found.pop("info").tolist() == [0, expected, 0]
        for name in found.keys() - ({"a"} if "u" in found else set()):
            assert np.isnan(found[name][1]).all()
            np.testing.assert_array_equal(found[name][::2], clean[name][::2])


@pytest.mark.parametrize("dtype", HARD_DTYPES)
def test_qr_first_keeps_the_range_and_fails_alone(rng, dtype):
    (m, n), limits = (2 * ORDER + 9, ORDER), np.finfo(dtype)
    unit = mx.orthonormal(rng, m, n, dtype) @ np.diag(np.linspace(1, 0, n))
    scales = 0.99 * float(limits.max), float(limits.tiny) / limits.eps**0.5, 1, np.nan
    a = np.array([np.ones((m, n)), *(unit * scale for scale in scales)]).astype(dtype)
    _, s, u, vt, info = solved(gesvd(m, n, dtype), a, crew=Crews(ALONE, ALONE))
    assert info.tolist() == [0, 0, 0, 0, n] and np.isnan(s[-1]).all()
    for matrix, *factors in list(zip(a, u, s, vt, strict=True))[:-1]:
        assert (errors(matrix, *factors) <= m).all()


def test_hegv_tells_its_failures_apart(rng):
    n = ORDER
    a, b = mx.gaussian(rng, (4, n, n), "float32"), np.array([np.eye(n)] * 4, "float32")
    a[1, 5, 2], b[2, 7, 7], b[3, 33, 33] = np.nan, -1, np.inf
    result = solved(hegv(1, "float32"), a, b)
    assert result.info.tolist() == [0, n - 1, n + 8, n + 34]
    assert_values([result.w[:1]], a[:1], np.linalg.eigvalsh(widened(a[:1])))


NONE, SOME, ALL, OVER = "no_vectors", "some_vectors", "all_vectors", "overwrite_vectors"
CASES = [
    (heev(97, "float32", NONE, "upper"), CLUSTER, False),
    (heev(33, "complex128", fill="upper"), COOPERATIVE, True),
    (hegv(3, "float32"), ALONE, False),
    (gesvd(33, 70, "complex64", (NONE, NONE)), Crews(CLUSTER, CLUSTER), True),
    (gesvd(270, 33, "float32", (ALL, NONE)), ALONE, False),
    (gesvd(36, 50, "float32", (OVER, NONE)), ALONE, True),
]
if ON_GPU or FULL:
    CASES += [
        (heev(97, "float64", fill="upper"), CLUSTER, False),
        (heev(64, "complex64", NONE), ALONE, False),
        (heev(130, "float32", NONE), Crew(1, 256), True),
        (hegv(1, "complex128", fill="upper"), COOPERATIVE, False),
        (hegv(2, "float32", NONE), ALONE, False),
        (gesvd(70, 35, "float64", (ALL, NONE)), CLUSTER, False),
        (gesvd(34, 49, "complex128", (SOME, OVER)), COOPERATIVE, False),
        (gesvd(90, 35, "float32", (ALL, ALL)), Crews(ALONE, ALONE), False),
    ]


@pytest.mark.parametrize(("solver", "crew", "is_by_columns"), CASES, ids=repr)
@pytest.mark.parametrize("overwrite", [False, True])
def test_options_types_and_crews(rng, solver, crew, is_by_columns, overwrite):
    spec = solver._spec
    reference = REFERENCES[spec.routine.name]
    inputs = reference.make(spec, rng, 2)
    laid = map(by_columns, inputs) if is_by_columns else inputs
    reference.verify(spec, inputs, solved(solver, *laid, crew=crew, overwrite=overwrite))
