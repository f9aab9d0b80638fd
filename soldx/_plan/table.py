"""The tuning tables: for each case that was timed, the label of the fastest plan."""

import functools
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._architectures import DEFAULT_SM
from .._routines.record import VECTOR_COUNTS
from .model import PlanRequest

FORMAT = 1
FOLDER = Path(__file__).with_name("tables")
# Distances between cases, as ratios of their counts of elements.
OTHER_ORDER, OTHER_ORDER_IF_LONG, CLOSE = 1.3, 1.01, 1.8
# Spans of sizes, as multiples of a case's. What fits a larger case fits this one.
LARGER, JUST_SMALLER = (1, 2), (0.9, 1)

Entries = dict[str, dict[str, str]]  # by group, then by sizes


def path_for(code: int) -> Path:
    return FOLDER / f"sm{code}.json"


def group_of(request: PlanRequest) -> str:
    """Cases in one group differ only in size, as far as speed goes."""
    spec = request.spec
    order = "rows" if request.seen_by_rows(request.main) else "columns"
    options = spec.routine.options
    jobs = [getattr(spec, side) for side in ("jobu", "jobvt") if side in options]
    updated = [count for count in VECTOR_COUNTS if getattr(spec, count)]
    band = [f"{spec.kl}+{spec.ku}"] * ("kl" in options)
    name = "/".join([spec.routine.name, *jobs, *updated, *band])
    use = "execute" if request.embedded else "few " * request.is_for_few + order
    return f"{name} {spec.dtype.name} {use}"


def sizes_of(request: PlanRequest) -> str:
    spec = request.spec
    m, n = (spec.n, spec.m) if request.main.mirrored else (spec.m, spec.n)
    return f"{m} {n} {spec.k}"


def read(path: Path) -> dict[str, Any]:
    """The whole file, or an empty table if there is none."""
    if not path.exists():
        return {"format": FORMAT, "plans": {}}
    table: dict[str, Any] = json.loads(path.read_text())
    if table.get("format") != FORMAT:
        raise ValueError(f"{path} has format {table.get('format')}; this release reads {FORMAT}")
    return table


@functools.cache
def _entries(code: int) -> Entries:
    entries: Entries = read(path_for(code))["plans"]
    return entries


def exact(request: PlanRequest) -> str | None:
    return _entries(request.architecture.code).get(group_of(request), {}).get(sizes_of(request))


def nearby(
    request: PlanRequest,
    own: Mapping[str, str],
    span: tuple[float, float] = LARGER,
    is_long: bool = False,
) -> list[tuple[str, bool]]:
    """Labels for sizes within this span of the request's, nearest first. Each comes with whether it
    won at nearly this size, on this architecture. One with a parameter that equals its own order
    is followed by the same with the request's order.

    At each size `own`, the user's labels by sizes, comes first, then the table of the request's
    architecture, and then that of the H100, which is the fullest. Their entries for arrays that lie
    the other way count as a little farther, and for a routine that `is_long` only break ties.
    """
    wanted = [int(size) for size in sizes_of(request).split()]
    codes = dict.fromkeys([request.architecture.code, DEFAULT_SM])
    stem, use = group_of(request).rsplit(" ", 1)
    other = OTHER_ORDER_IF_LONG if is_long else OTHER_ORDER
    uses = {use: 1.0} if request.embedded else {"rows": other, "columns": other, use: 1}
    groups = [(own, 1.0, True)] + [
        (_entries(code).get(f"{stem} {name}", {}), distance, code == request.architecture.code)
        for code in codes
        for name, distance in uses.items()
    ]
    found = []
    for group, factor, is_alike in groups:
        for sizes, label in group.items():
            ratios = [int(size) / at for size, at in zip(sizes.split(), wanted, strict=True)]
            if all(span[0] <= ratio <= span[1] for ratio in ratios):
                distance = factor * math.prod(max(ratio, 1 / ratio) for ratio in ratios)
                scaled = re.sub(rf"(?<!team)={sizes.split()[0]}(?=[,)])", f"={wanted[0]}", label)
                found += [(distance, each, is_alike) for each in dict.fromkeys([label, scaled])]
    found.sort(key=lambda entry: entry[0])
    return [(label, is_alike and distance <= CLOSE) for distance, label, is_alike in found]
