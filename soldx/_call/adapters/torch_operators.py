"""Staged operations under PyTorch's autograd, transforms, dispatch modes and fake tensors.

What must be seen is an operator `soldx::<name>(Tensor[] arrays, str arguments) -> Tensor[]`, whose
name and arguments are those of `stored`. A derivative is one more operation, which comes here too.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from .. import stored
from ..call import call
from ..operation import RESTORERS, Options
from ..staged import Positions, Staged
from . import torch_modes
from .torch_tensors import (
    NUMPY_DTYPES,
    TORCH_DTYPES,
    Torch,
    has_tangent,
    is_plain,
    typed,
    uncompiled,
)

_PLAINLY = Options()


def apply(staged: Staged, values: Sequence[Any]) -> Any:
    """Its results, which autograd and all else that is active can follow."""
    if wanted := torch_modes.requiring_gradients(values):
        if not torch_modes.is_observed():
            return _differentiated(_Recorded, staged, values, wanted)
        if torch_modes.is_transformed():
            return _differentiated(_Transformed, staged, values, wanted)
    return _run(staged, values)


def _differentiated(function: Any, staged: Staged, values: Sequence[Any], wanted: Positions) -> Any:
    try:
        forward = staged.with_residuals(wanted)
    except TypeError as refusal:
        raise RuntimeError(
            f"{refusal} If no gradient is wanted, pass tensor.detach() or use torch.no_grad()."
        ) from refusal
    return function.apply(forward, *values)[: len(staged.original.results)]


def _run(staged: Staged, values: Sequence[Any]) -> Any:
    if torch_modes.is_observed() or not is_plain(values):
        name, tensors, arguments = stored.encoded(staged, values)
        return _operators[name](tensors, arguments)
    return call(Torch(staged.name), staged, values, _PLAINLY)


def _mapped(staged: Staged, values: Sequence[Any], axes: Sequence[int | None]) -> list[Any]:
    pairs = zip(values, axes, strict=True)
    moved = [value.movedim(axis, 0) if axis else value for value, axis in pairs]
    mapped = [at for at, axis in enumerate(axes) if axis is not None]
    return staged.mapped(apply, moved, mapped, torch.broadcast_to)


def _is_captured(tensors: Sequence[Any]) -> bool:
    """Nothing may wait while a CUDA graph is captured, and nothing can raise as it is replayed."""
    return any(tensor.is_cuda for tensor in tensors) and torch.cuda.is_current_stream_capturing()


def _no_forward_mode(name: str) -> RuntimeError:
    return RuntimeError(
        f"{name} has no derivative in forward mode. Use reverse mode, such as jacrev(jacrev(f)) "
        "for a Hessian."
    )


# ---- Autograd


def _keep(ctx: Any, inputs: Sequence[Any], results: Sequence[Any]) -> None:
    staged, *values = inputs
    wanted = tuple([at for at, is_needed in enumerate(ctx.needs_input_grad[1:]) if is_needed])
    saved = staged.derivative(wanted).saved if wanted else ()
    ctx.staged, ctx.wanted = staged, wanted
    ctx.numbers = [(at, values[at]) for at in staged.numbers]
    for at in reversed(staged.numbers):
        del values[at]
    ctx.save_for_backward(*values, *[results[at] for at in saved])
    ctx.set_materialize_grads(False)


def _gradients(ctx: Any, incoming: Sequence[Any]) -> tuple[Any, ...]:
    staged: Staged = ctx.staged
    given = tuple([at for at, x in enumerate(incoming) if not (x is None or x._is_zerotensor())])
    found = [None] * (1 + (count := len(staged.kinds)))
    if given:
        values = [*ctx.saved_tensors, *[incoming[at] for at in given]]
        for at, number in ctx.numbers:
            values.insert(at, number)
        dtypes = [NUMPY_DTYPES[x.dtype] for x in values[count:]]
        run = apply if torch.is_grad_enabled() else _run
        gradients = run(staged.pullback(ctx.wanted, given, dtypes), values)
        if staged.undefined and not torch_modes.is_observed():
            _refuse_undefined(staged, values, gradients)
        for at, gradient in zip(ctx.wanted, gradients, strict=True):
            found[1 + at] = gradient
    return tuple(found)


def _refuse_undefined(staged: Staged, values: Sequence[Any], gradients: Sequence[Any]) -> None:
    if gradients[0].is_meta or _is_captured(gradients):
        return
    if any(gradient.isnan().any() for gradient in gradients):
        tensors = (x for x in values if isinstance(x, torch.Tensor))
        if all(tensor.isfinite().all() for tensor in tensors):
            raise RuntimeError(f"{staged.name} has no gradient here: {staged.undefined}.")


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    """It takes a `Staged` that gives its own residuals, and then the values."""

    @staticmethod
    def backward(ctx: Any, *incoming: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return uncompiled(_gradients, ctx, incoming)
        return _gradients(ctx, incoming)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise _no_forward_mode(ctx.staged.name)


class _Recorded(_Differentiable):
    """With no `setup_context`, which would have each call inspect the signature of `forward`."""

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Any:
        _keep(ctx, inputs, results := tuple(_run(inputs[0], inputs[1:])))
        return results


record = _Recorded.apply


class _Transformed(_Differentiable):
    """For `torch.func`."""

    setup_context = staticmethod(_keep)

    @staticmethod
    def forward(staged: Staged, *values: Any) -> Any:
        return tuple(_run(staged, values))

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], staged: Staged, *values: Any) -> Any:
        return tuple(_mapped(staged, values, axes[1:])), 0


# ---- The operators


def _decoded(name: str, tensors: Sequence[Any], arguments: str) -> tuple[Staged, list[Any]]:
    return stored.decoded(name, arguments, tensors, [typed(name, x) for x in tensors])


def _compute(name: str, tensors: Sequence[Any], arguments: str) -> Any:
    staged, values = _decoded(name, tensors, arguments)
    if staged.original.waiting_advice and _is_captured(tensors):
        staged = staged.unchecked()
    with torch.no_grad():
        return call(Torch(staged.name), staged, values, _PLAINLY)


def _fake(name: str, tensors: Sequence[Any], arguments: str) -> list[Any]:
    """The batch axes stay symbolic. A problem's shape is made constant, as its kernel's is."""
    staged, values = _decoded(name, tensors, arguments)
    model = next((tensor for tensor in tensors if not tensor.is_cpu), tensors[0])
    results = staged.outputs(values)[: len(staged.original.results)]
    return [model.new_empty(shape, dtype=TORCH_DTYPES[dtype]) for shape, dtype, _ in results]


def _autograd(name: str, tensors: Sequence[Any], arguments: str) -> Any:
    """A graph that is recorded ahead of this, as an exported one is, holds no residuals."""
    if any(map(has_tangent, tensors)):
        raise _no_forward_mode(_decoded(name, tensors, arguments)[0].name)
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
        staged, values = _decoded(name, tensors, arguments)
        wanted = torch_modes.requiring_gradients(values)
        return list(_differentiated(_Recorded, staged, values, wanted))
    with torch._C._AutoDispatchBelowAutograd():
        return _operators[name](tensors, arguments)


def _vmap(name: str, info: Any, axes: Any, tensors: Sequence[Any], arguments: str) -> Any:
    pairs = list(zip(tensors, axes[0], strict=True))
    one = [typed(name, tensor) for tensor in tensors]
    for at, (tensor, axis) in enumerate(pairs):
        if axis is not None:
            one[at] = one[at]._replace(shape=(*tensor.shape[:axis], *tensor.shape[axis + 1 :]))
    staged, values = stored.decoded(name, arguments, pairs, one)
    given, every = zip(*[x if isinstance(x, tuple) else (x, None) for x in values], strict=True)
    results = _mapped(staged, given, every)
    return results, [0] * len(results)


_library = torch.library.Library("soldx", "DEF")
_operators: dict[str, Any] = {}


def define() -> None:
    """Those operators that are not yet defined, which a saved program needs before it is loaded."""
    for name in [name for name in (stored.ANY_CALL, *RESTORERS) if name not in _operators]:
        schema = f"{name}(Tensor[] arrays, str arguments) -> Tensor[]"
        _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        for key, kernel in ("CompositeExplicitAutograd", _compute), ("Autograd", _autograd):
            _library.impl(name, functools.partial(uncompiled, kernel, name), key)
        qualified = f"soldx::{name}"
        torch.library.register_fake(qualified, functools.partial(_fake, name), lib=_library)
        torch.library.register_vmap(qualified, functools.partial(_vmap, name), lib=_library)
        _operators[name] = getattr(torch.ops.soldx, name).default


define()
