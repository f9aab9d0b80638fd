"""Pulses that flip a qubit, improved by the gradient of their propagators."""

import numpy as np

import soldx
from soldx import linalg

COUNT, SLICES, DURATION, DETUNING = 64, 8, 0.25, 0.4
X, Z = np.array([[0, 1], [1, 0]], complex), np.array([[1, 0], [0, -1]], complex)


def infidelity(amplitudes):
    """The chance that the qubit is left as it began."""

    def advance(propagator, amplitude):
        return linalg.expm(-1j * DURATION * (amplitude * X + DETUNING * Z)) @ propagator, None

    propagator, _ = soldx.scan(advance, np.eye(2, dtype=complex), amplitudes)
    return propagator[0, 0].real ** 2 + propagator[0, 0].imag ** 2


with_gradient = soldx.fuse(soldx.value_and_grad(infidelity))

# A constant pulse has Rabi's formula.
levels = np.linspace(0.5, 1, COUNT)
pulses, rates = np.repeat(levels[:, None], SLICES, axis=1), np.hypot(levels, DETUNING)
before, _ = with_gradient(pulses)
assert np.allclose(before, 1 - (levels / rates * np.sin(rates * SLICES * DURATION)) ** 2)

for _ in range(300):
    after, gradient = with_gradient(pulses)
    pulses -= 1.5 * gradient
print(f"{COUNT} pulses: the worst infidelity fell from {before.max():.2f} to {after.max():.1e}")
assert after.max() < 1e-4
