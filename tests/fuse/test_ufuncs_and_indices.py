"""Every ufunc, operator and form of index against NumPy, over every dtype."""

import warnings

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.running import FULL

from . import differential as d

_UFUNCS = {f.__name__: f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature}
_SYMBOLS = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^"]
_UNARY = [f"np.{name}(x)" for name, f in _UFUNCS.items() if f.nin == 1] + [
    "-x",
    "+x",
    "~x",
    "abs(x)",
]
_BINARY = [
    *(f"np.{name}(X, Y)" for name, f in _UFUNCS.items() if f.nin == 2),
    *(f"(X) {symbol} (Y)" for symbol in [*_SYMBOLS, "<", "<=", ">", ">=", "==", "!="]),
    *(f"z = X; z {symbol}= Y; z" for symbol in _SYMBOLS),
    "divmod(X, Y)",
]


def _is_listed_refusal(case, error):
    """An operation or a type that a kernel lacks, as the manual says."""
    return any(words in str(error) for words in ("cannot be traced", "cannot compute in float16"))


def _binary(x, y):
    return [case.replace("X", x).replace("Y", y) for case in _BINARY]


@pytest.mark.parametrize("dtype", d.DTYPES, ids=str)
def test_every_unary_ufunc(dtype):
    d.compare(_UNARY, {"x": d.sample(dtype, (9,))}, _is_listed_refusal, compiled=FULL)


_SHAPES = st.sampled_from([(5,), (), (2, 1), (0,)])


@pytest.mark.host
@settings(max_examples=300 if FULL else 20)
@given(d.arrays(shape=_SHAPES), d.arrays(shape=_SHAPES))
def test_every_binary_operation_on_arrays(x, y):
    d.compare(_binary("x", "y"), {"x": x, "y": y}, _is_listed_refusal, compiled=False)


@pytest.mark.host
@settings(max_examples=250 if FULL else 12)
@given(d.arrays(shape=_SHAPES), d.python_numbers | st.sampled_from([1j, 2**63 - 1]), st.booleans())
def test_every_binary_operation_with_a_python_number(x, number, is_argument):
    other = "n" if is_argument else repr(number)
    cases = _binary("x", other) + _binary(other, "x")
    d.compare(cases, {"x": x, "n": number}, _is_listed_refusal, compiled=False)


@pytest.mark.parametrize("dtype", d.DTYPES if FULL else [np.dtype("uint64")], ids=str)
def test_every_binary_operation_compiles(dtype):
    arguments = {"x": d.sample(dtype, (9,)), "y": d.sample(dtype if FULL else "int16", (9,), 1)}
    cases = [case for case in _binary("x", "y") if FULL or "less" in case or "+" in case]
    if dtype.kind == "c":  # an infinite operand may give NaN, where NumPy finds the limit 0
        powers = [case for case in cases if "**" in case or "power" in case]
        d.compare(powers, {name: x[:2] for name, x in arguments.items()}, _is_listed_refusal)
        cases = [case for case in cases if case not in powers]
    d.compare(cases, arguments, _is_listed_refusal)


def test_complex_infinities():
    parts = [0.0, -2.5, np.inf, -np.inf, np.nan]
    z = np.array([[complex(re, im) for re in parts for im in parts]])
    cases = ["np.sign(z)", "np.exp(z)", "z[:, None] / z"]
    assert d.differences(cases, {"z": z}) == ({}, {})


def test_floats_wrap_round_in_narrow_and_unsigned_integers():
    cases = [
        f"x.astype('{name}')" for name in ("int8", "uint8", "int16", "uint16", "uint32", "uint64")
    ]
    assert d.differences(cases, {"x": np.array([[-1.5, 300.7, -200.0, 70000.0]])}) == ({}, {})


_BOUNDS = st.sampled_from(["", "", "0", "1", "2", "-1", "-2", "9", "-9"])
_ITEMS = st.one_of(
    st.sampled_from(["0", "1", "-1", "3", "np.int8(1)", "np.array(1)", "None", "...", ":", ":"]),
    st.builds("{}:{}:{}".format, _BOUNDS, _BOUNDS, st.sampled_from(["", "-1", "2", "-2", "5"])),
    st.sampled_from(
        ["[0, 0]", "[-1, 1]", "[]", "[[0], [1]]", "(1, 0)", "range(2)", "np.uint8([1])"]
    ),
    st.sampled_from(["[True, False]", "[True, False, True]", "np.eye(2, 3, dtype=bool)", "1.0"]),
    st.sampled_from(["i", "n", "k", "k[:, None]", "[i, 0]", "k[:0]"]),
)
_VALUES = ["7", "2.5", "x.sum()", "x[K] * 2", "x[K][None]", "np.flip(x[K])", "x[K][..., :1]"]


def _check_index(x, items, values, compiled):
    key = ", ".join(items) or "()"
    values = values.replace("K", key)
    plain = f"y = x.copy(); np.add.at(y, np.s_[{key}], x[{key}])"
    cases = [
        f"x[{key}]",
        f"x[{key}] = {values}; x",
        f"x[{key}] *= x[{key}]; x",
        f"y = x[{key}]; y *= y; x, y",
        f"if hasattr(x, 'at'): y = x.at[{key}].add(x[{key}])\nelse: {plain}\ny, x",
        f"if hasattr(x, 'at'): y = x.at[{key}].set(x.max())\n"
        f"else: y = x.copy(); y[{key}] = x.max()\ny, x",
    ]
    traced = {"i": np.uint8([0, 1, 1, 3]), "k": np.int32([[0, 0], [1, 0], [0, 2], [1, 1]]), "n": 1}

    def may_refuse(case, error):
        """NumPy overlooks an index that is out of bounds, if the result is empty."""
        is_overlooked = isinstance(error, d.FailedProblemError) or "out of bounds" in str(error)
        with warnings.catch_warnings(action="ignore"):
            at = error.args[0] if isinstance(error, d.FailedProblemError) else 0
            names = {"np": np, "x": x[at], "i": traced["i"][at], "k": traced["k"][at], "n": 1}
            is_empty = not eval(f"x[{key}]", names).size
        is_odd = "one element cannot" in str(error)  # NumPy allows that for some dtypes
        return (is_overlooked and is_empty) or is_odd or _is_listed_refusal(case, error)

    d.compare(cases, {"x": x, **traced}, may_refuse, compiled=compiled)


_INDEXED = d.arrays(shape=d.shapes(1, 4, (2, 3, 2, 3, 4, 1, 0))), st.lists(_ITEMS, max_size=4)


@pytest.mark.host
@settings(max_examples=2000 if FULL else 120)
@given(*_INDEXED, st.sampled_from(_VALUES))
@example(d.sample("f", (2, 2)), ["[]", "i"], "7")
@example(d.sample("f", (3, 2, 2)), [":", "[0, 0]", "...", "[-1, 1]"], "7")
@example(d.sample("int8", (2,)), ["np.array(1)"], "x[K][None]")
def test_every_form_of_index(x, items, values):
    _check_index(x, items, values, compiled=False)


@settings(max_examples=40 if FULL else 3)
@given(*_INDEXED, st.sampled_from(_VALUES))
def test_indices_compile(x, items, values):
    _check_index(x, items, values, compiled=True)
