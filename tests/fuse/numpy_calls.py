"""For each of NumPy's functions that is traced, the text of the arguments to try it with.

They are in NumPy's order. Those of `signature` are always given, and those named are optional.
The text sees the arrays x and y, the integers i and the mask m, and the Python number n.
"""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from . import differential as d


class Signature(NamedTuple):
    required: tuple[list[str], ...]
    optional: dict[str, list[str]]
    least_axes: int = 0  # that x needs for a call to have a chance


def signature(*required, least_axes=0, **optional):
    return Signature(required, optional, least_axes)


def texts(*values):
    return list(map(repr, values))


X, NONE, FLAG = ["x"], ["None"], texts(True, False)
CONSTANT = texts(0, 3, -1, 256, -129, 2**40, 2.5, -0.0, np.inf, np.nan, True, 1j)
NUMBER = ["n", *CONSTANT, "n", "np.float64(1.5)", "np.int8(2)"]
FIRST = [*X * 6, "n", "np.full(x.shape, 2, x.dtype)"]
OTHER = ["y", "x", "y", "n", "y", "3", "300", "-1", "2.5", "True", "np.ones(x.shape, 'i2')", "[2]"]
AXIS = texts(0, -1, 1, -2, 2)
SOME_AXIS = [*AXIS, "None"]
AXES = [*SOME_AXIS, *texts((0, 1), (-1, 0), (), (0,), (2, 0, 1))]
OFFSET = texts(0, 1, -1, 2, -5, 9)
DTYPE = [*NONE, *(repr(dtype.name) for dtype in d.DTYPES), "float", "int"]
# NumPy leaves it undefined what a NaN, or a float that is out of range, becomes as an integer.
SAFE_DTYPE = [*NONE, "'f4'", "'f8'", "'c16'", "bool", "'i2' if x.dtype.kind in 'biu' else None"]
SHAPE = [*texts(-1, (2, -1), (-1, 1, 3), (), 0, (3, 0), [4, 3]), "x.shape[::-1]", "(2, *x.shape)"]
ORDER = texts("C", "F")
CASTING = texts("same_kind", "safe", "no", "equiv")
MASK = ["m", "True", "False", "x != 1", "np.ones(x.shape[-1:], bool)"]
PARTS = ["[x, y]", "(x, x, y)", "[x]", "x", "[x, n]", "[0, x]", "[x, 2.5]", "[x, np.ones(x.shape)]"]
INDICES = [
    *texts(0, -1, 1, True, [0, -1], [[1], [0]], [], (0, 0), [True, False], [-4, 7]),
    *("i", "i[0]", "[i[0], 0]", "i > 0", "np.array([-1, 0], 'i1')", "np.uint8(0)"),
]
INDICES_ALONG = [
    *(f"np.full([1] * x.ndim, {index})" for index in (0, -1, -2, 1, 5)),
    *("np.array([-1, 0])", "np.array([[0, -1]], 'i1')", "np.zeros(x.shape, 'u1')", "i", "i[None]"),
]
BOUND = [*NUMBER, *NONE * 3, "y", "255", "-128"]

_LIKE = {"dtype": DTYPE, "order": ORDER, "subok": FLAG, "shape": [*NONE, *SHAPE], "device": NONE}
_NESTED = [*FIRST, *PARTS, "x.T", "x[..., ::2]", "[[0, x.sum()], (n, 1.5)]", "[[y], [y]]"]
_CONVERT = {"order": texts("C", "F", "K", None), "copy": texts(True, None)}
_JOIN = {"dtype": SAFE_DTYPE, "casting": CASTING}
_ENDING = {"keepdims": FLAG, "initial": NUMBER, "where": MASK}
_AVERAGE = {"axis": AXES, "dtype": SAFE_DTYPE, "out": NONE}
_DIAGONAL = {"offset": OFFSET, "axis1": AXIS, "axis2": AXIS, "least_axes": 2}
_ORD = texts(None, 2, 1, 0, -1, -2, 3, 0.5, np.inf, -np.inf, "fro", "f", "nuc")
_TAME = "np.clip(np.nan_to_num({}.real), 0, 9)"  # where the order of terms would show
_LINE, _OTHER_LINE = "x.ravel()", "y.ravel()[:4]"
_KNOTS = ["np.sort(np.nan_to_num(x.real).ravel().clip(0, 9))", "np.arange(x.size) - 2.5"]
_EINSUM = [
    *(f"'{text}', x" for text in ("...", "ii->i", "i...i", "ij->", "ji", "...i->...", "bA...")),
    *(f"'{text}', x, y" for text in ("...,...", "...i,...i", "ij,jk", "i...,j...->ji...", "i,j->")),
    *("'ij,kj,kl', x, x, y", "'ijk,ljk->li', x, x", "'...ij,...kj', x, y", "'...,', x, n"),
    *("x, [0, ...], y, [0, ...], [...]", "x, [1, 0]", "'ij,ij,ij->j', x, y, x", "'i->ii', x"),
]
_CHAIN = ["[x, x.T, x]", "[x[0], x.T, y]", "[x, y]", "[x.T, x, x.T, x, x[0]]", "[x]", "[x, x, y]"]
_PADDING = [
    *texts("constant", "edge", "reflect", "symmetric", "wrap", "maximum", "mean", "median"),
    *(f"'constant', constant_values={v}" for v in ("3", "(1, 2)", "x.any()", "(0, x.size > 1)")),
    *("'minimum', stat_length=2", "'linear_ramp', end_values=(0, 1)", "'edge', end_values=1"),
]
_WEIGHTS = ["None", "np.arange(x.shape[-1]) + 1", "abs(np.nan_to_num(x.real[0]).clip(0, 9))"]
_FACTOR = ["y", "y.T", "x.T", "x", "y[..., None]", "np.ones(x.shape[-1:], 'i2')"]
_VECTORS = ["np.stack([{0}, {0} * {0}, {0} + {0}], -1)", "np.stack([{0} * {0}, {0}, {0}])", "{0}"]
_CROSS = [text.format("x") for text in _VECTORS], [text.format("y") for text in _VECTORS]

_BY_NAMES = {
    "shape ndim iscomplexobj isrealobj isscalar frexp sinc flipud fliplr": signature(FIRST),
    "isposinf isneginf": signature(["x.real"], out=NONE),
    "array_equal": signature(X, OTHER, equal_nan=FLAG),
    "hsplit vsplit": signature(X, texts(1, 2, [1], [3, 1])),
    "rot90": signature(X, k=OFFSET, axes=texts((0, 1), (-1, 0), (2, 1), (0, 0)), least_axes=2),
    "apply_along_axis": signature(["np.sum", "lambda v: np.outer(v, v[:2])"], AXIS, X),
    "polyder": signature([_LINE], m=texts(1, 0, 2, -1)),
    "gradient": signature(
        ["x", "x, 0.5", "x, 2, 4"], ["axis=None", "axis=0", "edge_order=2", "axis=(-1, 0)"]
    ),
    "quantile percentile": signature(
        [_TAME.format("x"), "x.real if x.dtype.kind in 'fc' else x % 8"],
        texts(0.25, 0, 1, [0.5, 0.875], 200),
        axis=AXES,
        out=NONE,
        overwrite_input=["False"],
        method=["'linear'"],
        keepdims=FLAG,
    ),
    "real imag": signature([*X * 4, "n * 1"]),
    "size": signature(FIRST, axis=SOME_AXIS),
    "result_type": signature(FIRST, [*OTHER[:-1], "'i4'"]),
    "array": signature(_NESTED, dtype=SAFE_DTYPE, **_CONVERT, subok=FLAG, ndmin=texts(0, 1, 3)),
    "asarray asanyarray": signature(_NESTED, dtype=SAFE_DTYPE, **_CONVERT, device=["'cpu'"]),
    "ascontiguousarray": signature(_NESTED, dtype=SAFE_DTYPE),
    "full": signature(SHAPE, ["x", "y", "n * 1"], dtype=SAFE_DTYPE, order=ORDER, device=NONE),
    "copy": signature(FIRST, order=ORDER, subok=FLAG),
    "astype": signature(X, SAFE_DTYPE[1:-1], copy=FLAG, device=NONE),
    "full_like": signature(FIRST, [*NUMBER, "y"], **_LIKE | {"dtype": SAFE_DTYPE}),
    "zeros_like ones_like empty_like": signature(FIRST, **_LIKE),
    "reshape": signature(FIRST, SHAPE, order=ORDER, copy=NONE),
    "ravel": signature(FIRST, order=ORDER),
    "transpose": signature(FIRST, axes=[*AXES, "range(x.ndim)"]),
    "swapaxes": signature(X, AXIS, AXIS, least_axes=1),
    "matrix_transpose linalg.matrix_transpose": signature(X),
    "moveaxis": signature(X, AXES, AXES, least_axes=1),
    "expand_dims": signature(FIRST, AXES),
    "squeeze flip": signature(FIRST, axis=AXES),
    "broadcast_to": signature(FIRST, SHAPE, subok=FLAG),
    "broadcast_arrays": signature(FIRST, OTHER, subok=FLAG),
    "roll": signature(FIRST, [*OFFSET, "(1, -2)", "[3]"], axis=[*AXES, "(0, 0)"]),
    "split array_split": signature(
        X, texts(1, 2, [1], [3, 1], [-1], [], [0, 9], (2, -9, 1)), axis=AXIS
    ),
    "diff": signature(X, n=texts(1, 0, 2, 5, -1), axis=AXIS, prepend=OTHER, append=OTHER),
    "concatenate": signature(PARTS, axis=[*SOME_AXIS, "None"], out=NONE, **_JOIN),
    "stack": signature(PARTS, axis=AXIS, out=NONE, **_JOIN),
    "vstack hstack": signature(PARTS, **_JOIN),
    "column_stack dstack": signature(PARTS),
    "block": signature(
        [*PARTS, "[[x, y], [y, x]]", "[[x], [n]]", "[[x], y]", "[x, (y,)]", "[x, []]"]
    ),
    "diagonal": signature(X, **_DIAGONAL),
    "trace": signature(X, **_DIAGONAL, dtype=SAFE_DTYPE, out=NONE),
    "diag diagflat": signature(X, k=OFFSET, least_axes=1),
    "tril triu": signature(X, k=[*OFFSET, "i[0]"], least_axes=1),
    "where": signature(["m", "x", "n"], [*OTHER, *X], [*OTHER, *NUMBER]),
    "take": signature(
        FIRST, INDICES, axis=SOME_AXIS, out=NONE, mode=texts("raise", "wrap", "clip")
    ),
    "take_along_axis": signature(X, INDICES_ALONG, axis=SOME_AXIS, least_axes=1),
    "clip": signature(FIRST, a_min=BOUND, a_max=BOUND, out=NONE, min=BOUND, max=BOUND),
    "angle": signature(FIRST, deg=FLAG),
    "divmod": signature(FIRST, OTHER),
    # NumPy does not define an integer that is rounded out of its range.
    "round around": signature(
        ["x // 2 if x.dtype.kind in 'iu' else x", "n"], decimals=texts(0, 1, -1, 3, -2), out=NONE
    ),
    "isclose allclose": signature(
        [*FIRST, "y", "1"], OTHER, rtol=["n", "0.5", "0"], atol=["n", "1", "[2.0]"], equal_nan=FLAG
    ),
    "nan_to_num": signature(FIRST, copy=FLAG, nan=NUMBER, posinf=[*NUMBER, "-inf"], neginf=NUMBER),
    "sum prod": signature(FIRST, **_AVERAGE, **_ENDING),
    # As floats, the extreme integers cancel.
    "nansum nanprod": signature(FIRST, **_AVERAGE | {"dtype": [*NONE, "x.dtype"]}, **_ENDING),
    "max amax min amin": signature(FIRST, axis=AXES, out=NONE, **_ENDING),
    "any all": signature(FIRST, axis=AXES, out=NONE, keepdims=FLAG, where=MASK),
    "argmax argmin": signature(FIRST, axis=AXES, out=NONE, keepdims=FLAG),
    "count_nonzero": signature(FIRST, axis=AXES, keepdims=FLAG),
    "mean nanmean": signature(FIRST, **_AVERAGE, keepdims=FLAG, where=MASK),
    "var std": signature(
        FIRST,
        **_AVERAGE,
        ddof=[*texts(0, 1, 0.5, 9), "i[0]"],
        keepdims=FLAG,
        where=MASK,
        mean=["x.real.mean(keepdims=True)", "1.5"],
        correction=texts(1, 1.5),
    ),
    "linalg.vector_norm": signature(FIRST, axis=AXES, keepdims=FLAG, ord=[*_ORD, "np.float64(3)"]),
    "linalg.norm": signature(FIRST, ord=_ORD, axis=AXES, keepdims=FLAG),
    "matmul linalg.matmul": signature(X, _FACTOR, out=NONE, least_axes=1),
    "linalg.outer": signature(X, _FACTOR, least_axes=1),
    "outer dot": signature(FIRST, [*_FACTOR, *OTHER], out=NONE),
    "vdot inner": signature(FIRST, [*_FACTOR, *OTHER]),
    "vecdot linalg.vecdot": signature(X, _FACTOR, out=NONE, axis=AXIS, keepdims=FLAG, least_axes=1),
    "cross": signature(*_CROSS, axisa=AXIS, axisb=AXIS, axisc=AXIS, axis=SOME_AXIS),
    "linalg.cross": signature(*_CROSS, axis=AXIS),
    "matvec vecmat": signature(X, _FACTOR, out=NONE, least_axes=1),
    "kron": signature(FIRST, [*_FACTOR, *OTHER]),
    "einsum": signature(_EINSUM),
    "tensordot": signature(X, _FACTOR, axes=texts(0, 1, 2, (0, 0), ([0, 1], [1, 0]), ([-1], [-1]))),
    "linalg.tensordot": signature(X, _FACTOR, ["axes=0", "axes=1"]),
    "linalg.multi_dot": signature(_CHAIN, out=NONE, least_axes=1),
    "linalg.matrix_power": signature(["x", "x @ x.mT"], texts(0, 1, 2, 3, 0.5), least_axes=2),
    "linalg.matrix_norm": signature(X, keepdims=FLAG, ord=_ORD, least_axes=2),
    "linalg.trace": signature(X, offset=OFFSET, dtype=SAFE_DTYPE, least_axes=2),
    "linalg.diagonal": signature(X, offset=OFFSET, least_axes=2),
    "tile": signature(FIRST, texts(2, 1, 0, (2, 1), (1, 3, 1, 2), (), -1)),
    "repeat": signature(FIRST, texts(2, 1, 0, [2], [1, 0, 2], [3, 1], -1), axis=SOME_AXIS),
    "append": signature(FIRST, OTHER, axis=SOME_AXIS),
    "delete": signature(X, [*INDICES[:8], "slice(1, None, 2)"], axis=SOME_AXIS),
    "insert": signature(
        X, texts(0, -1, 1, [1], [2, 0], [-1, 0, 0], slice(2)), ["1", "x", "x[0]"], axis=SOME_AXIS
    ),
    "pad": signature(X, texts(1, (0, 2), 5, ((1, 0), (2, 3)), 0, -1), _PADDING, least_axes=1),
    "atleast_1d atleast_2d atleast_3d": signature([*FIRST, "x, y"]),
    "diag_indices_from tril_indices_from triu_indices_from": signature(X, least_axes=2),
    "unstack": signature(X, axis=AXIS),
    "meshgrid": signature(
        ["x", "x, y", "y, [1, 2], x"], ["sparse=True", "indexing='ij'", "copy=True"]
    ),
    "fill_diagonal": signature(X, ["1", "x[0]", "x[::-1]", "[1, 0]"], wrap=FLAG, least_axes=2),
    "select": signature(
        ["[m, x == 1]", "[m]", "[m, x]"], ["[x, y]", "[1, x]", "[y]"], default=["0", "y", "2.5"]
    ),
    "nanmax nanmin ptp": signature(FIRST, axis=AXES, out=NONE, keepdims=FLAG),
    "median": signature(FIRST, axis=AXES, out=NONE, overwrite_input=["False"], keepdims=FLAG),
    "average": signature(
        FIRST, axis=AXES, weights=[*_WEIGHTS, _TAME.format("y")], returned=FLAG, keepdims=FLAG
    ),
    "cov": signature(
        [_TAME.format("x"), "x * 1j if x.dtype.kind in 'fc' else x % 8"],
        y=["None", _TAME.format("y")],
        rowvar=FLAG,
        bias=FLAG,
        ddof=texts(None, 0, 2, 0.5),
        fweights=_WEIGHTS,
        aweights=_WEIGHTS,
        dtype=texts(None, "c16"),
        least_axes=1,
    ),
    "corrcoef": signature(
        [_TAME.format("x")], y=["None", _TAME.format("y")], rowvar=FLAG, dtype=NONE, least_axes=1
    ),
    "polyval": signature([_OTHER_LINE, "[1, -2, 3]", "[]", "[2.5, n]"], [*X * 3, "n * 1"]),
    "vander": signature([_LINE, "x"], N=texts(0, 1, 2, 3, -1), increasing=FLAG),
    "convolve correlate": signature(
        [_LINE, _OTHER_LINE], [_LINE, _OTHER_LINE, "[1, 2]"], mode=texts("full", "same", "valid")
    ),
    "searchsorted": signature(
        ["np.sort(x.ravel())", "[-1, 1, 1, 3]"], OTHER, side=texts("left", "right"), sorter=NONE
    ),
    "interp": signature(
        ["y", "n", "x"], _KNOTS, [_LINE], left=NUMBER, right=NUMBER, period=texts(None, None, 17.5)
    ),
    "linspace": signature(
        ["x", "n", "0"],
        ["y", "x", "2.5"],
        num=texts(3, 0, 1, 5),
        endpoint=FLAG,
        retstep=FLAG,
        dtype=texts(None, "c8"),
        axis=AXIS,
        device=NONE,
    ),
    "trapezoid": signature(X, x=["None", "y", "x"], dx=["n", "0.5"], axis=AXIS, least_axes=1),
    # As floats, the extreme integers cancel, and what is left depends on the order of the terms.
    "cumsum cumprod": signature(
        FIRST,
        axis=SOME_AXIS,
        dtype=[*NONE, "bool", "'i2' if x.dtype.kind in 'biu' else 'c16'", "x.dtype"],
        out=NONE,
    ),
    "sort": signature(
        FIRST, axis=SOME_AXIS, kind=texts(None, "stable", "heapsort"), order=NONE, stable=FLAG
    ),
    # Only when it is stable does NumPy say how ties fall.
    "argsort": signature(FIRST, SOME_AXIS, NONE, NONE, ["stable=True"]),
}
# NumPy rounds these to the array's own precision, whatever their dtype.
_BY_NAMES["nanvar nanstd"] = signature(FIRST, **_BY_NAMES["var std"].optional | {"dtype": NONE})
SIGNATURES = {name: each for names, each in _BY_NAMES.items() for name in names.split()}
SIGNATURES = {name: each for name, each in SIGNATURES.items() if hasattr(np, name.split(".")[0])}

# These results are no arrays, or are not defined in full.
_WRAPPED = {
    "shape": "np.array({}, int)",
    "result_type": "np.zeros((), {})",
    "fill_diagonal": "(lambda x: [{}, x][1])(x.copy())",
    "empty_like": "np.zeros_like({})",
}


def calls(name, random):
    """The text of a call, with some of its options given by position and some by name."""
    required, optional, _ = SIGNATURES[name]
    given = [random.choice(choices) for choices in required]
    by_position = random.choice([0, 0, random.randint(0, len(optional))])
    for at, (keyword, choices) in enumerate(optional.items()):
        if at < by_position:
            given.append(random.choice(choices))
        elif random.random() < 1.2 / max(2, len(optional)):
            given.append(f"{keyword}={random.choice(choices)}")
    if given[0] == "x" and name in METHODS and random.random() < 0.3:
        return f"x.{name}({', '.join(given[1:])})"
    return _WRAPPED.get(name, "{}").format(f"np.{name}({', '.join(given)})")


def varied(name, random):
    """A call; or one whose result is then overwritten, or is made again with `out=`."""
    call, chance = calls(name, random), random.random()
    if chance < 0.15 and name not in _WRAPPED:
        return f"r = {call}; r = r[0] if isinstance(r, list | tuple) else r; r[...] = 0; x, y"
    if chance < 0.3 and "out" in SIGNATURES[name].optional and "out=" not in call:
        return f"r = np.zeros_like({call}); {call[:-1]}, out=r); r".replace("(, ", "(")
    return call


METHODS = """
    all any argmax argmin argsort clip cumprod cumsum diagonal dot max mean min prod ravel repeat
    round searchsorted squeeze std sum swapaxes take trace transpose var
""".split()  # noqa: SIM905


@st.composite
def arguments(draw, least_axes=0, dtypes=d.dtypes, shapes=None):
    shape = draw(d.shapes(least_axes) if shapes is None else shapes)
    dtype, seed = draw(dtypes), draw(st.integers(0, 255))
    other = draw(st.sampled_from([shape, shape, shape[1:], shape[::-1], ()]))
    return {
        "x": d.sample(dtype, shape, seed),
        "y": d.sample(draw(st.just(dtype) | d.dtypes), other, seed + 1),
        "i": d.sample(bool, (2,), seed).astype("i4") * (min(shape, default=0) > 1),
        "m": d.sample(bool, shape, seed + 2),
        "n": draw(d.python_numbers),
    }
