"""Look between and beyond the scored cases: for cliffs from one n to the next, and for losses."""

import argparse
import itertools
import statistics
from pathlib import Path

from .problems import Case
from .report import read
from .score import GROUPS, SMALL, WORST, Times, fastest, ratios

REAL = ("f32", "f64")
STEEPEST, STEPS_FROM = 1.6, 8  # the most that time may rise from n to n + 1, and from which n
TALL = ((16, 4), (64, 16), (256, 32))


def _cases(*axes: tuple[object, ...] | range) -> list[Case]:
    return [Case(*key) for key in itertools.product(*axes)]


SWEEPS = {
    "sweep": _cases(("potrf", "gesv", "geqrf", "heev", "gesvd"), REAL, range(1, 129)),
    "sweep-vectors": _cases(("heev_v", "gesvd_v"), REAL, range(1, 129)),
}
COMPARED = {
    "complex128": _cases(("posv", "gesv", "geqrf", "heev_v"), ("c128",), SMALL[:-1]),
    "tall": [
        Case(function, precision, n, m)
        for function in ("getrf", "geqrf", "gels", "gesvd")
        for precision, (m, n) in itertools.product(REAL, TALL)
    ],
    "wide": [
        Case(function, precision, m, n)
        for function in ("getrf", "geqrf", "gesvd")
        for precision, (m, n) in itertools.product(REAL, TALL)
    ],
    "batches": _cases(
        ("potrf", "gesv", "geqrf", "heev_v", "gesvd_v"), REAL, (8, 32, 64), (0,), (1, 100, 10_000)
    ),
}
SURVEYS = SWEEPS | COMPARED
NAMED = {name: group.cases for name, group in GROUPS.items()} | SURVEYS


def steps(times: Times, cases: list[Case], column: str) -> dict[Case, float]:
    """Each case's time over that of the size before it, where both were timed."""
    return {
        case: times[case, column] / times[before, column]
        for before, case in itertools.pairwise(cases)
        if case.n == before.n + 1 > STEPS_FROM and (before, column) in times
        if (case, column) in times
    }


def review(name: str, times: Times, tried: set[Case], column: str) -> tuple[str, list[str]]:
    """A line of summary, and one for each fault."""
    cases = [case for case in SURVEYS[name] if case in tried]
    timed = [case for case in cases if (case, column) in times]
    faults = [f"{case} failed" for case in cases if case not in timed]
    summary = f"{len(timed)} of {len(SURVEYS[name])} cases timed"
    if name in SWEEPS:
        found = steps(times, SURVEYS[name], column)
        summary += f", steepest step {max(found.values()):.2f}x" if found else ""
        return summary, faults + [
            f"{case} takes {step:.2f}x the time of n = {case.n - 1}"
            for case, step in found.items()
            if step > STEEPEST
        ]
    found = ratios(times, timed, column)
    summary += f", {len(found)} beside a peer"
    summary += f", {statistics.geometric_mean(found.values()):.2f}x" if found else ""
    slow = [f"{case} is at {ratio:.2f}x" for case, ratio in found.items() if ratio < WORST["tuned"]]
    return summary, faults + slow


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("--groups", nargs="+", choices=SURVEYS, default=list(SURVEYS))
    parser.add_argument("--column", choices=("soldx", "soldx_rows"), default="soldx")
    args = parser.parse_args()
    times, is_faulty = fastest(args.results), False
    tried = {c for path in args.results for c, column, _ in read(path) if column == args.column}
    for name in args.groups:
        summary, faults = review(name, times, tried, args.column)
        print(f"{name}: {summary}", *faults, sep="\n  ")
        is_faulty |= bool(faults) or not tried.issuperset(SURVEYS[name])
    return is_faulty


if __name__ == "__main__":
    raise SystemExit(main())
