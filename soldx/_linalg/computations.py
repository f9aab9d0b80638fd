"""A recipe as a fused function: of its own, or within the one being traced."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.forms import Shape
from .._call.operation import Computation, Derivative, Kind, Operation, Output, signature
from .._fuse.derive.marks import array
from .._fuse.ir.constants import supported
from .._fuse.ir.graph import BOOL, Apply, Node
from .._fuse.launches import launches
from .._fuse.pullbacks import derivative_of
from .._fuse.trace.recording import Trace, trace
from .._fuse.trace.tracer import node_of, traced
from .._plan.launches import Launch, Place, Target
from . import failures
from .recipes import Array, DType, Operand, Recipe, Returned

_REMEMBERED = 512  # traces
STATUS = Output("", (), np.dtype(np.int32))


def _fitted(operand: Operand, x: Array, batch: Shape) -> Array:
    """With the operand's dtype and the whole batch's axes, as cores expect."""
    x = x if x.dtype == operand.dtype else x.astype(operand.dtype)
    shape = (*batch, *operand.shape)
    return x if x.shape == shape else np.broadcast_to(x, shape)


def _blank(result: Returned, batch: Shape) -> Array:
    is_identity = result.if_empty == "identity"
    value = np.eye(result.shape[0], result.shape[1]) if is_identity else result.if_empty
    return np.broadcast_to(traced(np.array(value, result.dtype)), (*batch, *result.shape))


def _is_blank(recipe: Recipe) -> bool:
    """Whether there is nothing to compute."""
    return 0 in recipe.operands[0].shape and not recipe.runs_if_empty


def _by_core(recipe: Recipe, operands: Sequence[Array], check: bool) -> Sequence[Array]:
    with np.errstate(all="ignore"):
        results, failed = recipe.core(*operands, *recipe.options)
        if check:
            return *results, failures.status(recipe, operands, failed)
        if failed is None or recipe.only_warns:
            return results
        return [failures.marked(result, failed) for result in results]


class _Function(NamedTuple):
    """A recipe that has a pullback, as a graph holds it."""

    recipe: Recipe
    batch: Shape

    @property
    def results(self) -> list[tuple[Shape, DType]]:
        return [((*self.batch, *result.shape), result.dtype) for result in self.recipe.results]

    @property
    def chooses(self) -> bool:
        return self.recipe.chooses

    @property
    def spectrum(self) -> int | None:
        return self.recipe.spectrum

    def evaluate(self, operands: Sequence[Node], is_differentiated: bool) -> list[Node]:
        recipe, arrays = self.recipe, list(map(array, operands))
        if is_differentiated and recipe.factored:
            results = recipe.factored(*arrays, *recipe.options)
        else:
            results = _by_core(recipe, arrays, check=False)
        if recipe.conventional and any(x.scope.depth > 0 for x in operands):  # it is in a loop
            results = recipe.conventional(*results)
        return list(map(node_of, results))

    def pullback(
        self, operands: Sequence[Node], results: Sequence[Node], incoming: Sequence[Node | None]
    ) -> list[Node | None]:
        assert self.recipe.pullback
        given = (tuple(x and array(x) for x in nodes) for nodes in (operands, results, incoming))
        with np.errstate(all="ignore"):
            found = self.recipe.pullback(*given, *self.recipe.options)
        return [None if gradient is None else node_of(gradient) for gradient in found]


def _evaluated(
    recipe: Recipe, batch: Shape, check: bool, arrays: Sequence[Array]
) -> Sequence[Array]:
    """The results. With `check` the statuses follow them, and without it failures are marked."""
    if 0 in batch or _is_blank(recipe):
        return [_blank(result, batch) for result in recipe.results]
    given = iter(arrays)
    operands = [
        _fitted(each, next(given) if each.constant is None else traced(each.constant), batch)
        for each in recipe.operands
    ]
    if check or not recipe.pullback:
        return _by_core(recipe, operands, check)
    args, function = tuple(map(node_of, operands)), _Function(recipe, batch)
    return list(map(array, Apply(shape=(), dtype=BOOL, args=args, function=function).results()))


@functools.lru_cache(_REMEMBERED)
def _trace(recipe: Recipe, kinds: tuple[Kind, ...], check: bool) -> Trace:
    def function(*tracers: Array) -> tuple[Array, ...]:
        return tuple(_evaluated(recipe, (), check, tracers))

    # The kernel and its parameters are named after these.
    function.__name__ = f"linalg_{recipe.core.__name__.strip('_')}"
    names = [operand.name for operand in recipe.operands if operand.constant is None]
    traceable = [kind._replace(dtype=supported(kind.dtype)) for kind in kinds]
    return trace(function, names, traceable)


class RecipeComputation(Computation):
    """It is traced only for its launches, so its results' shapes cost nothing."""

    def __init__(self, recipe: Recipe, kinds: tuple[Kind, ...], check: bool) -> None:
        self.recipe, self._kinds = recipe, kinds
        self._check = check and failures.has_status(recipe) and not _is_blank(recipe)
        self.undefined = recipe.undefined * check
        self._has_scalars = not all(result.shape for result in recipe.results)
        outputs = [Output(f"[{at}]", r.shape, r.dtype) for at, r in enumerate(recipe.results)]
        self.outputs = outputs + [STATUS] * self._check
        self.waiting_advice = "Pass check=False." * self._check

    @property
    def trace(self) -> Trace:
        return _trace(self.recipe, self._kinds, self._check)

    def launches(
        self, places: Sequence[Place | None], batch: Shape, target: Target
    ) -> list[Launch]:
        return launches(self.trace, places, batch, target)

    def unchecked(self, name: str) -> "RecipeComputation":
        return RecipeComputation(self.recipe, self._kinds, check=False)

    def report(self, statuses: np.ndarray[Any, Any]) -> None:
        failures.report(self.recipe, statuses)

    def derivative(self, wanted: tuple[int, ...]) -> Derivative:
        """Only a trace with no status holds the recipe's own pullback."""
        check = self._check and not self.recipe.pullback
        return derivative_of(_trace(self.recipe, self._kinds, check), self, wanted)

    def packaged(self, results: list[Any]) -> list[Any]:
        """As in NumPy, one problem's numbers are scalars."""
        if not self._has_scalars:
            return results
        return [x[()] if type(x) is np.ndarray and not x.ndim else x for x in results]


def inlined(call: Operation, values: Sequence[Any]) -> Sequence[Array]:
    tracers = list(map(traced, values))
    computation, _, batch = signature(call, tracers)
    assert isinstance(computation, RecipeComputation)
    return _evaluated(computation.recipe, batch, False, tracers)
