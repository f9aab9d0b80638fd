"""The soldx descriptor of each benchmark case."""

import soldx
from soldx import Function, Job, Precision, Size, Type

from .problems import Case

_ROUTINES = {"getrf": "getrf_partial_pivot", "gesv": "gesv_partial_pivot", "gtsv": "gtsv_no_pivot"}
_JOBS = {"heev_v": "overwrite_vectors", "gesvd_v": "all_vectors"}


def descriptor(case: Case) -> soldx.Descriptor | None:
    """None if soldx lacks the routine."""
    try:
        function = Function(_ROUTINES.get(case.function, case.function.removesuffix("_v")))
    except soldx.DescriptorError:
        return None
    kind = Type("complex" if case.is_complex else "real")
    solver = Size(case.m, case.n) + Precision(case.real_dtype) + kind + function
    return solver + Job(_JOBS[case.function]) if case.function in _JOBS else solver
