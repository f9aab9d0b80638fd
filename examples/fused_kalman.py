"""A Kalman filter for each particle track: six parameters, and two measurements at every hit."""

import numpy as np

import soldx


@soldx.fuse(shared=("h", "q", "r"))
def fit(x, p, transports, hits, h, q, r):
    def step(i, state):
        x, p = state
        f = transports[i]
        x, p = f @ x, f @ p @ f.T + q
        seen = h @ p
        gain = soldx.linalg.solve(seen @ h.T + r, seen, assume_a="pos").T
        return x + gain @ (hits[i] - h @ x), p - gain @ seen

    return soldx.loop(len(hits), step, (x, p))


def make_inputs(rng, batch, count=10):
    eye = np.eye(6, dtype=np.float32)
    transports = eye + 0.1 * rng.standard_normal((batch, count, 6, 6), np.float32)
    hits = rng.standard_normal((batch, count, 2), np.float32)
    x, p = rng.standard_normal((batch, 6), np.float32), np.tile(eye, (batch, 1, 1))
    return x, p, transports, hits, eye[:2], 0.01 * eye, 0.1 * eye[:2, :2]


if __name__ == "__main__":
    inputs = make_inputs(np.random.default_rng(0), batch=1000)
    states, covariances = fit(*inputs)

    x, p, transports, hits, h, q, r = (array.astype(np.float64) for array in inputs)
    for f, hit in zip(transports.swapaxes(0, 1), hits.swapaxes(0, 1), strict=True):
        x, p = (f @ x[..., None])[..., 0], f @ p @ f.mT + q
        gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + r)
        x, p = x + (gain @ (hit - x @ h.T)[..., None])[..., 0], p - gain @ h @ p
    error = np.maximum(abs(states - x).max(), abs(covariances - p).max())
    print(f"{len(states)} tracks differ from a double-precision fit by at most {error:.1e}")
    assert error < 1e-3
