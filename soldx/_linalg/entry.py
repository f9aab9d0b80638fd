"""The door of every public function: which library's arrays came, and what is plain data."""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from .operation import Array

_Parameters = ParamSpec("_Parameters")
_Returned = TypeVar("_Returned")

_FOREIGN_PACKAGES = ("dask", "jax", "jaxlib", "torch")


def is_traced(value: Any) -> bool:
    return hasattr(value, "_record_routine")


def is_on_gpu(value: Any) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(value, cupy.ndarray)


def as_array(value: Any) -> Array:
    """A tracer or a CuPy array as it is, and anything else as a plain NumPy array."""
    if type(value) is np.ndarray or is_on_gpu(value) or is_traced(value):
        return value
    if isinstance(value, list | tuple) and value and is_on_gpu(value[0]):
        return sys.modules["cupy"].stack(value)
    return np.asarray(value)


def _is_foreign(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic) or is_on_gpu(value) or is_traced(value):
        return False
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return hasattr(value, "__dlpack__") or any(name in _FOREIGN_PACKAGES for name in packages)


# Types that are known to be no other library's arrays, and to hold none.
_familiar: set[type] = set()


def _any_is_foreign(values: Iterable[Any]) -> bool:
    for value in values:
        if type(value) in _familiar:
            continue
        if isinstance(value, tuple | list):  # the pair that cho_solve or lu_solve takes
            if len(value) == 2 and _any_is_foreign(value):
                return True
        elif _is_foreign(value):
            return True
        else:
            _familiar.add(type(value))
    return False


def public(function: Callable[_Parameters, _Returned]) -> Callable[_Parameters, _Returned]:
    """Makes a function of `soldx.linalg`, which hands other libraries' arrays to `_interop`."""

    @functools.wraps(function)
    def entry(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Returned:
        if _any_is_foreign(args) or (kwargs and _any_is_foreign(kwargs.values())):
            from .._interop import linalg  # which imports this package in turn

            return cast(_Returned, linalg.call(function.__name__, args, kwargs))
        return function(*args, **kwargs)

    entry.__module__ = "soldx.linalg"  # pickles name it
    return entry
