"""The text of a fused function's kernel."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..._arrays.layout import ALIGNMENT, Layout, element_strides
from ..._codegen.headers import Headers
from ..._codegen.render import fill_in, problem_members, public_types
from ..cut.route import Stage
from ..ir import graph as g
from ..ir.graph import Node
from ..ir.ufuncs import FORMULAS, TYPES, literal
from ..plan.model import FusedPlan
from ..plan.placement import packed_strides
from ..plan.steps import Buffer, Fill, Repeat, flattened
from ..plan.trays import Tray, Trays
from .emission import Emitter
from .expressions import Index, Memory
from .names import input_names


class _Tray(NamedTuple):
    name: str
    is_input: bool
    element: str
    size: int
    is_aligned: bool
    place: Tray


class _Signature:
    """The kernel's parameters, and the lines that find this problem in them."""

    def __init__(self, trays: Trays) -> None:
        self._trays = trays
        self.parameters: list[str] = []
        self.lines: list[str] = []
        self.trays: list[_Tray] = []  # those of use, as the arrays lie
        self.memories: dict[Node | Buffer, Memory] = {}

    def add_array(self, array: g.Input | Buffer, name: str, layout: Layout) -> None:
        kind = "const " * isinstance(array, g.Input) + TYPES[array.dtype]
        is_direct, size = layout.reach == "direct", math.prod(array.shape)
        self.parameters.append(
            f"{kind if is_direct else 'const Offset'}* const __restrict__ {name}_all"
        )
        step = 0 if layout.rank or layout.is_broadcast else size
        start = f"{name}_all" + f" + problem * {step}" * bool(step)
        if layout.rank:
            self.parameters.append(f"const BatchAxes<{layout.rank}> {name}_axes")
            start += f" + {name}_axes.offset_of(problem)"
        if not is_direct:
            self.lines.append(f"  const Offset* const {name}_entry = {start};")
            start = f"reinterpret_cast<{kind}*>({name}_entry[0])"
        alignment = math.gcd(layout.alignment, step * array.dtype.itemsize)
        if step and (tray := self._trays.get(array)):
            is_input, is_aligned = isinstance(array, g.Input), layout.alignment == ALIGNMENT
            self.trays.append(_Tray(name, is_input, TYPES[array.dtype], size, is_aligned, tray))
            start, alignment = f"{name}_tray[threadIdx.x].data", tray.alignment
        if alignment > array.dtype.itemsize:
            start = f"aligned_to<{alignment}>({start})"
        self.lines.append(f"  [[maybe_unused]] {kind}* const {name} = {start};")
        axes = range(len(array.shape))
        strides: Sequence[Index]
        if layout.compact:
            strides = element_strides(array.shape, not layout.by_rows)
        elif layout.reach == "records":
            strides = [f"{name}_entry[{1 + axis}]" for axis in axes]
        else:
            self.parameters.append(f"const Strides<{len(axes)}> {name}_strides")
            strides = [f"{name}_strides.along[{axis}]" for axis in axes]
        self.memories[array] = Memory(name, strides, alignment)


def _headers(stage: Stage, plan: FusedPlan, more: Sequence[str]) -> Headers:
    drivers = {type(s.driver) for s in flattened(plan.program.steps) if isinstance(s, Fill)}
    names = ["core/norm.cuh", "fuse/elementwise.cuh", "fuse/steps.cuh", *more]
    names += ["fuse/reduce.cuh"] * (g.Reduce in drivers)
    names += ["fuse/multiply.cuh"] * (g.Product in drivers)
    names += ["fuse/computed.cuh"] * bool(plan.program.streams)
    names += ["fuse/walks.cuh"] * any(isinstance(step, Repeat) for step in plan.program.steps)
    names += ["fuse/spread.cuh"] * bool(plan.shares)
    names += ["fuse/anywhere.cuh"] * plan.is_embedded
    elementwise = (node for node in stage.nodes if isinstance(node, g.Elementwise))
    formulas = (FORMULAS[node.args[0].dtype.kind][node.operation] for node in elementwise)
    names += sorted({formula.header for formula in formulas} - {""})
    for run, choice in plan.choices.items():
        names += [run.call.spec.routine.header, choice.schedule.header]
    return Headers(*names)


class Body(NamedTuple):
    """What one team does for one problem, and the definitions that must come before it."""

    lines: list[str]
    types: list[str]  # public ones
    headers: Headers
    problems: list[tuple[str, str]]  # the name and the members of each routine's struct
    tables: list[str]


def body_of(
    stage: Stage, plan: FusedPlan, arrays: Mapping[Node | Buffer, Memory], *headers: str
) -> Body:
    """`arrays` says where the stage's arrays and outputs lie, and may need `headers`."""
    names, memories, tables = input_names(stage), dict(arrays), list[str]()
    for each in stage.nodes:
        if isinstance(each, g.Number):
            memories[each] = Memory(names[each], None)
        elif isinstance(each, g.Length):
            memories[each] = Memory(f"{names[each.of]}_length", None)
        elif isinstance(each, g.Constant) and each.ndim:
            memories[each] = Memory(name := f"table{len(tables)}", packed_strides(each.shape))
            values = ", ".join(literal(value, each.dtype) for value in each.value.flat)
            tables.append(f"static __device__ const {TYPES[each.dtype]} {name}[] = {{{values}}};")

    emitter = Emitter(plan, memories)
    lines = emitter.body()
    problems = [(n, problem_members(run.call.spec)) for run, n in emitter.problem_names.items()]
    types = dict.fromkeys(text for run in plan.choices for text in public_types(run.call.spec))
    return Body(lines, list(types), _headers(stage, plan, headers), problems, tables)


def fused_source(kernel: str, stage: Stage, plan: FusedPlan, layouts: Sequence[Layout]) -> str:
    """`layouts` are those of the stage's arrays, and then of its outputs.

    The kernel takes each of them with its run-time values; the lengths that the stage asks for;
    its numbers; the pool and the stores, if it has them; and the batch.
    """
    signature = _Signature(plan.trays)
    names = input_names(stage)
    arrays: list[tuple[g.Input | Buffer, str]] = [(node, names[node]) for node in stage.arrays]
    arrays += [(buffer, f"out{at}") for at, buffer in enumerate(plan.program.outputs)]
    for (array, name), layout in zip(arrays, layouts, strict=True):
        signature.add_array(array, name, layout)
    signature.parameters += [f"const Offset {names[table]}_length" for table in stage.measured]
    signature.parameters += [f"const {TYPES[n.dtype]} {names[n]}" for n in stage.numbers]

    memories = signature.memories
    memories |= {node: memories[plan.program.outputs[at]] for at, node in stage.overwritten.items()}
    body = body_of(stage, plan, memories)
    text = fill_in(
        "fused.cu.jinja",
        kernel=kernel,
        plan=plan,
        detail=body.headers.namespace,
        problems=body.problems,
        tables=body.tables,
        trays=signature.trays,
        parameters=signature.parameters,
        body="\n".join([*signature.lines, *body.lines]),
    )
    return "\n".join([*body.types, body.headers.text, text])
