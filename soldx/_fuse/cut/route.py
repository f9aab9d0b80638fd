"""A way to compute a function's outputs: fused stages and routines, one after another.

A home says where a value lies between them. It is an Input, or a view of one, which stands for an
argument, for a result or else for scratch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..._plan.memo import Memo
from ..._spec import Spec
from ..._system.forks import cached_property
from ..ir import graph as g
from ..ir.graph import Node
from ..ir.location import Location
from ..ir.views import viewed


def memory_for(node: Node) -> g.Input:
    return g.Input(shape=node.shape, dtype=node.dtype, name="", is_shared=False, scope=node.scope)


@dataclass(frozen=True, eq=False)
class Stage:
    """The graph of one fused kernel."""

    outputs: Sequence[Node]
    targets: Sequence[Node]  # their homes
    is_part: bool = True  # of a function that is cut
    sources: dict[g.Input, Node] = field(default_factory=dict)  # homes of what earlier ones made
    overwritten: dict[int, g.Input] = field(default_factory=dict)  # these lie in those outputs
    derived: Memo[Any] = field(default_factory=Memo)  # plans and kernels

    @cached_property
    def nodes(self) -> list[Node]:
        return g.reachable(self.outputs)

    @cached_property
    def arrays(self) -> list[g.Input]:
        """Those that the kernel takes, besides its outputs."""
        lodged = set(self.overwritten.values())
        return [node for node in self.nodes if isinstance(node, g.Input) and node not in lodged]

    @cached_property
    def marked(self) -> list[int]:
        """The outputs that are left as they lie, but in problems that failed or the like."""

        def is_marked(node: Node, old: Node) -> bool:
            is_choice = isinstance(node, g.Elementwise) and node.operation == "where"
            return is_choice and node.args[2] is old and viewed(node.args[0]).size == 1

        return [at for at, old in self.overwritten.items() if is_marked(self.outputs[at], old)]

    @cached_property
    def numbers(self) -> list[g.Number]:
        return [node for node in self.nodes if isinstance(node, g.Number)]

    @cached_property
    def measured(self) -> list[g.Input]:
        """The arrays whose length the kernel takes."""
        return list(dict.fromkeys(node.of for node in self.nodes if isinstance(node, g.Length)))


class Sequel(NamedTuple):
    """A last stage that only acts on a routine's `info`, which the routine's kernel can do too."""

    stage: Stage
    marked: tuple[str, ...]  # the operands that it marks. With none, its result is `info != 0`


class Solve(NamedTuple):
    """A routine that runs by its own plan. It has a source and a target for each argument. One
    that it destroys, and that nothing reads afterwards, may lack the target."""

    spec: Spec
    sources: Sequence[Node | None]
    targets: Sequence[Node | None]
    values: Sequence[Node]  # each is `passed`
    location: Location | None
    wanted: Node | None = None  # the home of the call's
    odds: float = 1
    sequel: Sequel | None = None


class Route(NamedTuple):
    tasks: Sequence[Stage | Solve]
    results: Sequence[g.Input]  # the homes of the function's outputs

    @property
    def is_cut(self) -> bool:
        return not all(isinstance(task, Stage) and not task.is_part for task in self.tasks)

    @property
    def needs_views(self) -> bool:
        """Whether its homes may be views of the function's arrays."""
        match self.tasks:
            case [Solve() as solve]:
                return any(isinstance(home, g.Remap) for home in (*solve.sources, *solve.targets))
        return self.is_cut

    @property
    def is_bare(self) -> bool:
        """Whether it is one routine, and all that it delivers is wanted."""
        solve, *others = self.tasks
        return (
            not others
            and isinstance(solve, Solve)
            and all(
                home and viewed(home) in self.results
                for argument, home in zip(solve.spec.arguments, solve.targets, strict=True)
                if argument.is_delivered and not argument.is_status
            )
        )


def passed(value: Node) -> g.Constant | g.Number | None:
    """What a launch can pass for a run-time value. None if a kernel must compute it."""
    if isinstance(value, g.Elementwise) and value.operation == "cast":
        number = value.args[0]
        return number if isinstance(number, g.Number) and number.dtype.kind != "c" else None
    return value if isinstance(value, g.Constant | g.Number) else None
