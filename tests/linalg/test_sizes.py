"""Sizes at which lanes, warps and blocks share a problem. Each costs many builds."""

import numpy as np
import pytest

from ..support.matrices import adjoint, gaussian
from ..support.running import FULL
from .calling import assert_same

pytestmark = pytest.mark.skipif(not FULL, reason="only in the full suite")


@pytest.mark.parametrize(
    ("n", "dtype"), [(12, np.complex64), (33, np.float64), (70, np.float32), (100, np.complex128)]
)
def test_every_method_matches_numpy(la, rng, n, dtype):
    tall, b = gaussian(rng, (3, n + n // 2, n), dtype), gaussian(rng, (3, n + n // 2, 2), dtype)
    a = adjoint(tall) @ tall / n
    for name, arguments in {
        "solve": (a, b[:, :n]),
        "inv": (a,),
        "cholesky": (a,),
        "det": (a,),
        "eigvalsh": (a,),
        "qr": (tall,),
        "pinv": (tall,),
        "cond": (a, 1),
    }.items():
        expected = getattr(np.linalg, name)(*arguments)
        assert_same(getattr(la, name)(*arguments, check=False), expected, slack=100 * n)
    assert_same(tuple(x[2] for x in la.lstsq(tall, b)), np.linalg.lstsq(tall[2], b[2]), 100 * n)
    u, s, vh = la.svd(a, hermitian=True)
    assert_same(u * s[:, None] @ vh, a)
