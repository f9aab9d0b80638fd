"""Fits a fused function's plan to a user's thread, or to a user's block."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..._architectures import WARP, Architecture
from ..._plan.model import round_up
from ..._system.forks import cached_property
from ..ir.graph import Node
from . import planning, stores
from .model import FusedPlan
from .placement import place_with_pool

_USUAL_THREADS = 128  # the most in a block of teams within a warp, unless it is stated
_LOCAL_BYTES = 1024  # of a thread's own arrays, where the others lie in `work`


@dataclass(frozen=True)
class Embedded:
    """`plan.problems` counts the teams. They take the problems in turn, as `Teams::deal` does."""

    plan: FusedPlan
    threads: int = 1  # in the block, of which some may be in no team; 1 under Thread
    problems: int = 1

    @property
    def store_bytes(self) -> int:
        """For each team. In `work`, they follow the arenas of all teams, or the pool."""
        return stores.offsets(self.plan.program)[-1]

    @property
    def first_store(self) -> int:
        return self.plan.shared_bytes + self.plan.placement.pool_bytes

    @property
    def work_bytes(self) -> int:
        return self.first_store + self.store_bytes * self.plan.problems

    @property
    def bytes_needed(self) -> int:
        """Of shared memory, under Block."""
        return self.work_bytes + self.plan.static_shared_bytes

    @property
    def fits(self) -> bool:
        return self.plan.fits and self.bytes_needed <= self.plan.architecture.shared_bytes


def _unspread(outputs: Sequence[Node], architecture: Architecture, few: bool) -> list[FusedPlan]:
    return [plan for plan in planning.on_chip(outputs, architecture, few) if not plan.shares]


def for_thread(outputs: Sequence[Node], architecture: Architecture) -> Embedded:
    """Values that are too large for a thread's own arrays lie in `work`, so any function fits."""
    plan = next((p for p in _unspread(outputs, architecture, False) if p.team == 1), None)
    if not plan:
        plan = planning.smallest(outputs, architecture, 1)
        plan = replace(plan, placement=place_with_pool(plan.program, plan.choices, 1, _LOCAL_BYTES))
    return Embedded(replace(plan, threads=1, is_embedded=True))


def _in_block(plan: FusedPlan, threads: int | None, problems: int) -> Embedded | None:
    """None if its team cannot run in a block of `threads`."""
    team = plan.team
    wanted = team if team > WARP else round_up(team * problems, WARP)
    threads = threads or min(wanted, max(team, _USUAL_THREADS))
    # A team and its first warps cannot both wait at the one named barrier.
    has_part = any(WARP < choice.schedule.team < team for choice in plan.choices.values())
    if team > threads or (has_part and team < threads):
        return None
    busy = min(problems, threads) if team == 1 else min(wanted, threads // WARP * WARP)
    return Embedded(replace(plan, threads=busy, is_embedded=True), threads, problems)


class BlockPlanner:
    """Plans of one function, for any block and any number of problems in it."""

    def __init__(self, outputs: Sequence[Node], architecture: Architecture) -> None:
        self._outputs, self._architecture = outputs, architecture
        self._quickest = _unspread(outputs, architecture, few=False)
        self._smallest: dict[int, FusedPlan] = {}

    @cached_property
    def _soonest(self) -> list[FusedPlan]:
        return self._quickest and _unspread(self._outputs, self._architecture, few=True)

    @property
    def suggested_problems(self) -> int:
        """As many as a block of the batched call takes, if they fit."""
        count = self._quickest[0].problems if self._quickest else 1
        while count > 1 and not self.best(None, count):
            count //= 2
        return count

    def _frugal(self) -> Iterator[FusedPlan]:
        for team in sorted(planning.TEAMS, key=lambda team: abs(math.log2(team / _USUAL_THREADS))):
            if team not in self._smallest:
                self._smallest[team] = planning.smallest(self._outputs, self._architecture, team)
            yield self._smallest[team]

    def _fitting(
        self, plans: Iterable[FusedPlan], threads: int | None, problems: int
    ) -> Iterator[Embedded]:
        return (e for plan in plans if (e := _in_block(plan, threads, problems)) and e.fits)

    def best(self, threads: int | None, problems: int) -> Embedded | None:
        """The batched call's favourite among those that keep the block busy. Where none does, a
        problem's time counts for more than its work. None if nothing fits."""
        filling = [plan for plan in self._quickest if plan.team * problems >= WARP]
        found = next(self._fitting(filling, threads, problems), None)
        if not found or found.plan.threads <= found.threads // 2:
            for each in self._fitting(self._soonest, threads, problems):
                if problems <= each.plan.problems:
                    return each
        return found or next(self._fitting(self._frugal(), threads, problems), None)

    def least_bytes(self, threads: int | None, problems: int) -> int:
        """Of shared memory, in any plan for several threads."""
        placed = (_in_block(plan, threads, problems) for plan in self._frugal() if plan.team > 1)
        return min(each.bytes_needed for each in placed if each)
