"""What the functions accept and refuse. Hardly anything here is compiled."""

import array
import inspect
import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from numpy.linalg import LinAlgError

from soldx import linalg

from .calling import assert_same

A = np.array([[4, 1, 0], [1, 3, 1], [0, 1, 2]])
B = np.array([1, 2, 3])
FUNCTIONS = [name for name in linalg.__all__ if name != "LinAlgError"]
WITHOUT_NAMESAKE = "box_qp", "cholesky_update", "solve_block_tridiagonal"
RETIRED = ("nnls", "atol"), ("logm", "disp"), ("sqrtm", "disp"), ("sqrtm", "blocksize")  # by SciPy
ONE_MATRIX = "cholesky inv det slogdet qr eigh eigvalsh svd svdvals pinv matrix_rank cond".split()  # noqa: SIM905
SQUARE_ONLY = ["cholesky", "inv", "det", "slogdet", "eigh", "eigvalsh"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_signatures_extend_their_namesakes(name):
    function = getattr(linalg, name)
    ours = inspect.signature(function).parameters
    homes = [home for home in (np.linalg, scipy.linalg, scipy.optimize) if hasattr(home, name)]
    assert bool(homes) != (name in WITHOUT_NAMESAKE)
    theirs = inspect.signature(getattr(homes[0], name) if homes else lambda: None)
    kept = [p for p in theirs.parameters.values() if (name, p.name) not in RETIRED]
    for own, other in zip(ours.values(), kept, strict=False):
        assert (own.name, own.kind) == (other.name, other.kind)
        assert own.default == other.default or (name, own.name) == ("pinv", "rtol")
    assert list(ours)[-1] == "check" and len(ours) > len(kept)
    assert pickle.loads(pickle.dumps(function)) is function


class Offering:
    def __array__(self, dtype=None, copy=None):
        return A


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_any_plain_data_is_taken():
    expected = np.linalg.solve(A, B)
    unaligned = np.ndarray(A.shape, np.float64, bytearray(A.size * 8 + 1), 1)
    unaligned[...] = A
    frozen = A.astype(float)
    frozen.flags.writeable = False
    for a in (
        A,
        A.tolist(),
        A.astype(">f8"),
        A.astype(np.uint8),
        np.matrix(A),
        Offering(),
        unaligned,
    ):
        assert_same(linalg.solve(a, B), expected)
    for b in (1, 2, 3), array.array("i", B), B.astype(">f4"), range(1, 4):
        assert_same(linalg.solve(frozen, b), expected)
    assert_same(linalg.solve(2 - np.eye(3) < A, B > 0), np.ones(3))


@pytest.mark.parametrize("first", "?bBlfdFD")
def test_promotion_is_numpys(first):
    for second in "?hfdFD":
        a, b = np.zeros((0, 2, 2), first), np.zeros((0, 2, 1), second)
        assert_same(linalg.solve(a, b), np.linalg.solve(a, b))


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 3, 3), (3, 0), (2, 0, 3), (0, 2, 3)])
def test_empty_arrays_give_numpys_results(la, shape, dtype):
    a = np.zeros(shape, dtype)
    options = {
        "qr": [("complete",), ("r",), ("raw",)],
        "svd": [(False,), (True, False)],
        "cond": [(1,)],
    }
    for name in ONE_MATRIX:
        for arguments in (), *options.get(name, []):
            try:
                expected = getattr(np.linalg, name)(a, *arguments)
            except LinAlgError:
                with pytest.raises(LinAlgError):
                    getattr(la, name)(a, *arguments)
            else:
                assert_same(getattr(la, name)(a, *arguments), expected)


@pytest.mark.parametrize(
    ("a", "b"),
    [((0, 0), (0,)), ((0, 3), (0, 2)), ((4, 0), (4,)), ((4, 0), (4, 2)), ((4, 2), (4, 0))],
)
def test_empty_least_squares(la, a, b):
    a, b = np.eye(*a), np.ones(b)
    assert_same(la.lstsq(a, b), np.linalg.lstsq(a, b))


def test_empty_systems(la):
    a, nothing = A.astype(float), np.zeros((0, 0))
    assert_same(la.solve(a, np.zeros((3, 0))), np.zeros((3, 0)))
    with pytest.raises(LinAlgError):
        la.solve(0 * a, np.zeros((3, 0)))
    assert_same(la.lu_solve(la.lu_factor(nothing), np.zeros(0)), np.zeros(0))
    assert_same(la.cho_solve(la.cho_factor(nothing), np.zeros((0, 2))), np.zeros((0, 2)))
    assert_same(la.solve_triangular(a, np.zeros((0, 3, 2))), np.zeros((0, 3, 2)))


def test_the_rank_of_a_vector_or_a_number():
    assert [linalg.matrix_rank(x) for x in ([0, 0], [0, 2], 3, [])] == [0, 1, 1, 0]


def test_inputs_are_unchanged_and_results_are_new(la):
    a, b = A.astype(float), B.astype(float)
    x = la.solve(a, b, overwrite_a=True, overwrite_b=True)
    assert (a == A).all() and (b == B).all()
    assert x.flags.writeable and not np.shares_memory(x, la.solve(a, b))


@pytest.mark.parametrize("name", ONE_MATRIX)
def test_bad_matrices_raise_numpys_errors(name):
    function = getattr(linalg, name)
    for dtype in np.float16, np.longdouble, object, str:
        with pytest.raises(TypeError, match="not supported"):
            function(A.astype(dtype))
    for bad in [B, 2.0] * (name != "matrix_rank") + [A[:2]] * (name in SQUARE_ONLY):
        with pytest.raises(LinAlgError, match="shape"):
            function(bad)


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (ValueError, r"pass b\[..., None\]", lambda: linalg.solve([A, A], [B, B])),
        (ValueError, "b must have shape", lambda: linalg.solve(A, 1.0)),
        (ValueError, "do not broadcast", lambda: linalg.solve([A] * 2, [A] * 3)),
        (ValueError, "Did you mean 'pos'", lambda: linalg.solve(A, B, assume_a="poss")),
        (ValueError, "trans", lambda: linalg.solve_triangular(A, B, trans=3)),
        (ValueError, "piv must have shape", lambda: linalg.lu_solve((A, [0, 1]), B)),
        (TypeError, "integers", lambda: linalg.lu_solve((A, [0.0, 1, 2]), B)),
        (ValueError, "same for every", lambda: linalg.cho_solve(([A, A], B[:2] > 1), B)),
        (LinAlgError, "b must have shape", lambda: linalg.lstsq(A, B[:2])),
        (TypeError, "rcond must be real", lambda: linalg.lstsq(A, B, 1j)),
        (ValueError, "Did you mean 'reduced'", lambda: linalg.qr(A, "reduce")),
        (ValueError, "UPLO", lambda: linalg.eigh(A, "lower")),
        (ValueError, "contradicts", lambda: linalg.eigh(A, "U", lower=True)),
        (TypeError, "twice", lambda: linalg.eigh(A, A, b=A)),
        (ValueError, "one order", lambda: linalg.eigh(A, A[:2, :2])),
        (ValueError, "type", lambda: linalg.eigh(A, A, type=4)),
        (ValueError, "last < 3", lambda: linalg.eigh(A, subset_by_index=(0, 3))),
        (ValueError, "two integers", lambda: linalg.eigh(A, subset_by_index=(0, 1.5))),
        (ValueError, "low < high", lambda: linalg.eigvalsh(A, subset_by_value=(1, 0))),
        (ValueError, "n - 1", lambda: linalg.eigh_tridiagonal(B, B)),
        (TypeError, "real", lambda: linalg.eigh_tridiagonal(B, [1j, 1])),
        (ValueError, "select", lambda: linalg.eigh_tridiagonal(B, B[:2], select="x")),
        (ValueError, "not both", lambda: linalg.pinv(A, 0.1, rtol=0.1)),
        (ValueError, "not both", lambda: linalg.matrix_rank(A, 0.1, rtol=0.1)),
        (ValueError, "p must be", lambda: linalg.cond(A, 3)),
        (ValueError, "p must be", lambda: linalg.cond(A, [1])),
        (LinAlgError, "square", lambda: linalg.cond(A[:2], 1)),
        (LinAlgError, "square", lambda: linalg.svd(A[:2], hermitian=True)),
    ],
)
def test_bad_arguments(error, words, call):
    with pytest.raises(error, match=words) as caught:
        call()
    assert caught.type is error
