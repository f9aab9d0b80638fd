"""How a function comes to stand in for one of NumPy's, and how it takes its arguments."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...ir import constants, operations
from ...ir.constants import supported
from ...ir.graph import Shape
from .. import python_numbers
from ..tracer import FUNCTIONS, Tracer, is_traced, node_of, operand_of, traced

Function = TypeVar("Function", bound=Callable[..., Any])


def implements(*originals: Any) -> Callable[[Function], Function]:
    """The function's parameters have NumPy's names and places, and any other is refused.

    One annotated `Tracer` is converted as by np.asarray. One annotated `None` only keeps its place.
    """

    def register(function: Function) -> Function:
        signature = inspect.signature(function)
        kinds = {name: parameter.annotation for name, parameter in signature.parameters.items()}
        taken = ", ".join(name for name, kind in kinds.items() if kind is not None)
        name = originals[0].__name__ if originals else ""
        title = f"np.{name} of traced values takes only ({taken})"

        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            try:
                bound = signature.bind(*args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{title}: {error}.") from None
            for name, value in bound.arguments.items():
                if kinds[name] is Tracer:
                    bound.arguments[name] = as_array(value)
                elif kinds[name] is None and value is not None:
                    raise TypeError(f"{title}, and not {name}.")
            return function(*bound.args, **bound.kwargs)

        FUNCTIONS.update(dict.fromkeys(originals, checked))
        return function

    return register


def if_present(name: str) -> list[Any]:
    """For a function that the oldest NumPy that is supported lacks."""
    return [getattr(np, name)] if hasattr(np, name) else []


def as_array(value: Any) -> Tracer:
    """As in np.asarray, a Python number no longer yields to the type of what it meets."""
    array = traced(value)
    return converted(array, array.dtype) if array.table.is_weak else array


def converted(value: Any, dtype: Any) -> Tracer:
    """A new array."""
    dtype = supported(dtype)
    node = (
        python_numbers.converted(operand_of(value), dtype) if is_traced(value) else node_of(value)
    )
    return Tracer(operations.cast(node, dtype))


def hollow(shape: Any) -> np.ndarray[Any, Any]:
    """An array without memory, on which NumPy itself can check arguments and work out a shape."""
    return np.broadcast_to(False, shape)


def shape_from(given: Any) -> Shape:
    return tuple(map(operator.index, given if np.iterable(given) else [given]))


def axes_of(a: Tracer, axis: Any) -> tuple[int, ...]:
    return tuple(range(a.ndim)) if axis is None else normalize_axis_tuple(axis, a.ndim)


def positions(a: Tracer, axis: int) -> Tracer:
    return Tracer(constants.positions(a.node.shape, axis % a.ndim))
