"""Principal stresses at many points, and the vibration modes of many chains of masses."""

import numpy as np

from soldx import Function, Job, Precision, Size

POINTS, CHAINS, MASSES = 1000, 50, 12
rng = np.random.default_rng(0)
with_vectors = Precision("f64") + Job("overwrite_vectors")

# The principal stresses are the eigenvalues of the stress tensor, and their axes its eigenvectors.
stress = rng.standard_normal((POINTS, 3, 3))
stress += stress.mT
axes, principal, info = (Size(3) + Function("heev") + with_vectors)(stress)
error = np.abs((axes * principal[:, None]) @ axes.mT - stress).max()
print(f"{POINTS} stress tensors: rebuilt to {error:.1e}")
assert not info.any() and error < 1e-13

# Equal springs between two walls: K x = frequency^2 M x.
stiffness = 2 * np.eye(MASSES) - np.eye(MASSES, k=1) - np.eye(MASSES, k=-1)
mass = rng.uniform(1, 2, (CHAINS, MASSES, 1)) * np.eye(MASSES)
modes, _, squares, info = (Size(MASSES) + Function("hegv") + with_vectors)(stiffness, mass)
error = np.abs(stiffness @ modes - mass @ modes * squares[:, None]).max()
print(f"{CHAINS} chains: lowest frequency {np.sqrt(squares.min()):.3f}, residual {error:.1e}")
assert not info.any() and error < 1e-13
