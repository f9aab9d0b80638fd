"""Every function and keyword against its namesake in NumPy or SciPy, on drawn arguments.

The calls go step by step, so that all options share a few kernels.
"""

import warnings

import numpy as np
import pytest
import scipy.linalg
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from soldx import linalg

from ..support.matrices import adjoint, gaussian
from ..support.running import FULL
from .calling import ROUTES

pytestmark = pytest.mark.host

SHAPES = [(3, 3), (4, 2), *[(1, 1), (2, 3)] * FULL]
DTYPES = [np.float64, np.int64, *[np.complex64] * FULL]
STRUCTURES = ["gen", "sym", "her", "pos", "diagonal", "tridiagonal", "banded"]
STRUCTURES += ["upper triangular", "lower triangular"]
TESTED_APART = (
    *("solve_banded", "solveh_banded", "solve_block_tridiagonal", "cholesky_update"),
    *("nnls", "box_qp"),
    *("expm", "sqrtm", "logm", "polar", "matrix_power", "fractional_matrix_power"),
)
FLAG, TRANS = [False, True], [0, 1, 2]


class Arguments:
    """Draws the parts of one call."""

    def __init__(self, draw):
        self.draw = draw
        self.rng = np.random.default_rng(draw(st.integers(0, 2**32)))
        self.dtype = self.one(DTYPES)
        self.m, self.n = self.one(SHAPES)
        self.order = self.n if self.m == self.n else 3
        self.batch = self.one([(), (2,), (2, 1)])

    def one(self, choices):
        return self.draw(st.sampled_from(choices))

    def some(self, **choices):
        return {name: self.one(values) for name, values in choices.items() if self.one(FLAG)}

    def array(self, *shape):
        if self.dtype is np.int64:
            values = self.rng.integers(-99, 99, (*self.batch, *shape))
        else:
            values = gaussian(self.rng, (*self.batch, *shape), self.dtype)
        return self.one([np.asarray, np.asfortranarray, np.flip])(values)

    def matrix(self):
        return self.array(self.m, self.n)

    def square(self):
        """Each triangle stands for another positive definite matrix."""
        a = self.array(self.order, self.order)
        identity = np.eye(self.order, dtype=int).astype(a.dtype)
        size = np.ceil(2 * np.abs(a).sum(axis=(-2, -1), keepdims=True) + 1).astype(a.dtype)
        return a * (1 - identity) + size * identity

    def hermitian(self):
        a = self.array(self.order, self.order)
        return a + adjoint(a)

    def sides(self, rows=None):
        b = self.array(rows or self.order, 1)
        return b[..., 0] if not self.batch and self.one(FLAG) else b

    def spoiled(self, array, may_be=True):
        """Sometimes with NaN or Inf in its first entry, which every option reads."""
        if not may_be or array.dtype.kind == "i" or self.one([True, True, False]):
            return array
        array = array.copy()
        array[(0,) * array.ndim] = self.one([np.nan, np.inf, -np.inf])
        return array


def _maybe_hermitian(x, **choices):
    keywords = x.some(hermitian=FLAG, **choices)
    if x.dtype is np.int64 and keywords.get("rtol", 0) is None:  # NumPy's pinv fails on it
        x.dtype = np.float64
    return np.linalg, [x.hermitian() if keywords.get("hermitian") else x.matrix()], keywords


def _scipys_solve(x):
    keywords = {"assume_a": x.one(STRUCTURES), **x.some(lower=FLAG, overwrite_b=[False])}
    a = x.square()
    if x.dtype is not np.complex64:  # SciPy does not transpose complex matrices
        keywords |= x.some(transposed=FLAG)
    is_checked = keywords["assume_a"] != "banded"  # there SciPy 1.17 forgets to
    return scipy.linalg, [x.spoiled(a, is_checked), x.spoiled(x.sides(), is_checked)], keywords


def _solve_triangular(x):
    keywords = x.some(trans=[*TRANS, "N", "T", "C"], lower=FLAG, unit_diagonal=FLAG)
    a = x.spoiled(x.square(), not keywords.get("unit_diagonal"))
    return scipy.linalg, [a, x.spoiled(x.sides())], keywords


def _scipys_eigh(x, **choices):
    keywords = x.some(lower=FLAG, overwrite_a=[False], **choices)
    if x.one(FLAG):
        keywords |= {"b": x.spoiled(x.square()), **x.some(type=[1, 2, 3])}
    subsets = {"subset_by_index": [(0, 0), (0, x.order - 1), (0, 7)]}
    if not x.batch and x.one(FLAG):
        subsets = {"subset_by_value": [(0, np.inf), (-np.inf, 0.5), (1, 0)]}
    return scipy.linalg, [x.spoiled(x.square() - 2 * x.square())], keywords | x.some(**subsets)


def _tridiagonal(x):
    x.order, x.batch = 3, ()
    d, e = (x.spoiled(x.array(length).real) for length in (3, 2))
    selection = x.one([("a", None), ("i", (1, 2)), ("v", (0.5, 999.0)), ("i", (2, 3))])
    keywords = dict(zip(("select", "select_range"), selection, strict=True))
    return scipy.linalg, [d, e], keywords | x.some(eigvals_only=FLAG, tol=[0.0])


def _lstsq(x):
    x.batch = ()
    return np.linalg, [x.matrix(), x.sides(x.m)], x.some(rcond=[None, -1, 0.3])


def _cond(x):
    p = x.one([None, 2, -2, 1, -1, np.inf, -np.inf, "fro", "nuc"])
    return np.linalg, [x.one([x.matrix, x.square])()], {"p": p}


def _lu_solve(x):
    x.batch = ()
    lu, piv = scipy.linalg.lu_factor(x.square()[::-1])
    piv = piv.astype(x.one([np.int32, np.int64, np.uint8]))
    return scipy.linalg, [(lu, piv), x.spoiled(x.sides())], x.some(trans=TRANS)


def _cho_solve(x):
    x.batch = ()
    return scipy.linalg, [(x.spoiled(x.square()), x.one(FLAG)), x.spoiled(x.sides())], {}


def _equation(x, *matrices):
    x.dtype = np.float64 if x.dtype is np.int64 else x.dtype
    return scipy.linalg, [*(make() for make in matrices), x.array(x.order, x.order)], {}


# SciPy's dtype differs for small matrices.
STEADY_DTYPES = {"hessenberg", "solve_discrete_lyapunov"}
# For each function, ways to draw (the namesake's module, arguments, keywords).
CALLS = {
    "cho_factor": [lambda x: (scipy.linalg, [x.spoiled(x.square())], x.some(lower=FLAG))],
    "cho_solve": [_cho_solve],
    "cholesky": [lambda x: (np.linalg, [x.one([1, -1]) * x.square()], x.some(upper=FLAG))],
    "cond": [_cond],
    "det": [lambda x: (np.linalg, [x.matrix()], {})],
    "eig": [lambda x: (np.linalg, [x.spoiled(x.matrix())], {})],
    "eigvals": [lambda x: (np.linalg, [x.spoiled(x.matrix())], {})],
    "hessenberg": [lambda x: (scipy.linalg, [x.spoiled(x.square())], x.some(calc_q=FLAG))],
    "schur": [lambda x: (scipy.linalg, [x.spoiled(x.square())], x.some(output=["real", "x"]))],
    "solve_continuous_lyapunov": [lambda x: _equation(x, x.square)],
    "solve_discrete_lyapunov": [lambda x: _equation(x, x.square)],
    "solve_sylvester": [lambda x: _equation(x, x.square, x.square)],
    "eigh": [
        lambda x: (np.linalg, [x.square()], x.some(UPLO=["L", "U", "u", "X"])),
        lambda x: _scipys_eigh(x, eigvals_only=FLAG),
    ],
    "eigh_tridiagonal": [_tridiagonal],
    "eigvalsh": [lambda x: (np.linalg, [x.square()], x.some(UPLO=["L", "U"])), _scipys_eigh],
    "inv": [lambda x: (np.linalg, [x.one([1, 1, 0]) * x.square()], {})],
    "lstsq": [_lstsq],
    "lu_factor": [lambda x: (scipy.linalg, [x.spoiled(x.matrix())], {})],
    "lu_solve": [_lu_solve],
    "matrix_rank": [lambda x: _maybe_hermitian(x, tol=[None, 0.7, 60], rtol=[None, 0.4])],
    "pinv": [lambda x: _maybe_hermitian(x, rcond=[None, 0.3], rtol=[None, 0.3])],
    "qr": [lambda x: (np.linalg, [x.matrix()], x.some(mode=["complete", "r", "raw", "x"]))],
    "slogdet": [lambda x: (np.linalg, [x.one([1, 1, 0]) * x.matrix()], {})],
    "solve": [lambda x: (np.linalg, [x.square(), x.sides(x.m)], {}), _scipys_solve],
    "solve_triangular": [_solve_triangular],
    "svd": [lambda x: _maybe_hermitian(x, full_matrices=FLAG, compute_uv=FLAG)],
    "svdvals": [lambda x: (np.linalg, [x.matrix()], {})],
}


def comparable(name, keywords, result):
    """The arrays of a result, without the parts that are free to differ."""
    if name == "cho_factor":
        return [np.tril(result[0]) if keywords.get("lower") else np.triu(result[0])]
    if name in ("eig", "eigvals"):  # NumPy's are real if they can be
        w = result if name == "eigvals" else result[0]
        vectors = [np.sort(np.abs(result[1]))] if name == "eig" else []
        return [np.sort(w.real), np.sort(w.imag), *vectors]
    if name == "schur":
        t, z = result
        return [np.tril(t, -2), z @ t @ adjoint(z)]
    if not isinstance(result, tuple | list):  # SciPy gives a list for a batch
        return [np.asarray(result)]
    if name == "svd":
        u, s, vh = result
        count = s.shape[-1]
        return [0 * u, s, 0 * vh, u[..., :count] * s[..., None, :] @ vh[..., :count, :]]
    if name.startswith("eigh"):
        return [result[0], np.abs(result[1])]
    return list(map(np.asarray, result))


def test_every_function_is_drawn():
    assert {*CALLS, *TESTED_APART, "LinAlgError"} == set(linalg.__all__)


@pytest.mark.parametrize("la", ROUTES[-1:], indirect=True)
@pytest.mark.parametrize("name", CALLS)
@settings(
    max_examples=400 if FULL else 15,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_it_does_what_its_namesake_does(la, name, data):
    x = Arguments(data.draw)
    module, arguments, keywords = x.one(CALLS[name])(x)
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = getattr(module, name)(*arguments, **keywords)
    except ValueError as error:
        with pytest.raises(type(error)):
            getattr(la, name)(*arguments, **keywords)
        return
    found = getattr(la, name)(*arguments, **keywords)
    pairs = zip(
        comparable(name, keywords, found), comparable(name, keywords, expected), strict=True
    )
    for ours, theirs in pairs:
        if name in STEADY_DTYPES:
            theirs = theirs.astype(np.result_type(x.dtype, 1.0))
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        share = 1e-3 if x.dtype is np.complex64 else 1e-9
        largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=share * largest)
