"""From a trace and the places of its arrays to launches."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays.forms import Form, Shape, described
from .._arrays.layout import Layout, is_by_columns, lay
from .._codegen.batched import Ending
from .._descriptor.launches import can_end, routine_launches
from .._drivers import Ends
from .._plan.launches import (
    Address,
    KernelText,
    Launch,
    Number,
    Place,
    Scratch,
    Table,
    Target,
    grid_for,
)
from .._plan.model import ceil_div, round_up
from .._plan.scratch import MOST_ROOM, in_pieces, room_for, scratch_place
from .candidates import Candidate, chosen, with_team
from .cut.route import Route, Solve, Stage, memory_for, passed
from .cut.routing import kept, plan_of
from .emit.names import kernel_name
from .emit.source import fused_source
from .ir import graph as g
from .ir.graph import Node
from .plan import cost, stores
from .plan.model import FusedPlan
from .trace.recording import Trace


@kept
def _kernel(stage: Stage, name: str, plan: FusedPlan, layouts: tuple[Layout, ...]) -> KernelText:
    return KernelText(fused_source(name, stage, plan, layouts), name, 0, plan.is_host)


@kept
def _captured(trace: Trace, node: g.Input) -> Place:
    assert node.captured is not None
    return Place(Table(node.captured), described(node.captured).form)


def _laid(place: Place, axes: int, batch: Shape, is_shared: bool) -> tuple[Layout, list[Any]]:
    """An array's layout, and its arguments in the order of `source.fused_source`."""
    form: Form = place.form
    layout, (within, between) = lay(form, axes, batch)
    by_columns = is_by_columns(form.shape[len(form.shape) - axes :], layout.by_rows)
    # No constant stride may depend on a shared array's length.
    compact = layout.compact and not (is_shared and by_columns and axes == 2)
    layout = layout._replace(by_rows=not by_columns, compact=compact)
    if is_shared or layout.is_broadcast:
        layout = layout._replace(rank=0, is_broadcast=True)
    arguments: list[Any] = [Address(place.buffer, place.offset)]
    arguments += [np.array(between, np.int64)] * bool(layout.rank)
    has_strides = not compact and form.reach != "records"
    return layout, arguments + [np.array(within, np.int64)] * has_strides


def _view(whole: Place, view: g.Remap) -> Place:
    form, first = whole.form, len(whole.form.shape) - view.args[0].ndim
    strides, moved = [0] * view.ndim, 0
    for stride, (start, steps) in zip(form.strides[first:], view.coordinates, strict=True):
        moved += start * stride
        for axis, step in steps:
            strides[axis] += step * stride
    return whole.part((*form.shape[:first], *view.shape), (*form.strides[:first], *strides), moved)


class _Builder:
    """For one piece of the batch. `given` has the places of arguments and of results."""

    def __init__(
        self, trace: Trace, given: Mapping[Node, Place], batch: Shape, target: Target, room: int
    ) -> None:
        self._trace, self._places, self._batch = trace, dict(given), batch
        self._target, self._room = target, room
        self._device = next(iter(given.values())).form.device

    def _scratch(self, node: Node) -> Place:
        shape = *self._batch, *node.shape
        return scratch_place(f"value {node.number}", shape, node.dtype, self._device)

    def _place(self, home: Node) -> Place:
        if isinstance(home, g.Remap):
            return _view(self._place(home.args[0]), home)
        if isinstance(home, g.Input) and home.captured is not None:
            return _captured(self._trace, home)
        return self._places.get(home) or self._scratch(home)

    def _value(self, node: Node) -> Any:
        origin = passed(node)
        if isinstance(origin, g.Constant):
            return origin.value[()]
        assert origin is not None
        return Number(self._trace.arguments[origin], node.dtype)

    def _solve(self, solve: Solve) -> list[Launch]:
        operands = {}
        for argument, *ends in zip(solve.spec.arguments, solve.sources, solve.targets, strict=True):
            source, result = (self._place(home) if home else None for home in ends)
            operands[argument.name] = Ends(source, result, next(filter(None, ends)).ndim)
        numbers = list(map(self._value, solve.values))
        spec, batch, target, sequel = solve.spec, self._batch, self._target, solve.sequel
        if not (sequel and can_end(spec, operands, batch, target)):
            wanted = self._place(solve.wanted) if solve.wanted else None
            found = routine_launches(spec, operands, numbers, batch, target, wanted=wanted)
            return [*found, self._stage(sequel.stage)] if sequel else found
        if not sequel.marked:
            status = next(argument.name for argument in spec.arguments if argument.is_status)
            operands[status] = Ends(None, self._place(sequel.stage.targets[0]), 0)
        return routine_launches(
            spec, operands, numbers, batch, target, ending=Ending(sequel.marked)
        )

    def _stage(self, stage: Stage, plan: FusedPlan | None = None) -> Launch:
        batch, count = self._batch, math.prod(self._batch)
        inputs = ((stage.sources.get(node, node), node.is_shared) for node in stage.arrays)
        laid = [
            _laid(self._place(home), home.ndim, batch, is_shared)
            for home, is_shared in (*inputs, *((home, False) for home in stage.targets))
        ]
        arguments = [
            *(argument for _, each in laid for argument in each),
            *(self._place(node).form.shape[0] for node in stage.measured),
            *map(self._value, stage.numbers),
        ]
        plan = plan or plan_of(stage, count, self._target)
        groups = ceil_div(count, plan.problems)
        if each := plan.placement.pool_bytes:  # no more blocks than can be resident
            resident = self._target.processors * cost.resident_blocks(plan)
            groups = min(groups, resident, max(1, self._room // each))
            arguments.append(Address(Scratch("pool", groups * each)))
        if each := stores.offsets(plan.program)[-1]:
            slots = round_up(count, stores.interleaving(plan))
            arguments.append(Address(Scratch("stores", slots * each)))
        kernel = _kernel(stage, kernel_name(self._trace), plan, tuple(each for each, _ in laid))
        grid = grid_for(groups, plan.blocks)
        return Launch(
            kernel, grid, plan.threads, plan.shared_bytes, (*arguments, count), plan.label
        )

    def launches(self, route: Route, plan: FusedPlan | None) -> list[Launch]:
        """A table of addresses has no views, so a cut route works on copies of such arrays."""
        before, after = list[Launch](), list[Launch]()
        for node, place in list(self._places.items()) * route.needs_views:
            if place.form.reach != "direct":
                assert isinstance(node, g.Input)
                self._places[table := memory_for(node)] = self._places.pop(node)
                ends, copies = (
                    ((node, table), after) if node in route.results else ((table, node), before)
                )
                copies.append(self._stage(Stage(ends[:1], ends[1:])))
        for task in route.tasks:
            before += self._solve(task) if isinstance(task, Solve) else [self._stage(task, plan)]
        return before + after


def room_of(trace: Trace, places: Sequence[Place], target: Target) -> int:
    """Bytes of scratch. A piece of the batch would go through a long loop no sooner than all."""
    has_stores = target.backend == "cuda" and any(isinstance(n, g.Keep) for n in trace.nodes)
    return MOST_ROOM if has_stores else room_for(places)


def launches_within(
    trace: Trace,
    candidate: Candidate,
    places: Sequence[Place | None],
    batch: Shape,
    target: Target,
    room: int,
) -> list[Launch]:
    """For one piece of a batch."""
    route, plan = candidate
    positions = trace.arguments | dict(
        zip(route.results, range(-len(route.results), 0), strict=True)
    )
    given = {node: place for node, at in positions.items() if (place := places[at])}
    return _Builder(trace, given, batch, target, room).launches(route, plan)


def launches(
    trace: Trace,
    places: Sequence[Place | None],
    batch: Shape,
    target: Target,
    forced: Candidate | int | None = None,
) -> list[Launch]:
    """As `Computation.launches`. A number forces one launch, by a team of that size."""
    if isinstance(forced, int):
        forced = with_team(trace, target, forced)
    candidate = forced or chosen(trace, math.prod(batch), target)
    room = room_of(trace, list(filter(None, places)), target)

    def for_piece(piece: Sequence[Place | None], batch: Shape) -> list[Launch]:
        return launches_within(trace, candidate, piece, batch, target, room)

    return in_pieces_of(trace, for_piece, places, [x.ndim for x in trace.outputs], batch, room)


def in_pieces_of(
    trace: Trace,
    plan: Callable[[Sequence[Place | None], Shape], list[Launch]],
    places: Sequence[Place | None],
    result_axes: Sequence[int],
    batch: Shape,
    room: int,
) -> list[Launch]:
    """As `in_pieces`, for the places of the trace's arguments and then of some results."""
    shared = {node for node in trace.arguments if isinstance(node, g.Input) and node.is_shared}
    own = {at: None if node in shared else node.ndim for node, at in trace.arguments.items()}
    axes = [*map(own.__getitem__, range(len(own))), *result_axes]
    arrays = {at: place for at, place in enumerate(places) if place}

    def for_piece(piece: Sequence[Place], batch: Shape) -> list[Launch]:
        given = dict(zip(arrays, piece, strict=True))
        return plan(list(map(given.get, range(len(places)))), batch)

    return in_pieces(for_piece, list(arrays.values()), [axes[at] for at in arrays], batch, room)
