"""Hands a call from `torch.compile` to its adapter before any work is done on the arguments.

PyTorch's compiler traces this, so it keeps to plain Python.
"""

import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any


def is_compiling() -> bool:
    """True only where PyTorch's compiler reads it in place of running it."""
    return "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def handle_of(
    owner: Callable[..., Any],
    state: Callable[[Any], str] = lambda owner: "",
    takes_symbols: bool = False,
) -> Any:
    """What stands for a callable object while it is compiled.

    It has `function`, which is the object, and `state`. That is `state(owner)`, and a compiled
    graph is used only while it stays the same. It is a module since the compiler then reads the
    attribute anew before each run, where it would trace a property once.

    With `takes_symbols`, every number that the object is given is a run-time value.
    """
    handle, reference = ModuleType("handle"), weakref.ref(owner)

    def attribute(name: str) -> Any:
        if name not in ("function", "state"):
            raise AttributeError(name)
        return reference() if name == "function" else state(reference())

    vars(handle).update(__getattr__=attribute, takes_symbols=takes_symbols)
    return handle


def compiled_call(
    handle: Any, args: Sequence[Any], kwargs: Mapping[str, Any], options: Mapping[str, Any]
) -> Any:
    """`options` are more keywords, which a graph cannot hold unless they are None or False."""
    from .adapters import torch_compiler

    return torch_compiler.traced_call(handle, args, kwargs, options)
