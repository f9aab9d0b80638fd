"""`fuse`, and the functions that it makes."""

import functools
import inspect
import sys
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

from .._arrays.forms import HOST, Form
from .._backends import cuda
from .._call.bind import bind
from .._call.compiling import compiled_call, handle_of, is_compiling
from .._call.operation import FINDERS, Options
from .._call.preview import prepared_like, preview
from .._call.runner import target_of
from .._descriptor import Descriptor
from .._errors import suggestion
from .._operators import Block, Operator
from .._plan.launches import Launches
from .._system.forks import Lock
from .arguments import SPECIAL, Arguments
from .ir import scopes
from .operation import FusedCall, Settings, TraceComputation
from .solver import FusedSolver
from .trace.tracer import Tracer
from .version import Version

_OWN_KEYWORDS = ("out", "stream", "backend")
_GATHERING = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD
_BLOCK = Block()  # type: ignore[call-arg]
_QUIET_CHANGES = 7  # of captured values, before a warning


class Fused:
    """A function of one problem, run on a whole batch. Make one with `soldx.fuse`."""

    def __init__(
        self,
        function: Callable[..., Any],
        shared: Iterable[str] = (),
        batch_dims: int = 1,
        team: int | None = None,
        static: Iterable[str] = (),
    ) -> None:
        """`team` forces a candidate plan, for tests and benchmarks."""
        if not callable(function):
            raise TypeError(f"fuse takes a function, not {function!r}. Write fuse(shared=...).")
        if isinstance(batch_dims, bool) or not isinstance(batch_dims, int) or batch_dims < 0:
            raise ValueError(f"batch_dims must be a whole number, not {batch_dims!r}.")
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._name = str(getattr(function, "__name__", "a fused function"))
        shared, static = ((x,) if isinstance(x, str) else tuple(x) for x in (shared, static))
        self._settings = Settings(self._name, shared, batch_dims, team, static)
        self._read_signature()
        self._tracing, self._changes = Lock(), 0
        self._version: Version | None = None
        self._handle = handle_of(self, lambda fused: str(fused._renewed().number), not static)
        _living.add(self)

    def _read_signature(self) -> None:
        signature = inspect.signature(self._function)
        parameters = signature.parameters
        for option in "shared", "static":
            for name in getattr(self._settings, option):
                if name not in parameters:
                    hint = suggestion(name, list(parameters)) if parameters else ""
                    raise ValueError(
                        f"{option} names {name!r}, which {self._name} does not take. {hint}"
                    )
                if parameters[name].kind in _GATHERING:
                    raise ValueError(
                        f"{option} names {parameters[name]}, but it takes single arguments."
                    )
        for name in set(parameters) & set(_OWN_KEYWORDS):
            raise ValueError(f"{name}= belongs to the fused call. Rename it in {self._name}.")
        by_position = [p.name for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._signature = signature
        self._plain = Arguments(tuple(by_position), len(by_position), (None,) * len(by_position))
        self._plain_count = len(parameters) if len(by_position) == len(parameters) else -1

    def _renewed(self) -> Version:
        """For the captured values as they are now, defaults included."""
        with self._tracing:
            old = self._version
            changed = old.guard.changed() if old else None
            if old and changed is None:
                return old
            stale = old.traces if old else []
            self._read_signature()
            self._version = new = Version(self._function, self._settings, self._tracing, {})
            self._changes += bool(stale)
        if stale and self._changes > _QUIET_CHANGES:
            warnings.warn(
                f"{self._name} is compiled again and again, since what it captures keeps changing: "
                f"{changed}. Pass that as an argument, named in fuse(shared=...) if an array.",
                stacklevel=4,
            )
        return new

    def __repr__(self) -> str:
        return f"<fused function {self._name}{self._signature}>"

    def __reduce__(self) -> Any:
        module, name = getattr(self, "__module__", ""), getattr(self, "__qualname__", "")
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is self:
            return name
        _, shared, batch_dims, _, static = self._settings
        again = functools.partial(fuse, shared=shared, static=static, batch_dims=batch_dims)
        return again, (self._function,)

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Arguments, list[Any]]:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self._name}{self._signature}: {error}") from None
        bound.apply_defaults()
        named, count, _ = self._plain
        extra = (f"argument {at}" for at in range(count, len(bound.args)))
        for name in (
            set(named) & set(bound.kwargs) & {*self._settings.shared, *self._settings.static}
        ):
            raise TypeError(f"{self._name}: {name} is shared or static, and names two arguments.")
        names = (*named, *extra, *bound.kwargs)
        arguments = Arguments(names, len(bound.args), (None,) * len(names))
        return arguments, [*bound.args, *bound.kwargs.values()]

    def __call__(
        self,
        /,
        *args: Any,
        out: Any = None,
        stream: Any = None,
        backend: str | None = None,
        **kwargs: Any,
    ) -> Any:
        """Runs the function on every problem of a batch.

        out: an earlier result to write into, so that nothing is allocated.
        stream: the CUDA stream; by default the current one.
        backend: 'cuda', 'cpu' or 'emulate'; by default SOLDX_BACKEND, else the GPU if there is one.
        """
        if is_compiling():
            options = {"out": out, "stream": stream, "backend": backend}
            return compiled_call(self._handle, args, kwargs, options)
        operation, values = self._operation(args, kwargs)
        if scopes.is_tracing():
            return Tracer._record(operation, values, Options(out))
        return bind(operation, values, Options(out, False, stream, backend))

    def _operation(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[FusedCall, Sequence[Any]]:
        version, arguments = self._version, self._plain
        if version is None or version.guard.changed() is not None:
            version, arguments = self._renewed(), self._plain
        if kwargs or len(args) != self._plain_count:
            arguments, args = self._bind(args, kwargs)
        if self._settings.static or [x for x in args if isinstance(x, SPECIAL)]:
            arguments, args = arguments.parted(self._name, args, self._settings.static)
        return version.operation(arguments), args

    def plan(self, /, *args: Any, **kwargs: Any) -> Launches:
        """The launches for arguments like these, on the current GPU or else on an H100.

        It is for printing: its text and fields may change in any release.
        """
        place = ("cuda", cuda.current_device()) if cuda.is_available() else ("emulate", HOST)
        return preview(*self._operation(args, kwargs), target_of(*place))

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The CUDA C++ of each kernel on an H100, for arguments like these. It needs no GPU.

        It is for reading: its parameters and launch shape may change in any release.
        """
        launches = preview(*self._operation(args, kwargs), target_of("emulate", HOST))
        return "\n".join(dict.fromkeys(launch.kernel.source for launch in launches))

    def as_solver(
        self, /, *args: Any, execution: Operator | Descriptor = _BLOCK, **kwargs: Any
    ) -> FusedSolver:
        """The function as device code for your own kernel, for arguments like these.

        They are those of a call, batch axes and all. Only their shapes and types count.
        execution: Thread(), or Block() with any of BlockDim, BatchesPerBlock and SM.

        >>> import numpy as np
        >>> from soldx import Thread
        >>> dot = fuse(lambda x, y: x @ y)
        >>> solver = dot.as_solver(np.ones((1, 3)), np.ones((1, 3)), execution=Thread())
        >>> solver.signature
        'execute(const double* x_in, const double* y_in, double* out0, void* work)'
        """
        prepared = prepared_like(*self._operation(args, kwargs))
        assert isinstance(prepared.computation, TraceComputation)
        lengths = [key.shape[:1] if isinstance(key, Form) else () for key in prepared.keys]
        return FusedSolver(prepared.computation.trace, lengths, execution)


_living: "weakref.WeakSet[Fused]" = weakref.WeakSet()


def _find(stored: Mapping[str, Any]) -> Iterator[FusedCall]:
    """The ways in which the functions of a name have been called, and the plainest way."""
    for fused in [each for each in list(_living) if each._name == stored["name"]]:
        version = fused._renewed()
        yield from (*version.operations, version.operation(fused._plain))


FINDERS["fused"] = _find


@overload
def fuse(
    function: Callable[..., Any],
    /,
    *,
    shared: Iterable[str] = (),
    static: Iterable[str] = (),
    batch_dims: int = 1,
) -> Fused: ...
@overload
def fuse(
    *, shared: Iterable[str] = (), static: Iterable[str] = (), batch_dims: int = 1
) -> Callable[[Callable[..., Any]], Fused]: ...
def fuse(
    function: Callable[..., Any] | None = None,
    /,
    *,
    shared: Iterable[str] = (),
    static: Iterable[str] = (),
    batch_dims: int = 1,
) -> Any:
    """Turns NumPy code for one problem into one kernel for a whole batch.

    shared: the names of arguments that have no batch axes.
    static: the names of arguments that are hashable Python values. Each value has its own trace.
    batch_dims: how many leading axes of the other arrays are the batch.

    >>> import numpy as np
    >>> @fuse
    ... def project(a, x):
    ...     return a @ x / (x @ x)
    >>> project(np.ones((1000, 2, 4)), np.ones((1000, 4))).shape
    (1000, 2)
    """
    if function is None:
        return functools.partial(fuse, shared=shared, static=static, batch_dims=batch_dims)
    return Fused(function, shared, batch_dims, static=static)


fuse.__module__ = "soldx"  # pickles name it, and so load all that tracing needs
