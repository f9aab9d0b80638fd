"""Checks and times plans for one request."""

import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._call.operation import Options
from .._descriptor.operation import RoutineCall
from .._plan.candidates import every_plan
from .._plan.estimate import FEW
from .._plan.model import Plan, PlanRequest
from .._spec import Argument
from . import samples
from .bench import Bench

DISTINCT = 66  # problems, repeated to fill the batch
MAX_DISTINCT_ELEMENTS = 1 << 25  # large problems are fewer, to spare the host's memory
SLOW_MS = 20  # a run that takes longer is not repeated
REPEATS_FOR_FEW = 5  # times as many runs, since they differ by fractions of a microsecond
LONE_THREADS = 64  # in a block, to time `execute` under Thread


class WrongResultError(Exception):
    pass


def reference_plan(request: PlanRequest) -> Plan:
    """The general schedule, which the tests hold against LAPACK's criteria."""
    free = PlanRequest(request.spec.unconstrained(), request.architecture, request.by_rows)
    general = (p for p in every_plan(free) if p.schedule.name == "general" and not p.stages)
    return next(plan for plan in general if plan.schedule.team > 1)


def runnable(request: PlanRequest, plan: Plan) -> Plan:
    """A plan for `execute` is timed inside the batched kernel, which needs two changes."""
    if not request.embedded:
        return plan
    if request.spec.execution == "thread":
        return replace(plan, threads=LONE_THREADS, problems=LONE_THREADS)
    # That kernel takes a single row or column to lie by columns, whatever Arrangement says.
    flat = {
        a.name: a.rows
        for a in request.spec.arguments
        if request.lies_by_rows(a) and min(a.rows, a.cols) == 1
    }
    return replace(plan, stages=tuple(replace(s, ld=flat.get(s.name, s.ld)) for s in plan.stages))


class Trial:
    def __init__(self, request: PlanRequest, bench: Bench) -> None:
        spec, arrays = request.spec, bench.arrays
        self._request, self._bench, self._values = request, bench, samples.values(spec)
        self._batch = FEW if request.is_for_few else bench.batch(spec)
        self._runs = bench.runs * (REPEATS_FOR_FEW if request.is_for_few else 1)
        largest = max(argument.elements for argument in spec.arguments)
        self._distinct = min(DISTINCT, self._batch, MAX_DISTINCT_ELEMENTS // largest)
        which = arrays.arange(self._batch) % self._distinct
        read = [argument for argument in spec.arguments if argument.is_read]
        self._pristine = []
        for argument, values in zip(read, samples.inputs(spec, self._distinct), strict=True):
            if argument.is_matrix and not request.lies_by_rows(argument):
                values = arrays.asarray(values.swapaxes(1, 2).copy())[which].swapaxes(1, 2)
            else:
                values = arrays.asarray(values)[which]
            self._pristine.append(values)
        self._inputs = [array.copy(order="K") for array in self._pristine]

        few = [array[: self._distinct].copy(order="K") for array in self._pristine]
        reference = self._runner(reference_plan(request), few)()
        delivered = (argument for argument in spec.arguments if argument.is_delivered)
        self._expected = [(a, self._comparable(a, getattr(reference, a.name))) for a in delivered]

    def _runner(self, plan: Plan, inputs: list[Any]) -> Callable[[], Any]:
        """A call in place. Its other results lie as the request says, and start as zeros: they hold
        nothing of an earlier plan's answer, and nothing by chance where no routine writes."""
        spec, bench, count = self._request.spec, self._bench, len(inputs[0])
        arrays = dict(zip((a.name for a in spec.arguments if a.is_read), inputs, strict=True))
        for argument in (a for a in spec.arguments if not a.is_read):
            if argument.is_matrix and not self._request.lies_by_rows(argument):
                shape = count, argument.cols, argument.rows
                arrays[argument.name] = bench.arrays.zeros(shape, argument.dtype).swapaxes(1, 2)
            else:
                arrays[argument.name] = bench.arrays.zeros((count, *argument.shape), argument.dtype)
        caller, out = RoutineCall(spec, plan), tuple(map(arrays.get, spec.result_fields))
        return lambda: caller(inputs, self._values, Options(out, True, None, bench.backend))

    def _comparable(self, argument: Argument, array: Any) -> Any:
        """What all correct plans agree on, on the host."""
        found, spec = self._bench.fetch(array), self._request.spec
        if not argument.operand.has_free_signs:
            return found
        if spec.m != spec.n and argument.rows == argument.cols:  # any basis of a null space will do
            found = found[:, : min(spec.m, spec.n), : min(spec.m, spec.n)]
        return np.abs(found)

    def _check(self, result: Any) -> None:
        tolerance, distinct = samples.tolerance(self._request.spec), self._distinct
        last = (self._batch // distinct - 1) * distinct
        for argument, expected in self._expected:
            name, found = argument.name, getattr(result, argument.name)
            each = distinct, expected[0].size
            for first in 0, last:
                error = np.abs(
                    self._comparable(argument, found[first : first + distinct]) - expected
                )
                scale = np.abs(expected).reshape(each).max(axis=1, initial=0)
                right = error.reshape(each).max(axis=1, initial=0) <= tolerance * scale
                # Rounding can change a pivot, or be magnified by a matrix that is nearly singular.
                if right.mean() < 0.9 or not np.isfinite(error).all():
                    raise WrongResultError(f"{name} differs from the general schedule's")

    def nanoseconds(self, plan: Plan) -> float:
        """For one problem: the median of a few runs in place."""
        bench, run = self._bench, self._runner(runnable(self._request, plan), self._inputs)
        results, times = list[Any](), list[float]()
        while len(times) < (2 if min(times, default=0) > SLOW_MS else self._runs):
            for array, pristine in zip(self._inputs, self._pristine, strict=True):
                bench.restore(array, pristine)
            times.append(bench.milliseconds(lambda: results.append(run())))
        self._check(results[-1])
        return float(statistics.median(times[1:]) * 1e6 / self._batch)
