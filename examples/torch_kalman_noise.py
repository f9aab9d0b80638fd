"""Learn a Kalman filter's noise from many tracks, by gradient descent through the whole filter."""

import numpy as np
import torch

import soldx

TRACKS, STEPS, EPOCHS = 400, 50, 60
MOTION = np.array([[1.0, 0.5], [0.0, 1.0]])  # of a position and a velocity
TRUTH = 0.3, 0.8  # the spread of each kick to the velocity, and of each measured position


@soldx.fuse(shared="spreads")
def surprise(positions, spreads):
    """Twice the negative log likelihood of one track, which starts at rest at the origin."""
    kick, blur = spreads**2

    def step(state, position):
        x, p = state
        x, p = MOTION @ x, MOTION @ p @ MOTION.T + np.diag([0.0, kick])
        variance, misfit = p[0, 0] + blur, position - x[0]
        gain = p[:, 0] / variance
        return (x + gain * misfit, p - np.outer(gain, p[0])), np.log(
            variance
        ) + misfit**2 / variance

    return soldx.scan(step, (np.zeros(2), np.zeros((2, 2))), positions)[1].sum()


torch.manual_seed(0)
options = {"dtype": torch.float64, "device": "cuda" if torch.cuda.is_available() else "cpu"}
velocities = (TRUTH[0] * torch.randn(TRACKS, STEPS, **options)).cumsum(1)
paths = MOTION[0, 1] * (velocities.cumsum(1) - velocities)
measured = paths + TRUTH[1] * torch.randn(TRACKS, STEPS, **options)

logarithms = torch.zeros(2, **options, requires_grad=True)
for _ in range(EPOCHS):
    loss = surprise(measured, logarithms.exp()).mean() / STEPS
    (gradient,) = torch.autograd.grad(loss, logarithms)
    with torch.no_grad():
        logarithms -= 0.3 * gradient

found = logarithms.exp().tolist()
print(f"learnt spreads of {found[0]:.3f} and {found[1]:.3f}, where the tracks have {TRUTH}")
assert np.allclose(found, TRUTH, rtol=0.05)
