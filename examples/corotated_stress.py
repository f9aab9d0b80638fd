"""The stress in a corotated solid, as the gradient of its energy, by the polar decomposition."""

import numpy as np

import soldx
from soldx import linalg

COUNT, SHEAR, BULK = 1000, 3.0, 5.0


def energy(deformation):
    _, stretch = linalg.polar(deformation)
    strain = stretch - np.eye(3)
    return SHEAR * (strain**2).sum() + BULK / 2 * np.trace(strain) ** 2


rng = np.random.default_rng(0)
deformations = np.eye(3) + 0.1 * rng.standard_normal((COUNT, 3, 3))
deformations[0] = np.eye(3)  # at rest, all three singular values tie
deformations[1] = [[0, -1.2, 0], [1.2, 0, 0], [0, 0, 1.2]]  # as they do when turned and swollen
stress = soldx.fuse(soldx.grad(energy))(deformations)

# The first Piola-Kirchhoff stress of this energy has a closed form.
u, s, vh = np.linalg.svd(deformations)
rotations, swelling = u @ vh, (s - 1).sum(axis=-1)[:, None, None]
error = np.abs(stress - 2 * SHEAR * (deformations - rotations) - BULK * swelling * rotations).max()
print(f"{COUNT} elements: the stress is within {error:.1e} of its closed form")
assert error < 1e-12
