"""Who is watching PyTorch's operators, and would miss a launch that goes round them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

# Modes that run ahead of autograd, as in torch.export, are not on the stack of the others.
_PRE_DISPATCH = torch._C.DispatchKey.PreDispatch
_has_key = torch._C._dispatch_tls_is_dispatch_key_included
_count_modes, _is_tracing = torch._C._len_torch_dispatch_stack, torch._C._is_tracing
is_transformed = torch._C._are_functorch_transforms_active


def is_observed() -> bool:
    """Whether a mode, transform or tracer of PyTorch expects to see each use of a tensor."""
    return bool(
        _count_modes()
        or is_transformed()
        or _is_tracing()
        or forward_ad._current_level >= 0
        or _has_key(_PRE_DISPATCH)
    )


def _requires_gradient(tensor: Any) -> bool:
    """At any level of `torch.func`'s transforms."""
    while not tensor.requires_grad and torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return bool(tensor.requires_grad)


def requiring_gradients(values: Sequence[Any]) -> tuple[int, ...]:
    """Their positions."""
    each = enumerate(values if torch.is_grad_enabled() else ())
    return tuple([at for at, x in each if isinstance(x, torch.Tensor) and _requires_gradient(x)])


def refuse_recording(name: str) -> None:
    if recorder := _recorder():
        raise RuntimeError(
            f"{recorder} would not see what {name} does. A Kernel is no operator of PyTorch's, nor "
            "is a call with Pointers, overwrite=, out=, stream= or backend=. Call it outside."
        )


def _recorder() -> str | None:
    """The name of what may record or replace operators, and so would freeze a launch's results."""
    if _is_tracing():
        return "torch.jit.trace"
    if _has_key(_PRE_DISPATCH):
        return "torch.export or make_fx"
    for mode in _get_current_dispatch_mode_stack():
        if type(mode).__module__ != "torch.utils.flop_counter":  # which only counts
            return f"the dispatch mode {type(mode).__name__}"
    return None


def redefines_operators(tensor: torch.Tensor) -> bool:
    """Whether it is of a subclass whose memory need not hold its values."""
    return type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
