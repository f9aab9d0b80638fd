"""The text for arrays that are written a part at a time. plan/stores.py says where they lie."""

import contextlib
import math

from ..ir import graph as g
from ..ir.ufuncs import FORMULAS, TYPES
from ..plan import stores
from ..plan.model import FusedPlan
from ..plan.placement import packed_strides
from ..plan.steps import Buffer, Put
from .expressions import Index, Memory, Writer, bare, unflattened


def declared(plan: FusedPlan, writer: Writer) -> dict[Buffer, Memory]:
    offsets, ways = stores.offsets(plan.program), stores.interleaving(plan)
    found = {}
    for number, (home, offset) in enumerate(zip(plan.program.stores, offsets, strict=False)):
        name, kind = f"store{number}", TYPES[home.dtype]
        start = f"stores + (problem / {ways} * {offsets[-1]} + {offset}) * {ways}"
        writer.line(
            f"{kind}* const {name} = reinterpret_cast<{kind}*>({start}) + problem % {ways};"
            f"  // {list(home.shape)}"
        )
        strides: list[Index] = [ways * stride for stride in packed_strides(home.shape)]
        if home.size * ways > g.MAX_ELEMENTS:
            strides = [f"Offset({stride})" for stride in strides]
        found[home] = Memory(name, strides)
    return found


def put(step: Put, target: Memory, writer: Writer, guards: list[str]) -> None:
    """Where indices may repeat they are taken in turn, and each element of a row stays with one
    thread. So no barrier is needed, and the order of a sum is fixed."""
    shape, together = step.valid.shape, math.prod(step.row)
    with contextlib.ExitStack() as blocks:
        if step.is_unique:
            together *= step.valid.size
            index = unflattened("e", (*shape, *step.row))
        else:
            writer.line("#pragma unroll 4")
            blocks.enter_context(writer.block(f"for (int k = 0; k < {step.valid.size}; ++k) {{"))
            index = [*unflattened("k", shape), *unflattened("e", step.row)]
        opening = f"for_each<{together}>(team, [&]([[maybe_unused]] unsigned u) {{"
        blocks.enter_context(writer.block(opening, "});"))
        writer.line("[[maybe_unused]] const int e = u;")
        outer, inner = index[: len(shape)], index[len(shape) :]
        if tests := [t for t in (*guards, writer.element(step.valid, outer)) if t != "true"]:
            writer.line(f"if (!({' && '.join(tests)})) return;")
        place = [writer.element(each, outer) for each in step.indices]
        if step.target.kind == "array":
            place = [f"cast<int>({bare(each)})" for each in place]
        value, kind = writer.element(step.values, index), TYPES[step.target.dtype]
        writer.line(f"{kind}& element = {target.at([*place, *inner])};")
        if step.operation != "set":
            formula = FORMULAS[step.target.dtype.kind][step.operation].text
            value = formula.format("element", value, T=kind)
        writer.line(f"element = {bare(value)};")
