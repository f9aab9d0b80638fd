"""Runs batched calls on the backend under test, with NumPy arrays in and out."""

import os

import numpy as np

from soldx import Precision, Type, default_backend
from soldx._backends import cuda
from soldx._call.operation import Options
from soldx._descriptor.operation import RoutineCall
from soldx._plan.candidates import candidates
from soldx._plan.model import PlanRequest

# The GPU if there is one. Without one, the plans that an H100 would get.
BACKEND = os.environ.get("SOLDX_BACKEND") or default_backend().replace("cpu", "emulate")
ON_GPU = BACKEND == "cuda"
FULL = bool(os.environ.get("SOLDX_TEST_FULL"))


def of_dtype(dtype):
    kind = "complex" if np.dtype(dtype).kind == "c" else "real"
    return Precision(np.finfo(dtype).dtype) + Type(kind)


def by_columns(a):
    """The same values, with each matrix in column-major order."""
    return np.ascontiguousarray(a.swapaxes(-1, -2)).swapaxes(-1, -2)


def placed(a):
    """A packed copy where the backend wants it, in the same order."""
    swapped = a.ndim >= 2 and not a.flags.c_contiguous and a.swapaxes(-1, -2).flags.c_contiguous
    copy = np.array(a.swapaxes(-1, -2) if swapped else a, order="C")
    copy = cuda.cupy().asarray(copy) if ON_GPU else copy
    return copy.swapaxes(-1, -2) if swapped else copy


def fetched(a):
    """A NumPy copy of an array of any kind."""
    return a if a is None else np.array(a) if isinstance(a, np.ndarray) else a.get()


def run(solver, *inputs, plan=None, overwrite=False, **values):
    """`plan` forces a candidate."""
    arrays = [placed(np.asarray(a)) for a in inputs]
    if plan:
        result = RoutineCall(solver._spec, plan)(
            arrays, values, Options(None, overwrite, None, BACKEND)
        )
    else:
        result = solver(*arrays, overwrite=overwrite, backend=BACKEND, **values)
    return result._make(map(fetched, result))


def request_of(solver, by_rows=True):
    spec = solver._spec
    orders = tuple(by_rows and min(a.rows, a.cols) > 1 for a in spec.arguments)
    return PlanRequest(spec, spec.architecture, orders)


def kind_of(plan):
    """Plans of one kind take the same paths through the C++."""
    team = plan.schedule.team
    lanes = "uneven" if 32 % team else "lanes"
    return (
        plan.schedule.name,
        "thread" if team == 1 else lanes if team < 32 else "warp" if team == 32 else "warps",
    )


def one_of_each_kind(solver, by_rows=True):
    return list({kind_of(p): p for p in reversed(candidates(request_of(solver, by_rows)))}.values())


def one_of_each_schedule(solver):
    return list({p.schedule.name: p for p in reversed(candidates(request_of(solver)))}.values())
