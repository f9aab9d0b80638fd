"""The rank of each matrix in a batch, and columns that span it, by QR with column pivoting."""

import numpy as np

from soldx import Function, Precision, Size

M, N = 24, 10

geqp3 = Size(M, N) + Precision("f64") + Function("geqp3")

rng = np.random.default_rng(0)
ranks = np.arange(1, N + 1)
a = np.stack([rng.standard_normal((M, rank)) @ rng.standard_normal((rank, N)) for rank in ranks])

packed, jpvt, _ = geqp3(a)
diagonal = np.abs(np.diagonal(packed, axis1=1, axis2=2))
found = np.count_nonzero(diagonal > 1e-12 * diagonal[:, :1], axis=1)
assert np.array_equal(found, ranks)

for matrix, order, rank in zip(a, jpvt - 1, found, strict=True):
    print(f"rank {rank:2}, spanned by columns {order[:rank]}")
    assert np.linalg.matrix_rank(matrix[:, order[:rank]]) == rank
