"""SciPy in the place of the routines that `soldx.linalg` calls, for the interpreter.

Each takes the spec, the operands that are read and the run-time values, and gives the operands that
are written, by name.
"""

import warnings

import numpy as np
import scipy.linalg as sla
import scipy.optimize

from ..support.matrices import applied


def _lapack(name, a):
    return sla.get_lapack_funcs(name, (a,))


def _is_lower(spec):
    return spec.fill_mode == "lower"


def _trans(spec):
    return ("non_transposed", "transposed", "conj_transposed").index(spec.transpose)


def _potrf(spec, a):
    factor, info = _lapack("potrf", a)(a, lower=_is_lower(spec), clean=False)
    return {"a": factor, "info": info or np.isnan(np.diagonal(factor)).any()}


def _potrs(spec, a, b):
    return {"b": _lapack("potrs", a)(a, b, lower=_is_lower(spec))[0]}


def _posv(spec, a, b):
    found = _potrf(spec, a)
    return found | _potrs(spec, found["a"], b)


def _sysv(spec, a, b):
    *_, x, info = _lapack("sysv", a)(a, b, lower=_is_lower(spec))
    return {"b": x, "info": info}


def _getrf(spec, a):
    lu, piv, info = _lapack("getrf", a)(a)
    return {"a": lu, "ipiv": piv + 1, "info": info}


def _getrs(spec, a, ipiv, b):
    return {"b": _lapack("getrs", a)(a, ipiv.ravel() - 1, b, trans=_trans(spec))[0]}


def _gesv(spec, a, b):
    found = _getrf(spec, a)
    return found | _getrs(spec, found["a"], found["ipiv"], b)


def _matinv(spec, a):
    found = _getrf(spec, a)
    return found | {"a": _lapack("getri", a)(found["a"], found["ipiv"] - 1)[0]}


def _trsm(spec, a, b):
    options = {"lower": _is_lower(spec), "trans_a": _trans(spec), "diag": spec.diag == "unit"}
    return {"b": sla.get_blas_funcs("trsm", (a,))(1, a, b, side=spec.is_right, **options)}


def _laswp(spec, a, ipiv, first, last, step):
    a = a.copy()
    for row in range(first - 1, last)[::step]:
        a[[row, ipiv[row] - 1]] = a[[ipiv[row] - 1, row]]
    return {"a": a}


def _geqrf(spec, a):
    return dict(zip(("a", "tau"), _lapack("geqrf", a)(a), strict=False))


def _ungqr(spec, a, tau):
    return {"a": _lapack("orgqr", a)(a, tau)[0]}


def _unmqr(spec, a, tau, c):
    trans = "N" if not spec.is_transposed else "C" if spec.is_complex else "T"
    return {"c": _lapack("ormqr", a)(spec.side[0].upper(), trans, a, tau, c, c.size)[0]}


def _trtri(spec, a):
    return dict(zip(("a", "info"), _lapack("trtri", a)(a, lower=_is_lower(spec)), strict=True))


def _gemm(spec, a, b, c, alpha, beta):
    product = applied(a, spec.transpose) @ applied(b, spec.transpose_b)
    return {"c": alpha * product + (beta * c if beta else 0)}


def _heev(spec, a, b=None):
    w, v = sla.eigh(a, b, lower=_is_lower(spec), type=spec.eig_type)
    return {"a": v, "w": w, "info": 0}


def _htev(spec, d, e):
    w, v = sla.eigh_tridiagonal(d, e)
    return {"d": w, "v": v, "info": 0}


def _gesvd(spec, a):
    u, s, vt = sla.svd(a, spec.jobu == "all_vectors", lapack_driver="gesvd")
    return {"s": s, "u": u, "vt": vt, "info": 0}


def _gbsv(spec, ab, b):
    band = ab[-spec.kl - spec.ku - 1 :]
    return {"b": sla.solve_banded((spec.kl, spec.ku), band, b), "info": 0}


def _pbsv(spec, ab, b):
    return {"b": sla.solveh_banded(ab, b, lower=_is_lower(spec)), "info": 0}


def _bvls(spec, a, b, lower, upper, maxiter):
    is_open = lower < upper  # SciPy refuses equal bounds
    x, limits = np.array(lower), (lower[is_open], upper[is_open])
    if is_open.any():
        rest = b - a[:, ~is_open] @ x[~is_open]
        found = scipy.optimize.lsq_linear(a[:, is_open], rest, limits, "bvls", tol=1e-14)
        x[is_open] = np.select([found.active_mask < 0, found.active_mask > 0], limits, found.x)
    return {"x": x, "jpvt": 0, "info": 0}


def _gehrd(spec, a):
    return dict(zip(("a", "tau"), _lapack("gehrd", a)(a), strict=False))


def _unghr(spec, a, tau):
    return {"a": _lapack("orghr", a)(a, tau)[0]}


def _gees(spec, a):
    t, vs = sla.schur(a)
    return {"a": t, "w": sla.eigvals(t), "vs": vs, "info": 0}


def _geev(spec, a):
    w, v = sla.eig(a)
    v = v * np.sign(v[np.abs(v).argmax(axis=0), np.arange(len(w))].real)
    return {
        "w": w,
        "vr": v if spec.is_complex else np.where(w.imag < 0, -v.imag, v.real),
        "info": 0,
    }


def _trsyl(spec, a, b, c, isgn):
    modes = {"tranb": "N" if spec.transpose_b == "non_transposed" else "C", "isgn": isgn}
    return dict(zip(("c", "scale", "info"), _lapack("trsyl", a)(a, b, c, **modes), strict=True))


def _expm(spec, a):
    e = sla.expm(np.asarray_chkfinite(a))
    return {"e": e, "info": int(not np.isfinite(e).all())}


def _trsqrt(spec, t, noise):
    with warnings.catch_warnings(action="ignore", category=sla.LinAlgWarning):
        root = sla.sqrtm(np.asarray_chkfinite(t))
    if root.dtype.kind != t.dtype.kind or not np.isfinite(root).all():
        return {"info": 1}
    return {"t": root, "info": 0}


_STAND_INS = {
    "expm": _expm,
    "trsqrt": _trsqrt,
    "gehrd": _gehrd,
    "unghr": _unghr,
    "gees": _gees,
    "geev": _geev,
    "trsyl": _trsyl,
    "gbsv": _gbsv,
    "gbsv_no_factors": _gbsv,
    "pbsv": _pbsv,
    "pbsv_no_factors": _pbsv,
    "bvls": _bvls,
    "potrf": _potrf,
    "potrs": _potrs,
    "posv": _posv,
    "sysv": _sysv,
    "getrf_partial_pivot": _getrf,
    "getrs_partial_pivot": _getrs,
    "gesv_partial_pivot": _gesv,
    "matinv": _matinv,
    "trsm": _trsm,
    "laswp": _laswp,
    "geqrf": _geqrf,
    "ungqr": _ungqr,
    "unmqr": _unmqr,
    "trtri": _trtri,
    "gemm": _gemm,
    "heev": _heev,
    "hegv": _heev,
    "htev": _htev,
    "gesvd": _gesvd,
}


def _shaped(value, argument):
    return np.reshape(value, argument.shape) if np.ndim(value) else value


def called(spec, *values):
    """A value for each of the spec's arguments. One that the stand-in does not give is NaN."""
    try:
        found = _STAND_INS[spec.routine.name](spec, *values)
    except ValueError:  # SciPy refuses NaN, and an indefinite b
        found = {"info": 1}
    return [_shaped(found.get(argument.name, np.nan), argument) for argument in spec.arguments]


def skipped(spec):
    """Rubbish, which would show in a result that read it."""
    return [7 if argument.dtype.kind == "i" else np.nan for argument in spec.arguments]
