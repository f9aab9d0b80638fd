"""A fused function as it is for as long as the values that it captures stay the same."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .. import _interop
from .._call import structure
from .._call.arrays import HOST, describe
from .._call.venue import venue
from .._forks import Lock
from . import arguments, scopes
from .arguments import Key
from .call import Prepared
from .captures import guard_of
from .launch import plan_of
from .placement import packed_strides
from .source import fused_source
from .tracer import is_traced, traced
from .tracing import ArrayKind, Kind, StaticKind, Trace, trace

_REMEMBERED = 256  # sets of array forms
_PLAIN = frozenset((int, float, bool, complex, str, type(None)))

Names = tuple[tuple[str, ...], int]  # of a call's arguments, and how many go by position
_Traces = dict[tuple[Names, tuple[Kind, ...]], list[Trace]]


class Options(NamedTuple):
    name: str
    shared: tuple[str, ...]
    batch_dims: int
    problem_axes: Sequence[int] | None
    team: int | None


class Version:
    """The traces, and the calls prepared from them. It is current while `guard` sees no change.

    A lazy call keeps the version that it was made with, and a worker is sent its traces. So both
    compute with the values of the time of the call.
    """

    def __init__(
        self, function: Callable[..., Any], options: Options, lock: Lock, traces: _Traces
    ) -> None:
        self._function, self._options, self._tracing, self._traces = function, options, lock, traces
        self._name, self._shared, self._batch_dims, self._problem_axes, self._team = options
        self._prepared = functools.lru_cache(_REMEMBERED)(self._prepare)
        self.guard = guard_of(function)

    def __reduce__(self) -> Any:
        with self._tracing:
            return _received, (self._options, {k: v.copy() for k, v in self._traces.items()})

    @property
    def traces(self) -> list[Trace]:
        return [each for known in self._traces.values() for each in known]

    def call(
        self,
        names: Names,
        values: Sequence[Any],
        out: Any = None,
        stream: Any = None,
        backend: str | None = None,
    ) -> Any:
        arrays: list[Any] = list(map(describe, values))
        if self._problem_axes is None and scopes.is_tracing():
            return self._inlined(names, values, out)
        if None in arrays and not _PLAIN.issuperset(
            [type(value) for array, value in zip(arrays, values, strict=True) if not array]
        ):
            if any(map(is_traced, values)):
                return self._inlined(names, values, out)
            if any(map(_interop.is_foreign, values)):
                return self._call_foreign(names, values, out, stream, backend)
            values, arrays = self._described(names, values)
        device, keys = HOST, list[Key]()
        for array, value in zip(arrays, values, strict=True):
            if array:
                keys.append(form := array.form)
                device = form.device
            else:
                keys.append(_key(value))
        backend, context = venue(backend, device, stream)
        if context:
            with context:
                return self._prepared(names, backend, *keys)(values, arrays, out)
        return self._prepared(names, backend, *keys)(values, arrays, out)

    def _described(self, names: Names, values: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        values = [
            value if describe(value) else arguments.normalised(f"{self._name}: {name}", value)
            for name, value in zip(names[0], values, strict=True)
        ]
        return values, list(map(describe, values))

    def _inlined(self, names: Names, values: Sequence[Any], out: Any) -> Any:
        """Within another fused function, every argument is one problem's, and is left unchanged."""
        if out is not None:
            raise TypeError("out= has no meaning in a fused function. Use the result.")
        given = [traced(value) if describe(value) else _own(value) for value in values]
        count = names[1]
        returned = self._function(
            *given[:count], **dict(zip(names[0][count:], given[count:], strict=True))
        )
        return structure.rebuilt(returned, map(_own, structure.leaves(returned)))

    def _call_foreign(
        self, names: Names, values: Sequence[Any], out: Any, stream: Any, backend: str | None
    ) -> Any:
        def batch_axes(shapes: Sequence[tuple[int, ...]]) -> list[int]:
            each = enumerate(zip(names[0], shapes, strict=True))
            return [self._batch_axes(at, name, len(shape)) or 0 for at, (name, shape) in each]

        keywords = {"out": out, "stream": stream, "backend": backend}
        native = functools.partial(_call_native, self, names)
        return _interop.call(
            native, values, keywords, name=self._name, batch_axes=batch_axes, identity=(self, names)
        )

    def _batch_axes(self, position: int, name: str, ndim: int) -> int | None:
        if name in self._shared:
            return None
        count = self._batch_dims if ndim else 0
        if self._problem_axes is not None:
            count = ndim - self._problem_axes[position]
        if not 0 <= count <= ndim:
            raise ValueError(
                f"{self._name}: {name} has {ndim} axes, which is too few for the batch. Name it in "
                "fuse(shared=...) if it has no batch axes."
            )
        return count

    def _trace(self, names: Names, kinds: tuple[Kind, ...]) -> Trace:
        lengths = {
            at: kind.shape[0]
            for at, kind in enumerate(kinds)
            if isinstance(kind, ArrayKind) and kind.is_shared and kind.shape
        }
        general = tuple(
            kind._replace(shape=(-1, *kind.shape[1:]))
            if isinstance(kind, ArrayKind) and at in lengths
            else kind
            for at, kind in enumerate(kinds)
        )
        with self._tracing:
            known = self._traces.setdefault((names, general), [])
            for found in known:
                if found.fixed_lengths.items() <= lengths.items():
                    return found
            is_current = self.guard.changed() is None
            known.append(trace(self._function, names[0], kinds, names[1]))
            if is_current:  # what the function itself has just changed, such as a cache, is no news
                self.guard = guard_of(self._function)
            return known[-1]

    def _prepare(self, names: Names, backend: str, *keys: Key) -> Prepared:
        batch = arguments.infer(self._name, names[0], keys, self._batch_axes)
        again = functools.partial(self._outputs, names, backend)
        return Prepared(self._trace(names, batch.kinds), keys, batch, backend, self._team, again)

    def _outputs(self, names: Names, backend: str, values: list[Any]) -> list[Any]:
        arrays = list(map(describe, values))
        keys = (a.form if a else _key(v) for a, v in zip(arrays, values, strict=True))
        return self._prepared(names, backend, *keys).outputs(values, arrays, None)

    def source(self, names: Names, values: Sequence[Any]) -> str:
        """As if the arrays were on the host, wherever they are."""
        values, arrays = self._described(names, list(map(_stand_in, values)))
        keys = (
            a.form._replace(device=HOST) if a else _key(v)
            for a, v in zip(arrays, values, strict=True)
        )
        prepared = self._prepared(names, "emulate", *keys)
        plan = plan_of(prepared.trace, "emulate", HOST, self._team)
        return fused_source(prepared.trace, plan, prepared.layouts())


def _own(value: Any) -> Any:
    return value.copy() if is_traced(value) else value


def _stand_in(value: Any) -> Any:
    """For another library's array, a packed NumPy one of which nothing may be read."""
    if not _interop.is_foreign(value):
        return value
    one = np.empty((), str(value.dtype).removeprefix("torch."))
    strides = [step * one.itemsize for step in packed_strides(tuple(value.shape))]
    return np.lib.stride_tricks.as_strided(one, value.shape, strides)


def _key(value: Any) -> Key:
    return StaticKind(value) if arguments.is_static(value) else type(value)


def _call_native(version: Version, names: Names, *values: Any, **keywords: Any) -> Any:
    return version.call(names, values, **keywords)


def _received(options: Options, traces: _Traces) -> Version:
    def untraceable(*args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"{options.name}: a chunk lacks the shape or dtype that its array states.")

    return Version(untraceable, options, Lock(), traces)
