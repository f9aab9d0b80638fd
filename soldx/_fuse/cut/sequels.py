"""Recognises a last stage that only marks or reports the problems in which a routine failed."""

import numpy as np

from ..ir import graph as g
from ..ir.graph import Node
from ..ir.views import rearranged, viewed
from .route import Route, Sequel, Solve, Stage


def _operands(node: Node, operation: str) -> tuple[Node, ...]:
    return node.args if isinstance(node, g.Elementwise) and node.operation == operation else ()


def _is_number(node: Node, value: int) -> bool:
    return isinstance(node, g.Constant) and not node.ndim and bool(node.value == value)


def _is_failure(node: Node, info: Node) -> bool:
    sides = _operands(viewed(node), "not_equal")
    return bool(sides) and sides[0] is info and _is_number(sides[1], 0)


def _is_flag(node: Node, info: Node) -> bool:
    if (factors := _operands(node, "multiply")) and _is_number(factors[1], 1):
        return _is_flag(factors[0], info)
    return node.dtype == info.dtype and any(_is_failure(x, info) for x in _operands(node, "cast"))


def _is_mark(node: Node) -> bool:
    if node.dtype.kind == "i":
        return _is_number(node, -1)
    (node,) = _operands(node, "cast") or (node,)
    return isinstance(node, g.Constant) and not node.ndim and bool(np.isnan(node.value))


def _sequel(solve: Solve, stage: Stage, results: list[g.Input]) -> Sequel | None:
    written = {
        rearranged(home): argument
        for argument, home in zip(solve.spec.arguments, solve.targets, strict=True)
        if home
    }
    if len(stage.arrays) != 1 or stage.numbers:
        return None
    (info,) = stage.arrays
    home = stage.sources.get(info)
    if home not in written or not written[home].is_status or home in results:
        return None
    if len(stage.outputs) == 1 and not stage.outputs[0].ndim and _is_flag(stage.outputs[0], info):
        return Sequel(stage, ())
    marked = []
    for at, (output, target) in enumerate(zip(stage.outputs, stage.targets, strict=True)):
        argument = written.get(rearranged(target))
        if at not in stage.marked or not argument or not argument.is_delivered:
            return None
        if not (_is_failure(output.args[0], info) and _is_mark(output.args[1])):
            return None
        marked.append(argument.name)
    return Sequel(stage, tuple(marked))


def with_sequel(route: Route) -> Route:
    match route.tasks:
        case [*earlier, Solve() as solve, Stage() as stage]:
            if sequel := _sequel(solve, stage, list(route.results)):
                return route._replace(tasks=[*earlier, solve._replace(sequel=sequel)])
    return route
