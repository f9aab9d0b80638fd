"""Other libraries' arrays. Each library's private names stand in its own modules alone.

An adapter has a `bind` like that of `_call.bind`, and a `Lender` if its arrays have memory. None is
imported until one of its arrays is met.
"""

import contextlib
import importlib
import sys

from ..._system import forks
from .. import kinds
from ..library import Library

_MODULES = {
    kinds.TORCH: "torch_calls",
    kinds.JAX: "jax_arrays",
    kinds.DASK: "dask_chunks",
    kinds.DLPACK: "dlpack",
    kinds.CUDA_INTERFACE: "cuda_interface",
}


@kinds.constant_when_compiled
def loaded(module: str) -> str:
    """Its key in `sys.modules`. An import statement would take a tenth of a warm call."""
    if (name := f"{__name__}.{module}") not in _imported:
        with forks.postponed():
            _imported.add(importlib.import_module(name).__name__)
    return name


_imported: set[str] = set()


def module_for(kind: str) -> str:
    return loaded(_MODULES[kind])


def library_for(kind: str, name: str) -> Library:
    """`name` is that of the function which wants the arrays' memory."""
    if kind in (kinds.DASK, kinds.TRACED):
        hint = " Call it on each chunk, with map_blocks." * (kind == kinds.DASK)
        raise TypeError(f"{name} takes no {kind} arrays, since they have no addresses.{hint}")
    library: Library = sys.modules[module_for(kind)].Lender(name) if kind else Library(name)
    return library


def define_operators() -> None:
    """If PyTorch is there, it can then load a program that calls soldx."""
    if "torch" in sys.modules:
        with contextlib.suppress(ImportError):  # it is too old, which a call on tensors will say
            sys.modules[loaded("torch_operators")].define()
