"""Arrays that are written a part at a time: what a loop keeps, and the tables of scatters.

Such an array is changed in place where nothing needs its old value. A long one lies in global
memory, whatever the team: in a result if it is one, and else in scratch as a "store".
"""

import itertools
import math
from collections.abc import Container, Sequence
from dataclasses import replace

from ..._architectures import WARP, Architecture
from ..._plan.estimate import instructions
from ..._plan.model import Effort, ceil_div, round_up
from ..._plan.staging import ALIGNMENT
from ..ir import graph as g
from ..ir.graph import Node
from .model import FusedPlan
from .steps import Buffer, Fill, Program, Put, Repeat, Run, Step, flattened, touched
from .teamwork import tally

# The most bytes on chip. A scatter reads and writes its table again and again.
_NEAR_BYTES = {g.Keep: 256, g.Scatter: 8192}
_MOST_INTERLEAVED = 128 << 20  # bytes, which even a batch of one then takes
_LONE_ROW = 16  # cycles of a processor, to write a short row that no neighbour adjoins
_UPDATE_LATENCY = 100  # cycles, for one that must follow another


def _put_homes(steps: Sequence[Step]) -> dict[Buffer, Put]:
    return {step.target.home: step for step in flattened(steps) if isinstance(step, Put)}


def _homes(steps: Sequence[Step]) -> set[Buffer]:
    return {buffer.home for step in flattened(steps) for buffer in touched(step)}


def _operand_homes(steps: Sequence[Step]) -> set[Buffer]:
    return _homes([step for step in flattened(steps) if isinstance(step, Run)])


def _writers(steps: Sequence[Step], home: Buffer) -> list[Fill | Put]:
    return [s for s in flattened(steps) if isinstance(s, Fill | Put) and s.target.home is home]


def _carry_in_place(body: list[Step]) -> None:
    """Where a pass copies its state, changes parts of the copy and copies that back, the two
    become one array."""
    changed = _put_homes(body).keys() - _operand_homes(body)
    for end, last in enumerate(body):
        if not (isinstance(last, Fill) and last.is_update and last.copied):
            continue
        state, copy = last.target.home, last.copied.home
        if copy not in changed or _writers(body[end:], copy):
            continue
        first, *others = _writers(body, copy)
        if not (first in body and isinstance(first, Fill) and first.copied):
            continue
        between = body[body.index(first) + 1 : end]
        if first.copied.home is state and state not in _homes(between):
            copy.inherits = state
            for step in others:
                if isinstance(step, Fill):
                    step.is_update = True


def _shown(step: Fill, held: dict[Node, Buffer]) -> Buffer | None:
    """The array that the step copies, for every problem but those that get one value throughout."""
    value = step.value
    if isinstance(value, g.Elementwise) and value.operation == "where" and value not in held:
        *scalars, value = value.args
        if any(each.ndim for each in scalars) or sum(bool(s.shape) for s in step.sources) > 1:
            return None
        return held.get(value) if all(step.sources.values()) else None
    return step.copied


def with_stores(program: Program) -> Program:
    """The same program, once each array that is written in parts has its place."""
    steps = list(program.steps)
    for step in reversed(list(flattened(steps))):  # inner loops first
        if isinstance(step, Repeat):
            _carry_in_place(step.body)
    operands = _operand_homes(steps)
    movable = {home: put for home, put in _put_homes(steps).items() if home not in operands}
    long = [
        home
        for home, put in movable.items()
        if home.size * home.dtype.itemsize > _NEAR_BYTES[type(put.node)]
    ]
    for step in program.steps:
        if not isinstance(step, Fill) or step.target.kind != "output":
            continue
        if (shown := _shown(step, program.buffers)) and shown.home in long:
            long.remove(shown.home)
            shown.home.inherits = step.target
            steps.remove(step)
            steps.append(step)  # since it may write over what other results are made from
    for home in long:
        home.kind = "store"
    for buffer in (buffer for step in flattened(steps) for buffer in touched(step)):
        buffer.kind = buffer.home.kind
    return replace(program, steps=steps, stores=long)


def offsets(program: Program) -> list[int]:
    """Of each store among one problem's, in bytes, and then their end."""
    sizes = (round_up(home.size * home.dtype.itemsize, ALIGNMENT) for home in program.stores)
    return [0, *itertools.accumulate(sizes)]


def interleaving(plan: FusedPlan) -> int:
    """How many problems' stores alternate element by element, so that a warp moves whole lines."""
    most = min(WARP // plan.team, _MOST_INTERLEAVED // max(1, offsets(plan.program)[-1]))
    return 1 if plan.is_host or plan.is_embedded else max(1, most)


def put_effort(step: Put, held: Container[Node], team: int, architecture: Architecture) -> Effort:
    """What one warp does, in instructions."""
    count, row = step.valid.size, math.prod(step.row)
    rounds = ceil_div(count * row, team) if step.is_unique else count * ceil_div(row, team)
    tallies = [tally(part, held, team) for part in (step.valid, step.values, *step.indices)]
    operations, near, far, _ = (rounds * sum(each) for each in zip(*tallies, strict=True))
    lines = max(1, WARP / max(team, 2))
    exchanges = near * (team > 1) + far * lines + rounds
    is_staged = team == 1 and isinstance(step.node, g.Keep)  # see walks.py
    if step.target.kind == "output" and not is_staged:
        exchanges += _LONE_ROW * count * max(1, WARP / team)
    latency = _UPDATE_LATENCY * rounds * (not step.is_unique)
    effort = Effort(operations / 2 + rounds, exchanges, latency)
    return instructions(effort, step.target.dtype, architecture)
