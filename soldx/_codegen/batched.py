"""The kernel of a batched call, specialised on how its arrays lie."""

from dataclasses import dataclass
from typing import NamedTuple

from .._architectures import WARP
from .._arrays.layout import ALIGNMENT, Layout
from .._plan.model import Plan, Stage
from .._spec import Argument, Spec
from .extents import own_part
from .headers import Headers
from .render import (
    cpp,
    element_type,
    empty_view,
    public_types,
    render,
    value_parameters,
    value_type,
    work_argument,
)


class Access(NamedTuple):
    """The array that a routine works on, and the one to fill it from if that is another."""

    target: Layout
    source: Layout | None = None
    is_spared: bool = False  # the routine may destroy it, but this kernel only reads it

    @property
    def by_rows(self) -> bool:
        return (self.source or self.target).by_rows


class Ending(NamedTuple):
    """What the kernel does for a problem whose `info` is not 0. It marks these results, or if
    there are none it sets `info` to 1."""

    marked: tuple[str, ...]

    def keeps_status(self, plan: Plan) -> bool:
        """Whether `info` stays in a register, so that the kernel takes no array for it."""
        return bool(self.marked) and plan.schedule.team == 1 and not plan.schedule.second_phase


@dataclass(frozen=True)
class _Operand:
    name: str
    source: str | None  # the array that is read
    element: str
    is_stored: bool  # if it is staged
    stage: Stage | None
    stage_type: str
    is_copied: bool  # from source to target, before the routine runs there
    block_copy: str | None  # the function, if the whole block makes that copy
    is_cleared: bool
    scale: str | None  # a run-time value: if it is 0, the source need not be fetched

    @property
    def view(self) -> str:
        return f"staged_{self.name}[problem]" if self.stage else f"{self.name}[first + problem]"


def kernel_name(spec: Spec) -> str:
    return f"soldx_{spec.routine.name}"


def _array_type(spec: Spec, argument: Argument, layout: Layout, written: bool) -> str:
    stored = f"{'' if written else 'const '}{element_type(spec, argument)}"
    head = f"{stored}, {argument.rows}, {argument.cols}, {cpp(layout.by_rows)}"
    if layout.rank == 0:
        return f"PackedArray<{head}, {cpp(layout.alignment == ALIGNMENT)}>"
    return f"StridedArray<{head}, {cpp(layout.compact)}, Reach::{layout.reach}, {layout.rank}>"


def _block_copy(plan: Plan, argument: Argument, access: Access) -> str | None:
    """Teams that share a warp would each touch cache lines of their own."""
    if plan.is_cluster or not argument.elements:
        return None
    if access.source == access.target == Layout(access.by_rows):
        return f"copy_packed<threads, problems, {argument.elements}>"
    is_narrow = plan.schedule.team < WARP
    return f"copy_strided<threads, {argument.rows}, {argument.cols}>" if is_narrow else None


def _operand(spec: Spec, plan: Plan, argument: Argument, access: Access, is_loop: bool) -> _Operand:
    name, element = argument.name, element_type(spec, argument)
    stage = next((stage for stage in plan.stages if stage.name == name), None)
    stage_type = ""
    if stage:
        # A separate result takes the unused triangle from the input too.
        part = "whole" if access.source else argument.part
        stage_type = (
            f"Stage<{element}, {argument.rows}, {argument.cols}, {cpp(access.by_rows)}, "
            f"{stage.ld}, {stage.stride}, Part::{part}, threads, problems>"
        )
    source = f"{name}_input" if access.source else name if argument.is_read else None
    copied = access.source is not None and stage is None
    by_block = _block_copy(plan, argument, access) if copied and not is_loop else None
    cleared = argument.operand.zero_filled
    # The other triangle of a destroyed one still has to reach a separate result.
    stored = argument.is_delivered or (access.source is not None and argument.part != "whole")
    scale = argument.operand.scaled_by if argument.part == "whole" else None
    return _Operand(
        name, source, element, stored, stage, stage_type, copied, by_block, cleared, scale
    )


def _entry_arguments(spec: Spec, plan: Plan, in_use: dict[str, str]) -> list[str]:
    elements = plan.scratch.elements
    views = [in_use.get(a.name, empty_view(element_type(spec, a), "")) for a in spec.every_argument]
    whole = f"matrix_at<Value, false>(work, {elements}, 1, {elements}, problem)"
    values = [value.name for value in spec.routine.values]
    work = work_argument(spec, plan.schedule, whole)
    return spec.routine.in_call_order(views, values, work, public=False)


def _ending(spec: Spec, ending: Ending, views: dict[str, str]) -> str:
    status = next(argument.name for argument in spec.arguments if argument.is_status)
    given = ", ".join(views[name] for name in (status, *ending.marked))
    return f"{'mark' if ending.marked else 'flag'}_if_failed(team, {given})"


def batched_source(
    spec: Spec,
    plan: Plan,
    accesses: tuple[Access, ...],
    sizes: tuple[str, ...] = (),
    is_loop: bool = False,
    ending: Ending | None = None,
    may_skip: bool = False,
) -> str:
    """The kernel's parameters are each argument's source, if any, and target; the run-time values;
    the `Wanted` problems, if it `may_skip` others; the pool that holds each block's `work`, if that
    lies outside shared memory; and the batch.

    `sizes` are the types of the arrays of each problem's m and n, which then follow the targets.
    If it `is_loop`, a CPU runs its threads one after another, so they meet at no barrier.
    """
    pairs = list(zip(spec.arguments, accesses, strict=True))
    has_own_status = bool(ending and ending.keeps_status(plan))
    arrays, own = [], {}
    for argument, (target, source, is_spared) in pairs:
        if argument.is_status and has_own_status:
            own[argument.name] = "matrix_at<int, false>(&status, 1, 1, 1)"
            continue
        if source:
            arrays.append((f"{argument.name}_input", _array_type(spec, argument, source, False)))
        is_written = argument.is_written and not is_spared
        arrays.append((argument.name, _array_type(spec, argument, target, is_written)))
    operands = [_operand(spec, plan, argument, access, is_loop) for argument, access in pairs]
    arrays += zip(("rows", "cols"), sizes, strict=False)
    views = {each.name: f"own_{each.name}" if sizes else each.view for each in operands} | own
    moving = ["core/stage.cuh" if plan.stages else "core/batch.cuh"]
    moving += ["core/copy.cuh"] * any(operand.block_copy for operand in operands)
    moving += ["core/marking.cuh"] * bool(ending)
    moving += ["core/wanted.cuh"] * may_skip
    headers = Headers(*moving, "core/loops.cuh", spec.routine.header, plan.schedule.header)
    text = render(
        "sized.cu.jinja" if sizes else "batched.cu.jinja",
        spec,
        plan,
        headers,
        kernel=kernel_name(spec),
        value=value_type(spec, ""),
        schedule=plan.schedule.tag.format(detail=""),
        arrays=arrays,
        operands=operands,
        values=value_parameters(spec),
        may_skip=may_skip,
        entry_arguments=_entry_arguments(spec, plan, views),
        ending=ending and _ending(spec, ending, views),
        has_own_status=has_own_status,
        own={argument.name: own_part(spec, argument) for argument in spec.arguments if sizes},
    )
    return "\n".join([*public_types(spec), headers.text, text])
