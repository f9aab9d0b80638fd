"""One call of `tune`: what to time, and how the winners take effect."""

import operator
import tempfile
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._descriptor import Descriptor
from .._plan import saved
from .._plan.memo import forget
from .._system.progress import Progress
from . import routines
from .bench import Bench, bench_for
from .examples import operation_of
from .report import Report, Winner
from .search import FAILED, Findings, search
from .tunable import Tunable


def _check_saving(tunables: Iterable[Tunable]) -> None:
    """So that nobody waits for times that cannot be kept."""
    for tunable in tunables:
        saved.check_replaceable(saved.path_for(tunable.key))
    try:
        saved.folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=saved.folder()).close()
    except OSError as error:
        raise OSError(
            f"tuning results cannot be saved in {saved.folder()} ({error.strerror}). "
            "Set SOLDX_TUNING_DIR to a writable folder."
        ) from error


def _winner(use: str, case: Findings, earlier: str, save: bool) -> Winner:
    name = case.tunable.name
    faults = [
        f"{plan}: {why}" for plan, why in case.outcomes.items() if str(why).startswith(FAILED)
    ]
    if not case.ranking:
        raise RuntimeError("\n".join([f"no plan for {name} passed its check.", *faults]))
    if faults:
        warnings.warn("\n".join([f"some plans for {name} were left out.", *faults]), stacklevel=4)
    (nanoseconds, label), before = case.ranking[0], case.outcomes.get(earlier)
    path = saved.save(case.tunable.key, label, nanoseconds, time.time()) if save else None
    before = None if isinstance(before, str) else before
    return Winner(use, label, nanoseconds, before, dict(case.outcomes), path)


def _tunables(
    subject: Any,
    examples: tuple[Sequence[Any], Mapping[str, Any]],
    uses: Iterable[str] | None,
    backend: str | None,
) -> tuple[Bench, dict[Tunable, str]]:
    if isinstance(subject, Descriptor):
        if any(examples):
            raise TypeError("a descriptor is tuned on samples of its own, and takes no examples.")
        spec, uses = subject._complete("tune"), routines.checked_uses(subject, uses)
        bench = bench_for(backend, spec.architecture)
        return bench, routines.tunables_of(spec, uses, bench)
    operation, values = operation_of("tune", subject, *examples)
    if uses is not None:
        raise TypeError("uses applies to a descriptor, and not to a function.")
    from .fused import FusedTunable  # a descriptor has no need to import fusion

    bench = bench_for(backend)
    return bench, {FusedTunable(operation, values, bench): "call"}


def run(
    subject: Any,
    examples: tuple[Sequence[Any], Mapping[str, Any]],
    uses: Iterable[str] | None,
    candidates: int,
    save: bool,
    progress: bool,
    backend: str | None,
) -> Report:
    if operator.index(candidates) < 1:
        raise ValueError(f"candidates must be at least 1, but it is {candidates}")
    bench, tunables = _tunables(subject, examples, uses, backend)
    gpu = bench.target.architecture.gpu
    if save := save and bool(gpu):
        _check_saving(tunables)
    earlier = {tunable: tunable.in_force().label for tunable in tunables}
    cases = [Findings(tunable) for tunable in tunables]
    with Progress(f"tuning {cases[0].tunable.name}", progress) as bar:
        for _ in search(cases, candidates, bench, bar):
            pass
    try:
        winners = [_winner(tunables[c.tunable], c, earlier[c.tunable], save) for c in cases]
    finally:
        if save:
            forget()
    return Report(gpu or None, tuple(winners))
