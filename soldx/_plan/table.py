"""The tuning tables: for each case that was timed, the label of the fastest plan."""

import functools
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._architectures import DEFAULT_SM
from .._routines.record import VECTOR_COUNTS
from .model import Setting

FORMAT = 1
FOLDER = Path(__file__).with_name("tables")
# Distances between cases, as ratios of their counts of elements.
OTHER_ORDER, CLOSE = 1.3, 1.8

Entries = dict[str, dict[str, str]]  # by group, then by sizes


def path_for(code: int) -> Path:
    return FOLDER / f"sm{code}.json"


def group_of(setting: Setting) -> str:
    """Cases in one group differ only in size, as far as speed goes."""
    spec = setting.spec
    order = "rows" if setting.seen_by_rows(setting.main) else "columns"
    options = spec.routine.options
    jobs = [getattr(spec, side) for side in ("jobu", "jobvt") if side in options]
    updated = [count for count in VECTOR_COUNTS if getattr(spec, count)]
    name = "/".join([spec.routine.name, *jobs, *updated])
    use = "execute" if setting.embedded else "few " * setting.is_for_few + order
    return f"{name} {spec.dtype.name} {use}"


def sizes_of(setting: Setting) -> str:
    spec = setting.spec
    m, n = (spec.n, spec.m) if setting.main.mirrored else (spec.m, spec.n)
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


def exact(setting: Setting) -> str | None:
    return _entries(setting.architecture.code).get(group_of(setting), {}).get(sizes_of(setting))


def nearby(setting: Setting, own: Mapping[str, str]) -> list[tuple[str, bool]]:
    """Labels for sizes up to twice as large, nearest first. What fits those fits this one. Each
    comes with whether it won at nearly this size, on this architecture.

    At each size `own`, the user's labels by sizes, comes first, then the table of the setting's
    architecture, and then that of the H100, which is the fullest. Their entries for arrays that lie
    the other way count as a little farther.
    """
    wanted = [int(size) for size in sizes_of(setting).split()]
    codes = dict.fromkeys([setting.architecture.code, DEFAULT_SM])
    stem, use = group_of(setting).rsplit(" ", 1)
    uses = {use: 1.0} if setting.embedded else {"rows": OTHER_ORDER, "columns": OTHER_ORDER, use: 1}
    groups = [(own, 1.0, True)] + [
        (_entries(code).get(f"{stem} {name}", {}), distance, code == setting.architecture.code)
        for code in codes
        for name, distance in uses.items()
    ]
    found = []
    for group, factor, is_alike in groups:
        for sizes, label in group.items():
            ratios = [int(size) / at for size, at in zip(sizes.split(), wanted, strict=True)]
            if all(1 <= ratio <= 2 for ratio in ratios):
                found.append((factor * math.prod(ratios), label, is_alike))
    found.sort(key=lambda entry: entry[0])
    return [(label, is_alike and distance <= CLOSE) for distance, label, is_alike in found]
