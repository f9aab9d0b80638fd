"""A traced function as a sequence of steps on buffers. Nothing here depends on the team."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..._routines.record import Part
from ..ir import graph as g
from ..ir.graph import DType, Node, Shape
from ..ir.location import Location


@dataclass(eq=False)
class Buffer:
    """Where a value lies. Every member of a team has its own copy of a scalar."""

    shape: Shape
    dtype: DType
    location: Location | None
    kind: Literal["array", "scalar", "output", "store"] = "array"
    inherits: "Buffer | None" = None  # the home whose place it takes, element by element

    @property
    def home(self) -> "Buffer":
        return self.inherits.home if self.inherits else self

    @property
    def is_global(self) -> bool:
        return self.kind in ("output", "store")

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(eq=False)
class Fill:
    target: Buffer
    value: Node
    part: Part = "whole"
    driver: Node | None = None  # as in usage.Pass
    # For each buffer that it reads, whether each element is read only for the one in its place.
    sources: dict[Buffer, bool] = field(default_factory=dict)
    copied: Buffer | None = None  # if the value is just that buffer's
    is_update: bool = False  # of a loop's state, which a problem that has finished must keep
    is_complement: bool = False  # it fills all but `part`
    streamed: Node | None = None  # a routine's result, which the target holds already


@dataclass(eq=False)
class Put:
    """Changes some rows of its target, as a Scatter does, and leaves the others."""

    target: Buffer
    node: Node  # a Scatter or a Keep
    valid: Node
    values: Node
    indices: Sequence[Node]
    sources: list[Buffer]
    operation: str = "set"
    is_unique: bool = True

    @property
    def row(self) -> Shape:
        return self.target.shape[len(self.indices) :]


@dataclass(eq=False)
class Run:
    call: g.Call
    operands: list[Buffer]  # one for each of the spec's arguments
    work: Buffer  # its size depends on the schedule


@dataclass(eq=False)
class Repeat:
    loop: g.Loop
    body: list["Step"]
    kept: Sequence[Buffer] = ()  # which live from before its first pass


Step = Fill | Put | Run | Repeat


def flattened(steps: Sequence[Step]) -> Iterator[Step]:
    """A loop comes before its body."""
    for step in steps:
        yield step
        if isinstance(step, Repeat):
            yield from flattened(step.body)


def touched(step: Step) -> list[Buffer]:
    if isinstance(step, Fill | Put):
        return [*step.sources, step.target]
    return [*step.operands, step.work] if isinstance(step, Run) else [*step.kept]


def lifetimes(steps: Sequence[Step]) -> dict[Buffer, tuple[int, int]]:
    """For each home, its first and last step, counting through `flattened`."""
    spans: dict[Buffer, tuple[int, int]] = {}
    loops: list[tuple[int, int]] = []  # those that are open
    for at, step in enumerate(flattened(steps)):
        loops = [(start, end) for start, end in loops if at < end]
        if isinstance(step, Repeat):
            loops.append((at, at + 1 + sum(1 for _ in flattened(step.body))))
        for home in (buffer.home for buffer in touched(step)):
            first, last = spans.get(home, (at, at))
            # What a loop takes from outside, it needs again in its next pass, so it outlives it.
            ends = (end for start, end in loops if first < start)
            spans[home] = first, max(last, at, *ends)
    return spans


class Stream(NamedTuple):
    """An operand that a routine takes straight from the step that would have filled it."""

    source: Fill
    sink: Fill | None  # the step that makes an output of it


@dataclass(eq=False)
class Program:
    steps: list[Step]
    buffers: dict[Node, Buffer]  # of the nodes that are held
    outputs: list[Buffer]
    streams: dict[Buffer, Stream] = field(default_factory=dict)  # these buffers take no memory
    stores: Sequence[Buffer] = ()  # the homes of that kind
    reread: Sequence[Node] = ()  # the problem's own inputs that it loads more than once
    staged: frozenset[Node] = frozenset()  # inputs that it was asked to hold instead
    is_lean: bool = False  # it computes large values again, though they would fit

    @property
    def writes_twice(self) -> bool:
        """Whether it goes over a streamed result again, which may cost more than it gained."""
        return any(isinstance(step, Fill) and step.streamed for step in self.steps)
