"""Stops a trace that has grown past what a compiler would finish in reasonable time."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar

OPERATIONS, PASSES = "operations", "products, reductions, routines and loops"
LIMITS = {OPERATIONS: 20_000, PASSES: 2_000}

_counts: ContextVar[Counter[str] | None] = ContextVar("counts", default=None)


@contextlib.contextmanager
def enforced() -> Iterator[None]:
    token = _counts.set(Counter())
    try:
        yield
    finally:
        _counts.reset(token)


def count(kind: str) -> None:
    if (counts := _counts.get()) is None:
        return
    counts[kind] += 1
    if counts[kind] > LIMITS[kind]:
        raise ValueError(
            f"a fused function may have at most {LIMITS[kind]:,} {kind}. A Python loop is "
            "unrolled, a copy for each pass: write it with soldx.loop, which is traced once."
        )
