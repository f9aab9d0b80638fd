"""What a fused function is called with: a stand-in for a NumPy array that records what is done."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, cast

import numpy as np

from .._spec import Spec
from . import indexing, operations, routines, scopes
from .constants import constant, supported
from .graph import DType, Input, Node, Shape
from .watched_shape import WatchedShape

# NumPy's functions, and what stands in for each. numpy_functions/ fills it.
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}

_REDUCTIONS: dict[np.ufunc, Any] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
}
_METHODS = """
    all any argmax argmin argsort clip conj conjugate cumsum diagonal dot max mean min prod ravel
    round squeeze std sum swapaxes take trace var
"""


def is_traced(value: object) -> bool:
    return isinstance(value, Tracer)


def _holds_tracer(value: Any) -> bool:
    return is_traced(value) or (isinstance(value, list | tuple) and any(map(_holds_tracer, value)))


def node_of(value: Any) -> Node:
    if isinstance(value, Tracer):
        return value.node
    if _holds_tracer(value):
        return node_of(FUNCTIONS[np.stack](value))
    if not isinstance(
        value, np.ndarray | np.generic | int | float | complex | list | tuple | range
    ):
        raise TypeError(
            f"a {type(value).__module__}.{type(value).__name__} cannot be used in a fused "
            "function. Pass an array as an argument, or capture a NumPy array as a constant."
        )
    return constant(value)


def traced(value: Any) -> "Tracer":
    return value if isinstance(value, Tracer) else Tracer(node_of(value))


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., "Tracer"]:
    """Unlike a ufunc, an operator on Python numbers gives a Python number."""

    def method(*operands: Any) -> "Tracer":
        nodes = list(map(node_of, operands[::-1] if reflected else operands))
        return Tracer(operations.apply(ufunc, *nodes, is_weak=all(n.is_weak for n in nodes)))

    return method


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., "Tracer"], Callable[..., "Tracer"]]:
    return _operator(ufunc), _operator(ufunc, reflected=True)


def _refusal(message: str) -> Callable[..., NoReturn]:
    def method(*args: object, **kwargs: object) -> NoReturn:
        raise TypeError(message)

    return method


def _key(key: Any) -> list[Any]:
    items = key if isinstance(key, tuple) else (key,)
    for item in items:
        if isinstance(item, slice) and _holds_tracer([item.start, item.stop, item.step]):
            raise TypeError(
                "a slice must have constant bounds. Write x[start + np.arange(length)], or "
                "soldx.take(x, indices, valid) if the length varies."
            )
    return [node_of(item) if _holds_tracer(item) else item for item in items]


class Tracer:
    """One problem's value inside a fused function. It is immutable, and holds no data."""

    def __init__(self, node: Node) -> None:
        self._node = node

    @property
    def node(self) -> Node:
        return scopes.visible(self._node)

    @property
    def table(self) -> Node:
        """The node, to be used only through traced indices on its first axis."""
        return scopes.visible(self._node)

    @property
    def shape(self) -> Shape:
        return self._node.shape

    @property
    def dtype(self) -> DType:
        return self._node.dtype

    @property
    def ndim(self) -> int:
        return self._node.ndim

    @property
    def size(self) -> int:
        return self.node.size

    @property
    def T(self) -> Any:
        return np.transpose(self)

    @property
    def mT(self) -> Any:
        return np.swapaxes(self, -1, -2)

    @property
    def real(self) -> Any:
        return np.real(self)

    @property
    def imag(self) -> Any:
        return np.imag(self)

    @property
    def at(self) -> "_At":
        """`x.at[index].set(values)` and `.add(values)` give a changed copy."""
        return _At(self, [])

    def astype(self, dtype: Any, copy: bool = True) -> "Tracer":
        node = operations.elementwise("cast", supported(dtype), self.node)
        node.is_typed_by_constants = False  # the type is what the user asked for
        return Tracer(node) if node.dtype != self.dtype or self.node.is_weak else self

    def reshape(self, *shape: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Any:
        return np.ravel(self)

    def copy(self) -> "Tracer":
        return self

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS.split():
            return lambda *args, **kwargs: getattr(np, name)(self, *args, **kwargs)
        raise AttributeError(
            f"a traced value has no .{name}. docs/fusion.md lists what a fused function can do."
        )

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{list(self._node.shape)}>"

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a traced scalar has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tracer"]:
        return (self[at] for at in range(len(self)))

    def __getitem__(self, key: Any) -> "Tracer":
        items = _key(key)
        first, *rest = items or [None]
        is_lookup = isinstance(first, Node) and self.ndim > 0
        if is_lookup and all(i is None or i is ... or isinstance(i, slice) for i in rest):
            rows = indexing.gather(self.table, [indexing.as_index(first)])
            return Tracer(indexing.index(rows, [slice(None)] * first.ndim + rest))
        return Tracer(indexing.index(self.node, items))

    def __matmul__(self, other: Any) -> "Tracer":
        return Tracer(operations.matmul(self.node, node_of(other)))

    def __rmatmul__(self, other: Any) -> "Tracer":
        return traced(other) @ self

    def __divmod__(self, other: Any) -> tuple["Tracer", "Tracer"]:
        return self // other, self % other

    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__ = _operators(np.remainder)
    __pow__, __rpow__ = _operators(np.power)
    __and__, __rand__ = _operators(np.bitwise_and)
    __or__, __ror__ = _operators(np.bitwise_or)
    __xor__, __rxor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__ = _operators(np.right_shift)
    __lt__, __gt__ = _operators(np.less)
    __le__, __ge__ = _operators(np.less_equal)
    __eq__: Any = _operator(np.equal)
    __ne__: Any = _operator(np.not_equal)
    __neg__, __pos__, __abs__ = map(_operator, (np.negative, np.positive, np.absolute))
    __invert__ = _operator(np.invert)

    __bool__ = _refusal(
        "Python cannot branch on a traced value, which differs from problem to problem. For `if`, "
        "write np.where(condition, a, b); for `and` and `or`, & and |; for `while`, soldx.loop."
    )
    __index__ = __int__ = _refusal(
        "a traced value is not a Python integer. For range(count), write soldx.loop(count, ...); "
        "to index a NumPy constant, soldx.take(table, index). A size must come from .shape or "
        "from an enclosing scope, since a number that is an argument is a run-time value."
    )
    __float__ = __complex__ = item = tolist = _refusal(
        "a traced value is not a Python number. Use NumPy's functions, such as np.sqrt for "
        "math.sqrt, and x.at[i].set(value) on a traced array for x[i] = value."
    )
    __array__ = _refusal(
        "a traced value cannot become a NumPy array. Build arrays with np.stack, index a constant "
        "with soldx.take(table, index), and solve with soldx.linalg."
    )
    __setitem__ = _refusal("a traced value is immutable. Write x = x.at[index].set(values).")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" in options:
            raise TypeError("a traced result cannot be written in place. Write x = x + y.")
        if method == "reduce" and ufunc in _REDUCTIONS:
            return _REDUCTIONS[ufunc](*inputs, **{"axis": 0, **options})
        if method == "outer" and not options:
            a, b = map(traced, inputs)
            return ufunc(a[(..., *[None] * b.ndim)], b)
        if method == "__call__" and ufunc in FUNCTIONS:
            return FUNCTIONS[ufunc](*inputs, **options)
        if method != "__call__" or options or ufunc.signature or ufunc.nout > 1:
            used = f"np.{ufunc.__name__}" + f".{method}" * (method != "__call__")
            raise _unsupported(used + "".join(f" with {name}=" for name in options))
        return Tracer(operations.apply(ufunc, *map(node_of, inputs)))

    def __array_function__(
        self, function: Any, types: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if function in FUNCTIONS:
            return FUNCTIONS[function](*args, **kwargs)
        if not _holds_tracer([*args, *kwargs.values()]):  # it was only `like=`
            return traced(function(*args, **kwargs))
        if function.__module__.startswith("numpy.linalg"):
            raise TypeError(
                f"np.linalg.{function.__name__} cannot be traced. Use soldx.linalg, which has "
                "NumPy's names."
            )
        raise _unsupported(f"np.{function.__name__}")

    def _record_routine(
        self, spec: Spec, given: Sequence[Any], named: Mapping[str, Any], out: object
    ) -> list["Tracer"]:
        """A descriptor hands over its call."""
        if out is not None:
            raise TypeError("out= has no meaning in a fused function. Use the result.")
        values = {name: value.node if is_traced(value) else value for name, value in named.items()}
        return list(map(Tracer, routines.record(spec, list(map(node_of, given)), values)))


def _unsupported(call: str) -> TypeError:
    return TypeError(
        f"{call} cannot be traced. Write it with the operations that docs/fusion.md lists: "
        "arithmetic, @, indexing, reductions, np.where, np.stack and soldx.loop."
    )


class _At:
    def __init__(self, array: Tracer, key: list[Any]) -> None:
        self._array, self._key = array, key

    def __getitem__(self, key: Any) -> "_At":
        return _At(self._array, _key(key))

    def set(self, values: Any) -> Tracer:
        return Tracer(indexing.updated(self._array.node, self._key, node_of(values), add=False))

    def add(self, values: Any) -> Tracer:
        return Tracer(indexing.updated(self._array.node, self._key, node_of(values), add=True))


class SharedTracer(Tracer):
    """A shared array. It notes whether the trace comes to depend on its first axis's length."""

    def __init__(self, node: Input) -> None:
        super().__init__(node)
        self.is_length_fixed = False

    @property
    def node(self) -> Node:
        self.is_length_fixed = True
        return self.table

    @property
    def shape(self) -> Shape:
        return cast(Shape, WatchedShape(self._node.shape, self._fix_length))

    def _fix_length(self) -> None:
        self.is_length_fixed = True

    def __repr__(self) -> str:
        self._fix_length()
        return super().__repr__()
