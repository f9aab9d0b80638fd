"""Lets a matrix pass from global memory through a routine's registers, with no shared memory."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..ir import graph as g
from ..ir.graph import Node
from .steps import Buffer, Fill, Program, Run, Step, Stream, flattened, touched

Streams = Mapping[tuple[Run, Buffer], Stream]


def _shown(value: Node, operand: Buffer, program: Program) -> Node | None:
    """The operand's result, if each element of `value` is that one's or else a constant."""
    if program.buffers.get(value) is operand:
        return value
    is_choice = isinstance(value, g.Elementwise) and value.operation == "where"
    if not is_choice or value in program.buffers:
        return None
    condition, *branches = value.args
    varying = [branch for branch in branches if not isinstance(branch, g.Constant)]
    is_read = any(program.buffers.get(node) is operand for node in g.reachable([condition]))
    if len(varying) != 1 or is_read:
        return None
    return _shown(varying[0], operand, program) if varying[0].shape == value.shape else None


def _stream(operand: Buffer, users: Sequence[Step], program: Program) -> Stream | None:
    """It must be made from the arguments alone. Its result must be unread, or be returned as it is
    but for a triangle of zeros and the marks of failure."""
    match users:
        case [Fill() as first, Run()]:
            sink = None
        case [Fill() as first, Run(), Fill(target=Buffer(kind="output")) as sink]:
            if sink.copied is not operand and not _shown(sink.value, operand, program):
                return None
        case _:
            return None
    reads_arrays = any(source.kind == "array" for source in first.sources)
    return (
        Stream(first, sink)
        if first.target is operand and not (first.driver or reads_arrays)
        else None
    )


def possible(program: Program) -> Streams:
    """For the operands of routines that are in no loop."""
    users: dict[Buffer, list[Step]] = defaultdict(list)
    for step in flattened(program.steps):
        for home in {buffer.home for buffer in touched(step)}:
            users[home].append(step)
    return {
        (run, operand): stream
        for run in program.steps
        if isinstance(run, Run)
        for operand in run.operands
        if (stream := _stream(operand, users[operand.home], program))
    }


def _remainder(stream: Stream, program: Program) -> Fill | None:
    """What is left of its sink, which writes only the elements that the routine has not."""
    sink, operand = stream.sink, stream.source.target
    if not sink or sink.copied:
        return None
    sources = {source: alike for source, alike in sink.sources.items() if source is not operand}
    return replace(sink, sources=sources, streamed=_shown(sink.value, operand, program))


def with_streams(program: Program, streams: Mapping[Run, Stream]) -> Program:
    replaced: dict[Step | None, Step | None] = {s.source: None for s in streams.values()}
    replaced |= {stream.sink: _remainder(stream, program) for stream in streams.values()}
    steps: list[Step] = []
    for step in program.steps:
        if isinstance(step, Run) and (stream := streams.get(step)) and stream.sink:
            part = step.call.spec.arguments[step.operands.index(stream.source.target)].part
            if part != stream.source.part:  # the result holds the input's other triangle
                target = stream.sink.target
                steps.append(replace(stream.source, target=target, part=part, is_complement=True))
        steps += filter(None, [replaced.get(step, step)])
    return replace(program, steps=steps, streams={s.source.target: s for s in streams.values()})
