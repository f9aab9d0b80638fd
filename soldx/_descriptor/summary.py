"""A descriptor in a few tables, for a notebook and for `soldx show`."""

import html
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .._drivers import DrivenPlan
from .._errors import DescriptorError
from .._spec import Spec

if TYPE_CHECKING:
    from .descriptor import Descriptor

Rows = list[tuple[str, str]]

_USES = {"in": "in", "out": "out", "io": "in and out"}
_LAUNCH_TRAITS = (
    "block_dim",
    "suggested_block_dim",
    "batches_per_block",
    "suggested_batches_per_block",
    "blocks_per_cluster",
    "tile_size",
    "suggested_tile_size",
    "shared_memory_size",
    "workspace_size",
)


def _problem(spec: Spec) -> Rows:
    inputs = [argument.name for argument in spec.arguments if argument.is_read]
    inputs += [f"{value.name}=" for value in spec.routine.values if value.needed(spec)]
    return [
        (spec.routine.name, spec.routine.summary),
        *((name, str(getattr(spec, name))) for name in spec.routine.options),
        ("call", f"({', '.join(inputs)}) -> ({', '.join(spec.result_fields)})"),
    ]


def _operands(spec: Spec) -> Rows:
    return [
        (a.name, f"{' x '.join(map(str, a.shape)) or 'one'} {a.dtype}, {_USES[str(a.use)]}")
        for a in spec.arguments
    ]


def _traits(descriptor: "Descriptor", spec: Spec) -> Rows:
    slots = [slot.letter for slot in spec.slots if slot.argument]
    names = [n for x in slots for n in (f"{x}_arrangement", f"ld{x}", f"{x}_size")]
    rows = [("sm", str(descriptor.sm))]
    if not spec.execution:
        return rows
    values = {name: getattr(descriptor, name) for name in names}
    values |= {name: descriptor._in_force(name) for name in _LAUNCH_TRAITS}
    rows += [(name, str(value)) for name, value in values.items() if value is not None]
    try:
        descriptor._embedding("a summary").require_support()
    except DescriptorError as error:
        rows.append(("is_supported()", f"False: {error}"))
    return rows


def _plan(descriptor: "Descriptor") -> Iterator[tuple[str, Rows]]:
    plan = descriptor.plan
    if isinstance(plan, DrivenPlan):
        launches, kernels = plan.launches, Counter(launch.kernel.name for launch in plan.launches)
        scratch = f"{launches.scratch_bytes} bytes for {plan.count} problems"
        yield "Plan", [("driver", plan.label), ("scratch", scratch)]
        yield "Launches", [(name, str(count)) for name, count in kernels.items()]
        return
    rows = [
        ("schedule", plan.schedule.label),
        ("team", f"{plan.schedule.team * plan.blocks} thread(s) for each problem"),
        ("block", f"{plan.threads} thread(s), {plan.problems} problem(s)"),
        *[("cluster", f"{plan.blocks} block(s)")] * plan.is_cluster,
    ]
    if plan.has_outside_scratch:
        rows.append(("work", f"{plan.scratch.elements} elements, outside shared memory"))
    yield "Plan", rows
    rows = [
        (s.name, f"{s.bytes} bytes at {s.offset}, ld {s.ld}, stride {s.stride}")
        for s in plan.stages
    ]
    if plan.scratch.shared_bytes:
        rows.append(("work", f"{plan.scratch.shared_bytes} bytes at {plan.staged_bytes}"))
    yield "Shared memory", [*rows, ("total", f"{plan.shared_bytes} dynamic bytes in each block")]


def sections(descriptor: "Descriptor") -> dict[str, Rows]:
    """It needs no compiler, and does not raise for any descriptor."""
    try:
        spec = descriptor._complete("A problem")
    except DescriptorError as error:
        return {"Incomplete": [("next", str(error))]}
    traits = _traits(descriptor, spec)
    return {
        "Problem": _problem(spec),
        "Operands": _operands(spec),
        "Traits": traits,
        **dict(_plan(descriptor)),
    }


def as_html(descriptor: "Descriptor") -> str:
    cell = 'style="text-align: left; vertical-align: top"'
    lines = [f"<div><code>{html.escape(repr(descriptor))}</code>", "<table>"]
    for title, rows in sections(descriptor).items():
        heading = f'<th {cell} rowspan="{len(rows)}">{title}</th>'
        for name, value in rows:
            pair = f"<td {cell}><code>{name}</code></td><td {cell}>{html.escape(value)}</td>"
            lines.append(f"<tr>{heading}{pair}</tr>")
            heading = ""
    return "\n".join([*lines, "</table></div>"])
