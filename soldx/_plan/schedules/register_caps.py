"""Caps on a batched kernel's registers. Left alone, the compiler may give up a resident warp for
registers that it does not need, or spill to gain one."""

from collections.abc import Iterator
from dataclasses import replace

from ..._architectures import SCHEDULERS, WARP, register_limit
from ..model import PlanRequest, Schedule

# The most that each thread can have for a scheduler to hold so many warps.
CAPS = FIVE_WARPS, FOUR_WARPS, THREE_WARPS, TWO_WARPS = tuple(
    register_limit(warps * SCHEDULERS * WARP) for warps in (5, 4, 3, 2)
)


def cap_for(registers: int) -> int:
    """The lowest that holds them, or else the highest."""
    return next((cap for cap in CAPS if cap >= registers), TWO_WARPS)


def squeezed(
    request: PlanRequest, schedule: Schedule, least: int, most: int, spare: int = 0
) -> Iterator[Schedule]:
    """The schedule under each cap in that range: a few spills, for more resident warps.

    It is sure to do without `spare` registers. Past that only timing can tell, so the estimate
    stays that of the plain form.
    """
    for cap in () if request.embedded else CAPS:
        if least <= cap <= most:
            registers = cap if schedule.registers - cap <= spare else schedule.registers
            parameters = *schedule.parameters, ("cap", cap)
            yield replace(schedule, parameters=parameters, register_cap=cap, registers=registers)
