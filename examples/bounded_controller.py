"""Model-predictive control of many carts, each of its own mass, whose motors have a limit.

At each step a cart plans its next forces by a quadratic program within bounds, and applies the
first. The plan, the motion and the loop over time are one kernel.
"""

import numpy as np

import soldx
from soldx import linalg

HORIZON, STEPS, DT, CARTS = 12, 60, 0.25, 100
LIMIT, EFFORT = 1.0, 0.05  # the greatest force, and the price of using any

# How a force at step j moves a unit mass by the end of step i.
LATER = np.arange(HORIZON)[:, None] - np.arange(HORIZON)
MOVES = np.where(LATER >= 0, (LATER + 0.5) * DT**2, 0)
TIMES = DT * np.arange(1, HORIZON + 1)


def objective(mass, position, speed):
    """h and g of the squared distances from 0, plus the price of the forces."""
    response = MOVES / mass
    return response.T @ response + EFFORT * np.eye(HORIZON), response.T @ (position + speed * TIMES)


@soldx.fuse
def drive(mass, start):
    def step(state, _):
        position, speed = state
        plan = linalg.box_qp(*objective(mass, position, speed), -LIMIT, LIMIT)
        push = DT * plan[0] / mass
        return (position + DT * (speed + push / 2), speed + push), plan

    (position, _), plans = soldx.scan(step, (start, 0 * start), length=STEPS)
    return position, plans


rng = np.random.default_rng(0)
masses, starts = rng.uniform(0.5, 2, CARTS), rng.uniform(-4, 4, CARTS)
ends, plans = drive(masses, starts)

saturated = np.mean(np.abs(plans[:, :, 0]) == LIMIT)
print(f"motors are at their limit {saturated:.0%} of the time")
print(f"every cart stops within {np.abs(ends).max():.1e} of its goal")
assert np.abs(plans).max() == LIMIT and np.abs(ends).max() < 1e-3

# A plan is the best if a step downhill, cut back to the limits, goes nowhere.
for mass, start, plan in zip(masses, starts, plans[:, 0], strict=True):
    h, g = objective(mass, start, 0)
    assert np.allclose(np.clip(plan - (h @ plan + g), -LIMIT, LIMIT), plan, atol=1e-10)
