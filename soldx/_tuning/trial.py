"""Checks and times the candidates of one tunable."""

import math
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import forms, transfer
from .._call.runner import Runner
from .._plan.estimate import MAX_FEW
from .._plan.launches import SCRATCH_ALIGNMENT, Launches
from .._plan.model import round_up
from .bench import Bench
from .tunable import Candidate, Checked, Tunable

SLOW_MS = 20  # a run that takes longer is not repeated
_CHECKED = 66  # problems at each end of the batch


class WrongResultError(Exception):
    pass


def _address(value: Any) -> Any:
    """A number stands for itself."""
    return array.address if (array := forms.describe(value)) else value


def _agree(found: Any, expected: Any, tolerance: float) -> bool:
    """Each has a row for each problem."""
    with np.errstate(invalid="ignore"):
        is_same = (found == expected) | (np.isnan(found) & np.isnan(expected))
        error = np.where(is_same, 0, np.abs(found - expected))
    scale = np.abs(expected).max(axis=1, initial=0, where=np.isfinite(expected))
    right = error.max(axis=1, initial=0) <= tolerance * scale
    # Rounding can change a pivot, or be magnified by a matrix that is nearly singular.
    return bool(right.mean() >= 0.9 and np.isfinite(error).all())


class Trial:
    def __init__(self, tunable: Tunable, bench: Bench) -> None:
        self._tunable, self._bench = tunable, bench
        self._samples = tunable.samples(bench.arrays)
        self._results = [
            forms.empty(result.form._replace(device=bench.device)).value
            for result in tunable.results
        ]
        first = np.arange(min(_CHECKED, tunable.distinct))
        self._checked = np.union1d(first, tunable.batch - 1 - first)
        self._reset()
        self._runner(tunable.reference())()
        self._expected = self._comparable(self._checked % tunable.distinct)

    def _reset(self) -> None:
        """Results hold nothing of an earlier answer, and nothing by chance where none is put."""
        for result, array in zip(self._tunable.results, self._results, strict=True):
            array[...] = 0 if result.replaces is None else self._samples[result.replaces]

    def _runner(self, launches: Launches) -> Callable[[], None]:
        runner, values = Runner(launches, self._bench.device), self._samples.copy()
        for result, array in zip(self._tunable.results, self._results, strict=True):
            if result.replaces is not None:
                values[result.replaces] = array
        scratch = self._bench.arrays.empty(runner.scratch_bytes + SCRATCH_ALIGNMENT, np.uint8)
        words, stream = list(map(_address, [*values, *self._results])), self._bench.stream()
        return lambda: runner([*words, round_up(_address(scratch), SCRATCH_ALIGNMENT)], stream)

    def _comparable(self, problems: Any) -> dict[Checked, Any]:
        """What all correct plans agree on, on the host."""
        found = {}
        for result, array in zip(self._tunable.results, self._results, strict=True):
            if result.is_delivered and array.size:
                part = transfer.fetched(
                    array[self._bench.arrays.asarray(problems % len(array))].copy(order="C")
                )
                part = part[:, : result.corner, : result.corner] if result.corner else part
                rows = part.reshape(len(part), math.prod(part.shape[1:]))
                rows = rows.astype(np.result_type(rows, np.float64))
                if result.has_free_order:  # of a Schur form, only the norm is determined
                    is_matrix = part.ndim > 2
                    rows = (
                        np.linalg.norm(rows, axis=1)[:, None] if is_matrix else np.sort(abs(rows))
                    )
                found[result] = np.abs(rows) if result.has_free_signs else rows
        return found

    def nanoseconds(self, candidate: Candidate) -> float:
        """For one problem: the median of a few runs."""
        bench, batch, times = self._bench, self._tunable.batch, list[float]()
        run = self._runner(self._tunable.launches(candidate))
        runs = bench.runs_for_few if batch <= MAX_FEW else bench.runs
        while len(times) < (2 if min(times, default=0) > SLOW_MS else runs):
            self._reset()
            times.append(bench.milliseconds(run))
        for result, found in self._comparable(self._checked).items():
            if not _agree(found, self._expected[result], result.tolerance):
                raise WrongResultError(f"{result.name} differs from the reference's")
        return float(statistics.median(times[1:]) * 1e6 / batch)
