"""Batches whose problems differ in size: padded with `sizes=`, and as lists."""

import itertools
import pickle

import numpy as np
import pytest

import soldx
from soldx import linalg
from soldx._call.preview import preview
from soldx._call.runner import target_of
from soldx._linalg.calls import Call
from soldx._linalg.sizes.padded import PaddedCall

from ..support.matrices import adjoint, gaussian
from ..support.running import FULL, ON_GPU, by_columns, fetched, placed
from .calling import Library, positive_definite
from .deriving import assert_close, curvature, inner, interpreted

BACKENDS = ["cuda"] if ON_GPU else ["cpu", "emulate"]


@pytest.fixture
def la(request, monkeypatch):
    monkeypatch.setenv("SOLDX_BACKEND", getattr(request, "param", BACKENDS[-1]))
    return Library()


def definite(rng, shape, dtype):
    return positive_definite(rng, shape, dtype) + shape[0] * np.eye(shape[0], dtype=dtype)


def general(rng, shape, dtype):
    shift = np.roll(np.eye(*shape, dtype=dtype), 1, axis=0) * 3 * max(shape) ** 0.5
    return gaussian(rng, shape, dtype) + shift


def hermitian(rng, shape, dtype):
    a = gaussian(rng, shape, dtype)
    return a + adjoint(a)


def padded(problems, shape, fill=np.nan):
    whole = np.full((len(problems), *shape), fill, problems[0].dtype)
    for slot, problem in zip(whole, problems, strict=True):
        slot[tuple(map(slice, problem.shape))] = problem
    return whole


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def spectrum(w, v):
    """What does not depend on signs and phases."""
    return w, (v * w[..., None, :] ** 2) @ v.mT.conj(), v @ v.mT.conj()


def triplets(u, s, vh):
    k = s.shape[-1]
    spans = u @ u.mT.conj(), vh.mT.conj() @ vh
    return s, (u[..., :k] * s[..., None, :] ** 2) @ vh[..., :k, :], *spans


def factors(q, r):
    k = min(r.shape[-2:])
    return q[..., :k] @ r[..., :k, :] ** 3, r, q @ q.mT.conj()


def fit(x, residuals, rank, s):
    return x, rank, s


# For each: how matrices are made, and the call, which also takes right-hand sides.
SQUARE = {
    "cholesky": (definite, lambda la, a, b, **k: la.cholesky(a, **k)),
    "solve": (general, lambda la, a, b, **k: la.solve(a, b, **k)),
    "eigh": (hermitian, lambda la, a, b, **k: spectrum(*la.eigh(a, **k))),
    "cho_factor": (definite, lambda la, a, b, **k: la.cho_factor(a, **k)[0]),
    "cho_solve": (definite, lambda la, a, b, **k: la.cho_solve((a, True), b, **k)),
    "triangular": (definite, lambda la, a, b, **k: la.solve_triangular(a, b, "C", **k)),
    "inv": (general, lambda la, a, b, **k: la.inv(a, **k)),
    "det": (general, lambda la, a, b, **k: la.det(a, **k)),
    "slogdet": (general, lambda la, a, b, **k: la.slogdet(a, **k)),
    "eigvalsh": (gaussian, lambda la, a, b, **k: la.eigvalsh(a, "U", **k)),
}
RECTANGULAR = {
    "qr": (general, lambda la, a, b, **k: factors(*la.qr(a, **k))),
    "svd": (gaussian, lambda la, a, b, **k: triplets(*la.svd(a, **k))),
    "svdvals": (gaussian, lambda la, a, b, **k: la.svdvals(a, **k)),
    "lstsq": (general, lambda la, a, b, **k: fit(*la.lstsq(a, b, **k))),
}
OPTIONS = {
    "positive": (definite, lambda la, a, b, **k: la.solve(a, b, assume_a="pos", **k)),
    "symmetric": (general, lambda la, a, b, **k: la.solve(a, b, assume_a="sym", **k)),
    "pencil": (definite, lambda la, a, b, **k: spectrum(*la.eigh(a * a - a, b=a, **k))),
    "pencil 3": (definite, lambda la, a, b, **k: la.eigvalsh(a * a, "U", b=a, type=3, **k)),
    "hermitian": (hermitian, lambda la, a, b, **k: triplets(*la.svd(a, hermitian=True, **k))),
}
RECTANGULAR_OPTIONS = {
    "complete": (general, lambda la, a, b, **k: factors(*la.qr(a, "complete", **k))),
    "r": (general, lambda la, a, b, **k: la.qr(a, "r", **k)),
    "thin": (gaussian, lambda la, a, b, **k: triplets(*la.svd(a, False, **k))),
}
CASES = SQUARE | RECTANGULAR | OPTIONS | RECTANGULAR_OPTIONS


def is_rectangular(name):
    return name in RECTANGULAR | RECTANGULAR_OPTIONS


def oracle():
    """NumPy's functions, and SciPy's where NumPy lacks one or an option."""
    scipy = pytest.importorskip("scipy.linalg")

    class Oracle:
        cho_solve, solve_triangular, solve = scipy.cho_solve, scipy.solve_triangular, scipy.solve

        def cho_factor(a):
            return (np.triu(scipy.cho_factor(a)[0]) + np.tril(a, -1),)

        def eigh(a, UPLO="L", b=None, **k):
            return scipy.eigh(a, b, lower=UPLO == "L", **k)

        def eigvalsh(*args, **k):
            return Oracle.eigh(*args, **k)[0]

    for name in "cholesky", "inv", "det", "slogdet", "qr", "svd", "svdvals", "lstsq":
        setattr(Oracle, name, getattr(np.linalg, name))
    return Oracle


def check_every_size(la, rng, name, bound, dtype, order=np.asarray):
    make, call = CASES[name]
    rows, cols = (bound, max(3, bound - 3)) if is_rectangular(name) else (bound, bound)
    shapes = [(n, n) for n in range(bound + 1)]
    if is_rectangular(name):
        shapes = list(itertools.product(range(rows + 1), range(cols + 1)))
    shapes = [shapes[at] for at in rng.permutation(len(shapes))]
    a = [make(rng, shape, dtype) for shape in shapes]
    b = [gaussian(rng, (m, 2), dtype) for m, _ in shapes]
    m, n = np.array(shapes).T
    whole = order(padded(a, (rows, cols))), order(padded(b, (rows, 2)))
    found = as_tuple(call(la, *whole, sizes=(m, n) if is_rectangular(name) else n))
    for at, pair in enumerate(zip(a, b, strict=True)):
        for got, wanted in zip(found, as_tuple(call(oracle(), *pair)), strict=True):
            wanted, got = np.asarray(wanted), got[at, ...].copy()
            own = (*map(slice, wanted.shape), ...)
            slack = 100 * (bound + 4) * np.finfo(dtype).eps * np.abs(wanted).max(initial=0)
            np.testing.assert_allclose(got[own], wanted, 0, slack, err_msg=str(shapes[at]))
            got[own] = 0
            assert not got.any(), shapes[at]


@pytest.mark.parametrize("la", BACKENDS, indirect=True)
@pytest.mark.parametrize("name", ["cholesky", "solve"])
def test_every_size_over_several_bins(la, rng, name):
    check_every_size(la, rng, name, 10 if name == "cholesky" else 7, np.float64)


@pytest.mark.parametrize("name", CASES if FULL or ON_GPU else [*SQUARE, *RECTANGULAR][2:])
def test_every_size_of_every_function(la, rng, name):
    check_every_size(la, rng, name, 7 if name == "eigh" or FULL or ON_GPU else 3, np.float64)


@pytest.mark.parametrize("name", CASES if FULL else ["cholesky", "solve", "eigh"] * ON_GPU)
@pytest.mark.parametrize("la", BACKENDS, indirect=True)
def test_every_size_by_larger_teams(la, rng, name):
    check_every_size(la, rng, name, 19 if is_rectangular(name) or "det" in name else 66, np.float32)


@pytest.mark.parametrize("name", CASES if FULL else ["inv"])
def test_complex_matrices_by_columns(la, rng, name):
    check_every_size(la, rng, name, 11 if FULL else 3, np.complex64, by_columns)


def test_bits_depend_on_a_problems_own_size_alone(la, rng):
    a = [definite(rng, (n, n), np.float64) for n in (5, 2, 10, 7, 5, 0, 9)]
    together = la.cholesky(padded(a, (10, 10)), sizes=[len(x) for x in a])
    listed = linalg.cholesky([placed(x) for x in a])
    for at, x in enumerate(a):
        n = len(x)
        alone = la.cholesky(padded([x], (n + 2, n + 2), 7.0), sizes=np.array([n]))[0, :n, :n]
        assert alone.tobytes() == together[at, :n, :n].tobytes() == fetched(listed[at]).tobytes()


def test_a_bad_size_fails_its_own_problem(la, rng):
    a = definite(rng, (3, 3), np.float64) * np.ones((6, 1, 1))
    a[4, 1, 1], sizes = -1, np.array([2, -1, 4, 2**32 + 1, 2, 3])
    with pytest.raises(linalg.LinAlgError, match=r"3 of 6 .* problem 1, the size is negative or"):
        la.cholesky(a, sizes=sizes)
    with pytest.raises(linalg.LinAlgError, match="problem 4, the matrix is not positive"):
        la.cholesky(a, sizes=np.full(6, 2))
    found = la.cholesky(a, sizes=sizes, check=False)
    assert np.isnan(found[1:4]).all()
    np.testing.assert_array_equal(found[4], padded([np.full((2, 2), np.nan)], (3, 3), 0)[0])
    assert_close(found[0], padded([np.linalg.cholesky(a[0, :2, :2])], (3, 3), 0)[0], 1e-14)
    assert_close(found[5], np.linalg.cholesky(a[5]), 1e-14)
    with pytest.raises(linalg.LinAlgError, match="problem 1, the size"):
        la.det(np.zeros((2, 0, 0)), sizes=np.array([0, 1]))


def test_sizes_broadcast_and_may_be_any_integers(la, rng):
    a, sizes = definite(rng, (3, 3), np.float64), np.array([[1, 9, 2], [3, 9, 0]], np.uint8)[:, ::2]
    wanted = [np.linalg.det(a[:n, :n]) for n in sizes.flat]
    assert_close(la.det(a, sizes=sizes), np.reshape(wanted, (2, 2)), 1e-14)
    assert_close(la.det(a, sizes=2), wanted[1], 1e-14)
    assert la.det(np.zeros((0, 3, 3)), sizes=np.zeros(0, int)).shape == (0,)


@pytest.mark.parametrize("scale", [1e-310, 1e-200, 1e200, 4e307])
def test_padding_does_not_change_the_scale(la, scale):
    a, sizes = padded([np.array([[2.0, 1], [1, -2]]) * scale], (3, 3)), np.array([2])
    assert_close(la.eigh(a, sizes=sizes)[0][0] / scale, np.array([-1, 1, 0]) * 5**0.5, 1e-12)
    assert_close(la.svdvals(a, sizes=sizes)[0] / scale, np.array([1, 1, 0]) * 5**0.5, 1e-12)
    assert_close(la.slogdet(a, sizes=sizes)[1], np.log(5) + 2 * np.log(scale), 1e-12)


def test_singular_problems_keep_their_vectors_and_rank(la):
    a = [np.ones((2, 2)), np.zeros((2, 2)), np.ones((2, 3)), np.ones((3, 2))]
    whole, (m, n) = padded(a, (3, 3)), np.array([x.shape for x in a]).T
    u, s, vh = la.svd(whole, sizes=(m, n))
    assert_close(u @ u.mT, padded([np.eye(k) for k in m], (3, 3), 0), 1e-14)
    assert_close(vh @ vh.mT, padded([np.eye(k) for k in n], (3, 3), 0), 1e-14)
    assert_close(u * s[:, None] @ vh, padded(a, (3, 3), 0), 1e-14)
    w, v = la.eigh(whole[:2], sizes=n[:2])
    assert_close(w, np.array([[0, 2, 0], [0, 0, 0]]), 1e-15)
    assert_close(v @ v.mT, padded([np.eye(2)] * 2, (3, 3), 0), 1e-14)
    b = np.arange(24.0).reshape(4, 3, 2)
    assert la.lstsq(whole, b, sizes=(m, n))[2].tolist() == [1, 0, 1, 1]
    residuals = la.lstsq(whole, b, sizes=(m, np.array([1, 0, 2, 2])))[1]
    np.testing.assert_allclose(residuals, [[2, 2], [100, 130], *[[np.nan] * 2] * 2])


def test_lists_give_lists(la, rng):
    a = [general(rng, (n, n), np.float64) for n in (3, 6, 0, 2)]
    b = [gaussian(rng, shape, np.float64) for shape in ((3, 2), (6, 2), (0, 2), (2,))]
    found = linalg.solve([placed(x) for x in a], [placed(x) for x in b])
    assert type(found) is list
    for x, pair in zip(found, zip(a, b, strict=True), strict=True):
        np.testing.assert_allclose(fetched(x), np.linalg.solve(*pair), atol=1e-13, strict=True)
    u, s, vh = linalg.svd([placed(np.ones(shape)) for shape in ((3, 1), (2, 3))])
    assert [x.shape for x in (*u, *s, *vh)] == [(3, 3), (2, 2), (1,), (2,), (1, 1), (3, 3)]
    assert linalg.det([[[2.0]], [[1.0, 2], [3, 4]]]) == pytest.approx([2, -2])


def test_a_list_names_the_problem_that_failed(la):
    a = [placed(x) for x in (np.eye(2), np.eye(6), -np.eye(3), -np.eye(5))]
    with pytest.raises(linalg.LinAlgError, match="2 of 4 problems, first in problem 2, the matrix"):
        linalg.cholesky(a)


@pytest.mark.host
def test_misuse_is_refused():
    a, ragged = np.ones((2, 3, 3)), [np.eye(2), np.ones((2, 3))]
    for error, message, call in [
        (TypeError, "sizes must be integers", lambda: linalg.inv(a, sizes=[1.0, 2.0])),
        (ValueError, r"sizes has \(3,\)", lambda: linalg.inv(a, sizes=[1, 2, 3])),
        (ValueError, r"must be \(m, n\)", lambda: linalg.qr(a, sizes=(1, 2, 3))),
        (ValueError, "no common subset", lambda: linalg.eigh(a, sizes=2, subset_by_index=(0, 1))),
        (ValueError, "no common subset", lambda: linalg.eigh(a, sizes=2, subset_by_value=(0, 1))),
        (TypeError, "tune takes no", lambda: soldx.tune(linalg.inv, a, sizes=2, backend="emulate")),
        (linalg.LinAlgError, "in problem 1, a must be square", lambda: linalg.inv(ragged)),
        (ValueError, "b must be a list of as many", lambda: linalg.lstsq(ragged, np.ones(2))),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.host
@pytest.mark.parametrize("dtype", [np.float64, np.complex128][: 1 + FULL])
@pytest.mark.parametrize("name", CASES)
def test_gradients_are_those_of_the_problem_alone(rng, name, dtype):
    make, call = CASES[name]
    bound = (4, 3) if is_rectangular(name) else (3, 3)
    shapes = [(3, 2), (2, 3), (2, 2), (4, 3)] if is_rectangular(name) else [(2, 2), (3, 3)]

    def loss(a, b, **sizes):
        results = (x for x in as_tuple(call(linalg, a, b, **sizes)) if x.dtype.kind != "i")
        return sum(
            inner(x * x + x, x * x * (1 + 2j if dtype is np.complex128 else 1)) for x in results
        )

    def of_padded(a, b, m, n):
        return soldx.grad(loss, (0, 1))(a, b, sizes=(m, n) if is_rectangular(name) else n)

    examples = np.zeros(bound, dtype), np.zeros((bound[0], 2), dtype)
    run = interpreted(of_padded, *examples, np.array(0), np.array(0))
    for shape in shapes[: None if FULL or name in ("svd", "qr") else 1]:
        pair = make(rng, shape, dtype) / 3, gaussian(rng, (shape[0], 2), dtype)
        wanted = interpreted(soldx.grad(loss, (0, 1)), *pair)(*pair)
        given = (padded([x], like.shape, 5)[0] for x, like in zip(pair, examples, strict=True))
        for got, own in zip(run(*given, *map(np.array, shape)), wanted, strict=True):
            assert_close(got, padded([own], got.shape, 0)[0], 1e-9)


@pytest.mark.host
@pytest.mark.parametrize("name", CASES if FULL else ["r"])
def test_second_derivatives_too(rng, name):
    make, call = CASES[name]
    shape, bound = ((3, 2), (4, 3)) if is_rectangular(name) else ((2, 2), (3, 3))
    a, direction = make(rng, shape, np.float64) / 3, gaussian(rng, shape, np.float64)

    def loss(x, **sizes):
        results = as_tuple(call(linalg, x, np.arange(1.0, 1 + len(x))[:, None], **sizes))
        return sum(inner(r * r + r, r * r) for r in results if r.dtype.kind != "i")

    sizes = shape if is_rectangular(name) else 2
    found = curvature(lambda x: loss(x, sizes=sizes), *padded([a, direction], bound, 5))
    assert_close(found, padded([curvature(loss, a, direction)], bound, 0)[0])


@pytest.mark.host
def test_sizes_to_128_take_16_kernels_whatever_the_padding():
    call = PaddedCall(Call(linalg.cholesky, ("a",), (("upper", False), ("check", True))))
    assert pickle.loads(pickle.dumps(call)) == call
    kernels, target = set(), target_of("cpu", -1)
    for count, bound in (5, 128), (1000, 30):
        examples = np.empty((count, bound, bound)), *[np.empty(count, int)] * 2
        kernels |= {launch.kernel for launch in preview(call, examples, target)}
    assert len(kernels) == 16


def _trained(a, sizes):
    """The gradient of the summed log-determinants, in the triangle that is read."""
    inverses = [np.linalg.inv(x[:n, :n]) for x, n in zip(a, sizes, strict=True)]
    return padded([np.tril(x) + np.tril(x, -1) for x in inverses], a.shape[1:], 0)


def test_pytorch_differentiates_padded_and_listed_calls(rng):
    torch = pytest.importorskip("torch")
    sizes = [2, 3, 1]
    a = padded([definite(rng, (n, n), np.float64) for n in sizes], (3, 3))
    x = torch.tensor(a, device="cuda" if ON_GPU else "cpu", requires_grad=True)

    def whole(x, sizes):
        diagonals = linalg.cholesky(x, sizes=sizes).diagonal(0, 1, 2)
        return 2 * torch.where(diagonals == 0, 1, diagonals).log().sum()

    def listed(x, _):
        factors = linalg.cholesky([each[:n, :n] for each, n in zip(x, sizes, strict=True)])
        return 2 * sum(factor.diagonal().log().sum() for factor in factors)

    losses = [whole, listed]
    losses += [torch.compile(f, fullgraph=True, backend="aot_eager") for f in losses] * FULL
    for loss in losses:
        (found,) = torch.autograd.grad(loss(x, torch.tensor(sizes, device=x.device)), x)
        assert_close(found.cpu().numpy(), _trained(a, sizes), 1e-12)


def test_jax_traces_the_sizes(rng):
    jax = pytest.importorskip("jax")
    sizes = np.array([2, 3, 1], np.int32)
    a = padded([definite(rng, (n, n), np.float32) for n in sizes], (3, 3))

    def loss(x, sizes):
        diagonals = linalg.cholesky(x, sizes=sizes).diagonal(0, -2, -1)
        return 2 * jax.numpy.log(jax.numpy.where(diagonals == 0, 1, diagonals)).sum()

    assert_close(np.asarray(jax.jit(jax.grad(loss))(a, sizes)), _trained(a, sizes), 1e-5)


@pytest.mark.gpu
def test_a_graph_reads_the_sizes_anew(rng):
    import cupy

    host = definite(rng, (10, 10), np.float64)
    a, sizes = cupy.asarray(host * np.ones((300, 1, 1))), cupy.full(300, 3)
    linalg.cholesky(a, sizes=sizes, check=False)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        found = linalg.cholesky(a, sizes=sizes, check=False)
        graph = stream.end_capture()
        for _ in range(2):
            sizes.set(wanted := rng.integers(0, 11, 300))
            graph.launch(stream)
            stream.synchronize()
            factors = [np.linalg.cholesky(host[:n, :n]) for n in wanted]
            assert_close(found.get(), padded(factors, (10, 10), 0), 1e-14)
