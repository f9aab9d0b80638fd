"""From a trace and the places of its arrays to launches."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from .._architectures import Architecture
from .._arrays.forms import Form, Shape, described
from .._arrays.layout import Layout, is_by_columns, lay
from .._plan.launches import Address, KernelText, Launch, Number, Place, Table, Target, grid_for
from .._plan.model import ceil_div
from .emit.names import kernel_name
from .emit.source import fused_source
from .ir.graph import Input
from .plan.model import FusedPlan
from .plan.planning import on_host, plans
from .trace.recording import Trace

_Derive = TypeVar("_Derive", bound=Callable[..., Any])


def _kept_with_trace(derive: _Derive) -> _Derive:
    """A cache that does not outlive the trace, which may hold large constants."""

    def kept(trace: Trace, *others: Any) -> Any:
        key = derive, *others
        return trace.derived.get(key) or trace.derived.keep(key, derive(trace, *others))

    return cast(_Derive, kept)


@_kept_with_trace
def _plans(trace: Trace, architecture: Architecture) -> list[FusedPlan]:
    return plans(trace.outputs, architecture)


@_kept_with_trace
def _on_host(trace: Trace, architecture: Architecture) -> FusedPlan:
    return on_host(trace.outputs, architecture)


def plan_of(trace: Trace, target: Target, team: int | None = None) -> FusedPlan:
    """`team` forces a candidate."""
    for plan in _plans(trace, target.architecture):
        if target.backend == "cpu" and team is None:
            return _on_host(trace, target.architecture)
        if team in (None, plan.team):
            return plan
    raise LookupError(f"{trace.name} does not fit a team of {team}")


@_kept_with_trace
def _kernel(trace: Trace, plan: FusedPlan, layouts: tuple[Layout, ...]) -> KernelText:
    return KernelText(fused_source(trace, plan, layouts), kernel_name(trace), 0, plan.is_host)


@_kept_with_trace
def _captured(trace: Trace, node: Input) -> Place:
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


def launches(
    trace: Trace,
    places: Sequence[Place | None],
    batch: Shape,
    target: Target,
    team: int | None = None,
) -> list[Launch]:
    """As `Computation.launches`. `team` forces a candidate."""

    def place_of(node: Input) -> Place:
        found = (
            _captured(trace, node) if node.captured is not None else places[trace.arguments[node]]
        )
        assert found is not None
        return found

    laid = [_laid(place_of(node), node.ndim, batch, node.is_shared) for node in trace.arrays]
    for node, place in zip(trace.outputs, places[-len(trace.outputs) :], strict=True):
        assert place is not None
        laid.append(_laid(place, node.ndim, batch, False))
    arguments = (
        *(argument for _, each in laid for argument in each),
        *(place_of(node).form.shape[0] for node in trace.measured),
        *(Number(trace.arguments[node], node.dtype) for node in trace.numbers),
        count := math.prod(batch),
    )
    plan = plan_of(trace, target, team)
    kernel = _kernel(trace, plan, tuple(layout for layout, _ in laid))
    grid, label = (
        grid_for(ceil_div(count, plan.problems)),
        f"{plan.team} thread(s) for each problem",
    )
    return [Launch(kernel, grid, plan.threads, plan.shared_bytes, arguments, label)]
