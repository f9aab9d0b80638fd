"""Operations as PyTorch operators, for autograd, `torch.compile` and fake tensors.

Each is `soldx::<name>(Tensor[] arrays, str arguments) -> Tensor[]`. An exported program stores
that, so it must keep its meaning: `arguments` is JSON with `format` (1), `operands`, the public
parameters that the arrays go to, and `options`, the other arguments by their public names.
"""

import functools
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from .. import kinds
from ..call import call
from ..operation import NUMBER_TYPES, RESTORERS, Options, signature
from .torch_tensors import TORCH_DTYPES, Torch, has_tangent, numpy_dtype

_FORMAT = 1


class _Typed(NamedTuple):
    shape: tuple[Any, ...]
    dtype: np.dtype[Any]


@kinds.constant_when_compiled
def _encode(operands: tuple[str, ...], options: dict[str, Any]) -> str:
    stored = {"format": _FORMAT, "operands": operands, "options": options}
    return json.dumps(stored, default=np.generic.item)


@functools.lru_cache(maxsize=1024)
def _decode(name: str, arguments: str) -> tuple[Any, list[Any]]:
    """The operation and its values. In place of each array is a range that holds its position."""
    stored = json.loads(arguments)
    if stored["format"] != _FORMAT:
        raise ValueError(
            f"this call of soldx::{name} was stored by a later release. Upgrade soldx."
        )
    places = {operand: range(at, at + 1) for at, operand in enumerate(stored["operands"])}
    return RESTORERS[name]({**stored["options"], **places})


def _restored(name: str, arrays: Sequence[Any], arguments: str) -> tuple[Any, list[Any]]:
    operation, values = _decode(name, arguments)
    return operation, [arrays[x.start] if isinstance(x, range) else x for x in values]


def _compute(name: str, arrays: Sequence[Any], arguments: str) -> Any:
    with torch.no_grad():
        return call(Torch(name), *_restored(name, arrays, arguments), Options())


def _fake(name: str, arrays: Sequence[Any], arguments: str) -> list[Any]:
    """The batch axes stay symbolic. A problem's shape is made constant, as its kernel's is."""
    typed = [_Typed(tuple(array.shape), numpy_dtype(name, array)) for array in arrays]
    operation, values = _restored(name, typed, arguments)
    found = signature(operation, [x if isinstance(x, _Typed) else type(x) for x in values])
    return [
        arrays[0].new_empty((*found.batch, *result.shape), dtype=TORCH_DTYPES[result.dtype])
        for result in found.computation.results
    ]


def _save(name: str, ctx: Any, inputs: Any, output: Sequence[Any]) -> None:
    arrays, arguments = inputs
    ctx.operation, ctx.count = _decode(name, arguments)[0], len(arrays)
    ctx.save_for_backward(*arrays, *output)


def _backward(ctx: Any, incoming: Sequence[Any]) -> tuple[list[Any], None]:
    saved, count = ctx.saved_tensors, ctx.count
    return ctx.operation.backward(saved[:count], saved[count:], incoming), None


def _register(name: str) -> Any:
    qualified = f"soldx::{name}"
    _library.define(f"{name}(Tensor[] arrays, str arguments) -> Tensor[]", tags=_TAGS)
    _library.impl(name, functools.partial(_compute, name), "CompositeExplicitAutograd")
    torch.library.register_fake(qualified, functools.partial(_fake, name), lib=_library)
    save = functools.partial(_save, name)
    torch.library.register_autograd(qualified, _backward, setup_context=save, lib=_library)
    return getattr(torch.ops.soldx, name).default


_TAGS = (torch.Tag.pt2_compliant_tag,)
_library = torch.library.Library("soldx", "DEF")
_OPERATORS = {name: _register(name) for name in RESTORERS}


def bind(operation: Any, values: Sequence[Any]) -> Any:
    library, (function, options) = Torch(operation.name), operation.stored()
    device = next(kinds.sample_of(x).device for x in values if kinds.kind_of(x) == kinds.TORCH)
    operands, tensors, options = [], [], dict(options)
    for parameter, value in zip(operation.parameters, values, strict=True):
        if parameter.takes_numbers and type(value) in NUMBER_TYPES:
            options[parameter.name] = value
        else:
            operands.append(parameter.name)
            tensors.append(library.as_tensor(parameter.name, value, device))
    if not torch.compiler.is_compiling() and any(map(has_tangent, tensors)):
        raise RuntimeError(f"{function} has no derivative in forward mode. Use reverse mode.")
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        operation.require_gradient()
    return _OPERATORS[function](tensors, _encode(tuple(operands), options))
