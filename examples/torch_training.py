"""Fit a Gaussian to each of many clouds of points, by gradient descent through soldx.linalg."""

import torch

from soldx import linalg

CLOUDS, POINTS, STEPS = 50, 40, 60

torch.manual_seed(0)
options = {"dtype": torch.float64, "device": "cuda" if torch.cuda.is_available() else "cpu"}
identity = torch.eye(3, **options)
mixing = identity + 0.15 * torch.randn(CLOUDS, 3, 3, **options)
points = mixing @ torch.randn(CLOUDS, 3, POINTS, **options)
scatter = points @ points.mT / POINTS

root = identity.repeat(CLOUDS, 1, 1).requires_grad_()
for _ in range(STEPS):
    covariance = root @ root.mT
    # Twice the negative log likelihood of a point. With check=False nothing waits for the GPU.
    misfit = linalg.solve(covariance, scatter, check=False).diagonal(dim1=1, dim2=2).sum()
    loss = misfit + linalg.slogdet(covariance, check=False).logabsdet.sum()
    (gradient,) = torch.autograd.grad(loss, root)
    with torch.no_grad():
        root -= 0.1 * covariance @ gradient  # the natural gradient

error = (root @ root.mT - scatter).abs().max().item()
print(f"{CLOUDS} fitted covariances differ from the sample covariances by {error:.1e}")
assert error < 1e-6
