"""A call of `soldx.linalg` taken apart, into its arrays and the rest.

PyTorch's compiler traces `split` and `Call.packaged`, so they keep to plain Python.
"""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg._linalg import EighResult, QRResult, SlogdetResult, SVDResult

from .. import linalg

_FUNCTIONS = {name: getattr(linalg, name) for name in linalg.__all__ if name.islower()}
_SIGNATURES = {name: inspect.signature(function) for name, function in _FUNCTIONS.items()}
_POSITIONAL = {
    name: tuple(p.name for p in signature.parameters.values() if p.kind != p.KEYWORD_ONLY)
    for name, signature in _SIGNATURES.items()
}
_DEFAULTS = {
    name: {p.name: p.default for p in signature.parameters.values()}
    for name, signature in _SIGNATURES.items()
}
NAMES = tuple(_FUNCTIONS)

# The parameters that take arrays, and how many trailing axes of each are one problem.
_PROBLEM_AXES = {
    **dict.fromkeys(("a", "A", "x", "b", "c", "lu"), 2),
    **dict.fromkeys(("piv", "d", "e"), 1),
    **dict.fromkeys(("rcond", "rtol", "tol"), 0),
}
_PAIRS = {"c_and_lower": ("c", "lower"), "lu_and_piv": ("lu", "piv")}
_RESULT_TYPES = {"eigh": EighResult, "qr": QRResult, "slogdet": SlogdetResult, "svd": SVDResult}


class Call(NamedTuple):
    name: str
    operands: tuple[str, ...]  # the parameters that were given arrays
    options: dict[str, Any]  # the other arguments that were given

    def option(self, name: str) -> Any:
        return self.options.get(name, _DEFAULTS[self.name].get(name))

    def run(self, *arrays: Any, **options: Any) -> Any:
        """Calls the public function."""
        named = {**self.options, **options, **dict(zip(self.operands, arrays, strict=True))}
        first = _POSITIONAL[self.name][0]
        leading = tuple(map(named.pop, _PAIRS[first])) if first in _PAIRS else named.pop(first)
        return _FUNCTIONS[self.name](leading, **named)

    def results(self, *arrays: Any, **options: Any) -> tuple[Any, ...]:
        """The arrays that the public function returns."""
        result = self.run(*arrays, **options)
        items = result if isinstance(result, tuple) else (result,)
        wanted = items[:1] if self.name == "cho_factor" else items
        return tuple([np.asarray(item) if isinstance(item, int) else item for item in wanted])

    def packaged(self, results: Sequence[Any]) -> Any:
        """Undoes `results`."""
        if self.name == "cho_factor":
            return results[0], self.option("lower")
        if len(results) == 1:
            return results[0]
        if self.name in _RESULT_TYPES and self.option("mode") != "raw":
            return _RESULT_TYPES[self.name](*results)
        return tuple(results)

    def batch_axes(self, shapes: Sequence[Sequence[int]]) -> list[int]:
        return [
            max(0, len(shape) - _PROBLEM_AXES[name])
            for name, shape in zip(self.operands, shapes, strict=True)
        ]

    def is_one_problem(self, shapes: Sequence[Sequence[int]]) -> bool:
        """Then a result's shape may depend on the data, which it never does in a batch of one."""
        is_whole = len(shapes[0]) == _PROBLEM_AXES[self.operands[0]]
        return is_whole and not any(self.batch_axes(shapes))


def _is_array(parameter: str, value: Any) -> bool:
    if value is None or parameter not in _PROBLEM_AXES:
        return False
    return _PROBLEM_AXES[parameter] > 0 or not isinstance(value, (int, float, np.generic))


def split(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Call, list[Any]]:
    positional = _POSITIONAL[name]
    named = dict(zip(positional, args, strict=False))
    named.update(kwargs)
    if (
        len(named) < len(args) + len(kwargs)
        or positional[0] not in named
        or any(key not in _DEFAULTS[name] for key in kwargs)
    ):
        _SIGNATURES[name].bind(*args, **kwargs)  # raises the TypeError
    leading = named.pop(positional[0])
    parts = _PAIRS.get(positional[0])
    named = {
        **(dict(zip(parts, leading, strict=True)) if parts else {positional[0]: leading}),
        **named,
    }
    if not isinstance(named.get("UPLO", ""), str):  # SciPy's second argument
        if named.get("b") is not None:
            raise TypeError("b was given twice: as the second argument, and by name.")
        named["b"] = named.pop("UPLO")
    operands = tuple([key for key, value in named.items() if _is_array(key, value)])
    options = {key: value for key, value in named.items() if key not in operands}
    options = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in options.items()}
    return Call(name, operands, options), [named[key] for key in operands]
