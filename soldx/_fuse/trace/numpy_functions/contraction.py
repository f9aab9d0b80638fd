"""NumPy's products of several arrays, or over several axes. Each is a chain of matrix products."""

import functools
import math
import operator
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...ir import operations, views
from ..tracer import LINALG, Tracer, traced
from .joining import at_least
from .products import dot
from .reductions import total
from .registry import as_array, converted, hollow, implements
from .shapes import broadcast_to, reshape, transpose

_MOST_SEARCHED = 5  # factors, of which every order is compared
_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # in the order of NumPy's numbers


class _Factor(NamedTuple):
    array: Tracer
    labels: list[int]  # of its axes, all different

    def arranged(self, *groups: Sequence[int]) -> Tracer:
        """With one axis for each group of labels."""
        extents = dict(zip(self.labels, self.array.node.shape, strict=True))
        moved = transpose(self.array, [self.labels.index(each) for g in groups for each in g])
        return reshape(moved, [math.prod(extents.get(each, 1) for each in g) for g in groups])

    def summed(self, kept: set[int]) -> "_Factor":
        axes = [at for at, label in enumerate(self.labels) if label not in kept]
        array = total(self.array, axes, self.array.dtype) if axes else self.array
        return _Factor(array, [label for label in self.labels if label in kept])


def _product(a: _Factor, b: _Factor, kept: set[int], extents: dict[int, int]) -> _Factor:
    a, b = a.summed(kept | {*b.labels}), b.summed(kept | {*a.labels})
    batch = [label for label in a.labels if label in b.labels and label in kept]
    inner = [label for label in a.labels if label not in kept]
    rows, cols = ([each for each in x.labels if each not in batch + inner] for x in (a, b))
    labels, stacked = batch + rows + cols, [[label] for label in batch]
    if not inner:
        left, right = (
            x.arranged(*([each] * (each in x.labels) for each in labels)) for x in (a, b)
        )
        return _Factor(left * right, labels)
    product = a.arranged(*stacked, rows, inner) @ b.arranged(*stacked, inner, cols)
    return _Factor(reshape(product, [extents[label] for label in labels]), labels)


def _factor(array: Tracer, labels: Sequence[int], extents: dict[int, int]) -> _Factor:
    """A label that repeats takes the diagonal, and an axis that broadcasts is dropped."""
    pairs = list(zip(labels, array.node.shape, strict=True))
    own = list(dict.fromkeys(label for label, n in pairs if n == extents[label]))
    steps = [views.along(own.index(each)) if each in own else views.fixed(0) for each in labels]
    return _Factor(Tracer(views.remap(array.node, tuple(extents[n] for n in own), steps)), own)


def _contracted(
    arrays: Sequence[Tracer], labels: Sequence[Sequence[int]], result: Sequence[int]
) -> Tracer:
    """The sum of products that np.einsum means, in a cheap order."""
    extents: dict[int, int] = {}
    for array, own in zip(arrays, labels, strict=True):
        for label, n in zip(own, array.node.shape, strict=True):
            if extents.setdefault(label, n) != n and 1 not in (extents[label], n):
                shapes = ", ".join(str(each.node.shape) for each in arrays)
                raise ValueError(f"shapes {shapes} do not match on the axes that are paired.")
            extents[label] = extents[label] if n == 1 else n
    typed = map(Tracer, operations.promoted([array.node for array in arrays]))
    factors = [_factor(*pair, extents) for pair in zip(typed, labels, strict=True)]
    while len(factors) > 1:
        a, b = map(factors.pop, _next_pair(factors, result))
        factors.append(_product(b, a, {*result}.union(*(f.labels for f in factors)), extents))
    return Tracer(factors[0].summed({*result}).arranged(*([label] for label in result)).node)


def _next_pair(factors: Sequence[_Factor], result: Sequence[int]) -> list[int]:
    """Their places, the later one first."""
    if len(factors) == 2:
        return [1, 0]
    given: list[Any] = [x for f in factors for x in (hollow(f.array.node.shape), f.labels)]
    search = "optimal" if len(factors) <= _MOST_SEARCHED else "greedy"
    path = np.einsum_path(*given, result, optimize=(search, 2**62))[0]
    return sorted(path[1][:2], reverse=True)


def _subscripts(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """np.einsum's text and arrays, from either of its forms."""
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), operands[1:]

    def word(numbers: Sequence[Any]) -> str:
        if any(each is not Ellipsis and not 0 <= each < len(_LETTERS) for each in numbers):
            raise ValueError(f"np.einsum takes subscripts from 0 to {len(_LETTERS) - 1}.")
        return "".join("..." if each is Ellipsis else _LETTERS[each] for each in numbers)

    text = ",".join(map(word, operands[1::2]))
    return text + (f"->{word(operands[-1])}" if len(operands) % 2 else ""), operands[:-1:2]


@implements(np.einsum)
def einsum(
    *operands: Any,
    out: None = None,
    dtype: Any = None,
    order: Any = "K",
    casting: Any = "safe",
    optimize: Any = False,
) -> Tracer:
    text, given = _subscripts(operands)
    arrays = list(map(as_array, given))
    # NumPy checks all but the lengths, which `_contracted` compares.
    small = [np.zeros([min(n, 2) for n in a.node.shape], a.dtype) for a in arrays]
    options: dict[str, Any] = {"dtype": dtype, "order": order, "casting": casting}
    model = np.einsum(text, *small, **options)
    inputs, arrow, output = text.partition("->")
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if inputs.count(letter) == 1)
    unused = [at for at, letter in enumerate(_LETTERS) if letter not in text]

    def labels(word: str, ndim: int) -> list[int]:
        before, _, after = word.partition("...")
        between = unused[: ndim - len(before) - len(after)][::-1]
        return [*map(_LETTERS.index, before), *between, *map(_LETTERS.index, after)]

    each = [labels(word, a.ndim) for word, a in zip(inputs.split(","), arrays, strict=True)]
    for array, own in zip(arrays, each, strict=True):
        if len({*zip(own, array.node.shape, strict=True)}) > len({*own}):
            raise ValueError(f"np.einsum: {text} takes a diagonal of unequal axes.")
    if dtype is not None:
        arrays = [converted(array, model.dtype) for array in arrays]
    return _contracted(arrays, each, labels(output, np.ndim(model)))


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Tracer, b: Tracer, axes: Any = 2) -> Tracer:
    paired = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    of_a, of_b = (normalize_axis_tuple(own, x.ndim) for own, x in zip(paired, (a, b), strict=True))
    if [a.shape[at] for at in of_a] != [b.shape[at] for at in of_b]:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not match on axes {of_a} and {of_b}.")
    left = list(range(a.ndim))
    right = [of_a[of_b.index(at)] if at in of_b else a.ndim + at for at in range(b.ndim)]
    return _contracted([a, b], [left, right], [at for at in left + right if at not in of_a])


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Any], *, out: None = None) -> Any:
    if len(parts := list(map(as_array, arrays))) == 2:
        return dot(parts[0], parts[1])
    if len(parts) < 2:
        raise ValueError("np.linalg.multi_dot needs two arrays or more.")
    labels = [[at, at + 1] for at in range(len(parts))]
    labels[0], labels[-1] = labels[0][parts[0].ndim == 1 :], labels[-1][: parts[-1].ndim]
    shapes = [part.node.shape for part in parts]
    if list(map(len, labels)) != list(map(len, shapes)) or not all(shapes):
        raise np.linalg.LinAlgError(f"np.linalg.multi_dot needs matrices, not shapes {shapes}.")
    if [shape[-1] for shape in shapes[:-1]] != [shape[0] for shape in shapes[1:]]:
        raise ValueError(f"shapes {shapes} cannot be multiplied in a chain.")
    return _contracted(parts, labels, labels[0][:-1] + labels[-1][1:])


@implements(np.kron)
def kron(a: Tracer, b: Tracer) -> Tracer:
    a, b = at_least(b.ndim, a), at_least(a.ndim, b)
    spread = reshape(a, [n for extent in a.node.shape for n in (extent, 1)])
    product = spread * reshape(b, [n for extent in b.node.shape for n in (1, extent)])
    return reshape(product, list(map(operator.mul, a.node.shape, b.node.shape)))


@implements(np.linalg.matrix_power)
def matrix_power(a: Tracer, n: int) -> Tracer:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"a power needs square matrices, not shape {a.shape}.")
    if (n := operator.index(n)) == 0:
        return broadcast_to(traced(np.eye(a.shape[-1], dtype=a.dtype)), a.node.shape)
    squares = [a if n > 0 else LINALG["inv"](a)]
    while len(squares) < abs(n).bit_length():
        squares.append(squares[-1] @ squares[-1])
    taken = (square for bit, square in enumerate(squares) if abs(n) >> bit & 1)
    result: Tracer = functools.reduce(operator.matmul, taken)
    return result
