"""The ways in which a competent user would take each step in PyTorch and in CuPy.

None of them checks `info`, so that nothing synchronises that need not.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

Array = Any
_EIGH_BATCH = 30_000  # cuSOLVER's batched eigensolvers refuse very large batches


@dataclass(frozen=True)
class Library:
    name: str
    xp: Any  # the module
    take: Callable[[Any], Array]  # from the arrays that soldx is given, with no copy
    solve_positive: Callable[[Array, Array], Array]
    # From matrices to a function that solves with them, again and again.
    factored: Callable[[Array], Callable[[Array], Array]]
    add_product: Callable[[Array, Array, Array], Array]  # c + a @ b
    tiny_product: Callable[[Array, Array], Array] = lambda a, b: a @ b

    def _place(self, like: Array) -> dict[str, Any]:
        return {"device": like.device} if self.xp.__name__ == "torch" else {}

    def beside(self, host: Array, like: Array) -> Array:
        return self.xp.asarray(host, **self._place(like))

    def eye(self, n: int, like: Array) -> Array:
        return self.xp.eye(n, dtype=like.dtype, **self._place(like))

    def eigenvectors(self, a: Array) -> Array:
        parts = (a[first : first + _EIGH_BATCH] for first in range(0, len(a), _EIGH_BATCH))
        return self.xp.concatenate([self.xp.linalg.eigh(part)[1] for part in parts])


def transposed(a: Array) -> Array:
    return a.swapaxes(-1, -2)


def _by_sums(library: Library) -> Library:
    """A batched GEMM wastes most of its tile on a 3 x 3 or 6 x 6 matrix."""
    return replace(
        library,
        name=f"{library.name}, products as sums",
        tiny_product=lambda a, b: (a[..., :, :, None] * b[..., None, :, :]).sum(-2),
    )


def pytorch() -> Iterator[Library]:
    import torch

    def by_cholesky(a: Array, b: Array) -> Array:
        return torch.cholesky_solve(b, torch.linalg.cholesky_ex(a).L)

    def by_substitutions(a: Array, b: Array) -> Array:
        l = torch.linalg.cholesky_ex(a).L
        y = torch.linalg.solve_triangular(l, b, upper=False)
        return torch.linalg.solve_triangular(l.mH, y, upper=True)

    def by_lu(a: Array, b: Array) -> Array:
        return torch.linalg.solve_ex(a, b).result

    def with_factors(a: Array) -> Callable[[Array], Array]:
        lu, pivots, _ = torch.linalg.lu_factor_ex(a)
        return lambda b: torch.linalg.lu_solve(lu, pivots, b)

    def with_inverse(a: Array) -> Callable[[Array], Array]:
        return torch.linalg.inv_ex(a).inverse.matmul

    for name, solve, factored in (
        ("cholesky_solve / lu_solve", by_cholesky, with_factors),
        ("solve_triangular / lu_solve", by_substitutions, with_factors),
        ("solve / inv", by_lu, with_inverse),
    ):
        library = Library(
            f"torch: {name}", torch, torch.from_dlpack, solve, factored, torch.baddbmm
        )
        yield from (library, _by_sums(library))


def numpy_style(xp: Any) -> Iterator[Library]:
    """CuPy, which has no batched LU solve; or NumPy, to check these recipes without a GPU."""

    def add_product(c: Array, a: Array, b: Array) -> Array:
        product = a @ b
        product += c
        return product

    ways = [("solve / inv", xp.linalg.solve, lambda a: xp.linalg.inv(a).__matmul__)]
    if xp.__name__ == "cupy":
        from cupyx.lapack import posv

        ways.append(("posv / solve", posv, lambda a: lambda b: xp.linalg.solve(a, b)))
    for name, solve, factored in ways:
        library = Library(f"{xp.__name__}: {name}", xp, xp.asarray, solve, factored, add_product)
        yield from (library, _by_sums(library))
