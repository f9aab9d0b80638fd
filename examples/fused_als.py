"""Half a sweep of alternating least squares: each user's factors, from the items that they rated.

The ratings are a CSR matrix, so each user has their own count of rows to gather.
"""

import numpy as np

import soldx

TILE = 32  # rows gathered at a time


@soldx.fuse(shared=("items", "columns", "ratings"))
def user_factors(items, columns, ratings, start, count, regulariser):
    def add_tile(tile, state):
        gram, side = state
        at = TILE * tile + np.arange(TILE)
        valid = at < count
        rows = soldx.take(items, soldx.take(columns, start + at, valid), valid)
        return gram + rows.T @ rows, side + soldx.take(ratings, start + at, valid) @ rows

    n = items.shape[1]
    empty = regulariser * np.eye(n, dtype=items.dtype), np.zeros(n, items.dtype)
    gram, side = soldx.loop((count + TILE - 1) // TILE, add_tile, empty)
    return soldx.linalg.solve(gram, side, assume_a="pos")


def make_inputs(rng, batch, n, item_count=17_770):
    """Counts have a long tail, with a median of about 100 and a mean of about 200."""
    count = np.minimum(rng.lognormal(4.6, 1.2, batch), item_count).astype(np.int32)
    items = rng.standard_normal((item_count, n), np.float32) / n**0.5
    columns = rng.integers(0, item_count, count.sum(), np.int32)
    ratings = rng.integers(1, 6, count.sum(), np.int8).astype(np.float32)
    return items, columns, ratings, np.cumsum(count, dtype=np.int32) - count, count, 0.5


if __name__ == "__main__":
    inputs = make_inputs(np.random.default_rng(0), batch=60, n=64)
    users = user_factors(*inputs)

    items, columns, ratings, starts, counts, regulariser = inputs
    error = 0
    for found, start, count in zip(users, starts, counts, strict=True):
        rows = items[columns[start : start + count]]
        gram = rows.T @ rows + regulariser * np.eye(64)
        error = np.maximum(
            error, abs(found - np.linalg.solve(gram, ratings[start : start + count] @ rows)).max()
        )
    print(f"{len(users)} users with {counts.min()} to {counts.max()} ratings: error {error:.1e}")
    assert error < 1e-3
