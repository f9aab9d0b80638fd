"""From a trace and the layout of its arrays to a kernel that is ready to launch."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from .._architectures import ARCHITECTURES, DEFAULT_SM, Architecture
from .._backends import Program, cpu, cuda
from .._call.launcher import grid_for
from .._plan.model import ceil_div
from .layout import Layout
from .model import FusedPlan
from .names import kernel_name
from .planning import on_host, plans
from .source import fused_source
from .tracing import Trace

_Derive = TypeVar("_Derive", bound=Callable[..., Any])


def _kept_with_trace(derive: _Derive) -> _Derive:
    """A cache that does not outlive the trace, which may hold large constants."""

    def kept(trace: Trace, *others: Any) -> Any:
        if (key := (derive, *others)) not in trace.derived:
            trace.derived.setdefault(key, derive(trace, *others))
        return trace.derived[key]

    return cast(_Derive, kept)


@_kept_with_trace
def _plans(trace: Trace, architecture: Architecture) -> list[FusedPlan]:
    return plans(trace.outputs, architecture)


@_kept_with_trace
def _on_host(trace: Trace) -> FusedPlan:
    return on_host(trace.outputs, ARCHITECTURES[DEFAULT_SM])


def plan_of(trace: Trace, backend: str, device: int, team: int | None = None) -> FusedPlan:
    """`team` forces a candidate. A CPU refuses what an H100 would, so that code can move."""
    architecture = cuda.architecture(device) if backend == "cuda" else ARCHITECTURES[DEFAULT_SM]
    found = [plan for plan in _plans(trace, architecture) if team in (None, plan.team)]
    if not found:
        raise LookupError(f"{trace.name} does not fit a team of {team}")
    return _on_host(trace) if backend == "cpu" and team is None else found[0]


@_kept_with_trace
def _compiled(
    trace: Trace, layouts: tuple[Layout, ...], backend: str, device: int, team: int | None
) -> tuple[FusedPlan, Program]:
    plan = plan_of(trace, backend, device, team)
    source, name = fused_source(trace, plan, layouts), kernel_name(trace)
    if backend == "cuda":
        return plan, cuda.load(source, name)
    return plan, cpu.Program(source, name, independent=plan.is_host)


def launcher(
    trace: Trace, layouts: Sequence[Layout], backend: str, device: int, team: int | None, count: int
) -> Callable[[list[Any]], None]:
    """A function that runs `count` problems, given the kernel's other arguments."""
    plan, program = _compiled(trace, tuple(layouts), backend, device, team)
    grid, block = grid_for(ceil_div(count, plan.problems)), (plan.threads, 1, 1)
    shared_bytes = plan.shared_bytes
    return lambda arguments: program.launch(grid, block, (*arguments, count), shared_bytes)
