"""How a problem is padded, and the recipes of a padded problem."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._fuse.binned import Padded
from .. import failures
from ..recipes import Array, Operand, Outcome, Recipe
from ..rules import Arrays, Gradients


class Sizes(NamedTuple):
    """Each problem's own rows and columns."""

    m: Array
    n: Array

    @property
    def k(self) -> Array:
        return np.minimum(self.m, self.n)

    def holds(self, x: Array, axes: str) -> Array:
        """Which elements of `x` are a problem's own, for `axes` as `Padded` has them."""
        own, mask = x.shape[self.m.ndim :], True
        for axis, letter in enumerate(axes):
            if letter != ".":
                positions = np.arange(own[axis], like=x).reshape(-1, *[1] * (len(own) - axis - 1))
                mask = mask & (positions < getattr(self, letter)[(..., *[None] * len(own))])
        return mask

    def filled(self, x: Array, padded: Padded) -> Array:
        """With zeros or the identity, whatever its padding held."""
        if x is None or not padded.axes:
            return x
        rest: Array = 0
        if padded.is_identity:
            positions = np.arange(x.shape[-1], like=x)
            rest = (positions[:, None] == positions).astype(x.dtype)
        return np.where(self.holds(x, padded.axes), x, rest)


class Padding(NamedTuple):
    """What makes a recipe right for the leading part of larger operands."""

    operands: tuple[Padded, ...]
    results: tuple[Padded, ...]
    # In place of the recipe's own. Each takes the `Sizes` first and these options last, and gets
    # operands and results whose padding is filled. It may leave anything in that of its own.
    core: Callable[..., Outcome] | None = None
    pullback: Callable[..., Gradients] | None = None
    options: tuple[Any, ...] = ()
    has_pullback: bool = True  # if not, the core is differentiated


class Rule(NamedTuple):
    padding: Callable[[Recipe, Mapping[str, Any]], Padding]  # given the call's options too
    is_rectangular: bool = False


RULES: dict[str, Rule] = {}  # by the function's name


def _core(*given: Any) -> Outcome:
    *operands, m, n, recipe, padding = given
    if padding.core:
        return padding.core(Sizes(m, n), *operands, *padding.options)  # type: ignore[no-any-return]
    return recipe.core(*operands, *recipe.options)  # type: ignore[no-any-return]


def _read(*given: Any) -> tuple[Array, ...]:
    *operands, _, _, recipe, _ = given
    return recipe.data_read(*operands, *recipe.options)  # type: ignore[no-any-return]


def _with_sizes(recipe: Recipe, dtype: type) -> tuple[Operand, ...]:
    return *recipe.operands, *(Operand(name, (), np.dtype(dtype)) for name in "mn")


def for_bin(recipe: Recipe, padding: Padding) -> Recipe:
    """Its kernel fills the operands' padding as it loads, and stores none of the results'."""
    operands, read = _with_sizes(recipe, np.int32), _read if recipe.data_read else None
    return Recipe(
        _core, operands, (recipe, padding), recipe.results, recipe.failure, data_read=read
    )


def _is_bad(sizes: Sizes, recipe: Recipe) -> Array:
    rows, cols = recipe.operands[0].shape
    return (sizes.m < 0) | (sizes.m > rows) | (sizes.n < 0) | (sizes.n > cols)


def _filled(sizes: Sizes, arrays: Sequence[Array], paddings: Sequence[Padded]) -> list[Array]:
    return [sizes.filled(x, padded) for x, padded in zip(arrays, paddings, strict=True)]


def _cleared(sizes: Sizes, arrays: Sequence[Array], paddings: Sequence[Padded]) -> list[Array]:
    return _filled(sizes, arrays, [Padded(padded.axes) for padded in paddings])


def _masked_core(*given: Any) -> Outcome:
    *operands, m, n, recipe, padding = given
    sizes = Sizes(m, n)
    results, failed = _core(*_filled(sizes, operands, padding.operands), m, n, recipe, padding)
    if failed is not None:
        results = tuple(failures.marked(result, failed) for result in results)
    is_bad = _is_bad(sizes, recipe)
    marked = tuple(failures.marked(x, is_bad) for x in _cleared(sizes, results, padding.results))
    return marked, is_bad if failed is None else is_bad | failed


def _masked_read(*given: Any) -> tuple[Array, ...]:
    *operands, m, n, recipe, padding = given
    return _read(*_filled(Sizes(m, n), operands, padding.operands), m, n, recipe, padding)


def _masked_pullback(
    given: Arrays, results: Arrays, incoming: Gradients, recipe: Recipe, padding: Padding
) -> Gradients:
    sizes = Sizes(*given[-2:])
    arguments = (
        _filled(sizes, given[:-2], padding.operands),
        _filled(sizes, results, padding.results),
        _cleared(sizes, incoming, padding.results),
    )
    if padding.pullback:
        found = padding.pullback(sizes, *arguments, *padding.options)
    else:
        assert recipe.pullback
        found = recipe.pullback(*arguments, *recipe.options)
    return *_cleared(sizes, found, padding.operands), None, None


def for_whole(recipe: Recipe, padding: Padding, failure: str) -> Recipe:
    """In array code alone, at the padded size: for fused functions, and for derivatives."""
    return Recipe(
        _masked_core,
        _with_sizes(recipe, np.int64),
        (recipe, padding),
        recipe.results,
        failure,
        only_warns=True,  # the core marks what failed, and spares its padding
        data_read=_masked_read if recipe.data_read else None,
        pullback=_masked_pullback if padding.has_pullback and recipe.pullback else None,
        chooses=recipe.chooses,
        conventional=recipe.conventional,
        spectrum=recipe.spectrum,
        undefined=recipe.undefined,
    )
