"""Finds all that a function may read besides its arguments, and sets a guard on it.

A path such as `settings["model"].scale` is followed exactly. The value at its end may be used in
any way, so it is watched whole: every item, and every attribute that any of the code names. The
functions met on the way are searched likewise. To watch too much costs only a needless trace.
"""

import array
import collections
import contextvars
import functools
import importlib.util
import inspect
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np

from .bytecode import Item, reads_of
from .guard import Guard


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their code is not searched, since it reads nothing of the user's that it is not given.
_LIBRARIES = sys.stdlib_module_names | _words(
    "soldx numpy scipy cupy torch jax jaxlib dask numba pandas xarray sympy matplotlib pydantic"
)
_NUMBERS = bool, int, float, complex, np.number, np.bool_
_ATOMS = *_NUMBERS, str, bytes, range, type(None), np.dtype, np.ufunc
_MAPPINGS = dict, MappingProxyType, collections.ChainMap, collections.UserDict, type(os.environ)
_COLLECTIONS = list, set, bytearray, array.array, collections.deque, collections.UserList
_METADATA = _words("shape dtype ndim size itemsize")
_WRITERS = _words("append appendleft extend insert add")
# With one of these, code can take attributes that it never names.
_REFLECTION = _words(
    "getattr hasattr vars dir globals eval __dict__ __getattribute__ asdict astuple attrgetter "
    "model_dump"
)
_CONSTRUCTORS = _words("__init__ __new__ __post_init__")
_IRRELEVANT = _words(
    "__repr__ __str__ __eq__ __hash__ __setattr__ __delattr__ __getstate__ __setstate__ "
    "__reduce__ __del__ __replace__ __annotate_func__"
)
_ABSENT = object()


def is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _is_users(value: object) -> bool:
    return isinstance(value, FunctionType) and not is_library(value.__globals__.get("__name__"))


def _is_array(value: object) -> bool:
    kind = type(value)
    return isinstance(value, np.ndarray) or (
        hasattr(kind, "__array__") and is_library(kind.__module__)
    )


def _own_attributes(value: object) -> Any:
    if isinstance(value, threading.local):
        return vars(value)
    try:
        return object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}


def _classes(value: object) -> Sequence[type]:
    return value.__mro__ if isinstance(value, type) else type(value).__mro__


def _pairs(mapping: Any) -> tuple[Any, ...]:
    return *mapping, *mapping.values()


class _Search:
    def __init__(self) -> None:
        self.guard = Guard()
        self.functions: list[FunctionType] = []  # the user's
        self._pending: list[Callable[[], None]] = []
        self._done: dict[tuple[Any, ...], Any] = {}  # it keeps alive all whose `id` is in a key
        self._objects: list[tuple[Any, str]] = []  # whose attributes are watched by name
        self._names: set[str] = set()
        self._is_reflective = False

    def run(self) -> Guard:
        while self._pending:
            while self._pending:
                self._pending.pop()()
            for owner, label in self._objects:
                self._named_attributes(owner, label)
        return self.guard

    def _later(self, step: Callable[..., None], label: str, *values: Any) -> None:
        """Once for these values, and with no recursion, however deep the objects nest."""
        if (key := (step, *map(id, values))) not in self._done:
            self._done[key] = values
            self._pending.append(functools.partial(step, label, *values))

    def _read(self, label: str, read: Callable[..., Any], owner: Any, *rest: Any) -> Any:
        if (key := (read, id(owner), *rest)) not in self._done:
            self._done[key] = owner, self.guard.watch(label, read, owner, *rest)
        return self._done[key][1]

    def use(self, label: str, values: Iterable[Any]) -> None:
        """The code may do anything with them."""
        for value in values:
            if not isinstance(value, _ATOMS) and value is not _ABSENT:
                self._later(self._whole, label, value)

    def _whole(self, label: str, value: Any) -> None:
        if isinstance(value, FunctionType):
            self._later(self.function, label, value, _ABSENT)
            self._defaults(value)
        elif isinstance(value, MethodType):
            self._method(label, value.__func__, value.__self__)
            return
        elif isinstance(value, BuiltinMethodType | MethodWrapperType):
            if not (isinstance(value.__self__, _COLLECTIONS) and value.__name__ in _WRITERS):
                self.use(label, [value.__self__])
            return
        elif isinstance(value, functools.partial | functools.partialmethod):
            self.use(label, [value.func, value.args, value.keywords])
        elif isinstance(value, staticmethod | classmethod):
            self.use(label, [value.__func__])
        elif isinstance(value, property):
            self.use(label, [value.fget])
        elif isinstance(value, functools.cached_property):
            self.use(label, [value.func])
        elif isinstance(value, contextvars.ContextVar):
            self.use(label, [self._read(label, contextvars.ContextVar.get, value, _ABSENT)])
        elif isinstance(value, tuple | frozenset):
            self.use(label, value)
        elif isinstance(value, _MAPPINGS):
            self.use(label, self._read(label, _pairs, value) or ())
        elif isinstance(value, _COLLECTIONS):
            self.use(label, self._read(label, tuple, value) or ())
        elif _is_array(value):
            self.guard.watch_elements(label, value)
            return
        self._object(label, value)

    def _object(self, label: str, value: Any) -> None:
        own = _own_attributes(value)
        if "__wrapped__" in own:  # as by a fused function, or a decorator
            self.use(label, [own["__wrapped__"], own.get("registry")])  # that of singledispatch
        elif callable(value) and not isinstance(value, type | FunctionType):
            self._method(label, type(value).__call__, value)
        if isinstance(value, ModuleType | type):
            home = value.__name__ if isinstance(value, ModuleType) else value.__module__
            if is_library(home) and not (home == "types" and isinstance(value, type)):
                return
        elif type(value) in (dict, list, tuple) or type(value).__module__.startswith("soldx."):
            return
        self._objects.append((value, label))
        skipped = _IRRELEVANT if isinstance(value, type) else _IRRELEVANT | _CONSTRUCTORS
        for kind in _classes(value):
            for name, member in () if is_library(kind.__module__) else vars(kind).items():
                if name.startswith("__") and name not in skipped:
                    self.use(label, [member] * isinstance(member, FunctionType | staticmethod))

    def _named_attributes(self, owner: Any, label: str) -> None:
        own = _own_attributes(owner)
        kinds = [kind for kind in _classes(owner) if kind is not object]
        names = {name for space in (own, *map(vars, kinds)) for name in space}
        if self._is_reflective and not isinstance(owner, FunctionType):
            self._read(label, tuple, own)
            names = {name for name in names if not str(name).startswith("__")}
        else:
            names &= self._names - {"__dict__", "__class__", "__globals__"}
        for name in names:
            self.use(f"{label}.{name}", [self._attribute(f"{label}.{name}", owner, name)])
            hidden = [vars(kind).get(name) for kind in kinds][1:]  # which `super` finds
            self.use(label, filter(_is_users, hidden))

    def _attribute(self, label: str, owner: Any, name: str) -> Any:
        """A property is searched and not run, so it gives None."""
        found = inspect.getattr_static(owner, name, _ABSENT)
        getter = getattr(type(found), "__get__", None)
        if isinstance(found, property):
            self._method(label, found.fget, owner)
            return None
        if isinstance(getter, FunctionType):
            self.use(label, [found, owner])
            self._read(label, operator.contains, _own_attributes(owner), name)
            return None
        if found is _ABSENT:  # it may come from `__getattr__`
            self.use(label, [owner])
        return self._read(label, getattr, owner, name, _ABSENT)

    def _method(self, label: str, function: Any, owner: Any) -> None:
        if _is_users(function) and function.__code__.co_argcount:
            self._later(self.function, label, function, owner)
            self._defaults(function)
            self._later(self._object, label, function)
            return
        self.use(label, [function, owner])
        if not type(owner).__module__.startswith("soldx."):
            for name, value in list(_own_attributes(owner).items()):  # a library may read any
                if isinstance(value, (*_NUMBERS, np.ndarray)) or _is_users(value):
                    self.use(label, [self._read(label, getattr, owner, name, _ABSENT)])

    def _defaults(self, function: FunctionType) -> None:
        if _is_users(function):
            values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
            self.use(f"a default of {function.__name__}", values)

    def function(self, label: str, function: FunctionType, first: Any) -> None:
        """`first` is its first argument, if that is known."""
        code, name = function.__code__, function.__name__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if not _is_users(function):
            return
        self.functions.append(function)
        self._read(f"the code of {name}", getattr, function, "__code__")
        if function.__defaults__:
            self._read(f"a default of {name}", getattr, function, "__defaults__")
        if function.__kwdefaults__:
            self._read(f"a default of {name}", lambda f: _pairs(f.__kwdefaults__), function)
        reads, space = reads_of(code), function.__globals__
        for variable, is_global, steps in reads.paths:
            if is_global:
                value = self._global(space, variable)
            elif variable in cells:
                value = self._read(variable, getattr, cells[variable], "cell_contents")
            else:
                value = first
            self._follow(variable, value, steps)
        variables = {path.variable for path in reads.paths}
        self._names |= reads.attributes
        self._is_reflective |= reads.matches_classes or bool(
            _REFLECTION & (variables | reads.attributes)
        )
        if "super" in variables:
            self.use("self", [first])
        if variables & {"globals", "eval"}:
            for word in reads.attributes & space.keys():
                self.use(word, [self._global(space, word)])
        for module in reads.imports:
            if module[0] != "." or space.get("__package__"):
                module = importlib.util.resolve_name(module, space.get("__package__"))
                self.use(module, map(sys.modules.get, (module, module.partition(".")[0])))

    def _global(self, space: dict[str, Any], name: str) -> Any:
        """A builtin gives a bool, and is watched for a global that would hide it."""
        return self._read(
            name, operator.getitem if name in space else operator.contains, space, name
        )

    def _follow(self, label: str, value: Any, steps: Sequence[str | Item]) -> None:
        for step in steps:
            if value is _ABSENT or isinstance(value, _ATOMS):
                return
            if isinstance(step, Item):
                if type(value) not in (dict, list, tuple) or not isinstance(step.key, int | str):
                    break
                label = f"{label}[{step.key!r}]"
                if (item := self._read(label, operator.getitem, value, step.key)) is None:
                    break
                value = item
            elif _is_array(value):
                if step not in _METADATA:
                    break
                value = self._read(label := f"{label}.{step}", getattr, value, step)
            elif isinstance(value, ModuleType) and is_library(value.__name__):
                module, value, label = value, vars(value).get(step), f"{label}.{step}"
                if not callable(value) and not isinstance(value, ModuleType | type(None)):
                    self._read(label, getattr, module, step)
            else:
                value = self._attribute(label := f"{label}.{step}", value, step)
        self.use(label, [value])


def functions_reached(values: Iterable[Any]) -> list[FunctionType]:
    """The user's functions that code may call, given these values."""
    search = _Search()
    search.use("", values)
    search.run()
    return search.functions


def guard_of(function: Callable[..., Any], static: Iterable[Any] = ()) -> Guard:
    """It holds for as long as a trace of `function` does, with these static arguments."""
    search = _Search()
    search.use("a static argument", static)
    if _is_users(function):  # its defaults are passed as arguments, so their contents may change
        assert isinstance(function, FunctionType)
        search.function(function.__name__, function, _ABSENT)
        search.use(function.__name__, [vars(function).get("__wrapped__")])
    else:
        search.use(str(getattr(function, "__name__", "self")), [function])
    return search.run()
