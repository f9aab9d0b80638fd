"""A radio's linear equaliser: solve (H' H + s I) x = H' y for every subcarrier and symbol."""

import numpy as np

import soldx


@soldx.fuse(batch_dims=2)
def equalise(h, y, noise):
    adjoint = h.conj().T
    gram = adjoint @ h + noise * np.eye(h.shape[1], dtype=np.float32)
    return soldx.linalg.solve(gram, adjoint @ y, assume_a="pos")


def make_inputs(rng, batch, layers, antennas=64):
    def gaussian(*shape):
        return rng.standard_normal((*batch, *shape, 2), np.float32).view(np.complex64)[..., 0]

    return gaussian(antennas, layers), gaussian(antennas), 0.1


if __name__ == "__main__":
    h, y, noise = make_inputs(np.random.default_rng(0), batch=(24, 14), layers=8)
    symbols = equalise(h, y, noise)

    expected = np.linalg.solve(h.conj().mT @ h + noise * np.eye(8), h.conj().mT @ y[..., None])
    error = abs(symbols - expected[..., 0]).max()
    print(f"symbols of shape {symbols.shape} differ from NumPy's by at most {error:.1e}")
    assert error < 1e-5
