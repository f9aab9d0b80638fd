"""A rough model of a fused plan's cost, on top of that of a routine's (_plan/estimate.py)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..._architectures import WARP, register_limit
from ..._plan import estimate
from ..._plan.model import Effort, total
from ..ir import graph as g
from .holding import is_for_an_exception
from .model import FusedPlan
from .placement import Choice
from .steps import Fill, Put, Repeat, Run, Step, flattened
from .stores import put_effort
from .teamwork import chunk_of, effort_of, line_share, tiling_of

_MOST_LONE_SUMS = 768  # bytes of a lone thread's product, past which the compiler gives up
_SPILL = 3  # exchanges for each instruction, if nothing were in a register
_STORE_CYCLES = 3  # for a store to a line of global memory, however little of it is written
_REWRITTEN_BYTES = 6  # for each element of a result whose sectors two passes share
_LONE_BYTES_PER_CYCLE = 5  # that lone threads can load, each from lines of its own
_CACHE_BYTES = 256_000  # of a processor, shared memory included
_MISSED_BYTES_PER_CYCLE = 64  # of inputs that are read again once they have left it
_LOOP_PASSES = 6  # a guess, where the count is not a constant
_EXCEPTIONS = 0.01  # for each problem
_BASE_REGISTERS = 40
_TRAY_BLOCK_CYCLES = 100  # of a processor, to start and end a block that has trays
_TRAY_EXCHANGES = 2  # for each word, of which the block's copy is one


def routine_effort(choice: Choice) -> Effort:
    request = choice.request
    effort = estimate.instructions(choice.schedule.effort, request.spec.dtype, request.architecture)
    return effort.times(choice.discount)


def _passes(loop: g.Loop) -> float:
    if isinstance(loop.count, g.Constant):
        return max(1, min(float(loop.count.value), 1e4))
    return _EXCEPTIONS if is_for_an_exception(loop) else _LOOP_PASSES


def efforts(
    plan: FusedPlan, steps: Sequence[Step], passes: float = 1
) -> Iterator[tuple[Effort, float]]:
    """Each step's, with the share of the team's warps that do it."""
    buffers, inputs = plan.program.buffers, {a for a in plan.trays if isinstance(a, g.Input)}
    held = buffers.keys() | inputs if inputs else buffers.keys()
    for step in steps:
        if isinstance(step, Repeat):
            yield from efforts(plan, step.body, passes * _passes(step.loop))
        elif isinstance(step, Put):
            yield put_effort(step, held, plan.team, plan.architecture).times(passes), 1
        elif isinstance(step, Run):
            choice = plan.choices[step]
            share = max(WARP, choice.schedule.team) / max(WARP, plan.team)
            yield routine_effort(choice).times(passes * step.call.odds), share
        else:
            if step.target in plan.trays:
                step = replace(step, target=replace(step.target, kind="array"))
            yield effort_of(step, held, plan.members(step), plan.architecture).times(passes), 1


def _registers(plan: FusedPlan) -> int:
    needs = [_BASE_REGISTERS, *(choice.schedule.registers for choice in plan.choices.values())]
    if plan.team == 1:
        return max(*needs, _BASE_REGISTERS + plan.placement.bytes // 4)
    for step in flattened(plan.program.steps):
        if isinstance(step, Fill) and isinstance(step.driver, g.Product):
            tiles = tiling_of(step, plan.team, plan.architecture)
            words = step.driver.dtype.itemsize // 4
            sums = tiles.rows * tiles.cols * (max(2, words) / WARP if tiles.by_warps else words)
            needs.append(_BASE_REGISTERS + int(1.5 * sums))
    return max(needs)


def spills_in_a_loop(plan: FusedPlan) -> bool:
    loops = (step.loop for step in plan.program.steps if isinstance(step, Repeat))
    is_crowded = _registers(plan) > register_limit(plan.threads)
    return is_crowded and not all(map(is_for_an_exception, loops))


def resident_blocks(plan: FusedPlan) -> int:
    """On one processor."""
    if plan.is_host:
        return 1
    registers, shared = _registers(plan), plan.bytes_needed
    return estimate.resident_blocks(plan.architecture, plan.threads, registers, shared)


def traffic(outputs: Sequence[g.Node]) -> int:
    """The bytes that one problem reads and writes."""
    own = [n for n in g.reachable(outputs) if isinstance(n, g.Input) and not n.is_shared]
    return sum(node.size * node.dtype.itemsize for node in (*own, *outputs))


class Load(NamedTuple):
    """What some steps ask of a processor for one problem, whatever the block's shape."""

    effort: Effort  # of an average warp of the team
    wasted: float  # bytes of bandwidth, on stores to parts of sectors


def _wasted(plan: FusedPlan, step: Step) -> float:
    if not isinstance(step, Fill) or step.target.kind != "output" or step.target in plan.trays:
        return 0
    if step.streamed:
        return step.target.size * _REWRITTEN_BYTES
    itemsize = step.target.dtype.itemsize
    together = plan.team * chunk_of(step, plan.team) * itemsize
    each = _STORE_CYCLES * estimate.BYTES_PER_CYCLE * line_share(step) / together
    return step.target.size * itemsize * max(0, each - 1) * (together < estimate.SECTOR)


def load_of(plan: FusedPlan, steps: Sequence[Step]) -> Load:
    arithmetic = exchanges = latency = loaded = 0.0
    for effort, share in efforts(plan, steps):
        arithmetic += effort.arithmetic * share
        exchanges += effort.exchanges * share
        latency += effort.latency + (1 - share) * effort.issued
        loaded += effort.rereads
    return Load(
        Effort(arithmetic, exchanges, latency, loaded), sum(_wasted(plan, s) for s in steps)
    )


def _overwhelms_a_thread(plan: FusedPlan) -> bool:
    """Whether its arrays would lie in local memory altogether, and not just spill."""
    steps = (step for step in flattened(plan.program.steps) if isinstance(step, Fill))
    products = (step.driver for step in steps if isinstance(step.driver, g.Product))
    return any(node.size * node.dtype.itemsize > _MOST_LONE_SUMS for node in products)


def cycles(plan: FusedPlan, load: Load, traffic: float, batch: float = math.inf) -> float:
    """For one problem of a batch, given the bytes that it moves."""
    if (is_lone := plan.team == 1) and _overwhelms_a_thread(plan):
        return math.inf
    spilt = max(0, 1 - register_limit(plan.threads) / _registers(plan))
    in_trays = {array: array.size * array.dtype.itemsize for array in plan.trays}
    moves = _SPILL * spilt * load.effort.arithmetic + _TRAY_EXCHANGES * sum(in_trays.values()) / 4
    effort = total(load.effort, Effort(0, moves, 0))
    launched = batch * plan.blocks / plan.problems
    blocks = min(resident_blocks(plan), launched / estimate.PROCESSORS)
    memory = (traffic + load.wasted) / plan.blocks / estimate.BYTES_PER_CYCLE
    read = max(1, traffic - sum(out.size * out.dtype.itemsize for out in plan.program.outputs))
    hits = (_CACHE_BYTES - blocks * plan.bytes_needed) / (blocks * plan.problems * read)
    accesses = max(0, effort.rereads - read) * max(0, 1 - hits) / _MISSED_BYTES_PER_CYCLE
    read -= sum(size for array, size in in_trays.items() if isinstance(array, g.Input))
    accesses += is_lone * read / _LONE_BYTES_PER_CYCLE
    each = estimate.bounded(effort, plan.team / WARP, 1, plan.problems, memory, accesses, blocks)
    return math.hypot(each, _TRAY_BLOCK_CYCLES * bool(plan.trays) / plan.problems) * plan.blocks
