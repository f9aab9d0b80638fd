"""Fusion: NumPy code for one problem becomes kernels for a batch, and most often one.

Each part imports only from those before it: ir/, guards/, trace/, derive/, plan/, cut/, emit/, and
then `launches`, `pullbacks`, `operation`, `version` and `function`, which hand it to the call.
"""

from .function import Fused, fuse
from .ir.operations import real_dtype
from .trace.control import loop, scan, take
from .trace.tracer import is_traced
from .transforms import grad, jacobian, value_and_grad

__all__ = [
    "Fused",
    "fuse",
    "grad",
    "is_traced",
    "jacobian",
    "loop",
    "real_dtype",
    "scan",
    "take",
    "value_and_grad",
]
