"""A call on lists of matrices whose shapes differ, as one padded call for each bin of shapes."""

import collections
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._arrays.forms import Shape
from ..._call.bind import bind
from ..._call.operation import ArrayKind, Kind
from ..._codegen.bins import top_of
from ..._fuse.binned import Padded
from ..._fuse.trace.tracer import holds_tracer
from ..recipes import Array, Recipe
from .padded import PaddedCall, resized, run_padded
from .padding import RULES

_ANY_DTYPE = np.dtype(np.float64)  # no shape depends on it


def _shape_of(item: Any) -> Shape:
    if not isinstance(item, list | tuple):
        return tuple(getattr(item, "shape", ()))
    return (len(item), *_shape_of(item[0])) if item else (0,)


def is_listed(name: str, first: Any) -> bool:
    """Whether a function's first operand is matrices that could not be stacked."""
    if name not in RULES or not isinstance(first, list | tuple):
        return False
    return bool(first) and len(_shape_of(first[0])) == 2 and len(set(map(_shape_of, first))) > 1


def _library_of(arrays: Sequence[Array]) -> Any:
    """The module with their `concatenate`. NumPy's arrays may stand among another library's."""
    array = next((x for x in arrays if not isinstance(x, np.ndarray)), arrays[0])
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    roots = (kind.__module__.partition(".")[0] for kind in type(array).__mro__)
    return next(m for m in map(sys.modules.get, roots) if hasattr(m, "concatenate"))


def _padded(arrays: Sequence[Array], shape: Shape) -> Array:
    """In two steps of their own library, which it can differentiate. The padding holds anything."""
    flat = _library_of(arrays).concatenate([x.reshape(math.prod(x.shape)) for x in arrays])
    flat = flat if flat.shape[0] else flat.sum(dtype=flat.dtype).reshape(1)
    rows, cols = np.array([(*x.shape, 1)[:2] for x in arrays]).T[..., None, None]
    i, j = np.ogrid[: shape[0], : (*shape, 1)[1]]
    starts = np.cumsum(rows * cols, axis=0) - rows * cols
    return flat[np.where((i < rows) & (j < cols), starts + i * cols + j, 0)]


def _lists(plain: Any, values: Sequence[Any]) -> list[Any]:
    """Each value as a list of arrays, but for a tolerance, which is a number or one array."""
    count, found = len(values[0]), []
    for parameter, value in zip(plain.parameters, values, strict=True):
        if parameter.takes_numbers:
            found.append(np.asarray(value) if isinstance(value, list | tuple) else value)
        elif isinstance(value, list | tuple):
            found.append([x if hasattr(x, "shape") else np.asarray(x) for x in value])
        else:
            found.append([])
        if (not parameter.takes_numbers or _shape_of(value)) and len(found[-1]) != count:
            raise ValueError(
                f"{plain.name}: {plain.operands[0]} is a list of {count} matrices whose shapes "
                f"differ, so {parameter.name} must be a list of as many."
            )
    return found


def _described(call: PaddedCall, shapes: Sequence[Shape], at: int) -> tuple[Recipe, Any]:
    """The recipe of one problem, and the kinds of its values in their bin."""
    kinds: list[Kind] = [ArrayKind(shape, _ANY_DTYPE) for shape in shapes]
    try:
        if any(call.plain.batch_axes(shapes)):
            raise ValueError(f"each item of a list is one problem, but the shapes are {shapes}.")
        recipe, padding = call.described(kinds)
    except ValueError as error:
        raise type(error)(f"{call.name}: in problem {at}, {error}") from None
    m, n = map(top_of, shapes[0])
    paddings: Sequence[Padded] = padding.operands
    return recipe, tuple(resized(*pair, m, n) for pair in zip(kinds, paddings, strict=False))


def _picked(value: Any, at: Any) -> Any:
    return value[at] if _shape_of(value) else value


def run_listed(plain: Any, given: Sequence[Any]) -> list[list[Array]]:
    """Each result is a list."""
    values, call, count = _lists(plain, given), PaddedCall(plain, True), len(given[0])
    if any(holds_tracer(value) for value in values if isinstance(value, list)):
        each = (bind(plain, [_picked(value, at) for value in values]) for at in range(count))
        return list(map(list, zip(*each, strict=True)))

    known, recipes, bins = {}, [], collections.defaultdict(list)
    for at in range(count):
        shapes = tuple(tuple(x[at].shape) if isinstance(x, list) else () for x in values)
        if shapes not in known:
            known[shapes] = _described(call, shapes, at)
        recipe, kinds = known[shapes]
        recipes.append(recipe)
        bins[kinds].append(at)

    results: list[list[Array]] = [[None] * count for _ in recipes[0].results]
    statuses = np.zeros(count, np.int32)
    for kinds, members in bins.items():
        padded = [
            _padded([value[at] for at in members], kind.shape)
            if isinstance(value, list)
            else _picked(value, np.array(members))
            for value, kind in zip(values, kinds, strict=True)
        ]
        m, n = np.array([recipes[at].operands[0].shape for at in members], np.int32).T.copy()
        try:
            found = run_padded(
                plain, padded, (m, n) if RULES[call.name].is_rectangular else n, True
            )
        except ValueError as error:
            if "_statuses" not in vars(error):
                raise
            statuses[members] = vars(error)["_statuses"]
            continue
        for position, (result, whole) in enumerate(zip(results, found, strict=True)):
            for at, item in zip(members, whole, strict=True):
                shape = recipes[at].results[position].shape
                key = *map(slice, shape), *[0] * (item.ndim - len(shape))
                result[at] = item[key] if key else item
    if statuses.any():
        size = ArrayKind((), statuses.dtype)
        call.computation((*next(iter(bins)), size, size)).report(statuses)
    return results
