"""`soldx.linalg` as PyTorch operators, for autograd, `torch.compile` and fake tensors.

Each is `soldx::<name>(Tensor[] arrays, str arguments) -> Tensor[]`. An exported program stores
that, so it must keep its meaning: `arguments` is JSON with `format` (1), `operands`, the public
parameters that the arrays go to, and `options`, the other arguments by their public names.
"""

import functools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from . import gradients, kinds, lending, pytorch, torch_modes
from .linalg_calls import NAMES, Call

_FORMAT = 1


@kinds.constant_when_compiled
def _encode(operands: tuple[str, ...], options: dict[str, Any]) -> str:
    return json.dumps({"format": _FORMAT, "operands": operands, "options": options}, default=list)


@functools.lru_cache(maxsize=1024)
def _decode(name: str, arguments: str) -> Call:
    stored = json.loads(arguments)
    if stored["format"] != _FORMAT:
        raise ValueError(
            f"this call of soldx::{name} was stored by a later release. Upgrade soldx."
        )
    return Call(name, tuple(stored["operands"]), stored["options"])


def _results(request: Call, arrays: Sequence[Any]) -> Any:
    return lending.call(
        kinds.TORCH, request.results, arrays, {}, request.name, (), False, is_operator=True
    )


def _compute(name: str, arrays: Sequence[Any], arguments: str) -> list[Any]:
    """An operator's results have shapes and strides that follow from its arguments' shapes."""
    request = _decode(name, arguments)
    with torch.no_grad():
        if name == "lstsq" and request.is_one_problem([array.shape for array in arrays]):
            batch = [arrays[0][None], *arrays[1:]]
            results = [x[0] for x in _results(request, batch)]
        else:
            results = _results(request, arrays)
    return [
        result
        if result.is_contiguous() and not result.storage_offset()
        else result.clone(memory_format=torch.contiguous_format)
        for result in results
    ]


def _fake(name: str, arrays: Sequence[Any], arguments: str) -> list[Any]:
    """The batch axes stay symbolic. A problem's shape is made constant, as its kernel's is."""
    request = _decode(name, arguments)
    counts = request.batch_axes([array.shape for array in arrays])
    batch = torch.broadcast_shapes(*(a.shape[:n] for a, n in zip(arrays, counts, strict=True)))
    zeros = [
        np.zeros((0,) * count + tuple(map(int, a.shape[count:])), pytorch.numpy_dtype(name, a))
        for a, count in zip(arrays, counts, strict=True)
    ]
    if added := request.is_one_problem([array.shape for array in zeros]):
        zeros[0] = zeros[0][None][:0]
    return [
        arrays[0].new_empty(
            (*batch, *model.shape[len(batch) + added :]), dtype=pytorch.TORCH_DTYPES[model.dtype]
        )
        for model in request.results(*zeros, check=False)
    ]


def _save(name: str, ctx: Any, inputs: Any, output: Sequence[Any]) -> None:
    arrays, arguments = inputs
    ctx.request = _decode(name, arguments)
    ctx.save_for_backward(*arrays, *output)


def _backward(ctx: Any, incoming: Sequence[Any]) -> tuple[list[Any], None]:
    saved, count = ctx.saved_tensors, len(ctx.request.operands)
    return gradients.backward(ctx.request, saved[:count], saved[count:], incoming), None


def _register(name: str) -> Any:
    qualified = f"soldx::{name}"
    _library.define(f"{name}(Tensor[] arrays, str arguments) -> Tensor[]", tags=_TAGS)
    _library.impl(name, functools.partial(_compute, name), "CompositeExplicitAutograd")
    torch.library.register_fake(qualified, functools.partial(_fake, name), lib=_library)
    save = functools.partial(_save, name)
    torch.library.register_autograd(qualified, _backward, setup_context=save, lib=_library)
    return getattr(torch.ops.soldx, name).default


pytorch.check_version(str(torch.__version__))
_TAGS = (torch.Tag.pt2_compliant_tag,)
_library = torch.library.Library("soldx", "DEF")
_OPERATORS = {name: _register(name) for name in NAMES}


def _tensors(arrays: Sequence[Any]) -> list[Any]:
    lists = [value if isinstance(value, (list, tuple)) else [value] for value in arrays]
    return [item for items in lists for item in items if isinstance(item, torch.Tensor)]


def is_needed(arrays: Sequence[Any]) -> bool:
    """Whether there is a tensor that PyTorch is following. Others skip its dispatcher."""
    tensors = _tensors(arrays)
    if torch.compiler.is_compiling():
        return len(tensors) > 0
    return bool(tensors) and (torch_modes.is_observed() or not all(map(pytorch.is_plain, tensors)))


def _as_tensor(value: Any, device: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, (list, tuple)) and _tensors([value]):
        return torch.stack(list(value))
    return torch.as_tensor(value if hasattr(value, "shape") else np.asarray(value), device=device)


def call(request: Call, arrays: Sequence[Any]) -> Any:
    device = _tensors(arrays)[0].device
    tensors = [_as_tensor(value, device) for value in arrays]
    if not torch.compiler.is_compiling() and any(map(pytorch.has_tangent, tensors)):
        raise RuntimeError(f"{request.name} has no derivative in forward mode. Use reverse mode.")
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        gradients.require(request)
    return _OPERATORS[request.name](tensors, _encode(request.operands, request.options))
