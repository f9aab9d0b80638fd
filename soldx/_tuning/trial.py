"""Checks and times plans for one setting, on a batch that is far larger than the GPU's cache."""

import statistics
from typing import Any

import numpy as np

from .._backends import cuda
from .._call.caller import Caller
from .._plan.candidates import every_plan
from .._plan.model import Plan, Setting
from .._spec import Argument

BATCH_BYTES = 256 << 20  # that are read
DISTINCT = 66  # problems, repeated to fill the batch
MIN_PROBLEMS_PER_SM = 8
SLOW_MS = 20  # a run that takes longer is not repeated


class WrongResultError(Exception):
    pass


def reference_plan(setting: Setting) -> Plan:
    """The general schedule, which the tests hold against LAPACK's criteria."""
    free = Setting(setting.spec.unconstrained(), setting.architecture, setting.by_rows)
    general = (p for p in every_plan(free) if p.schedule.name == "general" and not p.stages)
    return next(plan for plan in general if plan.schedule.team > 1)


def _sample(argument: Argument, random: np.random.Generator) -> Any:
    shape = (DISTINCT, *argument.shape)
    values: Any = random.uniform(-1, 1, shape)
    if argument.dtype.kind == "c":
        values = values + 1j * random.uniform(-1, 1, shape)
    if argument.operand.content == "dominant":
        values += (
            2 * argument.rows * np.eye(argument.rows, argument.cols) if argument.is_matrix else 5
        )
    return values.astype(argument.dtype)


def _comparable(argument: Argument, array: Any) -> Any:
    """What all correct plans agree on, on the host."""
    return np.abs(array.get()) if argument.operand.has_free_signs else array.get()


class Trial:
    def __init__(self, setting: Setting) -> None:
        cupy, self._spec = cuda.cupy(), setting.spec
        read = [argument for argument in setting.spec.arguments if argument.is_read]
        self._batch = MIN_PROBLEMS_PER_SM * cupy.cuda.Device().attributes["MultiProcessorCount"]
        while self._batch * sum(a.elements * a.dtype.itemsize for a in read) < BATCH_BYTES:
            self._batch *= 2
        which, random = cupy.arange(self._batch) % DISTINCT, np.random.default_rng(0)
        self._pristine = []
        for argument in read:
            values = _sample(argument, random)
            if argument.is_matrix and not setting.lies_by_rows(argument):
                values = cupy.asarray(values.swapaxes(1, 2).copy())[which].swapaxes(1, 2)
            else:
                values = cupy.asarray(values)[which]
            self._pristine.append(values)
        self._inputs = [array.copy(order="K") for array in self._pristine]
        few = [array[:DISTINCT].copy(order="K") for array in self._pristine]
        reference = Caller(self._spec, reference_plan(setting))(few, {}, overwrite=True)
        delivered = (argument for argument in setting.spec.arguments if argument.is_delivered)
        self._expected = [(a, _comparable(a, getattr(reference, a.name))) for a in delivered]

    def _check(self, result: Any) -> None:
        tolerance = 1000 * self._spec.m * np.finfo(self._spec.dtype).eps
        last = (self._batch // DISTINCT - 1) * DISTINCT
        for argument, expected in self._expected:
            name, found = argument.name, getattr(result, argument.name)
            for first in 0, last:
                error = np.abs(_comparable(argument, found[first : first + DISTINCT]) - expected)
                scale = np.abs(expected).reshape(DISTINCT, -1).max(axis=1, initial=0)
                right = error.reshape(DISTINCT, -1).max(axis=1, initial=0) <= tolerance * scale
                # Rounding can change a pivot, or be magnified by a matrix that is nearly singular.
                if right.mean() < 0.9 or not np.isfinite(error).all():
                    raise WrongResultError(f"{name} differs from the general schedule's")

    def nanoseconds(self, plan: Plan) -> float:
        """For one problem: the median of a few runs in place."""
        cupy, caller = cuda.cupy(), Caller(self._spec, plan)
        start, stop = cupy.cuda.Event(), cupy.cuda.Event()
        result, times = None, list[float]()
        while len(times) < (7 if not times or times[-1] < SLOW_MS else 2):
            for array, pristine in zip(self._inputs, self._pristine, strict=True):
                array.data.copy_from_device_async(pristine.data, pristine.nbytes)
            start.record()
            result = caller(self._inputs, {}, overwrite=True, out=result)
            stop.record()
            stop.synchronize()
            times.append(cupy.cuda.get_elapsed_time(start, stop))
        self._check(result)
        return float(statistics.median(times[1:]) * 1e6 / self._batch)
