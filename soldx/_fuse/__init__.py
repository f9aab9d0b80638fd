"""Fusion: NumPy code for one problem becomes one kernel for a batch.

tracer, numpy_functions, control         what a fused function may do, recorded as a graph
usage, holding, lowering                 which values are held, and the steps that make them
planning, cost, sharing, placement       the team, the schedules and the memory
source, emission, expressions, barriers  the kernel's text
captures, bytecode, guard                whether a trace still holds
function, version, operation, launches   what the call is handed
"""

from .function import Fused, fuse
from .ir.operations import real_dtype
from .plan.planning import DoesNotFitError
from .trace.control import loop, take
from .trace.tracer import is_traced

__all__ = ["DoesNotFitError", "Fused", "fuse", "is_traced", "loop", "real_dtype", "take"]
