"""Solve a batch that is never in memory at once: Dask makes, solves and reduces it chunk by chunk.

With a `distributed.Client` open, the same lines run on its cluster.
"""

import dask.array as da
import numpy as np

from soldx import Function, Precision, Size

SYSTEMS, CHUNK, N = 40_000, 5_000, 6

random = da.random.default_rng(0)
j = random.standard_normal((SYSTEMS, N, N), chunks=(CHUNK, N, N))
b = random.standard_normal((SYSTEMS, N, 2), chunks=(CHUNK, N, 2))
a = j @ j.swapaxes(1, 2) + np.eye(N)

posv = Size(N, N, 2) + Precision("f64") + Function("posv")
result = posv(a, b)  # lazy, and chunked as the batch is
residual, failures = da.compute(abs(a @ result.b - b).max(), da.count_nonzero(result.info))

print(f"{SYSTEMS} systems in {result.info.npartitions} chunks: largest residual {residual:.1e}")
assert failures == 0 and residual < 1e-12
