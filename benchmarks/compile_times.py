"""The CPU time that NVRTC takes for the batched kernel of each benchmark case. It needs no GPU."""

import argparse
import csv
import multiprocessing
import os
import statistics
import tempfile
import time
from pathlib import Path

from peers import score, worker
from peers.descriptors import descriptor
from peers.problems import FUNCTIONS, Case

import soldx

MEDIAN_TARGET, WORST_TARGET = 1.5, 15.0  # seconds


def _start_builder() -> None:
    """Loads NVRTC and the templates, which a process does only once."""
    worker.become_builder()
    (soldx.Size(1) + soldx.Function("potrf")).resources()


def measure(case: Case) -> dict[str, object]:
    """From the descriptor to the cubin, planning included, with an empty cache."""
    with tempfile.TemporaryDirectory() as empty:
        os.environ["SOLDX_CACHE_DIR"] = empty
        start = time.process_time()
        solver = descriptor(case)
        used = solver.resources()
        seconds = round(time.process_time() - start, 2)
    named = {"function": case.function, "precision": case.precision, "n": case.n}
    facts = {"registers": used.registers, "spills": used.spills, "plan": solver.plan.label}
    return named | {"seconds": seconds} | facts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--groups", nargs="+", choices=score.GROUPS, default=list(score.GROUPS))
    add("--functions", nargs="+", choices=FUNCTIONS, default=FUNCTIONS, metavar="FUNCTION")
    add("--sizes", nargs="+", type=int, help="of the groups' cases, only these")
    add("--jobs", type=int, default=1, help="parallel builds, which slow each other somewhat")
    add("--out", type=Path, help="a new CSV file for every case")
    args = parser.parse_args()
    cases = [
        case
        for case in dict.fromkeys(c for name in args.groups for c in score.GROUPS[name].cases)
        if case.function in args.functions and case.n in (args.sizes or [case.n])
    ]
    if not cases:
        parser.error("no case is in those groups, functions and sizes")
    if args.out and args.out.exists():
        parser.error(f"{args.out} exists")

    rows = []
    with multiprocessing.get_context("spawn").Pool(args.jobs, _start_builder) as pool:
        for row in pool.imap(measure, cases):
            print(*row.values(), flush=True)
            rows.append(row)
    if args.out:
        with args.out.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
    times = [row["seconds"] for row in rows]
    median, over = statistics.median(times), sum(t >= WORST_TARGET for t in times)
    print(f"{len(times)} cases: median {median:.2f} s (target {MEDIAN_TARGET} s)")
    print(f"maximum {max(times):.1f} s (target {WORST_TARGET:g} s, which {over} miss)")
    return median >= MEDIAN_TARGET or over > 0


if __name__ == "__main__":
    raise SystemExit(main())
