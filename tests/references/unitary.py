"""Forming and applying Q, entry by entry against SciPy's LAPACK."""

import numpy as np

from soldx._routines import unitary

from ..support import lapack
from ..support import matrices as mx
from . import Reference


def assert_near(found, expected, order):
    """Each problem agrees with LAPACK's to rounding. A vector or a scalar counts as a column."""
    dtype, expected = found.dtype, np.asarray(expected)
    found, expected = (mx.wide(x)[(..., *[None] * (3 - x.ndim))] for x in (found, expected))
    mx.assert_small(found - expected, order * mx.norm(expected), dtype)


def with_workspace(name, dtype, *arguments):
    """Calls a routine whose last arguments are work, lwork and info."""
    work, info = np.empty(1 << 16, dtype), np.zeros((), np.int32)
    lapack.call(name, dtype, *arguments, work, len(work), info)
    assert info == 0


def factored(suffix, a):
    """LAPACK's geqrf, gelqf or geqlf of one matrix."""
    a, tau = lapack.fortran(a), np.empty(min(a.shape), a.dtype)
    with_workspace(f"ge{suffix}f", a.dtype, *a.shape, a, len(a), tau)
    return a, tau


def reflectors(rng, batch, order, count, dtype, row_wise, backward, lines=None):
    """`count` of `lines` columns or rows hold tails from LAPACK, and all else is NaN."""
    a, taus = np.full((batch, order, lines or count), np.nan, dtype), []
    tails = np.tri(order, count, -1, bool)
    for problem in a:
        v, tau = factored("qr", mx.gaussian(rng, (order, count), dtype))
        problem[:, :count][tails] = v[tails]
        taus.append(tau[::-1] if backward else tau)
    a = a[:, ::-1, ::-1] if backward else a
    return [np.ascontiguousarray(mx.adjoint(a) if row_wise else a), np.array(taus)]


def lapack_product(spec, c, multiply):
    """multiply(side, trans, c) works in place. LAPACK has no plain transpose of a complex Q."""
    conjugate = np.conj if spec.transpose == "transposed" else np.asarray
    trans = "N" if not spec.is_transposed else "C" if spec.is_complex else "T"
    c = lapack.fortran(conjugate(c))
    multiply(spec.side[0].upper(), trans, c)
    return conjugate(c)


def _storage(spec):
    return {
        "row_wise": spec.routine.entry.endswith("lq"),
        "backward": spec.routine.entry.endswith("ql"),
    }


def _make_forming(spec, rng, batch):
    lines, order = sorted((spec.m, spec.n))
    return reflectors(rng, batch, order, spec.k, spec.dtype, **_storage(spec), lines=lines)


def _verify_forming(spec, inputs, result):
    expected = [lapack.fortran(np.nan_to_num(a)) for a in inputs[0]]
    for a, tau in zip(expected, inputs[1], strict=True):
        with_workspace(spec.routine.entry, spec.dtype, spec.m, spec.n, spec.k, a, spec.m, tau)
    assert_near(result.a, expected, max(spec.m, spec.n))


def _make_applying(spec, rng, batch):
    c = mx.gaussian(rng, (batch, spec.m, spec.n), spec.dtype)
    return [*reflectors(rng, batch, spec.order, spec.k, spec.dtype, **_storage(spec)), c]


def _verify_applying(spec, inputs, result):
    def expected(a, tau, c):
        middle = spec.m, spec.n, spec.k, lapack.fortran(np.nan_to_num(a)), len(a), tau

        def multiply(side, trans, c):
            with_workspace(spec.routine.entry, spec.dtype, side, trans, *middle, c, spec.m)

        return lapack_product(spec, c, multiply)

    assert_near(result.c, list(map(expected, *inputs)), spec.order)


def _reference(entry):
    """One core serves all, so QR's routines meet the most sizes."""
    thorough = entry.endswith("qr")
    if entry.startswith("unm"):
        sizes = ((1, 1, 1), (5, 3, 2), (10, 10, 10), (50, 35, 33))
        planned = ((7, 6, 5), (37, 41, 35))
        return Reference(
            _make_applying,
            _verify_applying,
            sizes[:: 1 if thorough else 3],
            planned[: 1 + thorough],
        )
    sizes = ((1, 1, 1), (5, 3, 2), (10, 10, 10), (50, 35, 33))
    planned = ((7, 6, 5), (41, 37, 35))
    if entry.endswith("lq"):
        sizes, planned = (tuple((n, m, k) for m, n, k in some) for some in (sizes, planned))
    return Reference(
        _make_forming, _verify_forming, sizes[:: 1 if thorough else 3], planned[: 1 + thorough]
    )


REFERENCES = {routine.name: _reference(routine.entry) for routine in unitary.ROUTINES}
