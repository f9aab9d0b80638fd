"""Lets a kernel skip the problems of a batch whose results nothing reads."""

from typing import Any

import numpy as np

from .._arrays.forms import Shape
from .._arrays.layout import lay
from .launches import Address, Place

EVERY_PROBLEM = np.zeros(2, np.int64)


def flags_at(wanted: Place, batch: Shape) -> Any:
    """Wanted of core/wanted.cuh. Unless the flags are evenly spaced, no problem is skipped."""
    layout, (_, between) = lay(wanted.form, 0, batch)
    if layout.rank > 1:
        return EVERY_PROBLEM
    return Address(wanted.buffer, wanted.offset, (between[1] if layout.rank else 1,))
