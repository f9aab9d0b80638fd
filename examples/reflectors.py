"""Splits vectors into their parts inside and outside a subspace, for a batch of subspaces.

The Q of a QR factorisation is kept as reflectors. They can be applied as they are, gathered into
one block reflector, or multiplied out into a basis. Runs on a GPU if there is one.
"""

import numpy as np

from soldx import Function, Precision, Size, TransposeMode

BATCH, LENGTH, RANK, VECTORS = 1000, 24, 6, 4


def main() -> None:
    rng = np.random.default_rng(0)
    spanning = rng.standard_normal((BATCH, LENGTH, RANK))
    x = rng.standard_normal((BATCH, LENGTH, VECTORS))

    double = Precision("f64")
    on_x = Size(LENGTH, VECTORS, RANK) + double
    reflectors, tau = (Size(LENGTH, RANK) + double + Function("geqrf"))(spanning)

    # The first RANK entries of Q' x are coordinates in the subspace. Without them, Q gives back
    # the part of x that lies outside.
    (rotated,) = (on_x + Function("ormqr") + TransposeMode("transposed"))(reflectors, tau, x)
    coordinates = rotated[:, :RANK].copy()
    rotated[:, :RANK] = 0
    (t,) = (Size(LENGTH, k=RANK) + double + Function("larft"))(reflectors, tau)
    (outside,) = (on_x + Function("larfb"))(reflectors, t, rotated)

    (basis,) = (Size(LENGTH, RANK, RANK) + double + Function("orgqr"))(reflectors, tau)
    inside = basis @ coordinates

    lost = np.abs(inside + outside - x).max()
    overlap = np.abs(spanning.swapaxes(1, 2) @ outside).max()
    print(f"{BATCH} subspaces: the parts add up to within {lost:.1e}, and overlap by {overlap:.1e}")
    assert lost < 1e-12 and overlap < 1e-12


if __name__ == "__main__":
    main()
