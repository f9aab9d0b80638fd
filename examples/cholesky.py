"""From a descriptor to a batch of Cholesky factors: on the GPU if there is one, else on the CPU."""

import numpy as np

import soldx
from soldx import Block, BlockDim, Function, Precision, Size

chol = Size(32) + Precision("f64") + Function("potrf") + Block(BlockDim(128))
print(chol)
print("suggested block:", chol.suggested_block_dim)
print("shared memory:  ", chol.shared_memory_size, "bytes")
print("source('Chol'): ", len(chol.source("Chol").splitlines()), "lines of CUDA C++")

backend = soldx.default_backend()
place, batch = ("GPU", 20_000) if backend == "cuda" else ("CPU", 200)
print(f"factoring {batch:,} matrices on the {place} ({backend} backend)")

g = np.random.default_rng(0).standard_normal((batch, 32, 32))
a = g @ g.mT + np.eye(32)
factor, info = chol(a)

lower = np.tril(factor)
error = np.abs(lower @ lower.mT - a).max() / np.abs(a).max()
print(f"failures: {np.count_nonzero(info)}; largest relative error of L L': {error:.1e}")
assert not info.any() and error < 1e-14
