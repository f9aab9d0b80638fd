"""Shows a trace the calls that NumPy does not pass on, such as np.array([x, y]) and np.float32(x).

None of NumPy's functions is replaced. While any thread traces, its modules are of a class that sees
who asks for an attribute. A user's code on a tracing thread gets a stand-in, and all other code the
function itself. A variable that `from numpy import array` made cannot see who reads it, so it holds
the stand-in for that time. Without a traced argument, a stand-in only calls its original.
"""

import contextlib
import dis
import functools
import importlib
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..._system.forks import Lock
from ..guards.captures import functions_reached, is_library
from ..guards.stand_in import StandIn
from ..ir import scopes
from . import advice, dispatch
from .numpy_functions.joining import Joiner

Result = TypeVar("Result")

_MODULES = "numpy", "numpy.linalg", "scipy.special"
_ATTRIBUTE_LOADS = "LOAD_ATTR", "LOAD_METHOD"
_CALLS = "CALL", "CALL_KW", "CALL_FUNCTION_EX"
_COMPARISONS = "COMPARE_OP", "IS_OP", "CONTAINS_OP"

_lock = Lock()
_uses: Counter[object] = Counter()  # how many traces need each change that is in place


@functools.lru_cache(1024)
def _loads(code: CodeType, lines: bytes) -> dict[int, tuple[dis.Instruction, bool]]:
    """Each instruction that loads a name, by its offsets, and whether the value is only called.

    It spans its inline cache, where Python 3.12 leaves `f_lasti` once it has specialised a load.
    A call begins in the source where its function does. Equal code may differ in its `lines`.
    """
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]

    def start(step: dis.Instruction) -> Any:
        return step.positions and (step.positions.lineno, step.positions.col_offset)

    # An `assert` calls AssertionError at the place of its comparison.
    asserted = {step.positions for step in steps if step.opname in _COMPARISONS}
    calls = {start(s) for s in steps if s.opname in _CALLS and s.positions not in asserted}
    calls = {place for place in calls if place and None not in place}
    return {
        offset: (step, start(step) in calls and after.opname not in _ATTRIBUTE_LOADS)
        for step, after in itertools.pairwise(steps)
        if step.opname in (*_ATTRIBUTE_LOADS, "LOAD_GLOBAL", "LOAD_DEREF")
        for offset in range(step.offset, after.offset, 2)
    }


def _seen_from(frame: FrameType, value: Any) -> Any:
    """What is not called at once may be compared or used as a dtype, and so must be itself."""
    code = frame.f_code
    step, is_called = _loads(code, code.co_linetable).get(frame.f_lasti, (None, False))
    if step and (value is np.r_ or value is np.c_):
        return Joiner(value)
    if not dispatch.is_answered(value):
        return value
    is_passing = code.co_name != "<module>" and dispatch.never_dispatches(value)
    return _stand_in(value) if is_called or is_passing else value


@functools.cache
def _stand_in(function: Any) -> StandIn:
    return StandIn(function, dispatch.call_intercepted)


class _Watched(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        value = ModuleType.__getattribute__(self, name)
        if scopes.is_tracing() and not is_library(sys._getframe(1).f_globals.get("__name__")):
            return _seen_from(sys._getframe(1), value)
        return value

    def __reduce__(self) -> Any:
        """cloudpickle knows modules by their exact class."""
        return importlib.import_module, (self.__name__,)


class _Change(NamedTuple):
    key: object
    read: Callable[[], Any]
    write: Callable[[Any], None]
    before: Any
    during: Any


def _of_attribute(owner: Any, name: str, before: Any, during: Any) -> _Change:
    read, write = (functools.partial(each, owner, name) for each in (getattr, setattr))
    return _Change((id(owner), name), read, write, before, during)


def _of_variable(home: dict[str, Any] | CellType, name: str, original: Any) -> _Change:
    if isinstance(home, CellType):
        return _of_attribute(home, "cell_contents", original, _stand_in(original))
    read, write = functools.partial(home.get, name), functools.partial(home.__setitem__, name)
    return _Change((id(home), name), read, write, original, _stand_in(original))


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _rebindable(value: Any) -> Any:
    """Its original, or None. Other threads read a variable too, and may need a type or a ufunc."""
    value = value.original if type(value) is StandIn else value
    return value if dispatch.is_answered(value) and type(value) not in (type, np.ufunc) else None


def _variables(function: FunctionType) -> Iterator[tuple[Any, str, Any, bool]]:
    """For each read of a variable to rebind: its home, name and value, and if that is called."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    space, free = function.__globals__, {}
    for name, cell in cells.items():
        with contextlib.suppress(ValueError):  # it is empty
            free[name] = cell.cell_contents
    for code in _codes(function.__code__):
        if not any(map(_rebindable, [*free.values(), *map(space.get, code.co_names)])):
            continue
        loads = _loads(code, code.co_linetable).items()
        for step, is_called in (load for offset, load in loads if offset == load[0].offset):
            name = step.argval
            if step.opname == "LOAD_GLOBAL" and (original := _rebindable(space.get(name))):
                yield space, name, original, is_called
            elif step.opname == "LOAD_DEREF" and (original := _rebindable(free.get(name))):
                yield cells[name], name, original, is_called


def _changes(roots: Any) -> list[_Change]:
    modules = filter(None, map(sys.modules.get, _MODULES))
    changes = [_of_attribute(module, "__class__", ModuleType, _Watched) for module in modules]
    handled = set()
    for function in functions_reached(roots):
        for home, name, value, is_called in _variables(function):
            changes.append(change := _of_variable(home, name, value))
            if not is_called and not dispatch.never_dispatches(value):
                handled.add(change.key)
    return [change for change in changes if change.key not in handled]


@contextlib.contextmanager
def _in_place(changes: list[_Change]) -> Iterator[None]:
    """What someone else assigns meanwhile stays."""
    with _lock:
        for change in changes:
            _uses[change.key] += 1
            if change.read() is change.before:
                change.write(change.during)
    try:
        yield
    finally:
        with _lock:
            for change in changes:
                _uses[change.key] -= 1
                if not _uses[change.key]:
                    del _uses[change.key]
                    if change.read() is change.during:
                        change.write(change.before)


def intercepting(trace: Callable[..., Result]) -> Callable[..., Result]:
    """For a function that traces the code among its arguments."""

    @functools.wraps(trace)
    def traced(*args: Any, **kwargs: Any) -> Result:
        roots = *args, *kwargs.values()
        changes = _changes(roots)
        while True:
            try:
                with _in_place(changes):
                    return trace(*args, **kwargs)
            except Exception as error:
                known, changes = {change.key for change in changes}, _changes(roots)
                # There are new ones if the code has just imported SciPy, or a helper.
                if known.issuperset(change.key for change in changes):
                    if better := advice.for_failure(error):
                        raise better.with_traceback(error.__traceback__) from None
                    raise

    return traced
