"""A call of `soldx.linalg`, as an operation.

PyTorch's compiler traces the public functions and `run`, so they keep to plain Python.
"""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from .._arrays.forms import Shape
from .._call.bind import bind
from .._call.compiling import compiled_call, handle_of, is_compiling
from .._call.operation import RESTORERS, Kind, Parameter, Stored
from .._fuse.trace.tracer import LINALG, holds_tracer, traced
from .._plan.memo import Memo
from . import computations
from .recipes import Array, Recipe
from .sizes.listed import is_listed, run_listed
from .sizes.padded import run_padded

_Function = TypeVar("_Function", bound=Callable[..., Any])
_REMEMBERED = 256  # sets of options, for each function
_HASHABLE = bool, int, float, str, type(None)


class Takes(NamedTuple):
    """What a parameter takes that is no option."""

    axes: int  # of one problem, at most
    is_optional: bool = False


MATRIX, VECTOR, TOLERANCE = Takes(2), Takes(1), Takes(0, is_optional=True)


class _NotGiven:
    def __repr__(self) -> str:
        return "<not given>"


NOT_GIVEN: Any = _NotGiven()  # a default that differs from None


class _Record(NamedTuple):
    describe: Callable[..., Recipe]
    operands: Mapping[str, Takes]
    calls: dict[tuple[Any, ...], "Call"]  # by the options' values and the operands' types


_RECORDS: dict[str, _Record] = {}
_memo: Memo[Any] = Memo(1024)


def internal(
    describe: Callable[..., Recipe], **operands: Takes
) -> Callable[[_Function], _Function]:
    """Like `public`, for a function that only pullbacks call."""

    def register(function: _Function) -> _Function:
        _RECORDS[function.__name__] = _Record(describe, operands, {})
        return function

    return register


def public(describe: Callable[..., Recipe], **operands: Takes) -> Callable[[_Function], _Function]:
    """Makes a function of `soldx.linalg`, which passes its arguments to `run` by their names.

    `describe` takes the same arguments but `check`, with the kind of each array in its place.
    """

    def register(function: _Function) -> _Function:
        function.__module__ = "soldx.linalg"  # pickles name it
        LINALG[function.__name__] = function
        RESTORERS[function.__name__] = functools.partial(_restored, function)
        return internal(describe, **operands)(function)

    return register


class Call(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[str, ...]  # the parameters that its values go to
    options: tuple[tuple[str, Any], ...]

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def parameters(self) -> list[Parameter]:
        takes = _RECORDS[self.name].operands
        tolerances = [(name, takes[name].axes == 0) for name in self.operands]
        return [
            Parameter(name, takes_numbers=is_one, follows=is_one) for name, is_one in tolerances
        ]

    @property
    def memo(self) -> Memo[Any]:
        return _memo

    def stored(self) -> Stored:
        return Stored(self.name, dict(self.options))

    def batch_axes(self, shapes: Sequence[Shape]) -> list[int]:
        takes, pairs = _RECORDS[self.name].operands, zip(self.operands, shapes, strict=True)
        return [max(0, len(shape) - takes[name].axes) for name, shape in pairs]

    def computation(self, kinds: tuple[Kind, ...]) -> computations.RecipeComputation:
        arguments = dict(self.options) | dict(zip(self.operands, kinds, strict=True))
        check = bool(arguments.pop("check"))
        return computations.RecipeComputation(
            _RECORDS[self.name].describe(**arguments), kinds, check
        )

    def inlined(self, values: Sequence[Any]) -> Sequence[Array]:
        return computations.inlined(self, values)


def _hashable(option: Any) -> Any:
    option = option.tolist() if hasattr(option, "tolist") else option
    return (
        tuple([_hashable(x) for x in option])
        if isinstance(option, (list, tuple, range))
        else option
    )


def _split(function: Callable[..., Any], arguments: Mapping[str, Any]) -> tuple[Call, list[Any]]:
    takes, operands, values, options = _RECORDS[function.__name__].operands, [], [], []
    for name, value in arguments.items():
        if value is NOT_GIVEN:
            continue
        if name in takes and (value is not None or not takes[name].is_optional):
            operands.append(name)
            is_mixed = isinstance(value, (list, tuple)) and holds_tracer(value)
            is_ragged = is_mixed and is_listed(function.__name__, arguments[operands[0]])
            values.append(traced(value) if is_mixed and not is_ragged else value)
        else:
            options.append((name, value if type(value) in _HASHABLE else _hashable(value)))
    return Call(function, tuple(operands), tuple(options)), values


def run(function: Callable[..., Any], sizes: Any = None, /, **arguments: Any) -> Any:
    """The list of a public function's results. It always names the same arguments, in one order.

    Its operands come in the order of its recipe's.
    """
    if is_compiling():
        given = {name: value for name, value in arguments.items() if value is not NOT_GIVEN}
        return compiled_call(_HANDLE, (function, sizes), given, {})
    if sizes is not None:
        return run_padded(*_split(function, arguments), sizes)
    _, operands, known = _RECORDS[function.__name__]
    key = arguments.copy()
    for name in operands:
        key[name] = type(key[name])
    try:
        call = known.get(tuple(key.values()))
    except TypeError:  # an option is a list or an array
        call = None
    if call:
        return bind(call, list(map(arguments.get, call.operands)))
    call, values = _split(function, arguments)
    if is_listed(call.name, values[0]):
        return run_listed(call, values)
    # What `_split` converts may differ next time, though it looks the same from here.
    is_as_given = all(value is arguments[name] for name, value in call.options)
    if is_as_given and not any(isinstance(arguments[name], list | tuple) for name in operands):
        if len(known) >= _REMEMBERED:
            known.clear()
        known[tuple(key.values())] = call
    return bind(call, values)


_HANDLE = handle_of(run)


def _restored(function: Callable[..., Any], stored: Mapping[str, Any]) -> tuple[Call, list[Any]]:
    """A stored call may leave arguments to their defaults, and hold some that have no effect."""
    given = {name: p.default for name, p in inspect.signature(function).parameters.items()} | {
        **stored
    }
    wanted = [*inspect.signature(_RECORDS[function.__name__].describe).parameters, "check"]
    return _split(function, {name: given[name] for name in wanted if name in given})
