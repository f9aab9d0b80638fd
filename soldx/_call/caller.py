"""The batched call of one spec. All checks come before anything is written."""

import functools
import itertools
import math
import operator
from collections import namedtuple
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .. import _interop
from .._backends import cuda
from .._codegen.batched import Access
from .._errors import listed
from .._plan.model import Plan
from .._routines import ROUTINES
from .._spec import Spec
from . import overlap, pieces, plain, shapes, tape, values
from .arrays import HOST, Array, Form, as_struct, describe, empty, is_aligned
from .launcher import launcher
from .pointers import Pointers, as_array, for_one_call
from .venue import venue

_REMEMBERED = 256  # sets of array forms, for each descriptor

_form_of = operator.attrgetter("form")

_Runner = Callable[[Sequence[Array], tuple[Any, ...]], None]  # takes arrays and run-time values
_AtAddresses = Callable[[list[Any]], None]  # takes the arrays' addresses, and then the values


@functools.cache
def result_type(fields: tuple[str, ...]) -> Any:
    class Result(namedtuple("Result", fields)):  # type: ignore[misc]
        __slots__ = ()

        def __reduce__(self) -> tuple[Any, ...]:
            return _make_result, (fields, tuple(self))

    return Result


def _make_result(fields: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return result_type(fields)._make(values)


def result_maker(spec: Spec) -> Callable[[Iterable[Any]], Any]:
    """Makes a result from the arguments that are written. Its other fields are None."""
    make: Callable[[Iterable[Any]], Any] = result_type(spec.result_fields)._make
    written = [argument.name for argument in spec.arguments if argument.is_written]
    if len(written) == len(spec.result_fields):
        return make
    pick = operator.itemgetter(
        *(written.index(n) if n in written else -1 for n in spec.result_fields)
    )
    return lambda results: make(pick([*results, None]))


def _array(name: str, value: Any, stream: Any = None) -> Array:
    if array := describe(value):
        return array
    plain.check(name, value)
    if _interop.is_foreign(value):  # an input would have taken the call elsewhere
        raise TypeError(f"out.{name} must be of the inputs' kind, but it is another library's")
    if isinstance(value, list | tuple) and not (value and describe(value[0]) is None):
        return as_array(for_one_call(value, stream))
    if isinstance(value, Pointers):
        return as_array(value)
    if isinstance(value, list | tuple | np.generic | int | float | complex):
        copy = np.array(value)
        copy.flags.writeable = False  # writing to it would not reach the caller
        return _array(name, copy)
    raise TypeError(
        f"{name} must be a NumPy or CuPy array, one of PyTorch, JAX, Dask or DLPack, a list of "
        f"arrays, or soldx.Pointers, but it is a {type(value).__module__}.{type(value).__name__}"
    )


@dataclass(frozen=True)
class _Prepared:
    """What is the same for all calls whose arrays have the same forms.

    Indices count through a call's inputs and then its targets.
    """

    # Pairs that must not overlap, each with the distances between addresses at which they might.
    apart: tuple[tuple[int, int, float, float], ...]
    scattered: tuple[int, ...]  # targets given as Pointers, whose problems must not overlap
    run: _Runner
    at_addresses: _AtAddresses | None = None  # the same, if it is one launch


class Caller:
    """`forced` replaces the planner's choice, for tests and for the tuner."""

    def __init__(self, spec: Spec, forced: Plan | None = None) -> None:
        self._spec, self._forced = spec, forced
        self._inputs = tuple(a.name for a in spec.arguments if a.is_read)
        self._outputs = tuple(a.name for a in spec.arguments if a.is_written)
        self._values = tuple(value.name for value in spec.routine.values)
        self._make_result = result_maker(spec)
        self._left_out = tuple(a.name for a in spec.every_argument if not a.use)
        # For each output, the index of the input that it replaces, if any.
        self._origins = [
            self._inputs.index(n) if n in self._inputs else None for n in self._outputs
        ]
        self._replacing = [
            (i, origin) for i, origin in enumerate(self._origins) if origin is not None
        ]
        self._shapes = functools.lru_cache(_REMEMBERED)(functools.partial(shapes.infer, spec))
        self._batch_axes = functools.partial(shapes.batch_axes, spec)
        self._prepared = functools.lru_cache(_REMEMBERED)(self._prepare)

    def __call__(
        self,
        positional: Sequence[Any],
        named: Mapping[str, Any],
        overwrite: bool = False,
        out: Sequence[Any] | None = None,
        stream: Any = None,
        backend: str | None = None,
    ) -> Any:
        given = positional
        if named or len(positional) != len(self._inputs):
            given = self._bind(positional, named)
        inputs: list[Any] = list(map(describe, given))
        if None in inputs or named:
            for value in (*given, *named.values()):
                if record := getattr(value, "_record_routine", None):  # it is being traced
                    results = record(self._spec, given, named, out)
                    return self._make_result(results)
            if None in inputs and any(map(_interop.is_foreign, given)):
                return self._call_foreign(given, named, overwrite, out, stream, backend)
            inputs = [_array(name, x, stream) for name, x in zip(self._inputs, given, strict=True)]
        numbers = values.checked(self._spec, named, inputs) if self._values else ()
        device = inputs[0].form.device
        backend, context = venue(backend, device, stream)
        if context:
            with context:
                return self._call(given, inputs, numbers, overwrite, out, backend)
        return self._call(given, inputs, numbers, overwrite, out, backend)

    def _call_foreign(
        self,
        given: Sequence[Any],
        named: Mapping[str, Any],
        overwrite: bool,
        out: Sequence[Any] | None,
        stream: Any,
        backend: str | None,
    ) -> Any:
        keywords = {"overwrite": overwrite, "out": out, "stream": stream, "backend": backend}
        if named:
            keywords |= {name: named[name] for name in self._values if name in named}
        return _interop.call(
            self._call_native,
            given,
            keywords,
            name=self._spec.routine.name,
            identity=self,
            batch_axes=self._batch_axes,
            overwritten=[origin for _, origin in self._replacing] if overwrite else (),
        )

    def _call_native(
        self, *inputs: Any, overwrite: bool, out: Any, stream: Any, backend: Any, **named: Any
    ) -> Any:
        return self(inputs, named, overwrite, out, stream, backend)

    def __reduce__(self) -> tuple[Any, ...]:
        """For Dask's workers, which run the same release. It is not for storing."""
        state = {field.name: getattr(self._spec, field.name) for field in fields(self._spec)}
        return _shared_caller, (*(state | {"routine": self._spec.routine.name}).items(),)

    def _bind(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        parameters = [*self._inputs, *(f"{name}=" for name in self._values)]
        usage = f"{self._spec.routine.name}({', '.join(parameters)})"
        if len(positional) > len(self._inputs):
            raise TypeError(
                f"{usage} takes {len(self._inputs)} array(s), but got {len(positional)}"
            )
        rest = self._inputs[len(positional) :]
        for name, value in named.items():
            if name in self._left_out:
                if value is not None:
                    raise TypeError(f"{usage} got {name}, which its Job or Vectors leaves out")
            elif name not in rest and name not in self._values:
                problem = "two values for" if name in self._inputs else "an unexpected argument"
                raise TypeError(f"{usage} got {problem} {name!r}")
        if missing := [name for name in rest if name not in named]:
            raise TypeError(f"{usage} is missing {listed(missing, 'and')}")
        return [*positional, *(named[name] for name in rest)]

    def _call(
        self,
        given: Sequence[Any],
        inputs: list[Array],
        numbers: tuple[Any, ...],
        overwrite: bool,
        out: Sequence[Any] | None,
        backend: str,
    ) -> Any:
        if out is None:
            results, targets = self._new_results(given, inputs, overwrite)
        else:
            results, targets = self._given_results(out, inputs, overwrite)
        arrays = inputs + targets
        in_place = 0  # a bit for each output
        for position, origin in self._replacing:
            target, source = targets[position], inputs[origin]
            if target.address == source.address and target.form == source.form:
                in_place |= 1 << position
        prepared = self._prepared(in_place, backend, *map(_form_of, arrays))
        for i, j, least, most in prepared.apart:
            a, b = arrays[i], arrays[j]
            if least < a.address - b.address < most and overlap.overlap(a, b):
                names = [*self._inputs, *(f"the result {name}" for name in self._outputs)]
                raise ValueError(
                    f"{self._spec.routine.name}: {names[j]} overlaps {names[i]} in memory."
                )
        for i in prepared.scattered:
            if overlap.members_overlap(arrays[i]):
                name = self._outputs[i - len(inputs)]
                raise ValueError(
                    f"{self._spec.routine.name}: problems of {name} overlap in memory."
                )
        prepared.run(arrays, numbers)
        if (launches := tape.current.get()) is not None and prepared.at_addresses:
            passed = [*(array.value for array in arrays), *numbers]
            launches.append(tape.Launch(prepared.at_addresses, passed))
        return self._make_result(results)

    def _new_results(
        self, given: Sequence[Any], inputs: list[Array], overwrite: bool
    ) -> tuple[list[Any], list[Array]]:
        found = self._shapes(tuple([array.form for array in inputs]))
        results, targets = [], []
        for name, origin in zip(self._outputs, self._origins, strict=True):
            if overwrite and origin is not None:
                results.append(given[origin])
                targets.append(inputs[origin])
            else:
                results.append(empty(*found.results[name], found.device))
                targets.append(_array(name, results[-1]))
        return results, targets

    def _given_results(
        self, out: Sequence[Any], inputs: list[Array], overwrite: bool
    ) -> tuple[list[Any], list[Array]]:
        names = self._spec.result_fields
        if not isinstance(out, (tuple, list)) or len(out) != len(names):
            came = f"{len(out)} item(s)" if isinstance(out, tuple | list) else type(out).__name__
            fields = ", ".join(names)
            raise TypeError(f"out must be an earlier result, the tuple ({fields}), but got {came}")
        results = self._in_use(out) if self._left_out else list(out)
        targets: list[Any] = list(map(describe, results))
        if None in targets:
            targets = list(map(_array, self._outputs, results))
        if overwrite:
            for position, origin in self._replacing:
                target, source = targets[position], inputs[origin]
                if target[1:] != source[1:] and not _same_members(target, source):
                    name = self._outputs[position]
                    raise ValueError(
                        f"overwrite=True writes to {name}, but out.{name} is another array"
                    )
                targets[position] = source
        return results, targets

    def _in_use(self, result: Sequence[Any]) -> list[Any]:
        found = []
        for name, item in zip(self._spec.result_fields, result, strict=True):
            if name not in self._left_out:
                found.append(item)
            elif item is not None:
                raise TypeError(f"out.{name} must be None, since Job or Vectors leaves it out")
        return found

    def _prepare(self, in_place_bits: int, backend: str, *forms: Form) -> _Prepared:
        spec, first_target = self._spec, len(self._inputs)
        in_place = [bool(in_place_bits >> position & 1) for position in range(len(self._outputs))]
        found = self._shapes(forms[:first_target])
        written = [argument for argument in spec.arguments if argument.is_written]
        for argument, form, same in zip(written, forms[first_target:], in_place, strict=True):
            name = argument.name if same else f"out.{argument.name}"
            shapes.check_target(spec, found, argument, form, name)

        replaced = {origin for origin, same in zip(self._origins, in_place, strict=True) if same}
        distinct = [i for i in range(len(forms)) if i not in replaced]
        apart = tuple(
            (i, j, *overlap.distances(forms[i], forms[j]))
            for i, j in itertools.combinations(distinct, 2)
            if j >= first_target
        )
        scattered = tuple(i for i in range(first_target, len(forms)) if forms[i].reach != "direct")
        if found.device != HOST and not all(map(is_aligned, forms)):
            raise ValueError(
                f"{spec.routine.name}: an array is not aligned to its element size. Copy it."
            )
        if found.device == HOST and (backend == "cuda" or not all(map(is_aligned, forms))):
            return _Prepared(
                apart, scattered, functools.partial(self._run_on_copies, found, backend)
            )
        return _Prepared(apart, scattered, *self._runners(forms, found, replaced, backend))

    def _runners(
        self, forms: tuple[Form, ...], found: shapes.Shapes, replaced: set[int | None], backend: str
    ) -> tuple[_Runner, _AtAddresses | None]:
        accesses, parameters = [], []
        for argument in self._spec.arguments:
            indices = []
            if argument.is_read and (index := self._inputs.index(argument.name)) not in replaced:
                indices.append(index)
            if argument.is_written:
                indices.append(len(self._inputs) + self._outputs.index(argument.name))
            laid = [shapes.lay(argument, forms[index], found) for index in indices]
            accesses.append(Access(*(layout for layout, _ in reversed(laid))))
            parameters += [(index, words) for index, (_, words) in zip(indices, laid, strict=True)]
        if (count := math.prod(found.batch)) == 0:
            return lambda arrays, numbers: None, None
        ready = launcher(self._spec, tuple(accesses), backend, found.device, self._forced, count)
        launch = ready.for_batch(count)

        def at_addresses(given: list[Any]) -> None:
            laid = [as_struct(given[i], *words) if words else given[i] for i, words in parameters]
            launch(laid + given[len(forms) :])

        def strided(arrays: Sequence[Array], numbers: tuple[Any, ...]) -> None:
            at_addresses([*[array.address for array in arrays], *numbers])

        indices = [index for index, _ in parameters]
        # CuPy passes one of its arrays in a fraction of the time that an int takes.
        passed = operator.attrgetter("address" if found.device == HOST else "value")

        def packed(arrays: Sequence[Array], numbers: tuple[Any, ...]) -> None:
            launch([*[passed(arrays[i]) for i in indices], *numbers])

        return strided if any(words for _, words in parameters) else packed, at_addresses

    def _run_on_copies(
        self, found: shapes.Shapes, backend: str, arrays: Sequence[Array], numbers: tuple[Any, ...]
    ) -> None:
        device = cuda.current_device() if backend == "cuda" else HOST
        inputs, targets = arrays[: len(self._inputs)], arrays[len(self._inputs) :]
        named = dict(zip(self._values, numbers, strict=True))
        counts = [
            len(array.form.shape) - found.axes[name]
            for name, array in zip(self._inputs, inputs, strict=True)
        ]

        def solve(copies: list[Any]) -> list[Any]:
            return self._in_use(self(copies, named, backend=backend))

        pieces.run_on_copies(solve, inputs, counts, targets, found.batch, device)


@functools.lru_cache(_REMEMBERED)
def _shared_caller(*state: tuple[str, Any]) -> Caller:
    """Every task of a worker gets the same one, and with it what earlier calls prepared."""
    given = dict(state)
    given["routine"] = ROUTINES[given["routine"]]
    return Caller(Spec(**given))


def _same_members(a: Array, b: Array) -> bool:
    """Whether two batches of separate arrays hold the very same ones."""
    return "direct" not in (a.form.reach, b.form.reach) and (
        len(a.value) == len(b.value) and all(x is y for x, y in zip(a.value, b.value, strict=True))
    )
