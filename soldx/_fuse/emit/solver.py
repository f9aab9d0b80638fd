"""The text of a fused function as a solver: a struct with traits and `execute`."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._codegen.names import check_identifier, check_struct_name
from ..._codegen.public import fit_test, framed
from ..._codegen.render import fill_in
from ..._plan.model import round_up
from ..._plan.staging import ALIGNMENT
from ..cut.route import Stage
from ..ir import graph as g
from ..ir.graph import DType, Node, Shape
from ..ir.ufuncs import TYPES
from ..plan.embedding import Embedded
from ..plan.placement import packed_strides
from ..plan.steps import Buffer
from ..trace.recording import Trace
from .expressions import Memory
from .names import input_names, kernel_name
from .source import body_of

_WORDS_IN_LINE = 8


class _Parameter(NamedTuple):
    name: str
    dtype: DType
    qualifier: str | None  # of an array's elements; None for a number
    shape: Shape = ()
    is_shared: bool = False

    @property
    def pair(self) -> str:
        """For a complex array, the type that the user has for its elements."""
        return f"_{self.name}_pair" * (self.dtype.kind == "c" and self.qualifier is not None)

    def declared(self, element: str) -> str:
        if self.qualifier is None:
            return f"{element} {self.name}"
        return f"{self.qualifier}{element}* {self.name}"

    @property
    def plain(self) -> str:
        return self.declared(TYPES[self.dtype])

    def public(self, detail: str) -> str:
        given = f"{detail}::Given" * (self.dtype.kind == "c") + TYPES[self.dtype]
        return self.declared(self.pair or given)

    def forwarded(self, detail: str, has_several: bool) -> str:
        moves = has_several and self.qualifier is not None and not self.is_shared
        moved = self.name + f" + problem * {math.prod(self.shape)}LL" * moves
        return (
            f"{detail}::anywhere::as_complex<{detail}::{TYPES[self.dtype]}>({moved})"
            if self.pair
            else moved
        )


def _stage(trace: Trace) -> Stage:
    return Stage(trace.outputs, [], is_part=False)


def _output_names(trace: Trace) -> list[str]:
    flag = ["failed"] * bool(trace.risks)
    return [f"out{at}" for at in range(len(trace.outputs) - len(flag))] + flag


def _parameters(trace: Trace) -> list[_Parameter]:
    """One for each argument, read or not, and then for each output."""
    names, found = input_names(_stage(trace)), []
    for node, at in trace.arguments.items():
        name = names.get(node, f"unread{at}")
        if isinstance(node, g.Input):
            found.append(_Parameter(name, node.dtype, "const ", node.shape, node.is_shared))
        else:
            found.append(_Parameter(name, node.dtype, None))
    outputs = zip(_output_names(trace), trace.outputs, strict=True)
    return found + [_Parameter(name, node.dtype, "", node.shape) for name, node in outputs]


def signature_of(trace: Trace) -> str:
    parameters = ", ".join(each.plain for each in _parameters(trace))
    return f"execute({parameters.replace('Complex<', 'complex<')}, void* work)"


def _table(name: str, values: np.ndarray[Any, Any]) -> str:
    """As its bits, which can say infinity and NaN too."""
    data = values.tobytes()
    words = [f"{w:#x}" for w in np.frombuffer(data.ljust(round_up(len(data), 4), b"\0"), "<u4")]
    lines = (
        ", ".join(words[at : at + _WORDS_IN_LINE]) for at in range(0, len(words), _WORDS_IN_LINE)
    )
    listed = ",\n    ".join(lines)
    return f"static __device__ const __align__(16) unsigned {name}[] = {{\n    {listed}}};"


def solver_source(
    name: str,
    trace: Trace,
    lengths: Sequence[Shape],
    embedded: Embedded,
    traits: Any,
    is_for_one_sm: bool,
) -> str:
    """`lengths` has the first axis of each argument, and `traits` is the solver."""
    check_identifier(name, "the struct's name")
    plan, stage, parameters = embedded.plan, _stage(trace), _parameters(trace)
    names = input_names(stage)
    arrays: dict[Node | Buffer, str] = {node: names[node] for node in stage.arrays}
    arrays |= zip(plan.program.outputs, _output_names(trace), strict=True)
    # A team's copies check that alignment as they run. A lone thread's would take it on trust.
    alignment = ALIGNMENT if plan.team > 1 else 1
    memories = {x: Memory(own, packed_strides(x.shape), alignment) for x, own in arrays.items()}
    body = body_of(stage, plan, memories)
    captured = {node: node.captured for node in stage.arrays if node.captured is not None}

    def length(node: g.Input) -> int:
        return (node.shape if node in captured else lengths[trace.arguments[node]])[0]

    detail = body.headers.namespace
    function = fill_in(
        "fused_function.cuh.jinja",
        embedded=embedded,
        plan=plan,
        detail=detail,
        body=body,
        tables=[*body.tables, *(_table(f"{names[n]}_bits", x) for n, x in captured.items())],
        captured=[(TYPES[node.dtype], names[node]) for node in captured],
        lengths=[(names[node], length(node)) for node in stage.measured],
        parameters=parameters,
        apart=[
            (own, names[node])
            for buffer, own in arrays.items()
            for node in stage.arrays
            if isinstance(buffer, Buffer) and buffer.dtype == node.dtype and node not in captured
            if buffer.size and node.size
        ],
    )
    space = "fused_" + hashlib.sha256(function.encode()).hexdigest()[:16]
    guarded = (
        f"#ifndef SOLDX_DETAIL_{space}\n#define SOLDX_DETAIL_{space}\n"
        f"namespace soldx::detail::{space} {{\n{function}}}\n#endif\n"
    )
    struct = fill_in(
        "fused_solver.cuh.jinja",
        name=name,
        description=kernel_name(trace).removeprefix("soldx_fused_"),
        signature=signature_of(trace),
        traits=traits,
        embedded=embedded,
        plan=plan,
        detail=detail,
        space=f"::soldx::detail::{space}",
        parameters=parameters,
        made_for=f"== {plan.architecture.code}" if is_for_one_sm else ">= 750",
        fit_test=fit_test(embedded.bytes_needed * traits.is_block_execution),
    )
    check_struct_name(name, struct)
    return framed(body.types, [body.headers.text, guarded], struct)
