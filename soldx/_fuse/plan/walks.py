"""Finds where a loop walks along long arrays in global memory, a row on each pass.

Neighbouring threads then touch distant lines, and each pass would wait for its row. A lone thread
moves short rows several at a time, through a window of registers. Others are prefetched.
"""

import math
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from ..ir import graph as g
from ..ir.graph import Node
from . import cost
from .model import FusedPlan
from .steps import Put, Repeat
from .usage import LEAVES

_LONG = 512  # bytes
_LIGHT_PASS = 100  # instructions, up to which a loop is bound by memory, and is unrolled
_LIGHT_WINDOW, _LIGHT_WINDOWS = 128, 256  # bytes, of each and of all
_CHUNK, _HEAVY_READ, _HEAVY_WRITE = 16, 32, 96  # bytes
_MOST_PASSES, _MOST_WINDOWS = 32, 6
_SIGNS = {"cast": [1], "add": [1, 1], "subtract": [1, -1], "maximum": [1, 1], "minimum": [1, 1]}
_VALUES: dict[str, Callable[..., int]] = {
    "cast": int,
    "add": int.__add__,
    "subtract": int.__sub__,
    "maximum": max,
    "minimum": min,
}


class Walk(NamedTuple):
    access: Node  # a Gather or a Keep
    table: Node
    array: Node  # the table, or what that is a view of
    row: Node
    direction: int
    first: int | None = None  # row, if every pass's is known to follow from it
    passes: int = 0  # in its window, if it has one

    @property
    def is_read(self) -> bool:
        return isinstance(self.access, g.Gather)

    @property
    def row_size(self) -> int:
        return self.table.size // self.table.shape[0]

    @property
    def row_bytes(self) -> int:
        return self.row_size * self.table.dtype.itemsize


class Walks(NamedTuple):
    each: list[Walk]
    unrolling: int


def _direction(node: Node, counter: Node, held: Container[Node]) -> int | None:
    """How much it grows from one pass to the next, unless it meets a bound."""
    if node is counter:
        return 1
    if node.scope.depth < counter.scope.depth:
        return 0 if node in held or isinstance(node, LEAVES) else None
    if not isinstance(node, g.Elementwise) or node.dtype != g.INDEX or node.operation not in _SIGNS:
        return None
    terms = [_direction(arg, counter, held) for arg in node.args]
    if None in terms or sum(map(bool, terms)) > 1:
        return None
    return sum(sign * (term or 0) for sign, term in zip(_SIGNS[node.operation], terms, strict=True))


def _on_pass(node: Node, counter: Node, number: int) -> int | None:
    """The value of an integer scalar, if it is the same for all problems."""
    if node is counter or node.dtype != g.INDEX:
        return number if node is counter else None
    if isinstance(node, g.Constant):
        return int(node.value)
    if not isinstance(node, g.Elementwise) or node.operation not in _VALUES:
        return None
    args = [_on_pass(arg, counter, number) for arg in node.args]
    return None if None in args else _VALUES[node.operation](*args)


def constant_count(loop: g.Loop) -> int | None:
    """The most passes that it makes."""
    return int(loop.count.value) if isinstance(loop.count, g.Constant) else None


def _first_row(row: Node, direction: int, loop: g.Loop, rows: int) -> int | None:
    count = constant_count(loop)
    last = 2**62 if count is None else count - 1
    first, end = (_on_pass(row, loop.counter, number) for number in (0, last))
    is_steady = first is not None and 0 <= first < rows and end == first + direction * last
    return first if is_steady and last > 0 else None


def _found(plan: FusedPlan, step: Repeat) -> Iterator[Walk]:
    """Along arrays of a problem's own, which nothing else changes meanwhile."""
    held, loop = plan.program.buffers, step.loop
    nodes = (n for n in g.reachable(loop.ends, loop.body.depth) if n.scope is loop.body)
    reads = [(n, n.args[0]) for n in nodes if isinstance(n, g.Gather) and len(n.args) == 3]
    puts = (each.node for each in step.body if isinstance(each, Put))
    for access, table in *reads, *((n, n) for n in puts if isinstance(n, g.Keep)):
        array = table.args[0] if isinstance(table, g.Remap) and table not in held else table
        if array in held:
            is_far = held[array].is_global and (access is table or array.scope is not loop.body)
        else:
            is_far = isinstance(array, g.Input) and not array.is_shared
        if is_far and table.size * table.dtype.itemsize >= _LONG and not access.args[1].ndim:
            direction = _direction(row := access.args[2], loop.counter, held)
            if direction in (1, -1):
                first = _first_row(row, direction, loop, table.shape[0])
                yield Walk(access, table, array, row, direction, first)


def _may_have_window(walk: Walk, plan: FusedPlan, loop: g.Loop) -> bool:
    if plan.team > 1 or walk.first is None or walk.table is not walk.array:
        return False
    if walk.is_read:
        return True
    valid = walk.access.args[1]
    is_always = isinstance(valid, g.Constant) and bool(valid.value) and not loop.stop
    is_result = plan.program.buffers[walk.array].kind == "output"
    return is_result and is_always and constant_count(loop) is not None


def _heavy_passes(walk: Walk) -> int:
    """Registers are dear, so it has the fewest that make whole chunks."""
    most = _HEAVY_READ if walk.is_read else _HEAVY_WRITE
    passes = _CHUNK // math.gcd(_CHUNK, walk.row_bytes)
    return passes if passes * walk.row_bytes <= most else int(walk.row_bytes <= most)


def _light_passes(walk: Walk, room: int) -> int:
    most = min(room // walk.row_bytes, _MOST_PASSES)
    return 1 << most.bit_length() - 1 if most else 0


def walks_of(plan: FusedPlan, step: Repeat) -> Walks:
    walks = [] if plan.is_host else list(_found(plan, step))
    able = [walk for walk in walks if _may_have_window(walk, plan, step.loop)][:_MOST_WINDOWS]
    if not able:
        return Walks(walks, 1)
    instructions = sum(effort.arithmetic for effort, _ in cost.efforts(plan, step.body))
    is_light = instructions <= _LIGHT_PASS and not any(isinstance(s, Repeat) for s in step.body)
    room = min(_LIGHT_WINDOW, _LIGHT_WINDOWS // len(able))
    passes = {w: _light_passes(w, room) if is_light else _heavy_passes(w) for w in able}
    walks = [walk._replace(passes=passes.get(walk, 0)) for walk in walks]
    return Walks(walks, max(1, *passes.values()) if is_light else 1)
