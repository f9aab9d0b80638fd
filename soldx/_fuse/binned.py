"""A trace of one fixed size, run on the smaller problems in the list of a bin."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .._arrays.forms import Shape
from .._arrays.layout import ALIGNMENT
from .._codegen.bins import strided
from .._codegen.render import cpp, fill_in
from .._plan.launches import Address, KernelText, Launch, Number, Place, Scratch, Target
from .._plan.model import ceil_div
from .._plan.scratch import room_for
from .cut.route import Stage
from .cut.routing import kept, plan_of, plans_of, uncut
from .emit.expressions import Index, Memory, bare
from .emit.names import input_names
from .emit.source import body_of
from .ir.graph import Node
from .ir.ufuncs import TYPES
from .plan import cost
from .plan.model import FusedPlan
from .plan.steps import Buffer
from .trace.recording import Trace

# For each processor. More would share the work more evenly, but make an empty bin dearer.
_BLOCKS = 48
_MOST_INT = 2**31 - 1
_EXTENTS = {"m": "member.m", "n": "member.n", "k": "lesser(member.m, member.n)", ".": "any_extent"}


class Padded(NamedTuple):
    """How much of an array is a problem's own."""

    axes: str = ""  # for the leading ones: m, n, or k for the lesser. The others are whole.
    is_identity: bool = False  # what the rest stands for; else zero


class _Array(NamedTuple):
    """What a kernel is compiled for."""

    padded: Padded
    parameter_type: str
    is_unit: tuple[bool, ...]  # each stride
    index_type: str


class _Guarded(Memory):
    """A PaddedInput or a PaddedOutput of sizes/padded.cuh. It has no address to copy runs from."""

    def at(self, index: Sequence[Index]) -> str:
        return f"{self.name}({', '.join(map(bare, index))})"

    def copy_started(self, index: Sequence[Index], width: int, target: str) -> str:
        return f"{self.name}.start_copy_to<{width}>({', '.join([target, *map(bare, index)])});"


def _laid(
    node: Node, place: Place, padded: Padded, batch: Shape, is_read: bool
) -> tuple[_Array, Address]:
    kind, address = strided("const " * is_read + TYPES[node.dtype], place, node.ndim, batch)
    strides, shape = (
        address.words[: node.ndim],
        place.form.shape[len(place.form.shape) - node.ndim :],
    )
    # Offsets are also worked out for elements that are not there.
    span = sum(
        max(pair) * abs(step) for *pair, step in zip(shape, node.shape, strides, strict=True)
    )
    index = "int" if span <= _MOST_INT else "Offset"
    return _Array(padded, kind, tuple(step == 1 for step in strides), index), address


def _found(name: str, node: Node | Buffer, array: _Array) -> tuple[str, Memory]:
    """The line that finds this problem in an array, and how the body then names its elements."""
    first, index = f"{name}_all[member.problem].data", array.index_type
    if not node.shape:
        return f"[[maybe_unused]] auto* const {name} = {first};", Memory(name, ())
    strides: list[Index] = [  # never equal to the tuple of an unbroken array
        1 if is_unit else f"{index}({name}_all.{axis}_stride)"
        for axis, is_unit in zip(("row", "col"), array.is_unit, strict=False)
    ]
    kind = f"PaddedOutput<{TYPES[node.dtype]}, {index}>"
    alignment = 1
    if isinstance(node, Node):
        alignment = ALIGNMENT if node.ndim == 2 else 1  # it tests that as it copies
        kind = f"PaddedInput<{TYPES[node.dtype]}, {index}, {cpp(array.padded.is_identity)}>"
    extents = [_EXTENTS[letter] for letter in array.padded.axes.ljust(2, ".")]
    members = ", ".join(map(str, [first, *extents, *(*strides, 0)[:2]]))
    return f"[[maybe_unused]] const {kind} {name}{{{members}}};", _Guarded(name, strides, alignment)


@kept
def _kernel(
    stage: Stage, name: str, plan: FusedPlan, arrays: tuple[_Array | str, ...]
) -> KernelText:
    """`arrays` are for the stage's, and then for its outputs. A letter stands for that size."""
    names = input_names(stage)
    named: list[tuple[Node | Buffer, str]] = [(node, names[node]) for node in stage.arrays]
    named += [(buffer, f"out{at}") for at, buffer in enumerate(plan.program.outputs)]
    parameters, lines, memories = [], [], dict[Node | Buffer, Memory]()
    for (node, own), array in zip(named, arrays, strict=True):
        if isinstance(array, str):
            memories[node] = Memory(_EXTENTS[array], None)
        else:
            line, memories[node] = _found(own, node, array)
            lines.append(line)
            parameters.append(f"{array.parameter_type} {own}_all")
    parameters += [f"{TYPES[number.dtype]} {names[number]}" for number in stage.numbers]
    body = body_of(stage, plan, memories, "sizes/padded.cuh")
    text = fill_in(
        "binned.cu.jinja", kernel=name, plan=plan, body=body, parameters=parameters, lines=lines
    )
    return KernelText("\n".join([*body.types, body.headers.text, text]), name, 0, plan.is_host)


def _plan(stage: Stage, target: Target) -> FusedPlan:
    """It depends on no batch, and gives each problem to one team, which needs no neighbour."""
    if target.backend == "cpu":
        return plan_of(stage, 1, target)
    plans = plans_of(stage, target.architecture, False)
    return next(plan for plan in plans if not (plan.shares or plan.trays))


def bin_launch(
    trace: Trace,
    name: str,
    places: Sequence[Place | None],
    paddings: Sequence[Padded],
    members: tuple[Address, Address],
    batch: Shape,
    target: Target,
) -> Launch:
    """The trace's last two arguments are a problem's m and n, as int32, and come from the list.

    `places` and `paddings` are for its other arguments, and then for its outputs.
    """
    (stage,), given = uncut(trace).tasks, len(trace.arguments) - 2
    assert isinstance(stage, Stage)
    ends: list[tuple[Node, int, bool]] = [(x, trace.arguments[x], True) for x in stage.arrays]
    ends += [(node, at, False) for at, node in enumerate(trace.outputs, given)]
    arrays, arguments = list[_Array | str](), list[Address | Number]()
    for node, at, is_read in ends:
        if is_read and at >= given:
            arrays.append("mn"[at - given])
        else:
            place = places[at]
            assert place
            array, address = _laid(node, place, paddings[at], batch, is_read)
            arrays.append(array)
            arguments.append(address)
    arguments += [Number(trace.arguments[number], number.dtype) for number in stage.numbers]

    plan = _plan(stage, target)
    resident = max(1, cost.resident_blocks(plan))
    most = target.processors * resident * max(1, _BLOCKS // resident)
    blocks = min(ceil_div(math.prod(batch), plan.problems), most)
    if each := plan.placement.pool_bytes:
        room = room_for(list(filter(None, places)))
        blocks = min(blocks, target.processors * resident, max(1, room // each))
        arguments.append(Address(Scratch(f"pool of {name}", blocks * each)))
    kernel, grid = _kernel(stage, name, plan, tuple(arrays)), (blocks, 1, 1)
    return Launch(kernel, grid, plan.threads, plan.shared_bytes, (*arguments, *members), plan.label)
