"""One call of `tune`: what to time for a descriptor, and how the winners take effect."""

import operator
import tempfile
import time
import warnings
from collections.abc import Iterable
from dataclasses import replace

from .._architectures import ARCHITECTURES, Architecture
from .._descriptor import Descriptor
from .._errors import DescriptorError, suggestion
from .._plan import saved
from .._plan.choose import choose
from .._plan.embedding import Embedding
from .._plan.memo import forget
from .._plan.model import PlanRequest
from .._spec import Spec
from .._system.progress import Progress
from .bench import bench_for
from .report import Report, Winner
from .search import FAILED, Findings, search

USES = ("rows", "columns", "execute")


def request_for(spec: Spec, use: str, architecture: Architecture) -> PlanRequest:
    if use == "execute":
        return PlanRequest.for_execute(spec, architecture)
    by_rows = tuple(use == "rows" and min(a.rows, a.cols) > 1 for a in spec.arguments)
    return PlanRequest(spec, architecture, by_rows)


def _questions(spec: Spec) -> dict[str, Spec]:
    """What an Embedding asks the planner: for `execute` as it stands, and for each suggestion."""
    in_force = replace(spec, batches_per_block=spec.batches_per_block or 1)
    found = {"execute": in_force}
    if spec.execution != "thread":
        found["suggested_block_dim"] = replace(in_force, block_dim=None)
        found["suggested_tile_size"] = replace(in_force, tile_size=None)
    if spec.execution == "block":
        found["suggested_batches_per_block"] = replace(spec, batches_per_block=None)
    return found


def _requests(spec: Spec, uses: list[str], architecture: Architecture) -> dict[PlanRequest, str]:
    """Each with the first use that needs it."""
    found: dict[PlanRequest, str] = {}
    for use in uses:
        for name, asked in (_questions(spec) if use == "execute" else {use: spec}).items():
            found.setdefault(request_for(asked, use, architecture), name)
    return found


def _checked_uses(descriptor: Descriptor, uses: Iterable[str] | None) -> list[str]:
    if uses is None:
        return [use for use in USES if use != "execute" or descriptor.is_complete_execution]
    wanted = [str(use).strip().lower() for use in ([uses] if isinstance(uses, str) else uses)]
    for use in wanted or [""]:
        if use not in USES:
            raise ValueError(f"uses: {use!r} is not known. {suggestion(use, USES)}")
    if "execute" in wanted:
        descriptor._embedding("tuning `execute`")
    return wanted


def _check_architecture(spec: Spec, architecture: Architecture) -> None:
    """Traits and `source()` are for the descriptor's SM, which need not be this GPU's."""
    code = architecture.code
    if code == spec.architecture.code:
        return
    mismatch = f"`execute` is planned for SM({spec.architecture.code}), but this GPU is SM({code})"
    if spec.sm:
        raise DescriptorError(f"{mismatch}. Change SM, or tune only uses=['rows', 'columns'].")
    remedy = f"Add SM({code}) to the descriptor" if code in ARCHITECTURES else "No SM names it"
    warnings.warn(f"{mismatch}, so its traits will not show the result. {remedy}.", stacklevel=4)


def _check_saving(requests: Iterable[PlanRequest]) -> None:
    """So that nobody waits for times that cannot be kept."""
    for request in requests:
        saved.check_replaceable(saved.path_for(request))
    try:
        saved.folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=saved.folder()).close()
    except OSError as error:
        raise OSError(
            f"tuning results cannot be saved in {saved.folder()} ({error.strerror}). "
            "Set SOLDX_TUNING_DIR to a writable folder."
        ) from error


def replan() -> None:
    """Reads the saved results again, and drops all that was planned without them."""
    saved.results.cache_clear()
    forget()


def _winner(use: str, case: Findings, earlier: str, save: bool) -> Winner:
    name = case.request.spec.routine.name
    faults = [
        f"{plan}: {why}" for plan, why in case.outcomes.items() if str(why).startswith(FAILED)
    ]
    if not case.ranking:
        raise RuntimeError("\n".join([f"no plan for {name} passed its check.", *faults]))
    if faults:
        warnings.warn("\n".join([f"some plans for {name} were left out.", *faults]), stacklevel=4)
    (nanoseconds, label), before = case.ranking[0], case.outcomes.get(earlier)
    path = saved.save(case.request, label, nanoseconds, time.time()) if save else None
    before = None if isinstance(before, str) else before
    return Winner(use, label, nanoseconds, before, dict(case.outcomes), path)


def run(
    descriptor: Descriptor,
    uses: Iterable[str] | None,
    candidates: int,
    save: bool,
    progress: bool,
    backend: str | None,
) -> Report:
    if not isinstance(descriptor, Descriptor):
        raise TypeError(f"tune takes a descriptor, a sum of operators, but got {descriptor!r}")
    spec, uses = descriptor._complete("tune"), _checked_uses(descriptor, uses)
    if operator.index(candidates) < 1:
        raise ValueError(f"candidates must be at least 1, but it is {candidates}")
    bench = bench_for(backend, spec)
    architecture = bench.architecture
    if spec.execution:
        Embedding(spec, architecture).require_support()
    if "execute" in uses:
        _check_architecture(spec, architecture)
    requests = _requests(spec, uses, architecture)
    if save := save and bool(architecture.gpu):
        _check_saving(requests)

    earlier = {request: choose(request).label for request in requests}
    cases = [Findings(request) for request in requests]
    with Progress(f"tuning {spec.routine.name}", progress) as bar:
        for _ in search(cases, candidates, bench, bar):
            pass
    try:
        winners = [_winner(requests[c.request], c, earlier[c.request], save) for c in cases]
    finally:
        if save:
            replan()
    return Report(architecture.gpu or None, tuple(winners))
