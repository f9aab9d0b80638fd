"""`soldx.linalg` on other libraries' arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import _interop
from .._call import plain
from . import kinds, lending
from .linalg_calls import Call, split


def call(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """What a public function returns if any of its arrays is foreign."""
    values = [*args, *kwargs.values()]
    return _interop.quickly((name, *kwargs), values, lambda: _call(name, args, kwargs))


def _call(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    request, arrays = split(name, args, kwargs)
    for operand, value in zip(request.operands, arrays, strict=True):
        plain.check(operand, value)
        if isinstance(value, (list, tuple)) and _is_mixed(value):
            raise TypeError(f"{name}: {operand} is a list of arrays of several libraries.")
    found = [kinds.kind_of(value) for value in arrays]
    if kinds.TORCH in found:
        from . import torch_operators

        if torch_operators.is_needed(arrays):
            return request.packaged(torch_operators.call(request, arrays))
    if not any(found):  # only an option was
        return request.run(*arrays)
    if (kind := kinds.common_kind(name, arrays)) == kinds.DASK:
        return request.packaged(_lazily(request, arrays))
    return request.packaged(lending.call(kind, request.results, arrays, {}, name, (), False))


def _is_mixed(items: Sequence[Any]) -> bool:
    """Whether another library's array follows a first item that is none."""
    return not kinds.is_foreign(items) and any(kinds.is_foreign(item) for item in items)


def _lazily(request: Call, given: Sequence[Any]) -> Sequence[Any]:
    from .chunked import as_lazy

    arrays = [as_lazy(np.asarray(value) if np.isscalar(value) else value) for value in given]
    is_one = request.is_one_problem([array.shape for array in arrays])
    results = _interop.call(
        request.results,
        [arrays[0][None], *arrays[1:]] if is_one else arrays,
        {"check": request.option("check")},
        name=request.name,
        batch_axes=request.batch_axes,
    )
    return [result[0] if is_one else result for result in results]
