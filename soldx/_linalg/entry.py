"""The door of every public function: which library's arrays came, and what is plain data."""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from .._call import plain
from .._fuse import is_traced
from .._interop import is_foreign
from .operation import Array

_Parameters = ParamSpec("_Parameters")
_Returned = TypeVar("_Returned")


def is_on_gpu(value: Any) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, cupy.ndarray)


def as_array(value: Any) -> Array:
    """A tracer or a CuPy array as it is, and anything else as a plain NumPy array."""
    if type(value) is np.ndarray or is_on_gpu(value) or is_traced(value):
        return value
    if isinstance(value, list | tuple) and value and is_on_gpu(value[0]):
        plain.check_not_a_record("an argument", value)
        return sys.modules["cupy"].stack(value)
    return plain.as_numpy("an argument", value)


# Types that are known to be no other library's arrays, and to hold none.
_familiar: set[type] = set()


def _any_is_foreign(values: Iterable[Any]) -> bool:
    for value in values:
        if type(value) in _familiar:
            continue
        if is_foreign(value):
            return True
        if isinstance(value, tuple | list):
            if len(value) == 2 and is_foreign(value[1]):  # the pair that lu_solve takes
                return True
        elif not hasattr(value, "__dict__"):  # else another instance may differ, as Pointers do
            _familiar.add(type(value))
    return False


def public(function: Callable[_Parameters, _Returned]) -> Callable[_Parameters, _Returned]:
    """Makes a function of `soldx.linalg`, which hands other libraries' arrays to `_interop`."""

    @functools.wraps(function)
    def entry(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Returned:
        if _any_is_foreign(args) or (kwargs and _any_is_foreign(kwargs.values())):
            # It imports this package in turn. PyTorch's compiler cannot trace importlib.
            from .._interop import linalg

            return cast(_Returned, linalg.call(function.__name__, args, kwargs))
        return function(*args, **kwargs)

    entry.__module__ = "soldx.linalg"  # pickles name it
    return entry
