"""Lets a matrix pass from global memory through a routine's registers, with no shared memory."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from .steps import Buffer, Fill, Program, Run, Step, Stream, flattened, touched

Streams = Mapping[tuple[Run, Buffer], Stream]


def _stream(operand: Buffer, users: Sequence[Step]) -> Stream | None:
    """It must be made from the arguments alone, and its result be unread or returned as it is."""
    match users:
        case [Fill() as first, Run()]:
            sink = None
        case [Fill() as first, Run(), Fill(target=Buffer(kind="output")) as sink]:
            if sink.copied is not operand:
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
        if (stream := _stream(operand, users[operand.home]))
    }


def with_streams(program: Program, streams: Mapping[Run, Stream]) -> Program:
    replaced = {step for stream in streams.values() for step in stream}
    steps: list[Step] = []
    for step in program.steps:
        if isinstance(step, Run) and (stream := streams.get(step)) and stream.sink:
            part = step.call.spec.arguments[step.operands.index(stream.source.target)].part
            if part != "whole":  # the result holds the input's other triangle
                target = stream.sink.target
                steps.append(replace(stream.source, target=target, part=part, is_complement=True))
        if step not in replaced:
            steps.append(step)
    return replace(program, steps=steps, streams={s.source.target: s for s in streams.values()})
