"""Writes the C++ for one element of a value, folding in all that is not held in memory."""

import contextlib
import itertools
import math
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..ir import graph as g
from ..ir.graph import Node, Shape
from ..ir.ufuncs import FORMULAS, TYPES, literal
from ..plan.placement import packed_strides

Index = int | str  # a string needs no brackets as an operand

_MAX_INLINE = 56  # characters


def affine(offset: int, terms: Iterable[tuple[Index, Index]]) -> Index:
    """The offset plus the products of the pairs."""
    parts = []
    for index, step in terms:
        if isinstance(index, int) and isinstance(step, int):
            offset += index * step
        elif 0 not in (index, step):
            parts.append(f"{index}" if step == 1 else f"{index} * {step}")
    if not parts:
        return offset
    text = " + ".join(parts) + (f" {'+' if offset > 0 else '-'} {abs(offset)}" if offset else "")
    return text if text.isidentifier() else f"({text})"


def bare(index: Index) -> str:
    """Without its outer brackets."""
    text = str(index)
    depths = list(itertools.accumulate((c == "(") - (c == ")") for c in text))
    return text[1:-1] if text.startswith("(") and 0 not in depths[:-1] else text


def unflattened(flat: Index, shape: Shape) -> list[Index]:
    """The coordinates of an element, from its place in C order."""
    if isinstance(flat, int):
        return [flat // step % n for step, n in zip(packed_strides(shape), shape, strict=True)]
    found: list[Index] = []
    for step, extent in zip(packed_strides(shape), shape, strict=True):
        text = flat + f" / {step}" * (step > 1) + f" % {extent}" * any(found)
        found.append(0 if extent == 1 else flat if text == flat else f"({text})")
    return found


class Memory(NamedTuple):
    """An array in C++. A scalar variable has no strides."""

    name: str
    strides: Sequence[Index] | None
    alignment: int = 1  # bytes, of its first element

    def offset(self, index: Sequence[Index]) -> str:
        return bare(affine(0, zip(index, self.strides or (), strict=True)))

    def at(self, index: Sequence[Index]) -> str:
        return self.name if self.strides is None else f"{self.name}[{self.offset(index)}]"

    def copy_started(self, index: Sequence[Index], width: int, target: str) -> str:
        """The statement that starts to copy `width` elements to an address in shared memory."""
        return f"start_copies<{width}>({target}, &{self.at(index)});"


class Writer:
    """Indented lines of C++, in which an element is computed once in each block."""

    def __init__(self, memories: Mapping[Node, Memory], many: float = math.inf) -> None:
        """From `many` elements on, singles are divided by a scalar through double precision."""
        self._many = many
        self.lines: list[str] = []
        self.windows: dict[Node, Memory] = {}  # these stand for the table of a Gather or a Keep
        self._memories, self._depth, self._names = memories, 1, itertools.count()
        self._known: ChainMap[tuple[Node, tuple[Index, ...]], str] = ChainMap()

    def line(self, text: str) -> None:
        self.lines.append("  " * self._depth + text if text else "")

    @contextlib.contextmanager
    def block(self, opening: str, closing: str | None = "}") -> Iterator[None]:
        self.line(opening)
        self._depth, self._known = self._depth + 1, self._known.new_child()
        yield
        self._depth, self._known = self._depth - 1, self._known.parents
        if closing:
            self.line(closing)

    def forget(self) -> None:
        """What was read before may have been overwritten since."""
        for known in self._known.maps:
            known.clear()

    def define(self, node: Node, index: Sequence[Index], text: str) -> None:
        self._known[node, tuple(index)] = text

    def _variable(self, kind: str, start: str = "") -> str:
        name = f"t{next(self._names)}"
        self.line(f"{kind} {name}{start and f' = {start}'};")
        return name

    def _operand(self, kind: str, text: str) -> str:
        """A short expression stands where it is used, and the compiler finds its repeats."""
        if len(text) > _MAX_INLINE:
            return self._variable(f"const {kind}", text)
        depths = itertools.accumulate((c in "([") - (c in ")]") for c in text)
        is_compound = any(c in " -!~" and not depth for c, depth in zip(text, depths, strict=True))
        return f"({text})" if is_compound else text

    def element(self, node: Node, index: Sequence[Index]) -> str:
        """An expression that needs no brackets as an operand."""
        if (key := (node, tuple(index))) not in self._known:
            if memory := self._memories.get(node):
                self._known[key] = memory.at(index)
            else:
                self._known[key] = self.computed(node, index)
        return self._known[key]

    def computed(self, node: Node, index: Sequence[Index]) -> str:
        """From its arguments, even if it is held."""
        kind = TYPES[node.dtype]
        if known := self._known.get((node, tuple(index))):
            return known
        if not node.size:  # no valid index leads here
            return literal(node.dtype.type(0), node.dtype)
        if isinstance(node, g.Constant):
            return literal(node.value[()], node.dtype)
        if isinstance(node, g.Positions):
            return f"Offset({bare(index[0])})"
        if isinstance(node, g.Remap | g.Reshape):
            return self.element(node.args[0], source_index(node, index))
        if isinstance(node, g.Concatenate):
            return self._chosen(node, index)
        if isinstance(node, g.Gather):
            return self._gathered(node, index)
        assert isinstance(node, g.Elementwise)
        args = [self.element(arg, index if arg.ndim else ()) for arg in node.args]
        if node.operation == "cast" and node.dtype == node.args[0].dtype:
            return args[0]
        formula = FORMULAS[node.args[0].dtype.kind][node.operation].text
        if self._shares_a_divisor(node):
            formula = "ufunc::divide_by_common({0}, {1})"
        if formula.endswith(")") and " " not in formula.replace(", ", "") and "." not in formula:
            args = list(map(bare, args))
        if node.dtype.kind in "biu" and node.operation.startswith(("bitwise", "invert")):
            formula = f"cast<{{T}}>({formula})"  # C++ widens narrow integers first
        return self._operand(kind, formula.format(*args, T=kind))

    def _shares_a_divisor(self, node: g.Elementwise) -> bool:
        is_long = node.operation == "divide" and node.dtype == "f4" and node.size >= self._many
        return is_long and not node.args[1].ndim and not isinstance(node.args[1], g.Constant)

    def _chosen(self, node: g.Concatenate, index: Sequence[Index]) -> str:
        at, start = index[node.axis], 0
        name = self._variable(TYPES[node.dtype]) if isinstance(at, str) else ""
        for part in node.args:
            end = start + part.shape[node.axis]
            own = list(index)
            own[node.axis] = 0 if end - start == 1 else affine(-start, [(at, 1)])
            if isinstance(at, int) and at < end:
                return self.element(part, own)
            if name:
                is_last = part is node.args[-1] and end == node.shape[node.axis]
                test = "" if is_last else f"if ({at} < {end}) "
                with self.block(f"{'} else ' * bool(start)}{test}{{", "}" if is_last else None):
                    self.line(f"{name} = {bare(self.element(part, own))};")
            start = end
        return name

    def _gathered(self, node: g.Gather, index: Sequence[Index]) -> str:
        table, valid, *indices = node.args
        outer, inner = index[: valid.ndim], index[valid.ndim :]
        kind, is_valid = TYPES[node.dtype], self.element(valid, outer)
        name = self._variable(kind, literal(node.dtype.type(0), node.dtype))
        with self.block(f"if ({bare(is_valid)}) {{"):
            picked = [self.element(each, outer) for each in indices]
            if not isinstance(table, g.Input):  # only a shared array can outgrow an int
                picked = [self._operand("int", f"cast<int>({bare(each)})") for each in picked]
            place, window = [*picked, *inner], self.windows.get(node)
            self.line(
                f"{name} = {window.at(place) if window else bare(self.element(table, place))};"
            )
        return name


def source_index(node: g.Remap | g.Reshape, index: Sequence[Index]) -> list[Index]:
    if isinstance(node, g.Reshape):
        flat = affine(0, zip(index, packed_strides(node.shape), strict=True))
        return unflattened(flat, node.args[0].shape)
    return [
        affine(offset, ((index[axis], step) for axis, step in steps))
        for offset, steps in node.coordinates
    ]
