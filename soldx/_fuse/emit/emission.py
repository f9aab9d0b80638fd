"""Writes a plan's steps as the body of a kernel, with the barriers that they need."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._codegen.render import cpp, empty_view, work_argument
from ..._plan.model import ceil_div
from ..._plan.staging import ALIGNMENT
from ..ir import graph as g
from ..ir.graph import Node
from ..ir.ufuncs import TYPES
from ..plan.model import FusedPlan
from ..plan.steps import Buffer, Fill, Put, Repeat, Run, Step, Stream, flattened, touched
from ..plan.teamwork import is_folded, reduction_width, spread_width, tiling_of
from . import stores
from .barriers import Barriers
from .chunks import line_width, run_width
from .expressions import Index, Memory, Writer, affine, bare, source_index, unflattened
from .names import comment
from .walks import Walker

_DIVISIONS = 8  # by one thread, which repay the reciprocal of a double
_LETTERS = "ijlmnpqr"


class _Contiguity(NamedTuple):
    """Of the array that matters most among those that a value is read from."""

    is_global: bool
    size: int
    axis: int  # the value's own, along which that array is contiguous


class Emitter:
    """`given` says where the leaves and the outputs lie. An input may lie in an output, if only
    that output reads it, and each element just for the one in its place."""

    def __init__(self, plan: FusedPlan, given: Mapping[Node | Buffer, Memory]) -> None:
        self._plan, self._given = plan, given
        self._of_buffer = {key: memory for key, memory in given.items() if isinstance(key, Buffer)}
        self._of_node = {key: memory for key, memory in given.items() if isinstance(key, Node)}
        is_wide = plan.architecture.fast_fp64 and not plan.is_host
        self._writer = Writer(self._of_node, _DIVISIONS * plan.team if is_wide else math.inf)
        self._barriers = Barriers(plan, self._writer)
        self._going: list[str] = []  # for each open loop, whether this problem is still in it
        self._last_comment = ""
        self._contiguities: dict[tuple[Node, bool], _Contiguity] = {}
        self._if_own = "if (is_own) " * plan.is_lockstep  # guards each store to an output
        self._copies = "anywhere::" * plan.is_embedded  # the namespace of those of whole chunks
        self.problem_names: dict[Run, str] = {}

    def body(self) -> list[str]:
        program = self._plan.program
        self._of_buffer |= stores.declared(self._plan, self._writer)
        used = (buffer for step in flattened(program.steps) for buffer in touched(step))
        names = (f"v{number}" for number in itertools.count())
        for buffer in dict.fromkeys([*used, *program.buffers.values()]):
            if buffer.home not in self._of_buffer:
                self._of_buffer[buffer.home] = self._declared(buffer.home, next(names))
            self._of_buffer[buffer] = self._of_buffer[buffer.home]
        self._of_node |= {node: self._of_buffer[b] for node, b in program.buffers.items()}
        self._steps(program.steps)
        return self._writer.lines

    def _declared(self, home: Buffer, name: str) -> Memory:
        """A scalar is declared where it is first set."""
        kind, place = TYPES[home.dtype], self._plan.placement.places.get(home)
        if home.kind == "scalar":
            return Memory(name, None)
        if not place or not place.elements:
            return Memory(f"static_cast<{kind}*>(nullptr)", (1,) * len(home.shape))
        if not (place.is_pooled or self._plan.has_arena):
            self._writer.line(f"[[maybe_unused]] {kind} {name}[{place.elements}];")
            return Memory(name, place.strides)
        address = f"{'pooled' if place.is_pooled else 'own'} + {place.offset}"
        self._writer.line(
            f"{kind}* const {name} = reinterpret_cast<{kind}*>({address});  // {list(home.shape)}"
        )
        return Memory(name, place.strides, ALIGNMENT)

    def _assigned(self, step: Fill, index: Sequence[Index]) -> str:
        """The left side of the step's assignment."""
        is_new = step.target.kind == "scalar" and not step.is_update
        declaration = f"[[maybe_unused]] {TYPES[step.target.dtype]} " * is_new
        return declaration + self._of_buffer[step.target].at(index)

    def _steps(self, steps: Sequence[Step]) -> None:
        for step in steps:
            self._writer.forget()
            if isinstance(step, Fill):
                self._barriers.before(list(step.sources), [step.target])
                self._announce(step.value if not step.copied else None)
                with self._among_its_blocks(step):
                    self._fill(step)
            elif isinstance(step, Put):
                self._barriers.before(step.sources, [step.target])
                self._announce(step.node)
                guards = self._going[-1:] or ["is_own"] * step.target.is_global
                memory = self._writer.windows.get(step.node) or self._of_buffer[step.target]
                stores.put(step, memory, self._writer, guards * self._plan.is_lockstep)
            elif isinstance(step, Run):
                self._run(step)
            else:
                self._repeat(step)

    @contextlib.contextmanager
    def _among_its_blocks(self, step: Fill) -> Iterator[None]:
        if not (count := self._plan.shares.get(step)):
            yield
            return
        if isinstance(node := step.driver, g.Reduce):
            count = min(count, ceil_div(node.size * self._width(step, node), self._plan.team))
        with self._writer.block(f"if (share < {count}) {{"):
            self._writer.line(f"const auto team = joined<{count}>(block, share);")
            yield

    def _announce(self, node: Node | None) -> None:
        if node and (text := comment(node.location)) not in ("", self._last_comment):
            self._writer.line("")
            self._writer.line(f"// {text}")
            self._last_comment = text

    # ---- Passes over elements

    def _contiguity(self, node: Node, own: bool = False) -> _Contiguity:
        """`own` looks at what the node is computed from, even if it is held."""
        if (node, own) not in self._contiguities:
            self._contiguities[node, own] = self._new_contiguity(node, own)
        return self._contiguities[node, own]

    def _new_contiguity(self, node: Node, own: bool) -> _Contiguity:
        if memory := (self._given if own else self._of_node).get(node):
            strides = zip(memory.strides or (), node.shape, strict=False)
            axis = next((at for at, (step, n) in enumerate(strides) if step == 1 and n > 1), -1)
            is_global = memory is self._given.get(node) and isinstance(node, g.Input)
            return _Contiguity(is_global, node.size, axis % max(1, node.ndim))
        if isinstance(node, g.Elementwise) and node.ndim:
            return max(self._contiguity(arg) for arg in node.args if arg.ndim)
        if isinstance(node, g.Remap) and node.args[0].ndim:
            found = self._contiguity(node.args[0])
            for axis, _ in sorted(node.coordinates[found.axis][1], key=lambda pair: abs(pair[1])):
                return found._replace(axis=axis)
        return _Contiguity(False, 0, node.ndim - 1)

    def _coordinates(self, shape: g.Shape, fastest: int = -1) -> list[Index]:
        """Of element `e`."""
        order = sorted(range(len(shape)), key=lambda axis: axis == fastest)
        found = dict(
            zip(order, unflattened("e", tuple(shape[axis] for axis in order)), strict=True)
        )
        names = [
            _LETTERS[axis] if axis < len(_LETTERS) else f"i{axis}" for axis in range(len(shape))
        ]
        if moving := [axis for axis in range(len(shape)) if found[axis]]:
            definitions = ", ".join(f"{names[a]} = {str(found[a]).strip('()')}" for a in moving)
            self._writer.line(f"[[maybe_unused]] const int {definitions};")
        return [names[axis] if found[axis] else 0 for axis in range(len(shape))]

    def _count(self, step: Fill) -> int:
        """Of the elements that a pass goes through."""
        if is_folded(step, self._plan.program.buffers, self._plan.team):
            return math.comb(step.target.shape[0] + 1, 2)
        return step.target.size

    def _element(self, step: Fill, fastest: int = -1, leave: str = "") -> list[Index]:
        """Number `e` of those. `leave` ends the work on one that is not read."""
        if self._count(step) == step.target.size:
            index = self._coordinates(step.target.shape, fastest)
            if leave:
                self._skip_unread(step, index, leave)
            return index
        n, (line, along) = step.target.shape[0], "ij" if step.part == "lower" else "ji"
        self._writer.line(f"const auto [{line}, {along}] = in_triangle<{n}>(e);")
        return ["i", "j"]

    def _value(self, step: Fill, index: Sequence[Index]) -> str:
        if memory := self._of_buffer[step.copied] if step.copied else self._given.get(step.value):
            return memory.at(index)
        return bare(self._writer.computed(step.value, index))

    def _store(self, step: Fill, index: Sequence[Index]) -> None:
        value, guard = self._value(step, index), ""
        if self._plan.is_lockstep and (step.is_update or step.target.is_global):
            guard = f"if ({self._going[-1] if step.is_update else 'is_own'}) "
        if step.target.kind != "scalar" and not index and self._plan.team > 1:
            guard += "if (team.rank == 0) "
        self._writer.line(f"{guard}{self._assigned(step, index)} = {value};")

    def _skip_unread(self, step: Fill, index: Sequence[Index], leave: str, width: int = 1) -> None:
        """`width` elements go together, from `index` on."""
        if step.part != "whole":
            i, j = index
            last = bare(affine(width - 1, [(j, 1)]))
            is_outside = f"{i} < {j}" if step.part == "lower" else f"{i} > {last}"
            self._writer.line(
                f"if ({f'!({is_outside})' if step.is_complement else is_outside}) {leave};"
            )

    def _is_unchanged(self, node: Node, index: Sequence[Index], step: Fill) -> str:
        """A test of whether the element is the one that lies in the step's target already."""
        if memory := self._of_node.get(node):
            return cpp(memory is self._of_buffer[step.target] or node is step.streamed)
        if not isinstance(node, g.Elementwise) or node.operation != "where":
            return "false"
        condition, *branches = node.args
        chosen, other = (self._is_unchanged(branch, index, step) for branch in branches)
        if chosen == other:
            return chosen
        test = self._writer.element(condition, index if condition.ndim else ())
        return f"({test} ? {chosen} : {other})"

    def _fill(self, step: Fill) -> None:
        if isinstance(step.driver, g.Product):
            self._multiply(step, step.driver)
        elif isinstance(step.driver, g.Reduce):
            self._reduce(step, step.driver)
        elif not step.target.shape:
            self._store(step, ())
        elif self._plan.team == 1 or not self._copy(step):
            self._map(step)

    def _map(self, step: Fill) -> None:
        writer, target, memory = self._writer, step.target, self._of_buffer[step.target]
        is_shared = target.kind == "array" and self._plan.team > 1
        read = self._contiguity(step.value, own=not step.copied)
        fastest = read.axis if read.is_global and is_shared else -1
        if is_shared and not step.is_update and target.size > self._plan.team:
            opening = f"[&](unsigned e) -> Placed<{TYPES[target.dtype]}> {{"
            with writer.block(f"fill<{self._count(step)}>(team, {memory.name}, {opening}", "});"):
                index = self._element(step, fastest, "return {}")
                writer.line(f"return {{{memory.offset(index)}, {self._value(step, index)}}};")
            return
        if (width := self._output_width(step)) > 1:
            self._map_chunks(step, width)
            return
        with writer.block(f"for_each<{self._count(step)}>(team, [&](unsigned e) {{", "});"):
            index = self._element(step, fastest, "return")
            is_output = target.kind == "output" and not target.inherits
            if is_output and (test := self._is_unchanged(step.value, index, step)) != "false":
                writer.line(f"if ({bare(test)}) return;")
            if step.streamed:  # which is not chosen here
                writer.define(step.streamed, index, f"{TYPES[target.dtype]}(0)")
            self._store(step, index)

    def _output_width(self, step: Fill) -> int:
        """Elements for each store, if a team makes a result from like arrays on chip."""
        plan, target = self._plan, step.target
        is_plain = target.kind == "output" and not (target.inherits or step.is_complement)
        arrays = {source: is_alike for source, is_alike in step.sources.items() if source.shape}
        if plan.team == 1 or plan.is_embedded or not is_plain or step.streamed:
            return 1
        if not arrays or not all(arrays.values()) or target.dtype.itemsize < 4:
            return 1
        if any(memory is self._of_buffer[target] for memory in self._of_node.values()):
            return 1  # an input lies there, and may need no store
        return line_width(target, *map(self._of_buffer.__getitem__, (target, *arrays)))

    def _map_chunks(self, step: Fill, width: int) -> None:
        writer, kind = self._writer, f"Chunk<{TYPES[step.target.dtype]}, {width}>"
        with self._each_chunk(step, width) as index:
            writer.line(f"{kind} chunk;")
            writer.line("#pragma unroll")
            with writer.block(f"for (int k = 0; k < {width}; ++k) {{"):
                within = [*index[:-1], affine(0, [(index[-1], 1), ("k", 1)])]
                writer.line(f"chunk.values[k] = {self._value(step, within)};")
            address = f"&{self._of_buffer[step.target].at(index)}"
            writer.line(f"{self._if_own}*reinterpret_cast<{kind}*>({address}) = chunk;")

    def _copy(self, step: Fill) -> bool:
        """Moves whole chunks to or from global memory, if a copy is all that the step does."""
        value, target = step.value, step.target
        if step.is_update or value.dtype.itemsize < 4:
            return False
        if step.copied:
            return target.kind == "output" and self._copy_out(step, self._of_buffer[step.copied])
        source = value.args[0] if isinstance(value, g.Remap | g.Reshape) else value
        if not isinstance(source, g.Input) or step.sources:
            return False
        if target.kind == "array":
            is_pooled = self._plan.placement.places[target.home].is_pooled
            return not is_pooled and self._copy_in(step, source)
        return source is value and self._copy_through(step, self._given[source])

    @contextlib.contextmanager
    def _each_chunk(self, step: Fill, width: int, fastest: int = -1) -> Iterator[list[Index]]:
        """Gives the index of a chunk's first element."""
        (*leading, length), count = step.target.shape, step.target.size // width
        with self._writer.block(f"for_each<{count}>(team, [&](unsigned e) {{", "});"):
            index = self._coordinates((*leading, length // width), fastest)
            index[-1] = affine(0, [(index[-1], width)])
            self._skip_unread(step, index, "return", width)
            yield index

    def _copy_in(self, step: Fill, source: g.Input) -> bool:
        """From global to shared memory, through no register."""
        value, here, there = step.value, self._of_buffer[step.target], self._given[source]
        width = line_width(step.target, here, there) if source is value else 1
        with self._each_chunk(step, width, self._contiguity(value, own=True).axis) as index:
            found = source_index(value, index) if isinstance(value, g.Remap | g.Reshape) else index
            self._writer.line(self._copies + there.copy_started(found, width, f"&{here.at(index)}"))
        self._barriers.has_copies = True
        return True

    def _copy_out(self, step: Fill, there: Memory) -> bool:
        here = self._of_buffer[step.target]
        if (width := line_width(step.target, here, there)) == 1:
            return False
        with self._each_chunk(step, width) as index:
            ends = f"&{here.at(index)}, &{there.at(index)}"
            self._writer.line(f"{self._if_own}{self._copies}copy_chunk<{width}>({ends});")
        return True

    def _copy_through(self, step: Fill, there: Memory) -> bool:
        """From an argument to a result. It is quicker to copy all of it than a triangle."""
        here = self._of_buffer[step.target]
        if not (width := run_width(step.target, here, there)):
            return False
        sizes = f"{self._plan.members(step)}, {step.target.size}, {width}"
        call = f"copy_run<{sizes}>(team.rank, {here.name}, {there.name})"
        self._writer.line(f"{self._if_own}{self._copies}{call};")
        if step.is_complement:  # other threads are about to store over the rest
            self._writer.line("team.sync();")
        return True

    def _width(self, step: Fill, node: g.Reduce) -> int:
        is_contiguous = self._contiguity(node.args[0]).axis == node.ndim
        if self._plan.shares.get(step, 1) > 1:
            return spread_width(node, is_contiguous)
        return reduction_width(node, self._plan.team, is_contiguous)

    def _reduce(self, step: Fill, node: g.Reduce) -> None:
        writer, (terms,), width = self._writer, node.args, self._width(step, node)
        reducer, sizes = f"reducer::{node.operation}", f"{terms.shape[-1]}, {width}"
        kind = TYPES[terms.dtype]
        if not node.ndim:
            call = f"{self._assigned(step, ())} = reduce_to_scalar<{reducer}, {sizes}>"
            with writer.block(f"{call}(team, [&](int k) -> {kind} {{", "});"):
                writer.line(f"return {bare(writer.element(terms, ['k']))};")
            return
        call = f"reduce_each<{reducer}, {self._count(step)}, {sizes}>"
        with writer.block(f"{call}(team, [&](unsigned e, int k) -> {kind} {{", None):
            writer.line(f"return {bare(writer.element(terms, [*self._element(step), 'k']))};")
        with writer.block(f"}}, [&](unsigned e, {TYPES[node.dtype]} total) {{", "});"):
            writer.define(node, index := self._element(step), "total")
            self._store(step, index)

    def _multiply(self, step: Fill, node: g.Product) -> None:
        writer, plan, (a, b), kind = self._writer, self._plan, node.args, TYPES[node.dtype]
        tiles = tiling_of(step, plan.team, plan.architecture, plan.is_host)
        sizes = f"{a.shape[0]}, {b.shape[1]}, {a.shape[1]}, {tiles.rows}, {tiles.cols}"
        call = f"warps<{sizes}, true" if tiles.by_warps else f"threads<{sizes}"
        call = f"multiply_by_{call}, Part::{step.part}>"
        with writer.block(f"{call}(team, [&](int i, int k) -> {kind} {{", None):
            writer.line(f"return {bare(writer.element(a, ['i', 'k']))};")
        with writer.block(f"}}, [&](int k, int j) -> {kind} {{", None):
            writer.line(f"return {bare(writer.element(b, ['k', 'j']))};")
        with writer.block(f"}}, [&](int i, int j, {kind} sum) {{", "});"):
            writer.define(node, ["i", "j"], "sum")
            self._store(step, ["i", "j"])

    # ---- Routines and loops

    def _view(self, buffer: Buffer, by_rows: bool, elements: int | None = None) -> str:
        memory = self._of_buffer[buffer]
        rows, cols = (*buffer.shape, 1, 1)[:2] if elements is None else (elements, 1)
        ld = memory.strides[0] if by_rows and memory.strides else rows
        return (
            f"matrix_at<{TYPES[buffer.dtype]}, {cpp(by_rows)}>({memory.name}, {rows}, {cols}, {ld})"
        )

    def _streamed(self, stream: Stream) -> str:
        """Defines a view that computes what it is asked for, and hands on what it is given."""
        writer, (source, sink), name = self._writer, stream, f"stream{len(self.problem_names)}"
        (rows, cols), kind = source.target.shape, TYPES[source.target.dtype]
        opening = f"const auto {name} = computed({rows}, {cols}, [&](int i, int j) -> {kind} {{"
        with writer.block(opening, None if sink else "});"):
            writer.line(f"return {self._value(source, ['i', 'j'])};")
        if sink:
            with writer.block(f"}}, [&](int i, int j, {kind} x) {{", "});"):
                writer.line(f"{self._if_own}{self._of_buffer[sink.target].at(['i', 'j'])} = x;")
        return name

    def _run(self, step: Run) -> None:
        spec, choice = step.call.spec, self._plan.choices[step]
        streams = self._plan.program.streams
        self._barriers.before([], [b for b in (*step.operands, step.work) if b not in streams])
        self._announce(step.call)
        in_use = {
            argument.name: self._streamed(streams[buffer])
            if buffer in streams
            else self._view(buffer, argument.is_matrix)
            for argument, buffer in zip(spec.arguments, step.operands, strict=True)
        }
        views = [in_use.get(a.name, empty_view(TYPES[a.dtype], "")) for a in spec.every_argument]
        values = [self._writer.element(value, ()) for value in step.call.values]
        work = work_argument(spec, choice.schedule, self._view(step.work, False, choice.workspace))
        problem = self.problem_names[step] = f"Problem{len(self.problem_names)}"
        team, size = "team", choice.schedule.team
        call = f"{spec.routine.entry}<{problem}>({choice.schedule.tag.format(detail='')}{{}}"
        if size < self._plan.team:
            call, team = f"if (is_among_first<{size}>(team)) {call}", f"first_members<{size}>(team)"
        if wanted := step.call.wanted:
            call = f"if (any_team_in_warp(team, {self._writer.element(wanted, ())})) {call}"
        *others, last = spec.routine.in_call_order(views, values, work, public=False)
        with self._writer.block(f"{call}, {team},", None):
            for text in *(f"{other}," for other in others), f"{last});":
                self._writer.line(text)
        self._barriers.sync()  # also for the routine's own shared memory, which the next may use

    def _repeat(self, step: Repeat) -> None:
        writer, loop = self._writer, step.loop
        self._barriers.sync()
        self._announce(loop)
        counter, going = self._of_node[loop.counter].name, f"going{len(self._going)}"
        tests = [f"{counter} < {writer.element(loop.count, ())}"]
        tests += [f"!{self._of_node[loop.stop].name}"] if loop.stop else []
        if self._plan.is_lockstep:  # one with no problem cannot trust what it reads of another's
            every = flattened(self._plan.program.steps)
            in_global = any(isinstance(each, Put) and each.target.is_global for each in every)
            tests += self._going[-1:] or ["is_own"] * in_global
        walker = Walker(self._plan, step, self._of_node, writer)
        writer.line(f"#pragma unroll {walker.unrolling}")
        with writer.block(f"for (Offset {counter} = 0;; ++{counter}) {{"):
            writer.line(f"const bool {going} = {' && '.join(tests)};")
            writer.line(f"if (!any_team_in_warp(team, {going})) break;")
            walker.begin_pass()
            self._going.append(going)
            self._steps(step.body)
            self._going.pop()
            walker.end_pass()
            self._barriers.sync()
        walker.finish()
