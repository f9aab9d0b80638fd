"""A fused call, prepared for arrays of given forms. All checks come before anything is written."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._backends import cuda
from .._call import overlap, pieces, shapes, structure, tape
from .._call.arrays import HOST, Array, Form, describe, empty, is_aligned
from . import device_copies, failures
from .arguments import Batch, Key
from .graph import Input
from .launch import launcher, plan_of
from .layout import Layout, lay
from .placement import packed_strides
from .tracing import Trace

_REMEMBERED = 16  # forms of `out`

# Takes the call's arguments and then its results: arrays as a kernel takes them, and numbers.
_Runner = Callable[[list[Any]], None]


class _Targets(NamedTuple):
    """What is the same for all results of given forms."""

    # Pairs of a call's arrays that must not overlap, and the distances at which they might.
    apart: list[tuple[int, int, float, float]]
    run: _Runner | None  # None if the kernel cannot use the arrays where they lie


def _array(value: Any) -> Array:
    array = describe(value)
    assert array is not None
    return array


def _note(run: _Runner, passed: list[Any]) -> None:
    if (launches := tape.current.get()) is not None:
        launches.append(tape.Launch(run, passed))


class Prepared:
    """`again` gives the `outputs` of the same call on other values."""

    def __init__(
        self,
        trace: Trace,
        keys: Sequence[Key],
        batch: Batch,
        backend: str,
        team: int | None,
        again: Callable[[list[Any]], list[Any]],
    ) -> None:
        self.trace, self._keys, self._batch = trace, keys, batch
        self._backend, self._team, self._again = backend, team, again
        self._results = [((*batch.shape, *node.shape), node.dtype) for node in trace.outputs]
        self._rebuild = structure.builder(trace.returned)
        self._outline = structure.outline(trace.returned)
        self._targets = functools.lru_cache(_REMEMBERED)(self._prepare)
        self._is_away = batch.device == HOST and backend == "cuda"
        plan_of(trace, backend, cuda.current_device() if self._is_away else batch.device, team)
        self._to_new_results: _Runner | None = None  # on a GPU, where they always lie alike

    def __call__(self, values: Sequence[Any], inputs: Sequence[Array | None], out: Any) -> Any:
        if not (risks := self.trace.risks):
            return self._rebuild(self.outputs(values, inputs, out))
        if self._backend == "cuda" and cuda.is_capturing():
            raise RuntimeError(
                f"{self.trace.name} cannot be captured in a graph: it must wait to learn whether "
                f"{risks[0].reason}. Return a signed or floating result, which can show that."
            )
        *results, failed = self.outputs(values, inputs, out)
        failures.raise_if_any(self.trace.name, risks, failed)
        return self._rebuild(results)

    def outputs(self, values: Sequence[Any], inputs: Sequence[Array | None], out: Any) -> list[Any]:
        device = self._batch.device
        if out is None:
            results = [empty(shape, dtype, False, device) for shape, dtype in self._results]
            if self._to_new_results:
                self._to_new_results(passed := [*values, *results])
                _note(self._to_new_results, passed)
                return results
        else:
            results = self._given(out)
        targets: list[Any] = list(map(describe, results))
        if None in targets:
            raise TypeError(f"{self.trace.name}: out must hold arrays of the inputs' kind.")
        apart, run = self._targets(*[target.form for target in targets])
        arrays: list[Any] = [*inputs, *targets]
        for i, j, least, most in apart:
            a, b = arrays[i], arrays[j]
            if least < a.address - b.address < most and overlap.overlap(a, b):
                raise ValueError(f"{self._title(j)} overlaps an input or another result in memory.")
        if not run:
            self._run_on_copies(values, targets)
            return results
        passed = [*values, *results]
        if device == HOST:
            run([a.address if a else x for a, x in zip(arrays, passed, strict=True)])
        else:
            run(passed)
            if out is None:
                self._to_new_results = run
        _note(run, passed)
        return results

    def _given(self, out: Any) -> list[Any]:
        if structure.outline(out) != self._outline:
            raise TypeError(f"{self.trace.name}: out must be an earlier result: {self._outline}.")
        own = self._results[-1:] if self.trace.risks else []
        return structure.leaves(out) + [empty(*each, False, self._batch.device) for each in own]

    def _title(self, position: int) -> str:
        """Of a result, whose position counts on from the arguments."""
        index = f"[{position - len(self._keys)}]" * (self._outline != "array")
        return f"{self.trace.name}: out{index}"

    def _prepare(self, *targets: Form) -> _Targets:
        forms = {at: key for at, key in enumerate(self._keys) if isinstance(key, Form)}
        device, apart = self._batch.device, list[tuple[int, int, float, float]]()
        for at, (form, (shape, dtype)) in enumerate(
            zip(targets, self._results, strict=True), len(self._keys)
        ):
            if form.dtype != dtype:
                raise TypeError(f"{self._title(at)} must be {dtype}, but it is {form.dtype}.")
            shapes.check_room(self._title(at), form, shape, device)
            apart += [(i, at, *overlap.distances(other, form)) for i, other in forms.items()]
            forms[at] = form
        is_usable = all(is_aligned(form) and form.dtype.isnative for form in forms.values())
        if device != HOST and not is_usable:
            raise ValueError(
                f"{self.trace.name}: an array is not aligned to its element size. Copy it."
            )
        if not math.prod(self._batch.shape):
            return _Targets([], lambda passed: None)
        return _Targets(apart, self._runner(targets) if is_usable and not self._is_away else None)

    def _run_on_copies(self, values: Sequence[Any], targets: list[Array]) -> None:
        positions, counts = list(self._batch.axes), list(self._batch.axes.values())
        arrays = (values[at] for at in positions)
        native = [_array(a.astype(a.dtype.newbyteorder("="), copy=False)) for a in arrays]
        device = cuda.current_device() if self._backend == "cuda" else HOST

        def compute(copies: list[Any]) -> list[Any]:
            given = dict(enumerate(values)) | dict(zip(positions, copies, strict=True))
            return self._again(list(given.values()))

        pieces.run_on_copies(compute, native, counts, targets, self._batch.shape, device)

    def _captured(self, node: Input) -> Array:
        if (device := self._batch.device) == HOST:
            return _array(node.captured)
        return _array(device_copies.copy_of(self.trace, node, device))

    def _form(self, node: Input) -> Form:
        if node.captured is not None:
            return self._captured(node).form
        form = self._keys[self.trace.arguments[node]]
        assert isinstance(form, Form)
        return form

    def _laid(self, targets: Sequence[Form]) -> list[tuple[Layout, list[Any]]]:
        trace, batch = self.trace, self._batch.shape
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

    def _runner(self, targets: Sequence[Form]) -> _Runner:
        trace, batch, laid = self.trace, self._batch, self._laid(targets)
        layouts, count = [layout for layout, _ in laid], math.prod(batch.shape)
        launch = launcher(trace, layouts, self._backend, batch.device, self._team, count)

        template: list[Any] = []  # the kernel's arguments, with gaps for a call to fill
        gaps: list[tuple[int, int]] = []
        origins = [*trace.arrays, *range(len(self._keys), len(self._keys) + len(targets))]
        for origin, (_, words) in zip(origins, laid, strict=True):
            if isinstance(origin, int) or origin.captured is None:
                gaps.append(
                    (len(template), origin if isinstance(origin, int) else trace.arguments[origin])
                )
                template += [None, *words]
            else:
                template += [self._captured(origin).address, *words]
        template += [self._form(table).shape[0] for table in trace.measured]
        numbers = [(trace.arguments[node], node.dtype.type) for node in trace.numbers]

        def run(passed: list[Any]) -> None:
            arguments = template.copy()
            for gap, at in gaps:
                arguments[gap] = passed[at]
            for at, kind in numbers:
                try:
                    arguments.append(kind(passed[at]))
                except OverflowError:
                    raise OverflowError(
                        f"{trace.name}: the argument {passed[at]} does not fit in int64. Pass it "
                        "as a float or an np.uint64."
                    ) from None
            if trace.on_devices:
                device_copies.keep_if_captured(trace)
            launch(arguments)

        return run
