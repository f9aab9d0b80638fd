"""What is the same for all calls of an operation on arrays of the same forms."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import _backends
from .._arrays import overlap
from .._arrays.forms import HOST, Array, Form, is_aligned, lies_by_rows, place
from .._arrays.layout import element_strides
from .._backends import cuda
from .._errors import listed
from .._plan.launches import Launches, Place, Target
from .operation import Operation, Output, signature
from .runner import Runner, target_of

_REMEMBERED = 16  # forms of `out`

_form_of = operator.attrgetter("form")

Key = Form | type  # an array's form, or a number's type


class ApartError(ValueError):
    """A call's arrays are not all in one place."""


class Way(NamedTuple):
    """What is the same for all results of given forms. Indices count through values and results."""

    # Pairs that must not overlap, each with the distances between addresses at which they might.
    apart: tuple[tuple[int, int, float, float], ...]
    scattered: tuple[int, ...]  # results that are separate arrays, which must not overlap
    runner: Runner | None  # None if the kernels cannot use the arrays where they lie


def prepared_for(*key: Any) -> "Prepared":
    """Takes an operation, the backend that was requested or None, and each value's `Key`."""
    memo = key[0].memo
    found: Prepared = memo.get(key) or memo.keep(key, Prepared(key[0], key[1], key[2:]))
    return found


class Prepared:
    def __init__(self, operation: Operation, backend: str | None, keys: Sequence[Key]) -> None:
        self.operation, self.keys = operation, tuple(keys)
        self._forms = {at: key for at, key in enumerate(keys) if isinstance(key, Form)}
        tables = [at for at, form in self._forms.items() if form.reach != "direct"]
        self.device = self._common_device()
        self.computation, self.batch_axes, self.batch = signature(operation, keys, tables)
        self.backend = _backends.resolve(backend, self.device != HOST)
        self.new_forms = [self._new_form(output) for output in self.computation.outputs]
        self.replacing = [
            (position, output.replaces)
            for position, output in enumerate(self.computation.outputs)
            if output.replaces is not None
        ]
        self._ways: dict[tuple[Any, ...], Way] = {}
        self._to_new_results: Way | None = None
        self.shortcuts: dict[str, Any] = {}  # the call's own, for each library

    def _common_device(self) -> int:
        name, parameters = self.operation.name, self.operation.parameters
        if not (devices := {form.device for form in self._forms.values()}):
            raise TypeError(f"{name} needs at least one array, which says where it runs.")
        if len(devices) > 1:
            each = (
                f"{parameters[at].name} is on {place(f.device)}" for at, f in self._forms.items()
            )
            raise ApartError(f"{name}: {listed(each, 'and')}. Move them to one place.")
        return devices.pop()

    def _new_form(self, output: Output) -> Form:
        model = None if output.lies_like is None else self._forms[output.lies_like]
        by_columns = bool(
            model and min(model.shape[-2:]) > 1 and not lies_by_rows(model.shape, model.strides)
        )
        shape = output.whole_shape(self.keys, self.batch)
        strides = (step * output.dtype.itemsize for step in element_strides(shape, by_columns))
        return Form(shape, tuple(strides), output.dtype, self.device, 0)

    def launches(
        self, target: Target, forms: Sequence[Form] | None = None, in_place: int = 0
    ) -> Launches:
        """To results of these forms, by default new ones. `in_place` has a bit for each result
        that is the very array which it replaces."""
        places = [Place(at, k) if isinstance(k, Form) else None for at, k in enumerate(self.keys)]
        forms = self.new_forms if forms is None else forms
        places += [Place(at, form) for at, form in enumerate(forms, len(self.keys))]
        for position, origin in self.replacing:
            if in_place >> position & 1:
                places[len(self.keys) + position] = places[origin]
        if not any(math.prod(form.shape) for form in forms):
            return Launches(())
        return Launches(tuple(self.computation.launches(places, self.batch, target)))

    def to_new_results(self) -> Way:
        if not self._to_new_results:
            self._to_new_results = Way((), (), self._runner(self.new_forms, 0))
        return self._to_new_results

    def to_given_results(self, inputs: Sequence[Array], results: Sequence[Array]) -> Way:
        """Refuses results that cannot be written to."""
        in_place = 0
        for position, origin in self.replacing:
            result, source = results[position], inputs[origin]
            if result.address == source.address and result.form == source.form:
                in_place |= 1 << position
        key: Any = in_place, *map(_form_of, results)
        if not (way := self._ways.get(key)):
            if len(self._ways) >= _REMEMBERED:
                self._ways.clear()
            way = self._ways[key] = self._way(key[1:], in_place)
        arrays = *inputs, *results
        for i, j, least, most in way.apart:
            a, b = arrays[i], arrays[j]
            if least < a.address - b.address < most and overlap.overlap(a, b):
                first, second = self._title(i, in_place), self._title(j, in_place)
                raise ValueError(f"{self.operation.name}: {second} overlaps {first} in memory.")
        for i in way.scattered:
            if overlap.members_overlap(arrays[i]):
                title = self._title(i, in_place)
                raise ValueError(f"{self.operation.name}: problems of {title} overlap in memory.")
        return way

    def _title(self, index: int, in_place: int) -> str:
        """The caller's word for a value or a result."""
        if (position := index - len(self.keys)) >= 0:
            output = self.computation.outputs[position]
            if output.replaces is None or not in_place >> position & 1:
                return f"out{output.name}"
            index = output.replaces
        return self.operation.parameters[index].name

    def _way(self, results: Sequence[Form], in_place: int) -> Way:
        first = len(self.keys)
        for at, (form, wanted) in enumerate(zip(results, self.new_forms, strict=True), first):
            _check_room(f"{self.operation.name}: {self._title(at, in_place)}", form, wanted)
        forms = self._forms | dict(enumerate(results, first))
        for position, origin in self.replacing:
            if in_place >> position & 1:
                del forms[origin]
        apart = tuple(
            (i, j, *overlap.distances(forms[i], forms[j]))
            for i, j in itertools.combinations(forms, 2)
            if j >= first
        )
        scattered = tuple(at for at, form in enumerate(results, first) if form.reach != "direct")
        return Way(apart, scattered, self._runner(results, in_place))

    def _runner(self, results: Sequence[Form], in_place: int) -> Runner | None:
        is_usable = all(
            is_aligned(f) and f.dtype.isnative for f in (*self._forms.values(), *results)
        )
        if self.device == HOST and (self.backend == "cuda" or not is_usable):
            return None
        if not is_usable:
            raise ValueError(
                f"{self.operation.name}: an array is not aligned to its element size. Copy it."
            )
        target = target_of(self.backend, self.device)
        return Runner(self.launches(target, results, in_place), self.device)

    @property
    def device_of_copies(self) -> int:
        """Where arrays go that the kernels cannot use where they lie."""
        return cuda.current_device() if self.backend == "cuda" else HOST


def _check_room(start: str, form: Form, wanted: Form) -> None:
    """Refuses an array that a result cannot be written to. `start` begins the message."""
    if form.dtype != wanted.dtype:
        raise TypeError(f"{start} must be {wanted.dtype}, but it is {form.dtype}.")
    if form.shape != wanted.shape:
        raise ValueError(
            f"{start} must have shape {wanted.shape} to hold the result, but it has {form.shape}. "
            "A result is never broadcast."
        )
    if form.device != wanted.device:
        raise ValueError(f"{start} is on {place(form.device)}, not on {place(wanted.device)}.")
    if overlap.overlaps_itself(form):
        raise ValueError(f"{start} is broadcast or overlaps itself, so it cannot be written to.")
    if not form.writable:
        raise ValueError(f"{start} is read-only. (All JAX arrays are immutable.)")
