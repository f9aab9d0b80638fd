"""Lets a matrix pass from global memory through a routine's registers, with no shared memory."""

from dataclasses import replace

from .steps import Buffer, Fill, Program, Run, Step, Stream, flattened, touched


def possible(program: Program, run: Run, operand: Buffer) -> Stream | None:
    """It must be made from the arguments alone, and its result be unread or returned as it is."""
    if run not in program.steps:  # it is in a loop
        return None
    first, *later = (
        step
        for step in flattened(program.steps)
        if step is not run and operand.home in (buffer.home for buffer in touched(step))
    )
    if not isinstance(first, Fill) or first.target is not operand or first.driver:
        return None
    if any(source.kind == "array" for source in first.sources):
        return None
    match later:
        case []:
            return Stream(first, None)
        case [Fill(target=Buffer(kind="output")) as returned] if returned.copied is operand:
            return Stream(first, returned)
    return None


def with_stream(program: Program, run: Run, stream: Stream) -> Program:
    steps: list[Step] = [step for step in program.steps if step not in stream]
    operand = stream.source.target
    part = run.call.spec.arguments[run.operands.index(operand)].part
    if stream.sink and part != "whole":  # the result holds the input's other triangle
        rest = replace(stream.source, target=stream.sink.target, part=part, is_complement=True)
        steps.insert(steps.index(run), rest)
    return replace(program, steps=steps, streams={**program.streams, operand: stream})
