"""Puts a loop together from the nodes of its body."""

from collections.abc import Sequence

from .constants import scalar
from .graph import BOOL, INDEX, Keep, Loop, Node, Result, Scope, Variable, taken_from_outside


def keep(value: Node, row: Node, rows: int, valid: Node | None = None) -> Node:
    args = value, valid or scalar(True, BOOL), row
    return Keep(shape=(rows, *value.shape), dtype=value.dtype, args=args)


def results(
    count: Node,
    initial: Sequence[Node],
    counter: Variable,
    variables: Sequence[Variable],
    updates: Sequence[Node],
    stop: Variable | None = None,
    kept: Sequence[Node] = (),
    *,
    outer: Scope,
) -> list[Node]:
    """The last state of a new loop in `outer`, and then what it keeps."""
    for each in kept:
        each.scope = counter.scope
    loop = Loop(
        shape=(),
        dtype=INDEX,
        args=(count, *initial, *taken_from_outside([*updates, *kept], counter.scope)),
        body=counter.scope,
        counter=counter,
        state=tuple(variables),
        updates=tuple(updates),
        stop=stop,
        kept=tuple(kept),
    )
    loop.scope = outer  # its body is one deeper, so it cannot move out
    return [
        Result(shape=each.shape, dtype=each.dtype, is_weak=each.is_weak, args=(loop,), position=at)
        for at, each in enumerate([*variables, *kept])
    ]
