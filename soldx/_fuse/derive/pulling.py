"""The pullback of a whole trace, as another library's automatic differentiation asks for it."""

import functools
import operator
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._descriptor.operation import without_derivative
from ..._spec import Spec
from ..ir import graph as g
from ..ir import scopes
from ..ir.graph import Node
from ..ir.replaying import Replay
from ..trace.recording import Graph
from ..trace.tracer import traced
from .factoring import factors, joined
from .gradients import Dense, Part, Rows, final, total
from .marks import array, kink, standing_for
from .reverse import backward
from .smoothing import smoothed
from .tapes import Tape

_SMALL_TABLE = 256  # elements, of which each problem may as well have its own gradient
_SPARSE = (
    1 / 4
)  # of a table's size: the most that a problem's rows or factors may take in its place
_AGREEMENT = 0.05  # of a result's largest element


class Saving(NamedTuple):
    """What a pullback takes of the forward pass. Positions count through `outputs`."""

    outputs: list[Node]  # the graph's results, and then further ones
    functions: dict[Node, list[int]]  # each with the positions of its results
    of_routines: list[int]  # results of descriptors that make a choice
    compared: list[int]  # results that may rest on a choice that is not saved

    @property
    def positions(self) -> tuple[int, ...]:
        of_functions = (at for positions in self.functions.values() for at in positions)
        return tuple(sorted({*self.compared, *self.of_routines, *of_functions}))


def _is_arbitrary(spec: Spec) -> bool:
    """Whether schedules differ in the signs of its vectors, or in the order of complex values."""
    is_unordered = any(a.dtype.kind == "c" and not a.is_matrix for a in spec.arguments)
    return spec.has_vectors or ("jobu" in spec.routine.options and is_unordered)


def _chosen_by_routines(nodes: Sequence[Node]) -> list[Node]:
    """The results of the descriptors that make a choice."""
    calls = {x for x in nodes if isinstance(x, g.Call) and _is_arbitrary(x.spec)}
    if repeated := [call for call in calls if call.scope.depth > 0]:
        call = min(repeated, key=lambda node: node.number)
        raise TypeError(
            "a backward pass would run this loop again, and might meet other signs or another "
            f"order: {without_derivative(call.spec)}\n  at {call.location}"
        )
    return [x for x in nodes if isinstance(x, g.Result) and x.args[0] in calls and x.size]


def saving(graph: Graph, is_pullback: bool) -> Saving:
    """The results of all that makes a choice, and of functions that return theirs in any case.

    A pullback was given the choices on which its results rest, and makes its own comparisons. Its
    results may be sums over the batch, too, which are of no use to one problem.
    """
    outputs, functions = graph.results.copy(), dict[Node, list[int]]()
    if is_pullback:
        return Saving(outputs, functions, [], [])
    nodes = g.reachable(graph.results)
    places = {
        (x.args[0], x.position): at for at, x in enumerate(outputs) if isinstance(x, g.Result)
    }
    applied = [node for node in nodes if isinstance(node, g.Apply) and not node.is_saved]
    for function in (node for node in applied if node.scope.depth <= 0):
        results = dict(enumerate(function.results()))
        if missing := [at for at in results if (function, at) not in places]:
            if not function.function.chooses:
                continue
            places |= {(function, at): place for place, at in enumerate(missing, len(outputs))}
            outputs += [results[at] for at in missing]
        functions[function] = [places[function, at] for at in results]
    chosen = _chosen_by_routines(nodes)
    outputs += [x for x in chosen if x not in outputs]
    is_in_doubt = any(isinstance(node, g.Call) for node in nodes) or any(
        node.function.chooses and node.scope.depth > 0 for node in applied
    )
    floating = [at for at, x in enumerate(graph.results) if x.dtype.kind in "fc" and x.size]
    return Saving(outputs, functions, list(map(outputs.index, chosen)), floating * is_in_doubt)


def _any(flags: Sequence[Any]) -> Any:
    return functools.reduce(operator.or_, flags, traced(np.False_))


def _as_rows(table: Node, rows: Rows) -> tuple[Any, Any]:
    """The values, and the flat position of each among the table's indexed axes or else -1."""
    places, flat = table.shape[: len(rows.indices)], array(rows.indices[0])
    for extent, index in zip(places[1:], rows.indices[1:], strict=True):
        flat = flat * extent + array(index)
    return array(rows.values), np.where(array(rows.valid), flat, -1)


def _reading_saved(gradients: list[Node], known: Collection[Node], since: int) -> list[Node]:
    """So that their own derivative goes to the saved results, and not past them to the operands.

    The caller adds it to those results' other gradients. Only that sum ignores a vector's phase.
    """

    def saved(node: Node) -> Node:
        if not isinstance(node, g.Result) or not isinstance(function := node.args[0], g.Apply):
            return node
        is_known = function.is_saved and function.args[-1] in known
        return function.args[len(function.operands) + node.position] if is_known else node

    return Replay(None, since, saved)(gradients)


class Pulled(NamedTuple):
    """One problem's gradient of one value."""

    dense: Any  # None if it is zero, or is given by its factors
    factors: list[Any]  # none, or a and b for a.T @ b
    rows: list[tuple[Any, Any]]  # to be added to that, as `_as_rows` gives them


def pulled(
    graph: Graph,
    given: Mapping[Node, Node],
    saved: Saving,
    known: Mapping[int, Node],
    incoming: Mapping[int, Node],
    sources: Sequence[Node],
    may_be_sparse: bool,
) -> list[Pulled]:
    """Traces the gradients of `sources`, which are among the new values in `given`.

    `known` and `incoming` are outputs and their gradients, by position. Unless the result
    `may_be_sparse`, it is for differentiating in turn.
    """
    since = g.next_number()
    compared, count = [at for at in saved.compared if at in incoming], len(incoming)
    results = {f: [known[at] for at in positions] for f, positions in saved.functions.items()}
    given = {**given, **{saved.outputs[at]: known[at] for at in saved.of_routines}}
    made = Tape(given, saved=results)([*(saved.outputs[at] for at in incoming), *graph.faults])
    tape = Tape()
    made = tape(smoothed(made, 0))
    shared = (x for x in sources if isinstance(x, g.Input) and x.is_shared)
    tables = {x for x in shared if x.size > _SMALL_TABLE and may_be_sparse}
    seeds = zip(made, map(Dense, incoming.values()), strict=False)
    parts = backward(seeds, sources, tape.stores, tables)

    faults, again = list(map(array, made[count:])), dict(zip(incoming, made, strict=False))
    for at in compared:
        first = array(known[at])
        faults.append((abs(array(again[at]) - first) > _AGREEMENT * abs(first).max()).any())
    gradients = list(map(array, incoming.values()))
    is_used, failed = _any([(x != 0).any() for x in gradients]), _any(faults)
    if faults and not may_be_sparse:
        scopes.fail_if((failed & is_used).node, ValueError, "the problem failed")

    def settled(node: Node) -> Any:
        """With no incoming gradient it is 0, but its derivative by that is not."""
        x, size = array(node), sum(each.real.sum() + each.imag.sum() for each in gradients)
        zero = standing_for(x.dtype.type(0), kink(size).astype(x.dtype))
        x = np.where(failed, np.nan, x) if faults else x
        return np.where(is_used | np.isfinite(x), x, zero)

    found = []
    for source in sources:
        rows = [part for part in parts[source] if isinstance(part, Rows) and source in tables]
        if sum(part.values.size for part in rows) > _SPARSE * source.size:
            rows = []
        dense: list[Part] = [part for part in parts[source] if not any(part is x for x in rows)]
        listed = [_as_rows(source, part) for part in rows]
        if faults:  # so that a failure shows, even if it is in every index
            listed = [(x, np.where(failed & (at < 0), 0, at)) for x, at in listed]
        listed = [(settled(x.node), at) for x, at in listed]
        pairs = factors(total(source, dense).exact) if source in tables else None
        sides = joined(pairs) if pairs and source.dtype.kind == "f" else []
        if sides and sum(side.size for side in sides) <= _SPARSE * source.size:
            found.append(Pulled(None, list(map(settled, sides)), listed))
        else:
            whole = settled(final(source, dense)) if dense or not rows else None
            found.append(Pulled(whole, [], listed))
    if may_be_sparse:
        return found
    wholes = _reading_saved([each.dense.node for each in found], set(known.values()), since)
    return [Pulled(array(whole), [], []) for whole in wholes]
