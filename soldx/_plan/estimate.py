"""A rough model of a plan's cost. It ranks candidates where nothing was timed, and tells the tuner
which are worth timing. Figures are for one multiprocessor of an H100."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._architectures import REGISTERS_PER_SM, SCHEDULERS, WARP, Architecture, register_limit
from .model import Plan, Setting, Work, ceil_div, round_up
from .staging import conflicts, lane_patch

PROCESSORS = 132
MAX_RESIDENT_BLOCKS = 32
MAX_RESIDENT_WARPS = 64
BYTES_PER_CYCLE = 12  # its share of the bandwidth of device memory
CACHE_BYTES = 300_000  # its share of L2
MEMORY_LATENCY = 2500  # cycles, from a block's start to its first data, and for its last store
BLOCK_START = 40  # cycles between the starts of two blocks
SECTOR, CACHE_LINE = 32, 128  # bytes
RESERVED_SHARED = 1024  # by the driver, for each block
# A large batch is far more than the cache holds, and has some problems for each multiprocessor.
LARGE_BATCH_BYTES, LARGE_BATCH_PER_SM = 256 << 20, 8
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


def _resident_blocks(setting: Setting, plan: Plan) -> int:
    shared = plan.shared_bytes + plan.static_shared_bytes
    return resident_blocks(setting.architecture, plan.threads, plan.schedule.registers, shared)


def instructions(work: Work, dtype: np.dtype[Any], architecture: Architecture) -> Work:
    """The same work, counted in single-precision instructions and 32-bit exchanges."""
    is_complex = dtype.kind == "c"
    is_double = dtype.itemsize == (16 if is_complex else 8)
    slowdown = (2 if architecture.fast_fp64 else 32) if is_double else 1
    arithmetic = work.arithmetic * (4 if is_complex else 1) * slowdown
    return Work(arithmetic, work.exchanges * max(1, dtype.itemsize // 4), work.latency)


def bounded(
    work: Work,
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
    issue = (work.arithmetic + work.exchanges) * warps / SCHEDULERS
    load_store = work.exchanges * warps + accesses
    lifetime = rounds * (work.latency + work.issued) + MEMORY_LATENCY
    return math.hypot(memory, issue, load_store, max(BLOCK_START, lifetime / blocks) / at_once)


def _traffic(setting: Setting, plan: Plan) -> tuple[float, float]:
    """Cycles that one problem takes from device memory, and from the load-store unit."""
    stages, team = {stage.name: stage for stage in plan.stages}, plan.schedule.team
    memory = accesses = 0.0
    for argument in (a for a in setting.spec.arguments if a.elements):
        itemsize, by_rows = argument.dtype.itemsize, setting.lies_by_rows(argument)
        passes = (argument.is_read + argument.is_delivered) * (
            1 if argument.part == "whole" else 0.6
        )
        moved = argument.elements * itemsize * passes
        along, across = lane_patch(setting, plan.schedule, argument)
        patch = min(along, argument.line_length(by_rows)), min(across, argument.lines(by_rows))
        if stage := stages.get(argument.name):
            memory += moved
            accesses += moved / 128 * (2 + conflicts(patch, team, stage.ld, stage.stride, itemsize))
        else:
            run = patch[0] * itemsize
            memory += moved * (max(1, SECTOR / run) if argument.elements > 1 else 1) ** 0.5
            accesses += moved / min(run, CACHE_LINE)
    reread = (a for a in setting.spec.arguments if a.is_matrix or a is setting.main)
    if not any(argument.name in stages for argument in reread):
        itemsize = setting.spec.dtype.itemsize
        in_flight = (
            _resident_blocks(setting, plan) * plan.problems * setting.main.elements * itemsize
        )
        memory += plan.schedule.work.rereads * itemsize * max(0.2, 1 - CACHE_BYTES / in_flight)
    return memory / BYTES_PER_CYCLE, accesses


def cycles(setting: Setting, plan: Plan, batch: int | None = None) -> float:
    """For one problem of a batch, by default of the size that the setting is for."""
    schedule = plan.schedule
    if batch is None and setting.is_for_few:
        batch = FEW
    elif batch is None:
        problem_bytes = setting.main.elements * setting.main.dtype.itemsize
        batch = max(LARGE_BATCH_BYTES // problem_bytes, LARGE_BATCH_PER_SM * PROCESSORS)
    work = instructions(schedule.work, setting.spec.dtype, setting.architecture)
    if (spilled := schedule.registers - register_limit(plan.threads)) > 0:
        moved = 4 * schedule.work.arithmetic * setting.words * spilled / schedule.registers
        work = replace(work, exchanges=work.exchanges + moved)
    teams = schedule.teams(plan.threads, plan.problems)
    rounds = ceil_div(plan.problems, teams)
    warps = ceil_div(teams * schedule.team, WARP) * rounds * plan.blocks / plan.problems
    at_once = plan.problems / plan.blocks
    blocks = min(_resident_blocks(setting, plan), batch / at_once / PROCESSORS)
    return bounded(work, warps, rounds, at_once, *_traffic(setting, plan), blocks)
