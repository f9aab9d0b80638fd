"""What a fused function is called with: a stand-in for a NumPy array that records what is done."""

import functools
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, cast

import numpy as np

from ..._call.operation import Options
from ..._descriptor.operation import RoutineCall
from ..guards.captures import is_library
from ..ir import combining, indexing, operations, routines, scopes, strided
from ..ir.constants import constant, plain_array, supported
from ..ir.graph import BOOL, DType, Input, Node, Shape
from . import python_numbers
from .python_numbers import Operand
from .storage import View
from .watched_shape import WatchedShape

# NumPy's functions, and what stands in for each. numpy_functions/ fills it.
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
# The same for scipy.special's, by name.
SPECIAL: dict[str, Callable[..., Any]] = {}

MAKE_IT_TRACED = (
    "An array that is to take traced values must be made like one that is, as in "
    "m = np.eye(4, like=x) or np.zeros(3, like=x)."
)
_METHODS = """
    all any argmax argmin argsort clip cumprod cumsum diagonal dot max mean min prod ravel
    repeat round searchsorted squeeze std sum swapaxes take trace var
"""


# The functions of soldx.linalg, which is built on tracing. Each enters itself.
LINALG: dict[str, Callable[..., Any]] = {}


class NotConcreteError(TypeError):
    """Code needs the numbers of a traced value."""


def is_traced(value: object) -> bool:
    return isinstance(value, Tracer)


def holds_tracer(value: Any) -> bool:
    """PyTorch's compiler traces this."""
    if isinstance(value, (list, tuple)):
        return any([holds_tracer(part) for part in value])  # noqa: C419
    return is_traced(value)


def node_of(value: Any) -> Node:
    if isinstance(value, Tracer):
        return value.node
    if holds_tracer(value):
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


def operand_of(value: Any) -> Operand:
    if isinstance(value, Tracer) and value._number:
        scopes.visible(value._number.node)
        return value._number
    if type(value) is int and not -(2**63) <= value < 2**63:
        return python_numbers.large_literal(value)
    return Operand(node_of(value), is_bool=type(value) is bool)


def is_in_c_order(value: Any) -> bool:
    if isinstance(value, Tracer):
        return not value.view or value.view.is_in_c_order
    if isinstance(value, list | tuple):
        return all(map(is_in_c_order, value))
    return not isinstance(value, np.ndarray) or strided.is_in_c_order(value)


def elementwise_result(node: Node, inputs: Sequence[Any]) -> "Tracer":
    """NumPy lays it out like the inputs, and in C order if they disagree."""
    ordered = [value for value in inputs if is_in_c_order(value)]
    is_packed = len(ordered) == len(inputs) or node.shape in map(np.shape, ordered)
    return Tracer(node, View.new(node, is_packed) if node.ndim else None)


def new_array(node: Node, is_packed: bool = False) -> "Tracer":
    """Even with no axes, it is no scalar."""
    node = operations.cast(node, node.dtype) if node.is_weak else node
    return Tracer(node, View.new(node, is_packed))


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., "Tracer"]:
    """Unlike a ufunc, an operator on Python numbers gives a Python number."""

    def method(*given: Any) -> "Tracer":
        operands = list(map(operand_of, given[::-1] if reflected else given))
        found = python_numbers.operator_of(ufunc, operands)
        result = elementwise_result(found.node, given)
        result._number = found if found.is_python else None
        return result

    return method


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., "Tracer"], Callable[..., "Tracer"]]:
    return _operator(ufunc), _operator(ufunc, reflected=True)


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    def method(self: "Tracer", other: Any) -> Any:
        return ufunc(self, other, out=self) if self.view else NotImplemented

    return method


def _refusal(message: str) -> Callable[..., NoReturn]:
    def method(*args: object, **kwargs: object) -> NoReturn:
        raise NotConcreteError(message)

    return method


def as_tuple(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _key(key: Any) -> list[Any]:
    items = as_tuple(key)
    for item in items:
        if isinstance(item, slice) and holds_tracer([item.start, item.stop, item.step]):
            raise TypeError(
                "a slice must have constant bounds. Write x[start + np.arange(length)], or "
                "soldx.take(x, indices, valid) if the length varies."
            )
    return [node_of(item) if holds_tracer(item) else item for item in items]


def _is_basic(item: Any) -> bool:
    """Whether it keeps an indexed array a view. A scalar does, and an array of no axes does not."""
    if isinstance(item, Tracer):
        return not item.view and item.dtype != BOOL
    return indexing.is_spacer(item) or isinstance(item, int | np.integer)


def _is_one_integer(item: Any) -> bool:
    if isinstance(item, Tracer | np.ndarray):
        return not item.ndim and item.dtype != BOOL
    return isinstance(item, int | np.integer)


def _check_scalar(value: "Tracer", dtype: DType) -> None:
    """A NumPy scalar must fit the signed type that it is stored as, where an array wraps round."""
    is_numpy_scalar = not value.view and not value.is_python_number
    if is_numpy_scalar and dtype.kind == "i" and value.dtype.kind in "iuf":
        operations.fail_unless_held(value.node, dtype)


def assigned(value: Any, dtype: DType) -> Node:
    """Converted as by an item assignment."""
    if not holds_tracer(value):
        node_of(value if np.ndim(value) or type(value) is not int else 0)  # refuses odd types
        converted = np.empty(plain_array(value).shape, dtype)
        converted[...] = value
        return constant(converted)
    if isinstance(value, list | tuple):
        for part in filter(is_traced, value):
            _check_scalar(part, dtype)
        return node_of([Tracer(assigned(part, dtype)) for part in value])
    if value.dtype.kind == "c" and dtype.kind not in "bc":
        raise TypeError(f"{value.dtype} values do not fit in {dtype}. Take their .real.")
    return operations.cast(python_numbers.converted(operand_of(value), dtype), dtype)


class Tracer:
    """One problem's value inside a fused function: an array, a NumPy scalar or a Python number."""

    def __init__(self, node: Node, view: View | None = None) -> None:
        """With no view, it is a new array, or a scalar if it has no axes."""
        self._node = node  # its first value
        self.view = view or (View.new(node) if node.ndim else None)  # a scalar has no memory
        self._number: Operand | None = None  # if it is the result of Python's own arithmetic

    @property
    def node(self) -> Node:
        """Its present value."""
        return self.table

    @property
    def table(self) -> Node:
        """The node, to be used only through traced indices on its first axis."""
        node = scopes.visible(self._node)
        if self._number:
            return python_numbers.exact(self._number)
        return scopes.visible(self.view.read()) if self.view else node

    @property
    def is_python_number(self) -> bool:
        return self._node.is_weak or self._number is not None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """To `isinstance` in a user's code it is what it stands for, and to libraries itself."""
        frame = sys._getframe(1)
        if frame.f_globals.get("__name__") == "abc" and frame.f_back:  # as for numbers.Real
            frame = frame.f_back
        if is_library(frame.f_globals.get("__name__")):
            return type(self)
        if self.is_python_number:
            return type(self.dtype.type().item())
        return np.ndarray if self.view else self.dtype.type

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
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def device(self) -> str:
        """What NumPy's functions take as `device=`, wherever the kernel runs."""
        return "cpu"

    @property
    def T(self) -> Any:
        return np.transpose(self)

    @property
    def mT(self) -> Any:
        return np.swapaxes(self, -1, -2)

    @property
    def real(self) -> Any:
        return np.real(self)

    @real.setter
    def real(self, values: Any) -> None:
        self.real[...] = values

    @property
    def imag(self) -> Any:
        return np.imag(self)

    @imag.setter
    def imag(self, values: Any) -> None:
        self.imag[...] = values

    @property
    def at(self) -> "_At":
        """`x.at[index].set(values)`, `.add`, `.multiply`, `.min` and `.max` give a changed copy."""
        return _At(self, [])

    def astype(
        self,
        dtype: Any,
        order: Any = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> "Tracer":
        if not np.can_cast(self.dtype, dtype := supported(dtype), casting):
            raise TypeError(f"cannot cast {self.dtype} to {dtype} by the rule {casting!r}.")
        if dtype == self.dtype and not self._node.is_weak:
            if copy or not self.view:
                return self.copy(order)
            return self if order == "K" else Tracer(self.node, self.view.perhaps_copied(self.node))
        source = python_numbers.converted(operand_of(self), dtype)
        node = operations.elementwise("cast", dtype, source)
        node.is_typed_by_constants = False  # the type is what the user asked for
        return new_array(node, self._packs(order)) if self.view else Tracer(node)

    def _packs(self, order: Any) -> bool:
        """Whether a copy in this order is sure to lie in C order."""
        return bool(order == "C" or (order == "K" and is_in_c_order(self)))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: Any = "C") -> Any:
        return Tracer(FUNCTIONS[np.ravel](self, order).node)

    def copy(self, order: Any = "C") -> "Tracer":
        return new_array(self.node, self._packs(order)) if self.view else self

    def __copy__(self) -> "Tracer":
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> "Tracer":
        return self.copy("K")

    def conjugate(self) -> Any:
        return _operator(np.conjugate)(self) if self.dtype.kind == "c" else self

    conj = conjugate

    def fill(self, value: Any) -> None:
        if np.ndim(value):
            raise ValueError("fill takes a scalar. Write x[...] = values.")
        self[...] = value

    def sort(self, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
        self[...] = FUNCTIONS[np.sort](self, operator.index(axis), kind, stable=stable)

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

    def _picked(self, items: list[Any]) -> Node:
        first, *rest = items or [None]
        if isinstance(first, Node) and self.ndim > 0 and all(map(indexing.is_spacer, rest)):
            rows = indexing.gather(self.table, [indexing.as_index(first)])
            return indexing.index(rows, [slice(None)] * first.ndim + rest)
        return indexing.index(self.node, items)

    def __getitem__(self, key: Any) -> "Tracer":
        node = self._picked(items := _key(key))
        if not node.ndim and not any(item is Ellipsis for item in items):
            return Tracer(node)
        if not self.view or not all(map(_is_basic, as_tuple(key))):
            return new_array(node)
        if any(isinstance(item, Node) for item in items):
            return Tracer(node, self.view.window(node, items))
        return Tracer(node, self.view.derived(node, self.view.shadow[key]))

    def memory(self) -> View:
        """For an update in place."""
        if not self.view:
            raise TypeError("a scalar cannot be updated in place, as in NumPy. Write x = value.")
        return self.view

    def __setitem__(self, key: Any, values: Any) -> None:
        view, node, items = self.memory(), self.node, _key(key)
        is_basic = all(map(_is_basic, as_tuple(key)))
        is_element = len(items) == self.ndim and not any(map(indexing.is_spacer, items))
        is_element = is_element and all(map(_is_one_integer, as_tuple(key)))
        if is_element and np.ndim(traced(values) if holds_tracer(values) else values):
            raise ValueError("one element cannot be set to an array. Index that, too.")
        if is_basic and isinstance(values, Tracer):
            if values.view and values.view.is_part(view, items):
                view.check_writeable()
                return
            _check_scalar(values, self.dtype)
        view.write(indexing.updated(node, items, assigned(values, self.dtype), add=False))

    def __matmul__(self, other: Any) -> "Tracer":
        node = operations.matmul(self.node, node_of(other))
        return new_array(node, is_packed=True) if self.ndim == np.ndim(other) == 2 else Tracer(node)

    def __rmatmul__(self, other: Any) -> "Tracer":
        return traced(other) @ self

    def __pow__(self, other: Any) -> Any:
        if self.view and self.dtype == BOOL and type(other) is int and other == 2:
            return np.square(self)  # as NumPy does, and its type differs from np.power's
        return _operator(np.power)(self, other)

    def __divmod__(self, other: Any) -> tuple["Tracer", "Tracer"]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple["Tracer", "Tracer"]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__ = _operators(np.remainder)
    __rpow__ = _operator(np.power, reflected=True)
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
    __iadd__, __isub__, __imul__ = map(_in_place, (np.add, np.subtract, np.multiply))
    __itruediv__, __ifloordiv__ = map(_in_place, (np.divide, np.floor_divide))
    __imod__, __ipow__, __imatmul__ = map(_in_place, (np.remainder, np.power, np.matmul))
    __iand__, __ior__, __ixor__ = map(_in_place, (np.bitwise_and, np.bitwise_or, np.bitwise_xor))
    __ilshift__, __irshift__ = map(_in_place, (np.left_shift, np.right_shift))

    __bool__ = _refusal(
        "Python cannot branch on a traced value, which differs from problem to problem. For `if`, "
        "write np.where(condition, a, b); for `and` and `or`, & and |; for `while`, soldx.loop."
    )
    __index__ = __int__ = _refusal(
        "a traced value is not a Python integer. For range(count), write soldx.loop(count, ...); "
        "to index a NumPy constant, soldx.take(table, index). A size must come from .shape or "
        "from an enclosing scope, since a number that is an argument is a run-time value. "
        + MAKE_IT_TRACED
    )
    __float__ = __complex__ = item = tolist = _refusal(
        "a traced value is not a Python number. Use NumPy's functions, such as np.sqrt for "
        f"math.sqrt. {MAKE_IT_TRACED}"
    )
    __array__ = _refusal(
        "a traced value cannot become a NumPy array. Pass np.array([x, y]) for a list, index a "
        f"constant with soldx.take(table, index), and convert with .astype. {MAKE_IT_TRACED}"
    )

    __reduce__ = _refusal("a traced value cannot be pickled.")

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return np.empty(0).__array_namespace__(api_version=api_version)  # type: ignore[arg-type]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        from .dispatch import call_ufunc  # which is built on this class

        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(
        self, function: Any, types: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        from .dispatch import call_function

        return call_function(function, args, kwargs)

    @staticmethod
    def _record(operation: Any, values: Sequence[Any], options: Options) -> Any:
        """`bind` hands over an operation. All but a descriptor's are written in array code."""
        if options.out is not None:
            raise TypeError("out= has no meaning in a fused function. Use the result.")
        if not isinstance(operation, RoutineCall):
            return operation.inlined(values)
        count = len(operation.read)
        numbers = [value.node if is_traced(value) else value for value in values[count:]]
        return routines.record(operation, list(map(node_of, values[:count])), numbers, Tracer)


class _At:
    def __init__(self, array: Tracer, key: list[Any]) -> None:
        self._array, self._key = array, key

    def __getitem__(self, key: Any) -> "_At":
        return _At(self._array, _key(key))

    def _given(self, values: Any) -> Node:
        return python_numbers.converted(operand_of(values), self._array.dtype)

    def set(self, values: Any) -> Tracer:
        return Tracer(indexing.updated(self._array.node, self._key, self._given(values), add=False))

    def add(self, values: Any) -> Tracer:
        return Tracer(indexing.updated(self._array.node, self._key, self._given(values), add=True))

    def combined(self, ufunc: np.ufunc, values: Any) -> Tracer:
        return Tracer(combining.combined(ufunc, self._array.node, self._key, self._given(values)))

    multiply = functools.partialmethod(combined, np.multiply)
    min = functools.partialmethod(combined, np.minimum)
    max = functools.partialmethod(combined, np.maximum)


class SharedTracer(Tracer):
    """A shared array. It notes whether the trace comes to depend on its first axis's length."""

    def __init__(self, node: Input, original: "SharedTracer | None" = None) -> None:
        super().__init__(node, View.new(node, is_packed=True))
        self.is_length_fixed, self._original = False, self if original is None else original

    def copy(self, order: Any = "C") -> Tracer:
        if order == "C" and isinstance(node := self.table, Input) and node is self._node:
            return SharedTracer(node, self._original)
        return super().copy(order)

    @property
    def node(self) -> Node:
        self._fix_length()
        return self.table

    @property
    def shape(self) -> Shape:
        return cast(Shape, WatchedShape(self._node.shape, self._fix_length))

    def _fix_length(self) -> None:
        self._original.is_length_fixed = True

    def __repr__(self) -> str:
        self._fix_length()
        return super().__repr__()
