"""`grad`, `value_and_grad` and `jacobian`, each of which makes one function from another."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._arrays import trees
from .._call.kinds import is_array
from .._system.forks import cached_property
from .derive import jacobians
from .derive.forward import source
from .function import Fused
from .ir import operations, scopes
from .ir.graph import Node, next_number
from .trace.tracer import Tracer, node_of

Function = Callable[..., Any]
Argnums = int | Sequence[int]


class _Run:
    """One traced call of a function, whose chosen arguments have become sources."""

    def __init__(
        self, name: str, function: Function, chosen: list[int], args: list[Any], kwargs: Any
    ) -> None:
        self.name, self._models = name, tuple(args[at] for at in chosen)
        self.sources = [source(node_of(leaf)) for leaf in trees.leaves(self._models)]
        if others := [x.dtype for x in self.sources if x.dtype.kind not in "fc"]:
            raise TypeError(
                f"{name}: an argument to differentiate by must be floating, not {others[0]}. "
                "Convert it, or choose another with argnums=."
            )
        for at, value in zip(chosen, self.by_arguments(self.sources), strict=True):
            args[at] = value
        self.faults = len(scopes.current().faults)  # how many there were before
        self.since = next_number()
        self.returned = function(*args, **kwargs)

    def by_arguments(self, nodes: Sequence[Node]) -> Any:
        return trees.rebuilt(self._models, (Tracer(node).copy() for node in nodes))


def _with_gradient(run: _Run, pick: Function, has_aux: bool) -> tuple[Any, Any]:
    if has_aux and not (isinstance(run.returned, tuple) and len(run.returned) == 2):
        raise TypeError(f"{run.name}: with has_aux=True, the function must return a pair.")
    loss = run.returned[0] if has_aux else run.returned
    if trees.outline(loss) != "array" or (node := node_of(loss)).ndim or node.dtype.kind != "f":
        found = f"{node.dtype} with shape {node.shape}" if trees.outline(loss) == "array" else ""
        raise TypeError(
            f"{run.name}: the function must return one real number for a problem, but it returns "
            f"{found or trees.outline(loss)}. Take a sum, or use soldx.jacobian."
        )
    faults, (_, *others) = scopes.current().faults, map(node_of, trees.leaves(run.returned))
    count = 1 + len(others)
    values, gradients = jacobians.gradient(
        node, others + faults[run.faults :], run.sources, run.since
    )
    faults[run.faults :] = values[count:]  # so that a loop that may fail is not run twice
    return trees.rebuilt(run.returned, map(Tracer, values)), pick(run.by_arguments(gradients))


def _jacobian(run: _Run, pick: Function) -> Any:
    outputs, parts = list(map(node_of, trees.leaves(run.returned))), []
    for y in outputs:
        if y.dtype.kind not in "fc":
            raise TypeError(f"{run.name}: the function's results must be floating, not {y.dtype}.")
        if y.dtype.kind == "c" and any(x.dtype.kind == "c" for x in run.sources):
            raise TypeError(
                f"{run.name}: a complex result of a complex argument has no one Jacobian. "
                "Return its .real and its .imag."
            )
        parts += [Tracer(y).real.node, Tracer(y).imag.node] if y.dtype.kind == "c" else [y]
    rows = iter(jacobians.jacobian(parts, run.sources, run.since))

    def row(y: Node) -> list[Node]:
        if y.dtype.kind != "c":
            return [
                operations.cast(block, np.result_type(y.dtype, x.dtype))
                for block, x in zip(next(rows), run.sources, strict=True)
            ]
        real = Node(shape=(), dtype=operations.real_dtype(y.dtype))
        return [
            operations.elementwise("complex", np.result_type(y.dtype, re.dtype), re, im)
            for re, im in zip(row(real), row(real), strict=True)
        ]

    return trees.rebuilt(run.returned, (pick(run.by_arguments(row(y))) for y in outputs))


class Derived:
    """A function's derivative, which takes the same arguments."""

    def __init__(self, name: str, function: Function, argnums: Argnums, has_aux: bool) -> None:
        if not callable(function):
            raise TypeError(f"{name} takes a function, not {function!r}.")
        numbers = list(argnums) if isinstance(argnums, Sequence) else [argnums]
        if not numbers or not all(isinstance(n, int) and not isinstance(n, bool) for n in numbers):
            raise TypeError(f"{name}: argnums must be an int or a tuple of them, not {argnums!r}.")
        functools.update_wrapper(self, function, updated=())
        self.__name__ = self.__qualname__ = f"{name}_{getattr(function, '__name__', 'function')}"
        self._name, self._function, self._has_aux = name, function, has_aux
        self._argnums, self._numbers = argnums, numbers

    def __reduce__(self) -> tuple[Any, ...]:
        return Derived, (self._name, self._function, self._argnums, self._has_aux)

    def __repr__(self) -> str:
        return f"<{self._name} of {self._function!r}>"

    @cached_property
    def _of_one_problem(self) -> Fused:
        """A fused function's static arguments stay so. Any other is called with what is given, so
        there is no quarrel with a parameter such as `out`."""
        inner = self._function
        while isinstance(inner, Derived):
            inner = inner._function
        if isinstance(inner, Fused):
            return Fused(self, batch_dims=0, static=inner._settings.static)
        call: Any = functools.partial(Derived.__call__, self)
        call.__name__ = self.__name__
        return Fused(call, batch_dims=0)

    def _pick(self, found: Sequence[Any]) -> Any:
        return found if isinstance(self._argnums, Sequence) else found[0]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if kwargs or not 0 <= min(self._numbers) <= max(self._numbers) < len(args):
            bound = inspect.signature(self._function).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        given, count = list(args), len(args)
        chosen = [n % count for n in self._numbers if -count <= n < count]
        if len(set(chosen)) < len(self._numbers):
            raise ValueError(
                f"{self._name}: argnums={self._argnums!r} must name distinct arguments among the "
                f"{count} that go by position."
            )
        if not scopes.is_tracing():
            if not any(map(is_array, trees.leaves([given, kwargs]))):
                given[chosen[0]] = _mapped(np.asarray, given[chosen[0]])  # a call needs an array
            return _mapped(_as_scalar, self._of_one_problem(*given, **kwargs))
        run = _Run(self._name, self._function, chosen, given, kwargs)
        if self._name == "jacobian":
            return _jacobian(run, self._pick)
        value, gradient = _with_gradient(run, self._pick, self._has_aux)
        if self._name == "value_and_grad":
            return value, gradient
        return (gradient, value[1]) if self._has_aux else gradient


def _mapped(change: Function, tree: Any) -> Any:
    return trees.rebuilt(tree, map(change, trees.leaves(tree)))


def _as_scalar(value: Any) -> Any:
    return value[()] if type(value) is np.ndarray and not value.ndim else value


def grad(function: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of a function of one problem, which returns one real number.

    It is a function of one problem too: call it within a fused function, fuse it, or call it as it
    is on one problem's arrays.

    argnums: the position of the argument to differentiate by, or a tuple of them.
    has_aux: the function returns `(loss, aux)`, and the result is `(gradient, aux)`.

    >>> import numpy as np
    >>> grad(lambda x: (x**2).sum())(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    return Derived("grad", function, argnums, has_aux)


def value_and_grad(function: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """As `grad`, but it returns what the function does, and then the gradient."""
    return Derived("value_and_grad", function, argnums, has_aux)


def jacobian(function: Function, argnums: Argnums = 0) -> Function:
    """As `grad`, for a function that returns arrays. The result's axes come before the argument's.

    It goes forwards if the arguments have no more elements than the results, and else in reverse.
    """
    return Derived("jacobian", function, argnums, has_aux=False)
