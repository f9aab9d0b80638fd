"""A fused function as it is for as long as the values that it captures stay the same."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .._arrays import trees
from .._arrays.forms import describe
from .._call.operation import ArrayKind
from .._system.forks import Lock
from .arguments import Arguments
from .guards.captures import guard_of
from .operation import FusedCall, Settings
from .trace.recording import Kind, StaticKind, Trace, trace
from .trace.tracer import is_traced, traced

_REMEMBERED = 256  # sets of static arguments
_numbers = itertools.count()

_Traces = dict[tuple[Any, ...], list[Trace]]


class Version:
    """The traces, and the calls prepared from them. It is current while `guard` sees no change.

    A lazy call keeps the version that it was made with, and a worker is sent its traces. So both
    compute with the values of the time of the call.
    """

    def __init__(
        self, function: Callable[..., Any], settings: Settings, lock: Lock, traces: _Traces
    ) -> None:
        self._function, self._settings, self._tracing = function, settings, lock
        self._traces, self.number = traces, next(_numbers)
        self._operations: dict[Arguments, FusedCall] = {}
        self._static: list[Any] = []  # a static function or object captures values, too
        self.guard = guard_of(function)

    def __reduce__(self) -> Any:
        with self._tracing:
            return _received, (self._settings, {k: v.copy() for k, v in self._traces.items()})

    @property
    def traces(self) -> list[Trace]:
        return [each for known in self._traces.values() for each in known]

    @property
    def operations(self) -> list[FusedCall]:
        return list(self._operations.values())

    def operation(self, arguments: Arguments) -> FusedCall:
        if not (found := self._operations.get(arguments)):
            if len(self._operations) >= _REMEMBERED:
                self._operations.clear()
            found = self._operations[arguments] = FusedCall(self, self._settings, arguments)
        return found

    def inlined(self, arguments: Arguments, values: Sequence[Any]) -> Any:
        """Within another fused function, every argument is one problem's, and is left unchanged."""
        given = [traced(value) if describe(value) else _own(value) for value in values]
        args, kwargs = arguments.arranged(arguments.joined(given))
        returned = self._function(*args, **kwargs)
        return trees.rebuilt(returned, map(_own, trees.leaves(returned)))

    def trace(self, arguments: Arguments, kinds: tuple[Kind, ...]) -> Trace:
        """One trace serves shared arrays of any length, unless it came to depend on theirs."""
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
            if not isinstance(kind, StaticKind)
        )
        with self._tracing:
            known = self._traces.setdefault((arguments, general), [])
            for found in known:
                if found.fixed_lengths.items() <= lengths.items():
                    return found
            is_current = self.guard.changed() is None
            labels = [leaf.label for leaf in arguments.leaves]
            known.append(trace(self._function, labels, kinds, arguments.arranged))
            self._static += [kind.value for kind in kinds if isinstance(kind, StaticKind)]
            if is_current:  # what the function itself has just changed, such as a cache, is no news
                self.guard = guard_of(self._function, self._static)
            return known[-1]


def _own(value: Any) -> Any:
    return value.copy() if is_traced(value) else value


def _received(settings: Settings, traces: _Traces) -> Version:
    def untraceable(*args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"{settings.name}: a chunk lacks the shape or dtype that its array states.")

    return Version(untraceable, settings, Lock(), traces)
