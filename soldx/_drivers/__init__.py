"""Plans of several launches, for matrices that are too large for one block.

A routine's record names a module here as its `driver`. That module is a `Method`: plain Python over
views of `Matrices`, which lists launches of the kernels in templates/large. Sizes and offsets are
run-time values, so a few kernels serve every panel and size, and no launch depends on the data.
"""

from .driver import DrivenPlan, Driver, driver_for, drivers_for, is_contested
from .operands import Ends, driver_launches

__all__ = [
    "DrivenPlan",
    "Driver",
    "Ends",
    "driver_for",
    "driver_launches",
    "drivers_for",
    "is_contested",
]
