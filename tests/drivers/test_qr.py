"""QR and LQ in several launches."""

import numpy as np
import pytest
import scipy.linalg

from soldx import Function, Side, Size, TransposeMode
from soldx._drivers import Driver
from soldx._drivers.crews import Crew
from soldx._drivers.unitary import Blocks

from ..references import REFERENCES
from ..support import matrices as mx
from ..support.running import FULL, ON_GPU, by_columns, of_dtype, run

ALONE, CLUSTER, COOPERATIVE = Crew(1, 64), Crew(3, 64, is_cluster=True), Crew(2, 64)
DTYPES = ["float32", "float64", "complex64", "complex128"] if ON_GPU or FULL else ["float32"]


def routine(name, dtype, *size):
    return Size(*size) + Function(name) + of_dtype(dtype)


ADJOINT = TransposeMode("conj_transposed")
CASES = [
    (routine("geqrf", "float32", 300, 70), ALONE, False),
    (routine("geqrf", "float32", 37, 75), COOPERATIVE, False),
    (routine("gelqf", "complex128", 40, 130), CLUSTER, True),
    (routine("ungqr", "float32", 100, 80, 70), Blocks(32), False),
    (routine("unmqr", "float32", 40, 90, 85) + Side("right"), Blocks(128), False),
]
if ON_GPU or FULL:
    CASES += [
        (routine("unglq", "complex128", 40, 50, 40), Blocks(32), True),
        (routine("unmlq", "complex128", 50, 33, 35) + ADJOINT, Blocks(32), True),
    ]


@pytest.mark.parametrize(("solver", "variant", "is_by_columns"), CASES, ids=repr)
@pytest.mark.parametrize("overwrite", [False, True])
def test_routines_and_options(rng, solver, variant, is_by_columns, overwrite):
    spec = solver._spec
    reference = REFERENCES[spec.routine.name]
    inputs = reference.make(spec, rng, 2)
    laid = [by_columns(x) if is_by_columns and x.ndim == 3 else x for x in inputs]
    reference.verify(spec, inputs, run(solver, *laid, plan=Driver(variant), overwrite=overwrite))


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_column_is_right_at_its_own_size(rng, dtype):
    m, n = (700, 150) if ON_GPU else (75, 40)
    limits, wide = np.finfo(dtype), np.result_type(dtype, np.float64)
    small, large = float(limits.tiny) / float(limits.eps), float(limits.max) / 8 / m
    x, columns = mx.gaussian(rng, (m, n), wide), np.geomspace(small, large, n)
    rows = np.geomspace(1, small, m)[:, None]
    hard = [x, 0 * x, x**0, np.triu(x), x[:, :3] @ x[:3], x * small, x * large, x * columns]
    hard += [x * columns[::-1], x * rows, x * rows[::-1], np.triu(x) + small * x, x * np.nan]
    a = np.array(hard).astype(dtype)
    packed, tau = run(routine("geqrf", dtype, m, n), a, plan=Driver(ALONE))
    (q,) = run(routine("ungqr", dtype, m, n, n), packed, tau, plan=Driver(Blocks(32)))
    assert np.isnan(q[-1]).all()
    sizes = np.maximum(np.abs(a[:-1]).max(axis=1, keepdims=True), limits.tiny).astype(np.float64)
    given, q, r = a[:-1] / sizes, q[:-1].astype(wide), np.triu(packed[:-1, :n]) / sizes
    errors = np.linalg.norm(q @ r - given, axis=1)
    assert (errors <= n * limits.eps * np.linalg.norm(given, axis=1)).all()
    assert np.abs(mx.adjoint(q) @ q - np.eye(n)).max() <= n * limits.eps
    # With the largest rows first, small ones are kept as well as LAPACK keeps them.
    theirs = np.matmul(*(factor.astype(wide) for factor in scipy.linalg.qr(a[9], mode="economic")))
    ours, theirs = (np.abs(x / rows).max() for x in (q[9] @ r[9] * sizes[9] - a[9], theirs - a[9]))
    assert ours <= 8 * theirs


def test_q_stays_orthogonal_where_all_the_terms_of_a_sum_are_alike():
    """Rounding leaves such reflectors in a matrix of rank 1."""
    m, n = 700, 100
    roots = np.sqrt(m - np.arange(n))
    packed, tau = np.ones((m, n)) / (1 + roots), 1 + 1 / roots
    (q,) = run(routine("ungqr", "float64", m, n, n), packed, tau, plan=Driver(Blocks(64)))
    skew = q.T.astype(np.longdouble) @ q - np.eye(n)
    assert np.linalg.norm(skew, axis=0).max() <= n * np.finfo(q.dtype).eps
