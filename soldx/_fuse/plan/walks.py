"""Finds where a lone thread's loop walks along long arrays in global memory, a row on each pass.

Neighbouring threads then touch distant lines, and each pass would wait for its row. So short rows
move several at a time, through a window of registers. Prefetching them instead was slower.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..ir import graph as g
from ..ir.graph import Node
from . import cost
from .model import FusedPlan
from .steps import Put, Repeat

_LONG = 512  # bytes
_LIGHT_PASS = 150  # instructions, up to which a loop is bound by memory, and is unrolled
_LIGHT_WINDOW, _LIGHT_WINDOWS = 128, 256  # bytes, of each and of all
_CHUNK, _HEAVY_READ, _HEAVY_WRITE = 16, 32, 96  # bytes
_MOST_PASSES, _MOST_WINDOWS = 32, 6
_VALUES: dict[str, Callable[..., int]] = {
    "cast": int,
    "add": int.__add__,
    "subtract": int.__sub__,
    "maximum": max,
    "minimum": min,
}


class Walk(NamedTuple):
    access: Node  # a Gather or a Keep
    array: Node
    first: int  # row
    direction: int
    passes: int = 0  # in its window

    @property
    def is_read(self) -> bool:
        return isinstance(self.access, g.Gather)

    @property
    def row_size(self) -> int:
        return self.array.size // self.array.shape[0]

    @property
    def row_bytes(self) -> int:
        return self.row_size * self.array.dtype.itemsize


class Walks(NamedTuple):
    each: list[Walk]
    unrolling: int


def _ends(node: Node, counter: Node, last: int) -> tuple[int, int] | None:
    """Its values on the first pass and the last, if it moves one way by at most 1 on each."""
    if node is counter:
        return 0, last
    if node.dtype == g.INDEX and isinstance(node, g.Constant):
        return int(node.value), int(node.value)
    if (
        node.dtype != g.INDEX
        or not isinstance(node, g.Elementwise)
        or node.operation not in _VALUES
    ):
        return None
    args = [ends for arg in node.args if (ends := _ends(arg, counter, last))]
    if len(args) < len(node.args) or sum(start != end for start, end in args) > 1:
        return None
    start, end = map(_VALUES[node.operation], *args)
    return start, end


def constant_count(loop: g.Loop) -> int | None:
    """The most passes that it makes."""
    return int(loop.count.value) if isinstance(loop.count, g.Constant) else None


def _accesses(plan: FusedPlan, step: Repeat) -> Iterator[tuple[Node, Node]]:
    """Of single rows of a problem's own arrays, which nothing else changes meanwhile."""
    held, loop = plan.program.buffers, step.loop
    for node in g.reachable(loop.ends, loop.body.depth):
        if node.scope is loop.body and isinstance(node, g.Gather) and len(node.args) == 3:
            array, valid, _ = node.args
            is_own = isinstance(array, g.Input) and not array.is_shared
            is_far = held[array].is_global if array in held else is_own
            if is_far and array.scope is not loop.body and not valid.ndim:
                yield node, array
    for put in step.body if constant_count(loop) and not loop.stop else ():
        if isinstance(put, Put) and isinstance(put.node, g.Keep) and put.target.kind == "output":
            is_always = isinstance(put.valid, g.Constant) and bool(put.valid.value)
            yield from [(put.node, put.node)] * is_always


def _found(plan: FusedPlan, step: Repeat) -> Iterator[Walk]:
    count = constant_count(step.loop)
    last = 2**62 if count is None else count - 1
    for access, array in _accesses(plan, step) if last > 0 else ():
        first, end = _ends(access.args[2], step.loop.counter, last) or (0, 0)
        is_long = array.size * array.dtype.itemsize >= _LONG
        if is_long and abs(end - first) == last and 0 <= first < array.shape[0]:
            yield Walk(access, array, first, (end - first) // last)


def _heavy_passes(walk: Walk) -> int:
    """Registers are dear, so it has the fewest that make whole chunks."""
    most = _HEAVY_READ if walk.is_read else _HEAVY_WRITE
    passes = _CHUNK // math.gcd(_CHUNK, walk.row_bytes)
    return passes if passes * walk.row_bytes <= most else int(walk.row_bytes <= most)


def _light_passes(walk: Walk, room: int) -> int:
    most = min(room // walk.row_bytes, _MOST_PASSES)
    return 1 << most.bit_length() - 1 if most else 0


def walks_of(plan: FusedPlan, step: Repeat) -> Walks:
    if plan.team > 1 or plan.is_host or not (walks := list(_found(plan, step))[:_MOST_WINDOWS]):
        return Walks([], 1)
    instructions = sum(effort.arithmetic for effort, _ in cost.efforts(plan, step.body))
    is_light = instructions <= _LIGHT_PASS and not any(isinstance(s, Repeat) for s in step.body)
    room = min(_LIGHT_WINDOW, _LIGHT_WINDOWS // len(walks))
    passes = [_light_passes(walk, room) if is_light else _heavy_passes(walk) for walk in walks]
    walks = [walk._replace(passes=n) for walk, n in zip(walks, passes, strict=True) if n]
    return Walks(walks, max(1, *passes) if is_light else 1)
