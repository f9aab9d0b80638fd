"""Answers NumPy's calls on traced values, with the memory that NumPy would give each result."""

import sys
from collections.abc import Mapping, Sequence
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from ..ir import operations, scopes, views
from ..ir.constants import constant
from ..ir.graph import BOOL
from ..ir.ufuncs import TYPES
from . import memory_rules, python_numbers
from .numpy_functions.conversion import scalar_of
from .numpy_functions.registry import converted
from .storage import View, long_axes
from .tracer import (
    FUNCTIONS,
    LINALG,
    MAKE_IT_TRACED,
    SPECIAL,
    NotConcreteError,
    Tracer,
    as_tuple,
    elementwise_result,
    holds_tracer,
    is_in_c_order,
    is_traced,
    new_array,
    node_of,
    operand_of,
    traced,
)

_SCALAR_TYPES = {dtype.type for dtype in TYPES}
_FUNCTION_TYPES = FunctionType, BuiltinFunctionType, np.ufunc, type(np.sum)

_REDUCTIONS: dict[np.ufunc, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.all,
    np.logical_or: np.any,
}
_ACCUMULATIONS: dict[np.ufunc, Any] = {np.add: np.cumsum, np.multiply: np.cumprod}

# Functions that give their arguments one type, and the first position that takes part.
_PROMOTED_FROM: dict[Any, int] = {np.where: 1, np.clip: 0, np.result_type: 0}


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]) -> Any:
    if not (outs := options.pop("out", None)):
        return _ufunc_result(ufunc, method, inputs, options)
    outs = [out if out is None else _updated(out) for out in outs]
    is_elementwise = method == "__call__" and not ufunc.signature
    mask = options.pop("where", True) if is_elementwise else True
    casting = options.get("casting", "same_kind") if method == "__call__" else "no"
    results = as_tuple(_ufunc_result(ufunc, method, inputs, options))
    for out, result in zip(outs, results, strict=True):
        if out is not None:
            _store(result, out, casting, mask, broadcasts=is_elementwise)
    given = [result if out is None else out for out, result in zip(outs, results, strict=True)]
    return tuple(given) if len(given) > 1 else given[0]


def call_function(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    given = [*args, *kwargs.values()]
    if in_linalg := _in_linalg(function):
        return in_linalg(*map(_gathered, args), **{n: _gathered(x) for n, x in kwargs.items()})
    if function in FUNCTIONS and function not in memory_rules.CONVERSIONS:
        options = dict(kwargs)
        out = options.pop("out", None)
        result = _function_result(function, _promotable(function, args), options)
        if out is not None:  # one of another type would change the type that some compute in
            _store(result, out, "no", True, broadcasts=False)
        return result if out is None else out
    if not holds_tracer(given):  # it was only `like=`
        return _made_like(function(*args, **kwargs), given)
    if function in memory_rules.CONVERSIONS:
        return FUNCTIONS[function](*args, **kwargs)
    if function is np.copyto:
        return _copy_to(*args, **kwargs)
    if function.__module__.startswith("numpy.linalg"):
        raise _unsupported_in_linalg(function.__name__)
    raise _unsupported(f"np.{function.__name__}")


def _is_of(module: str, function: Any) -> bool:
    return module in sys.modules and vars(sys.modules[module]).get(function.__name__) is function


def _in_linalg(function: Any) -> Any:
    """Tracing's own comes first, since soldx.linalg may be built on it."""
    is_left = _is_of("numpy.linalg", function) and function not in FUNCTIONS
    return is_left and LINALG.get(function.__name__)


def _in_special(function: Any) -> Any:
    return _is_of("scipy.special", function) and SPECIAL.get(function.__name__)


def _gathered(value: Any) -> Any:
    """A list with traced elements as one array."""
    return traced(value) if holds_tracer(value) else value


def is_answered(value: object) -> bool:
    """Whether `call_intercepted` takes it."""
    if type(value) is type:
        return value in _SCALAR_TYPES
    if type(value) not in _FUNCTION_TYPES:
        return False
    is_listed = type(value) is np.ufunc or value in FUNCTIONS
    return is_listed or bool(_in_linalg(value) or _in_special(value))


def never_dispatches(function: Any) -> bool:
    """Whether only interception can trace it, even on a traced array."""
    is_special = not isinstance(function, np.ufunc) and _in_special(function)
    return bool(is_special) or function in memory_rules.CONVERSIONS


def call_intercepted(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """As if NumPy looked for traced values in every argument, and in lists."""
    options = {name: value for name, value in kwargs.items() if name != "like"}
    if not scopes.is_tracing() or not holds_tracer([*args, *options.values()]):
        return function(*args, **kwargs)
    if isinstance(function, np.ufunc):
        return function(*map(_gathered, args), **kwargs)
    if isinstance(function, type):
        return scalar_of(function, *args, **kwargs)
    if special := _in_special(function):
        return special(*args, **kwargs)
    return call_function(function, args, options if never_dispatches(function) else kwargs)


def _promotable(function: Any, args: Sequence[Any]) -> Sequence[Any]:
    """Among floats, a Python integer that may be no int64 goes as the float that it will become."""
    if (start := _PROMOTED_FROM.get(function)) is None:
        return args
    dtypes = [getattr(value, "dtype", BOOL) for value in args[start:]]
    if not any(isinstance(dtype, np.dtype) and dtype.kind in "fc" for dtype in dtypes):
        return args

    def as_float(value: Any) -> Any:
        is_lost = isinstance(value, Tracer) and value.is_python_number and operand_of(value).is_lost
        return value * 1.0 if is_lost else value

    return [*args[:start], *map(as_float, args[start:])]


def _made_like(made: np.ndarray[Any, Any], given: Sequence[Any]) -> Tracer:
    """np.asarray(c, like=x) is the constant c itself, which no update can reach."""
    array = new_array(constant(made), made.flags.c_contiguous)
    sources = (value for value in given if isinstance(value, np.ndarray))
    array.memory().is_writeable = not any(np.may_share_memory(made, each) for each in sources)
    return array


def _updated(out: Any) -> Tracer:
    if not isinstance(out, Tracer):
        raise NotConcreteError(
            f"a NumPy array cannot be updated by a traced value. {MAKE_IT_TRACED}"
        )
    return out


def _store(result: Tracer, out: Any, casting: Any, mask: Any, broadcasts: bool) -> None:
    view, old = _updated(out).memory(), out.node
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(
            f"a result of {result.dtype} cannot be written in place to an array of {out.dtype}. "
            "Use .astype on one, or write x = x + y."
        )
    if not broadcasts and result.node.shape != old.shape:
        raise ValueError(f"a result of shape {result.shape} cannot be written to {old.shape}.")
    new = views.broadcast(operations.cast(result.node, out.dtype), old.shape)
    if mask is not True:
        if (mask := node_of(mask)).dtype != BOOL:
            raise TypeError(f"where must be of bool, not {mask.dtype}.")
        new = operations.where(views.broadcast(mask, old.shape), new, old)
    view.write(new)


def _copy_to(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    if (node := node_of(src)).is_weak:
        node = operations.promoted([node_of(dst), node])[1]
    _store(Tracer(node), dst, casting, where, broadcasts=True)


def _at(ufunc: np.ufunc, array: Any, key: Any, values: Any) -> None:
    view, part = _updated(array).memory(), array.at[key]
    view.write((part.add(values) if ufunc is np.add else part.combined(ufunc, values)).node)


def _in_loop_types(ufunc: np.ufunc, inputs: Sequence[Any], dtype: Any, casting: Any) -> list[Any]:
    """The inputs in the types that a ufunc computes in, given its `dtype=`."""
    nodes, free = list(map(node_of, inputs)), [None] * ufunc.nout
    kinds = [type(n.dtype.type(0).item()) if n.is_weak else n.dtype for n in nodes]
    fixed: Any = (*[None] * ufunc.nin, *[None if dtype is None else np.dtype(dtype)] * ufunc.nout)
    types = ufunc.resolve_dtypes((*kinds, *free), signature=fixed, casting=casting)
    typed = [converted(node, each) for node, each in zip(map(Tracer, nodes), types, strict=False)]
    for value in typed:
        if value.node.args:
            value.node.is_typed_by_constants = False  # the type is what the user asked for
    return typed


def _ufunc_result(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any]
) -> Any:
    if method == "reduce" and ufunc in _REDUCTIONS:
        # np.sum of a constant comes here if its `where` is traced, so it must not be called again.
        given = {name: x for name, x in options.items() if name != "dtype" or x is not None}
        return _function_result(_REDUCTIONS[ufunc], inputs, {"axis": 0, **given})
    if method == "outer" and not options:
        a, b = (new_array(node_of(value)) for value in inputs)
        return Tracer(ufunc(a[(..., *[None] * b.ndim)], b).node)
    if method == "accumulate" and ufunc in _ACCUMULATIONS and np.ndim(inputs[0]):
        return _function_result(_ACCUMULATIONS[ufunc], inputs, {"axis": 0, **options})
    if method == "at" and ufunc in (np.add, np.multiply, np.maximum, np.minimum):
        return _at(ufunc, *inputs)
    if method == "__call__":
        dtype, special = options.pop("dtype", None), _in_special(ufunc)
        if dtype is not None or special or "casting" in options:
            inputs = _in_loop_types(ufunc, inputs, dtype, options.pop("casting", "same_kind"))
        if special and not options:
            return elementwise_result(special(*inputs).node, inputs)
    if method == "__call__" and ufunc in FUNCTIONS:
        return FUNCTIONS[ufunc](*inputs, **options)
    if method != "__call__" or options or ufunc.signature or ufunc.nout > 1:
        used = f"np.{ufunc.__name__}" + f".{method}" * (method != "__call__")
        raise _unsupported(used + "".join(f" with {name}=" for name in options))
    return elementwise_result(python_numbers.ufunc_of(ufunc, list(map(operand_of, inputs))), inputs)


def _shadow(value: Any) -> Any:
    if not isinstance(value, Tracer):
        return value
    return value.view.shadow if value.view else value.dtype.type(0)


def _viewing(source: Any, result: Tracer, shadow: Any, depends_on_order: bool = False) -> Tracer:
    """The result of a function that may give a view, which gave `shadow` from the source's."""
    if not isinstance(shadow, np.ndarray):
        return Tracer(result.node) if result.view else result
    if isinstance(source, Tracer) and source.view:
        return Tracer(node := result.node, source.view.derived(node, shadow, depends_on_order))
    array = new_array(result.node)
    # A view of a constant cannot pass an update on to it.
    array.memory().is_writeable = isinstance(source, Tracer) and View.allows_writes(shadow)
    return array


def _function_result(function: Any, args: Sequence[Any], options: dict[str, Any]) -> Any:
    """What the function's stand-in gives, in the memory that NumPy would give it."""
    may_view = function in memory_rules.MAY_VIEW | memory_rules.MAY_VIEW_EACH
    if function is np.einsum:
        may_view = len(args) == 2 or (len(args) == 3 and not isinstance(args[0], str))
    if may_view:
        args, options = list(map(_gathered, args)), {n: _gathered(x) for n, x in options.items()}
    result, given = FUNCTIONS[function](*args, **options), [*args, *options.values()]
    first: Any = (
        args[0] if args and not isinstance(args[0], str) else next(filter(is_traced, given), None)
    )
    if may_view:
        shadows = function(*map(_shadow, args), **{n: _shadow(x) for n, x in options.items()})
        if isinstance(result, Tracer):
            is_reshaped = function is np.reshape and (
                long_axes(first.shape) != long_axes(result.shape)
            )
            return _viewing(first, result, shadows, is_reshaped or function is np.ravel)
        sources = args if function in memory_rules.MAY_VIEW_EACH else [first] * len(result)
        return type(result)(map(_viewing, sources, result, shadows))
    if not isinstance(result, Tracer) or (
        result is first and function in memory_rules.MAY_RETURN_ARGUMENT
    ):
        return result
    if not result.ndim and function not in memory_rules.NEVER_SCALAR:
        return Tracer(result.node)
    is_ordered = not any(isinstance(value, str) for value in given) and is_in_c_order(given)
    return new_array(result.node, is_ordered and function in memory_rules.KEEP_C_ORDER)


def _unsupported_in_linalg(name: str) -> TypeError:
    return TypeError(f"np.linalg.{name} cannot be traced, and soldx.linalg has no {name}.")


def _unsupported(call: str) -> TypeError:
    return TypeError(
        f"{call} cannot be traced. Write it with the operations that docs/fusion.md lists: "
        "arithmetic, @, indexing, reductions, np.where, np.stack and soldx.loop."
    )
