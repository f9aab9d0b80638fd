"""A fused call, prepared for arrays of given forms. All checks come before anything is written."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._backends import cuda
from .._call import overlap, pieces
from .._call.arrays import HOST, Array, Form, describe, empty, is_aligned, place, span
from . import structure
from .arguments import Batch, Key
from .graph import Input
from .launch import launcher, plan_of
from .layout import Layout, lay
from .placement import packed_strides
from .tracing import Trace

_REMEMBERED = 16  # forms of `out`

# Takes the call's arguments and then the outputs: arrays as a kernel takes them, and numbers.
_Runner = Callable[[list[Any]], None]


def array_of(value: Any) -> Array:
    array = describe(value)
    assert array is not None
    return array


@functools.lru_cache(maxsize=256)
def _captured(node: Input, device: int) -> Array:
    """The cache keeps a device's copy for as long as graphs that captured a launch may need it."""
    return array_of(node.captured if device == HOST else cuda.cupy().asarray(node.captured))


class Prepared:
    def __init__(
        self, trace: Trace, keys: Sequence[Key], batch: Batch, backend: str, team: int | None
    ) -> None:
        self.trace, self.batch, self.backend = trace, batch, backend
        self._keys, self._team = keys, team
        self._results = [((*batch.shape, *node.shape), node.dtype) for node in trace.outputs]
        forms = [key for key in keys if isinstance(key, Form)]
        self._is_ready = all(is_aligned(form) and form.dtype.isnative for form in forms)
        if batch.device != HOST and not self._is_ready:
            raise ValueError(f"{trace.name}: an array is not aligned to its element size. Copy it.")
        is_away = batch.device == HOST and backend == "cuda"
        self._is_ready &= not is_away
        plan_of(trace, backend, cuda.current_device() if is_away else batch.device, team)
        self._runner = functools.lru_cache(_REMEMBERED)(self._make_runner)

    def new_results(self) -> list[Any]:
        return [empty(shape, dtype, False, self.batch.device) for shape, dtype in self._results]

    def given_results(self, out: Any, inputs: Sequence[Array | None]) -> list[Any]:
        name, wanted = self.trace.name, structure.outline(self.trace.returned)
        if structure.outline(out) != wanted:
            raise TypeError(f"{name}: out must be an earlier result, which is {wanted}.")
        results, others = structure.leaves(out), [array for array in inputs if array]
        for at, (result, (shape, dtype)) in enumerate(zip(results, self._results, strict=True)):
            start = f"{name}: out" + f"[{at}]" * (wanted != "array")
            if (target := describe(result)) is None:
                raise TypeError(f"{start} must be an array of the inputs' kind.")
            if (form := target.form).dtype != dtype:
                raise TypeError(f"{start} must be {dtype}, but it is {form.dtype}.")
            if form.shape != shape:
                raise ValueError(f"{start} must have shape {shape}, but it has {form.shape}.")
            if form.device != self.batch.device:
                where = f"{place(form.device)}, not on {place(self.batch.device)}"
                raise ValueError(f"{start} is on {where}.")
            if not form.writable or overlap.overlaps_itself(form):
                raise ValueError(f"{start} is read-only, broadcast or overlaps itself.")
            if any(_may_meet(target, other) and overlap.overlap(target, other) for other in others):
                raise ValueError(f"{start} overlaps an input or another result in memory.")
            others.append(target)
        return results

    def run(self, values: Sequence[Any], results: list[Any], again: Callable[..., Any]) -> None:
        """`again` makes the same call on other values."""
        targets = list(map(array_of, results))
        if runner := self._runner(*[target.form for target in targets]):
            on_host = self.batch.device == HOST
            passed = [*values, *results]
            runner([x.ctypes.data if on_host and isinstance(x, np.ndarray) else x for x in passed])
        else:
            self._run_on_copies(values, targets, again)

    def _run_on_copies(
        self, values: Sequence[Any], targets: list[Array], again: Callable[..., Any]
    ) -> None:
        positions = list(self.batch.axes)
        native = [
            values[at].astype(values[at].dtype.newbyteorder("="), copy=False) for at in positions
        ]
        device = cuda.current_device() if self.backend == "cuda" else HOST

        def compute(copies: list[Any]) -> list[Any]:
            given = dict(enumerate(values)) | dict(zip(positions, copies, strict=True))
            return structure.leaves(again(list(given.values())))

        inputs, counts = list(map(array_of, native)), list(self.batch.axes.values())
        pieces.run_on_copies(compute, inputs, counts, targets, self.batch.shape, device)

    def _form(self, node: Input) -> Form:
        if node.captured is not None:
            return _captured(node, self.batch.device).form
        form = self._keys[self.trace.arguments[node]]
        assert isinstance(form, Form)
        return form

    def _laid(self, targets: Sequence[Form]) -> list[tuple[Layout, list[Any]]]:
        trace, batch = self.trace, self.batch.shape
        inputs = [lay(self._form(node), node.ndim, batch, node.is_shared) for node in trace.arrays]
        outputs = zip(targets, trace.outputs, strict=True)
        return [*inputs, *(lay(form, node.ndim, batch) for form, node in outputs)]

    def layouts(self) -> list[Layout]:
        """With new results."""
        targets = [
            Form(shape, tuple(n * dtype.itemsize for n in packed_strides(shape)), dtype, HOST, 0)
            for shape, dtype in self._results
        ]
        return [layout for layout, _ in self._laid(targets)]

    def _make_runner(self, *targets: Form) -> _Runner | None:
        """None if the kernel cannot use the arrays where they lie."""
        trace, device = self.trace, self.batch.device
        if not (count := math.prod(self.batch.shape)):
            return lambda passed: None
        if not all(map(is_aligned, targets)) and device != HOST:
            raise ValueError(f"{trace.name}: out is not aligned to its element size.")
        if not self._is_ready or not all(map(is_aligned, targets)):
            return None
        laid = self._laid(targets)
        launch = launcher(
            trace, [each for each, _ in laid], self.backend, device, self._team, count
        )

        template: list[Any] = []  # the kernel's arguments, with gaps for a call to fill
        gaps: list[tuple[int, int]] = []
        kept = []
        origins = [*trace.arrays, *range(len(self._keys), len(self._keys) + len(targets))]
        for origin, (_, words) in zip(origins, laid, strict=True):
            if isinstance(origin, Input) and origin.captured is not None:
                kept.append(_captured(origin, device))
                template += [kept[-1].address, *words]
                continue
            gaps.append(
                (len(template), origin if isinstance(origin, int) else trace.arguments[origin])
            )
            template += [None, *words]
        template += [self._form(table).shape[0] for table in trace.measured]
        numbers = [(trace.arguments[node], node.dtype.type) for node in trace.numbers]

        def run(passed: list[Any], kept: list[Array] = kept) -> None:
            arguments = template.copy()
            for gap, at in gaps:
                arguments[gap] = passed[at]
            launch(arguments + [kind(passed[at]) for at, kind in numbers])

        return run


def _may_meet(a: Array, b: Array) -> bool:
    (a_low, a_high), (b_low, b_high) = _span(a.form), _span(b.form)
    return b_low - a_high < a.address - b.address < b_high - a_low


_span = functools.lru_cache(maxsize=256)(span)
