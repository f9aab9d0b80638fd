"""Fusion: NumPy code for one problem becomes kernels for a batch, and most often one.

Each part imports only from those before it: ir/, guards/, trace/, plan/, cut/, emit/, and then
`launches`, `operation`, `version` and `function`, which hand it to the call.
"""

from .function import Fused, fuse
from .ir.operations import real_dtype
from .trace.control import loop, scan, take
from .trace.tracer import is_traced

__all__ = ["Fused", "fuse", "is_traced", "loop", "real_dtype", "scan", "take"]
