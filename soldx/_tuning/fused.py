"""A call of a fused function or of `soldx.linalg`, as the tuner sees it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.forms import Form, packed_strides
from .._call.bind import fetched
from .._call.operation import Operation, Output
from .._call.preview import prepared_like
from .._fuse import candidates, launches
from .._fuse.candidates import Candidate
from .._fuse.ir import graph as g
from .._fuse.trace.recording import Trace
from .._linalg.sizes.padded import PaddedCall
from .._plan.launches import Launches, Place
from .bench import Bench
from .tunable import HOPELESS, Checked, Tunable


def _on_host(value: Any) -> Any:
    """An array is packed, in C order."""
    if (found := fetched(value)) is None:
        raise TypeError("tune needs the values of its examples, which a lazy array does not have.")
    if np.isscalar(found):
        return found
    array = np.asarray(found)
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"])


class FusedTunable(Tunable):
    """It is timed on the user's examples, and checked against the plan in force."""

    tolerable_spills = math.inf  # an array that is indexed at run time lies in local memory

    def __init__(self, operation: Operation, values: Sequence[Any], bench: Bench) -> None:
        if isinstance(operation, PaddedCall):
            raise TypeError("tune takes no sizes=: each bin of sizes has a plan that is fixed.")
        self._values, self._target = list(map(_on_host, values)), bench.target
        self._prepared = prepared = prepared_like(operation, self._values)
        if prepared.computation.check_numbers:
            prepared.computation.check_numbers(self._values)
        self._trace: Trace = prepared.computation.trace  # type: ignore[attr-defined]
        self.name = operation.name
        self.batch = self.distinct = math.prod(prepared.batch)
        if not any(math.prod(form.shape) for form in prepared.new_forms):
            raise ValueError(f"tune has nothing to time: these examples of {self.name} are empty.")
        key = candidates.key_of(self._trace, self.batch, bench.target)
        self.key = key._replace(group=f"fused {self.name}")
        self.results = list(map(self._checked, prepared.computation.outputs, prepared.new_forms))

    def _checked(self, output: Output, form: Form) -> Checked:
        """Nothing is known of the function's condition, so half the digits must agree."""
        nodes, batch = self._trace.nodes, form.shape[: len(form.shape) - len(output.shape)]
        shape = math.prod(batch), *output.shape
        eps = max(
            (np.finfo(node.dtype).eps for node in nodes if node.dtype.kind in "fc"), default=0
        )
        operands = (a.operand for n in nodes if isinstance(n, g.Call) for a in n.spec.arguments)
        return Checked(
            f"result{output.name}",
            Form(shape, packed_strides(shape, output.dtype), output.dtype, 0, 0),
            math.sqrt(eps) * (output.dtype.kind in "fc"),
            has_free_signs=any(operand.has_free_signs for operand in operands),
            has_free_order=any(operand.has_free_order for operand in operands),
        )

    def candidates(self) -> list[Candidate]:
        return candidates.candidates(self._trace, self._target)

    def in_force(self) -> Candidate:
        return candidates.chosen(self._trace, self.batch, self._target)

    def promising(self, count: int) -> list[Candidate]:
        recipes = {candidate.recipe: candidate for candidate in reversed(self.candidates())}
        cycles = {name: each.cycles(self.batch, self._target) for name, each in recipes.items()}
        ranked, bound = sorted(cycles, key=cycles.__getitem__), HOPELESS * min(cycles.values())
        return [recipes[name] for name in ranked[:count] if cycles[name] <= bound]

    def launches(self, candidate: Candidate) -> Launches:
        forms = enumerate([*self._prepared.keys, *self._prepared.new_forms])
        places = [Place(at, form) if isinstance(form, Form) else None for at, form in forms]
        batch = self._prepared.batch
        return Launches((*launches.launches(self._trace, places, batch, self._target, candidate),))

    def reference(self) -> Launches:
        return self.launches(self.in_force())

    def samples(self, arrays: Any) -> list[Any]:
        return [arrays.array(x) if isinstance(x, np.ndarray) else x for x in self._values]
