"""For each routine, how to make its inputs and how to judge its result.

Each module here has REFERENCES, by routine name. The grid in tests/routines/test_grid.py follows
from these and the records.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Reference:
    # (spec, rng, batch) -> the inputs, with NaN wherever the routine must not read
    make: Callable
    # (spec, inputs, result): raises unless the result is right
    verify: Callable
    # Arguments of Size, for the grid of options. The last is ragged and reaches blocked paths.
    sizes: tuple[tuple[int, ...], ...]
    # Arguments of Size at which to run every kind of plan; between them they reach every schedule.
    schedule_sizes: tuple[tuple[int, ...], ...]
    # For routines that share their code: outside the full grid, one case in so many is run.
    thinning: int = 1


REFERENCES = {
    name: reference
    for module in pkgutil.iter_modules(__path__)
    for name, reference in importlib.import_module(f"{__name__}.{module.name}").REFERENCES.items()
}
