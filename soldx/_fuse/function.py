"""`fuse`, and the functions that it makes."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, overload

import numpy as np

from .. import _interop
from .._call import structure
from .._call.arrays import HOST, describe
from .._call.venue import venue
from .._errors import suggestion
from .._forks import Lock
from . import arguments, scopes
from .arguments import Key
from .call import Prepared
from .launch import plan_of
from .placement import packed_strides
from .source import fused_source
from .tracer import is_traced, traced
from .tracing import ArrayKind, Kind, StaticKind, Trace, trace

_REMEMBERED = 256  # sets of array forms, for each function
_PLAIN = frozenset((int, float, bool, complex, str, type(None)))
_OWN_KEYWORDS = ("out", "stream", "backend")

_Names = tuple[tuple[str, ...], int]  # of a call's arguments, and how many go by position


class Fused:
    """A function of one problem, run on a whole batch as one kernel. Make one with `soldx.fuse`."""

    def __init__(
        self,
        function: Callable[..., Any],
        shared: Iterable[str] = (),
        batch_dims: int = 1,
        problem_axes: Sequence[int] | None = None,
        team: int | None = None,
    ) -> None:
        """`problem_axes` counts the trailing axes of each argument, in place of `batch_dims`.
        `team` forces a candidate plan, for tests and benchmarks."""
        if not callable(function):
            raise TypeError(f"fuse takes a function, not {function!r}. Write fuse(shared=...).")
        if isinstance(batch_dims, bool) or not isinstance(batch_dims, int) or batch_dims < 0:
            raise ValueError(f"batch_dims must be a whole number, not {batch_dims!r}.")
        functools.update_wrapper(self, function, updated=())
        self._function, self._signature = function, inspect.signature(function)
        self._name = str(getattr(function, "__name__", "a fused function"))
        self._shared = (shared,) if isinstance(shared, str) else tuple(shared)
        self._batch_dims, self._problem_axes, self._team = batch_dims, problem_axes, team
        parameters = self._signature.parameters
        for name in self._shared:
            if name not in parameters:
                hint = suggestion(name, list(parameters)) if parameters else ""
                raise ValueError(f"shared names {name!r}, which {self._name} does not take. {hint}")
        for name in set(parameters) & set(_OWN_KEYWORDS):
            raise ValueError(f"{name}= belongs to the fused call. Rename it in {self._name}.")
        by_position = [p.name for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._plain: _Names = tuple(by_position), len(by_position)
        self._plain_count = len(parameters) if len(by_position) == len(parameters) else -1
        self._traces: dict[tuple[_Names, tuple[Kind, ...]], list[Trace]] = {}
        self._tracing = Lock()
        self._prepared = functools.lru_cache(_REMEMBERED)(self._prepare)

    def __repr__(self) -> str:
        return f"<fused function {self._name}{self._signature}>"

    def __reduce__(self) -> Any:
        module, name = getattr(self, "__module__", ""), getattr(self, "__qualname__", "")
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is self:
            return name
        return _unpickle, (self._function, self._shared, self._batch_dims, self._problem_axes)

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[_Names, list[Any]]:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._name}{self._signature}: {error}") from None
        bound.apply_defaults()
        named, count = self._plain
        extra = (f"arg{at}" for at in range(count, len(bound.args)))
        names = (*named, *extra, *bound.kwargs)
        return (names, len(bound.args)), [*bound.args, *bound.kwargs.values()]

    def __call__(
        self,
        *args: Any,
        out: Any = None,
        stream: Any = None,
        backend: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """Runs the function on every problem of a batch, in one launch.

        out: an earlier result to write into, so that nothing is allocated.
        stream: the CUDA stream; by default the current one.
        backend: 'cuda', 'cpu' or 'emulate'; by default SOLDX_BACKEND, else the GPU if there is one.
        """
        if kwargs or len(args) != self._plain_count:
            return self._call(*self._bind(args, kwargs), out=out, stream=stream, backend=backend)
        return self._call(self._plain, args, out, stream, backend)

    def _call(
        self,
        names: _Names,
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

    def _described(self, names: _Names, values: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        values = [
            value if describe(value) else arguments.normalised(f"{self._name}: {name}", value)
            for name, value in zip(names[0], values, strict=True)
        ]
        return values, list(map(describe, values))

    def _inlined(self, names: _Names, values: Sequence[Any], out: Any) -> Any:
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
        self, names: _Names, values: Sequence[Any], out: Any, stream: Any, backend: str | None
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

    def _trace(self, names: _Names, kinds: tuple[Kind, ...]) -> Trace:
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
            known.append(trace(self._function, names[0], kinds, names[1]))
            return known[-1]

    def _prepare(self, names: _Names, backend: str, *keys: Key) -> Prepared:
        batch = arguments.infer(self._name, names[0], keys, self._batch_axes)
        again = functools.partial(self._outputs, names, backend)
        return Prepared(self._trace(names, batch.kinds), keys, batch, backend, self._team, again)

    def _outputs(self, names: _Names, backend: str, values: list[Any]) -> list[Any]:
        arrays = list(map(describe, values))
        keys = (a.form if a else _key(v) for a, v in zip(arrays, values, strict=True))
        return self._prepared(names, backend, *keys).outputs(values, arrays, None)

    def _prepared_for(self, args: Sequence[Any], kwargs: dict[str, Any], backend: str) -> Prepared:
        """As if the arrays were on the host, wherever they are."""
        names, values = self._bind(args, kwargs)
        values = [_stand_in(value) for value in values]
        values, arrays = self._described(names, values)
        keys = (
            a.form._replace(device=HOST) if a else _key(v)
            for a, v in zip(arrays, values, strict=True)
        )
        return self._prepared(names, backend, *keys)

    def source(self, *args: Any, **kwargs: Any) -> str:
        """The kernel's CUDA C++ on an H100, for arguments like these. It needs no GPU.

        It is for reading: its parameters and launch shape may change in any release.
        """
        prepared = self._prepared_for(args, kwargs, "emulate")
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


def _call_native(function: Fused, names: _Names, *values: Any, **keywords: Any) -> Any:
    return function._call(names, values, **keywords)


def _unpickle(
    function: Callable[..., Any], shared: Any, batch_dims: int, problem_axes: Any
) -> Fused:
    """Stored pickles name this function: it must keep its place and its arguments."""
    return Fused(function, shared, batch_dims, problem_axes)


@overload
def fuse(
    function: Callable[..., Any], /, *, shared: Iterable[str] = (), batch_dims: int = 1
) -> Fused: ...
@overload
def fuse(
    *, shared: Iterable[str] = (), batch_dims: int = 1
) -> Callable[[Callable[..., Any]], Fused]: ...
def fuse(
    function: Callable[..., Any] | None = None,
    /,
    *,
    shared: Iterable[str] = (),
    batch_dims: int = 1,
) -> Any:
    """Turns NumPy code for one problem into one kernel for a whole batch.

    shared: the names of arguments that have no batch axes.
    batch_dims: how many leading axes of the other arrays are the batch.

    >>> import numpy as np
    >>> @fuse
    ... def project(a, x):
    ...     return a @ x / (x @ x)
    >>> project(np.ones((1000, 2, 4)), np.ones((1000, 4))).shape
    (1000, 2)
    """
    if function is None:
        return functools.partial(fuse, shared=shared, batch_dims=batch_dims)
    return Fused(function, shared, batch_dims)
