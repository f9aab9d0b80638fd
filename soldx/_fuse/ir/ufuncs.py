"""The C++ for each type and each elementwise operation (templates/fuse/elementwise.cuh)."""

from typing import Any, NamedTuple

import numpy as np

from .graph import DType

TYPES: dict[DType, str] = {
    np.dtype(name): text
    for name, text in {
        "bool": "bool",
        "int8": "signed char",
        "int16": "short",
        "int32": "int",
        "int64": "long long",
        "uint8": "unsigned char",
        "uint16": "unsigned short",
        "uint32": "unsigned",
        "uint64": "unsigned long long",
        "float32": "float",
        "float64": "double",
        "complex64": "Complex<float>",
        "complex128": "Complex<double>",
    }.items()
}

COSTLY = 10  # instructions for a division or a function, roughly


class Formula(NamedTuple):
    text: str  # of the arguments {0}, {1}, ... and the result's type {T}
    cost: int = 1
    header: str = ""  # of templates/, if it needs another


def _called(names: str, cost: int = 1, prefix: str = "", arity: int = 1) -> dict[str, Formula]:
    arguments = ", ".join(f"{{{index}}}" for index in range(arity))
    return {
        name: Formula(f"{prefix}{name.replace('arc', 'a')}({arguments})", cost)
        for name in names.split()
    }


def _infix(**symbols: str) -> dict[str, Formula]:
    return {name: Formula(f"{{0}} {symbol} {{1}}") for name, symbol in symbols.items()}


_ANY = {
    "positive": Formula("{0}"),
    "cast": Formula("cast<{T}>({0})"),
    "where": Formula("{0} ? {1} : {2}"),
}
_ORDERED = {
    **_ANY,
    **_infix(equal="==", not_equal="!=", less="<", less_equal="<="),
    **_infix(greater=">", greater_equal=">="),
    **_called("maximum minimum", prefix="ufunc::", arity=2),
    "conjugate": Formula("{0}"),
}
_WHOLE = {
    **_ORDERED,
    **_infix(bitwise_and="&", bitwise_or="|", bitwise_xor="^"),
    **dict.fromkeys(("floor", "ceil", "trunc"), Formula("{0}")),
    **dict.fromkeys(("isnan", "isinf"), Formula("is_constantly<false>({0})")),
    "isfinite": Formula("is_constantly<true>({0})"),
    "fmax": _ORDERED["maximum"],
    "fmin": _ORDERED["minimum"],
}
_BOOL = {
    **{name: formula for name, formula in _WHOLE.items() if name != "positive"},
    **_infix(add="||", multiply="&&", logical_and="&&", logical_or="||", logical_xor="!="),
    **dict.fromkeys(("invert", "logical_not"), Formula("!{0}")),
    "absolute": Formula("{0}"),
}
_INTEGER = {
    **_WHOLE,
    **_called("add subtract multiply left_shift right_shift", prefix="wrapping::", arity=2),
    **_called("floor_divide remainder fmod power", COSTLY, "wrapping::", arity=2),
    **_called("negative absolute sign", prefix="wrapping::"),
    "square": Formula("wrapping::multiply({0}, {0})"),
    "invert": Formula("~{0}"),
}
_INEXACT = {
    **_infix(add="+", subtract="-", multiply="*"),
    **_called("sign", prefix="ufunc::"),
    "negative": Formula("-{0}"),
    "square": Formula("{0} * {0}"),
}
_REAL = {
    **_ORDERED,
    **_INEXACT,
    **_called("fabs floor ceil trunc rint isnan isinf isfinite signbit"),
    **_called("sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan", COSTLY),
    **_called("sinh cosh tanh arcsin arccos arctan arcsinh arccosh arctanh", COSTLY),
    **_called("erf", COSTLY),
    **{
        name: Formula(f"special::{name}({{0}})", 4 * COSTLY, "fuse/special.cuh")
        for name in ("erfc", "gammaln")
    },
    **_called("fmax fmin copysign", arity=2),
    **_called("arctan2 hypot fmod", COSTLY, arity=2),
    **_called("floor_divide remainder logaddexp", COSTLY, "ufunc::", arity=2),
    **_called("mantissa exponent", 4, "ufunc::"),
    **_called("ldexp", 4, "ufunc::", arity=2),
    **_called("heaviside", 3, "ufunc::", arity=2),
    **dict.fromkeys(("deg2rad", "radians"), Formula("{0} * {T}(0.017453292519943295)")),
    **dict.fromkeys(("rad2deg", "degrees"), Formula("{0} * {T}(57.29577951308232)")),
    **dict.fromkeys(("power", "float_power"), Formula("pow({0}, {1})", 4 * COSTLY)),
    "absolute": Formula("fabs({0})"),
    "divide": Formula("{0} / {1}", COSTLY),
    "reciprocal": Formula("1 / {0}", COSTLY),
    "complex": Formula("{T}({0}, {1})"),
}
_COMPLEX = {
    **_ANY,
    **_INEXACT,
    **_called("real imag", 0),
    **_called("isnan isinf isfinite", 2, "ufunc::"),
    **_called("sqrt exp log sin cos", 3 * COSTLY, "ufunc::"),
    **_called("divide power", 2 * COSTLY, "ufunc::", arity=2),
    "conjugate": Formula("conj({0})", 0),
    "absolute": Formula("hypot({0}.re, {0}.im)", COSTLY),
    "reciprocal": Formula("ufunc::divide({T}(1), {0})", 2 * COSTLY),
    "equal": Formula("{0}.re == {1}.re && {0}.im == {1}.im"),
    "not_equal": Formula("{0}.re != {1}.re || {0}.im != {1}.im"),
}
# By the kind of the first argument.
FORMULAS = {"b": _BOOL, "i": _INTEGER, "u": _INTEGER, "f": _REAL, "c": _COMPLEX}


def literal(value: Any, dtype: DType) -> str:
    """A C++ expression for one number, which needs no brackets as an operand."""
    if dtype.kind == "b":
        return "true" if value else "false"
    if dtype.kind == "c":
        parts = (literal(part, np.finfo(dtype).dtype) for part in (value.real, value.imag))
        return f"{TYPES[dtype]}({', '.join(parts)})"
    if dtype.kind == "f":
        size = np.abs(dtype.type(value))
        text = str(size) + "f" * (dtype.itemsize == 4)
        if not np.isfinite(size):
            text = f"{'not_a_number' if np.isnan(size) else 'infinity'}<{TYPES[dtype]}>()"
        return f"(-{text})" if np.signbit(value) else text
    number = int(value)
    suffix = {"int32": "", "int64": "LL", "uint32": "u", "uint64": "ull"}.get(dtype.name)
    if suffix is None:
        return f"static_cast<{TYPES[dtype]}>({number})"
    if number == np.iinfo(dtype).min < 0:
        return f"({number + 1}{suffix} - 1)"
    return f"({number}{suffix})" if number < 0 else f"{number}{suffix}"
