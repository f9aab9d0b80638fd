"""Fits a decay curve to each pixel of a series of images, with derivatives from `soldx.jacobian`.

Only the model is written out. Each pixel's whole Levenberg-Marquardt fit runs in one kernel.
"""

import numpy as np

import soldx


def model(parameters, times):
    amplitude, rate, floor = parameters
    return amplitude * np.exp(-rate * times) + floor


@soldx.fuse(shared="times", batch_dims=2)
def fit(signal, times):
    """The parameters, and their standard errors."""

    def misfit(parameters):
        return model(parameters, times) - signal

    def step(_, state):
        parameters, damping = state
        residual, j = misfit(parameters), soldx.jacobian(misfit)(parameters)
        curvature = j.T @ j
        damped = curvature + damping * np.diag(np.diag(curvature))
        trial = parameters - soldx.linalg.solve(damped, residual @ j, assume_a="pos")
        is_better = (misfit(trial) ** 2).sum() < residual @ residual
        return np.where(is_better, trial, parameters), np.where(is_better, damping / 5, damping * 5)

    guess = np.stack([signal[0] - signal[-1], 3 / times[-1], signal[-1]])
    parameters, _ = soldx.loop(15, step, (guess, np.float32(0.01)))
    residual, j = misfit(parameters), soldx.jacobian(misfit)(parameters)
    variance = residual @ residual / (len(times) - len(parameters))
    return parameters, np.sqrt(variance * np.diag(soldx.linalg.inv(j.T @ j)))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    times = np.linspace(0, 4, 24, dtype=np.float32)
    truth = rng.uniform([1, 0.5, 0], [3, 2, 0.5], (32, 32, 3))
    images = model(np.moveaxis(truth, -1, 0)[..., None], times)
    images = (images + 0.01 * rng.standard_normal(images.shape)).astype(np.float32)

    parameters, errors = fit(images, times)

    within = (abs(parameters - truth) < 2 * errors).mean()
    print(f"{within:.0%} of {truth.size} parameters lie within two standard errors of the truth")
    assert 0.9 < within < 0.98
