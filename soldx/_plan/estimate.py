"""A rough model of a plan's cost. It ranks candidates where nothing was timed, and tells the tuner
which are worth timing. Figures are for one multiprocessor of an H100."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._architectures import REGISTERS_PER_SM, SCHEDULERS, WARP, Architecture, register_limit
from .model import Effort, Plan, PlanRequest, ceil_div, round_up
from .staging import conflicts, lane_patch

PROCESSORS = 132
MAX_RESIDENT_BLOCKS = 32
MAX_RESIDENT_WARPS = 64
BYTES_PER_CYCLE = 12  # its share of the bandwidth of device memory
CACHE_BYTES = 300_000  # its share of L2
MEMORY_LATENCY = 2500  # cycles, from a block's start to its first data, and for its last store
BLOCK_START = 40  # cycles between the starts of two blocks
SECTOR, CACHE_LINE = 32, 128  # bytes
CROSSING_COST = 7  # more accesses, where each lane has its own cache line of global memory
RESERVED_SHARED = 1024  # by the driver, for each block
# A large batch is far more than the cache holds, and has some problems for each multiprocessor.
LARGE_BATCH_BYTES, LARGE_BATCH_PER_SM = 256 << 20, 8
_LONG = 4  # times as long as it takes to move its operands
# A batch of up to MAX_FEW leaves most of a GPU idle. Plans for one are timed on FEW.
FEW, MAX_FEW = 100, 2 * PROCESSORS


def resident_blocks(architecture: Architecture, threads: int, registers: int, shared: int) -> int:
    warps = ceil_div(threads, WARP)
    registers = round_up(min(registers, register_limit(threads)), 8)
    return max(
        1,
        min(
            MAX_RESIDENT_BLOCKS,
            MAX_RESIDENT_WARPS // warps,
            REGISTERS_PER_SM // (registers * warps * WARP),
            (architecture.shared_bytes + RESERVED_SHARED) // (shared + RESERVED_SHARED),
        ),
    )


def _resident_blocks(request: PlanRequest, plan: Plan) -> int:
    shared = plan.shared_bytes + plan.static_shared_bytes
    return resident_blocks(request.architecture, plan.threads, plan.schedule.registers, shared)


def instructions(effort: Effort, dtype: np.dtype[Any], architecture: Architecture) -> Effort:
    """The same work, counted in single-precision instructions and 32-bit exchanges."""
    is_complex = dtype.kind == "c"
    is_double = dtype.itemsize == (16 if is_complex else 8)
    slowdown = (2 if architecture.fast_fp64 else 32) if is_double else 1
    arithmetic = effort.arithmetic * (4 if is_complex else 1) * slowdown
    return Effort(arithmetic, effort.exchanges * max(1, dtype.itemsize // 4), effort.latency)


def bounded(
    effort: Effort,
    warps: float,
    rounds: int,
    at_once: float,
    memory: float,
    accesses: float,
    blocks: float,
) -> float:
    """Cycles for one problem, from the limits that it can meet.

    A warp does `work`, in instructions, and `warps` of them are spent on a problem. A block solves
    `at_once` problems in `rounds` rounds, and `blocks` blocks are resident. `memory` and `accesses`
    are a problem's cycles from device memory and from the load-store unit.
    """
    issue = (effort.arithmetic + effort.exchanges) * warps / SCHEDULERS
    load_store = effort.exchanges * warps + accesses
    lifetime = rounds * (effort.latency + effort.issued) + MEMORY_LATENCY
    return math.hypot(memory, issue, load_store, max(BLOCK_START, lifetime / blocks) / at_once)


def _traffic(request: PlanRequest, plan: Plan) -> tuple[float, float]:
    """Cycles that one problem takes from device memory, and from the load-store unit."""
    stages, team = {stage.name: stage for stage in plan.stages}, plan.schedule.team
    memory = accesses = 0.0
    for argument in (a for a in request.spec.arguments if a.elements):
        itemsize, by_rows = argument.dtype.itemsize, request.lies_by_rows(argument)
        passes = (argument.is_read + argument.is_delivered) * (
            1 if argument.part == "whole" else 0.6
        )
        moved = argument.elements * itemsize * passes
        along, across = lane_patch(request, plan.schedule, argument)
        patch = min(along, argument.line_length(by_rows)), min(across, argument.lines(by_rows))
        if stage := stages.get(argument.name):
            memory += moved
            accesses += moved / 128 * (2 + conflicts(patch, team, stage.ld, stage.stride, itemsize))
        else:
            run = patch[0] * itemsize
            memory += moved * (max(1, SECTOR / run) if argument.elements > 1 else 1) ** 0.5
            accesses += moved / min(run, CACHE_LINE)
    reread = (a for a in request.spec.arguments if a.is_matrix or a is request.main)
    if not any(argument.name in stages for argument in reread):
        itemsize = request.spec.dtype.itemsize
        in_flight = (
            _resident_blocks(request, plan) * plan.problems * request.main.elements * itemsize
        )
        memory += plan.schedule.effort.rereads * itemsize * max(0.2, 1 - CACHE_BYTES / in_flight)
    return memory / BYTES_PER_CYCLE, accesses


def large_batch(request: PlanRequest) -> int:
    problem_bytes = request.main.elements * request.main.dtype.itemsize
    return max(LARGE_BATCH_BYTES // problem_bytes, LARGE_BATCH_PER_SM * PROCESSORS)


def cycles(request: PlanRequest, plan: Plan, batch: int | None = None) -> float:
    """For one problem of a batch, by default of the size that the request is for."""
    schedule = plan.schedule
    batch = batch or (FEW if request.is_for_few else large_batch(request))
    effort = instructions(schedule.effort, request.spec.dtype, request.architecture)
    if schedule.is_crossed:
        matrices = {a.name for a in request.spec.arguments if a.is_matrix}
        outside = len(matrices - {stage.name for stage in plan.stages}) / len(matrices)
        slowdown = 1 + CROSSING_COST * outside
        effort = Effort(effort.arithmetic, effort.exchanges * slowdown, effort.latency * slowdown)
    if (spilled := schedule.registers - register_limit(plan.threads)) > 0:
        moved = 4 * schedule.effort.arithmetic * request.words * spilled / schedule.registers
        effort = replace(effort, exchanges=effort.exchanges + moved)
    teams = schedule.teams(plan.threads, plan.problems)
    rounds = ceil_div(plan.problems, teams)
    warps = ceil_div(teams * schedule.team, WARP) * rounds * plan.blocks / plan.problems
    at_once = plan.problems / plan.blocks
    blocks = min(_resident_blocks(request, plan), batch / at_once / PROCESSORS)
    return bounded(effort, warps, rounds, at_once, *_traffic(request, plan), blocks)


def is_long(request: PlanRequest, plan: Plan, batch: int | None = None) -> bool:
    """Whether it computes for so long that the way its operands travel hardly counts."""
    arguments = request.spec.arguments
    moved = sum(a.elements * a.dtype.itemsize * (a.is_read + a.is_delivered) for a in arguments)
    return cycles(request, plan, batch) >= _LONG * moved / BYTES_PER_CYCLE
