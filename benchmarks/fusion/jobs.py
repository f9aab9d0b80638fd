"""Each job's sizes, and its steps in an array library.

A rival is given the library and the inputs. It may prepare what would serve many calls, untimed,
and returns the function to time.
"""

import runpy
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .libraries import Array, Library, transposed

EXAMPLES = Path(__file__).parents[2] / "examples"
_BUCKET_ELEMENTS = 1 << 28  # of gathered rows and Gram matrices at a time

Timed = Callable[[], Array]


def newton_step(lib: Library, m: Array, j: Array, d: Array, g: Array) -> Timed:
    def run() -> Array:
        h = lib.add_product(m, transposed(j), d[..., None] * j)
        return lib.solve_positive(h, g[..., None])[..., 0]

    return run


def normals(lib: Library, points: Array, neighbours: Array) -> Timed:
    def run() -> Array:
        near = points[neighbours]
        near -= near.mean(1)[:, None]
        return lib.eigenvectors(lib.tiny_product(transposed(near), near))[..., 0]

    return run


def als(lib: Library, *inputs: Any) -> Timed:
    """Users of similar counts go together, padded with an item whose factors are zero."""
    items, columns, ratings, start, count, regulariser = inputs
    xp, n = lib.xp, items.shape[1]
    counts = np.array(count.tolist())
    order, widths = np.argsort(counts), np.maximum(1, np.sort(counts))
    steps = lib.beside(np.arange(widths[-1]), count)
    buckets, first = [], 0
    while first < len(order):
        end = np.searchsorted(widths, 1.15 * widths[first] + 4, "right")
        end = min(end, first + max(1, _BUCKET_ELEMENTS // (n * (widths[end - 1] + n))))
        users = lib.beside(order[first:end], count)
        valid = steps[: widths[end - 1]] < count[users][:, None]
        at = (start[users][:, None] + steps[: widths[end - 1]]) * valid
        buckets.append((users, xp.where(valid, columns[at], len(items)), ratings[at] * valid))
        first = end
    ridge = regulariser * lib.eye(n, items)

    def run() -> Array:
        table = xp.concatenate([items, 0 * items[:1]])
        result = xp.empty_like(xp.broadcast_to(items[:1], (len(order), n)))
        for users, picked, scores in buckets:
            rows = table[picked]
            gram = lib.add_product(ridge, transposed(rows), rows)
            result[users] = lib.solve_positive(gram, transposed(rows) @ scores[..., None])[..., 0]
        return result

    return run


def kalman(
    lib: Library, x0: Array, p0: Array, transports: Array, hits: Array, *model: Array
) -> Timed:
    (h, q, r), times = model, lib.tiny_product

    def run() -> Array:
        x, p = x0[..., None], p0
        for i in range(hits.shape[1]):
            f = transports[:, i]
            x, p = times(f, x), times(times(f, p), transposed(f)) + q
            seen = times(h, p)
            gain = transposed(lib.solve_positive(times(seen, h.T) + r, seen))
            x, p = x + times(gain, hits[:, i, :, None] - times(h, x)), p - times(gain, seen)
        return x[..., 0]

    return run


def mimo(lib: Library, channels: Array, y: Array, noise: float) -> Timed:
    h = channels.reshape(-1, *channels.shape[2:])
    ridge = noise * lib.eye(h.shape[-1], h)

    def run() -> Array:
        adjoint = transposed(h).conj()
        x = lib.solve_positive(
            lib.add_product(ridge, adjoint, h), adjoint @ y.reshape(len(h), -1, 1)
        )
        return x.reshape(*y.shape[:2], -1)

    return run


def chemistry(lib: Library, k: Array, c: Array, y0: Array, gamma: float) -> Timed:
    iterations, n = JOBS["chemistry"].example["ITERATIONS"], k.shape[-1]

    def run() -> Array:
        matrix = -gamma * k
        matrix.reshape(len(k), -1)[:, :: n + 1] += 1 + 2 * gamma * c * y0
        solve, y = lib.factored(matrix), y0
        for _ in range(iterations):
            residual = y - y0 - gamma * ((k @ y[..., None])[..., 0] - c * y * y)
            y = y - solve(residual[..., None])[..., 0]
        return y

    return run


@dataclass(frozen=True)
class Job:
    rival: Callable[..., Timed]
    fused_name: str  # in examples/fused_<the rival's name>.py
    cases: tuple[tuple[Any, ...], ...]  # arguments of its make_inputs: the batch, and any size
    has_tiny_products: bool = False
    has_free_signs: bool = False

    @cached_property
    def example(self) -> dict[str, Any]:
        return runpy.run_path(str(EXAMPLES / f"fused_{self.rival.__name__}.py"))

    @property
    def fused(self) -> Any:
        return self.example[self.fused_name]


JOBS = {
    job.rival.__name__: job
    for job in (
        Job(newton_step, "newton_step", ((32_768, 35), (16_384, 64), (8_192, 96))),
        Job(normals, "normal", ((1_000_000,),), has_tiny_products=True, has_free_signs=True),
        Job(als, "user_factors", ((480_189, 64), (480_189, 100))),
        Job(kalman, "fit", ((200_000,),), has_tiny_products=True),
        Job(mimo, "equalise", tuple(((3276, 14), layers) for layers in (4, 8, 16))),
        Job(chemistry, "implicit_step", ((400_000, 10), (100_000, 22), (20_000, 54), (10_000, 89))),
    )
}
