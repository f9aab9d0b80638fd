"""Time the chosen peers, appending one CSV row per measurement as it is made."""

import argparse
import csv
import importlib
import itertools
import json
import multiprocessing
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from . import report, score, worker
from .problems import DTYPES, FUNCTIONS, Case
from .surveys import NAMED

FIELDS = (
    *("function", "precision", "n", "column", "peer", "ns", "spread", "batch"),
    *("residual", "flagged", "compile_s", "link_s", "note", "rows", "problems"),
)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    add = parser.add_argument
    add("--functions", nargs="+", choices=FUNCTIONS, metavar="FUNCTION", help="default: all")
    add("--precisions", nargs="+", choices=DTYPES, help="default: f32 f64")
    add("--sizes", nargs="+", type=int, help="default: 4 8 16 32 64 128")
    add("--groups", nargs="+", choices=NAMED, help="their cases, which the three above then narrow")
    add(
        "--columns",
        nargs="+",
        default=["thread", "block", "host"],
        help=f"{', '.join(worker.COLUMNS)}, or the name of a module that has peers(case)",
    )
    add("--out", type=Path, default=Path("results.csv"), help="appended to")
    add("--resume", action="store_true", help="skip the peers that --out already has")
    add(
        "--winners", type=Path, help="of the rivals, time only the fastest in these earlier results"
    )
    add("--build-only", action="store_true", help="fill the cubin cache; needs no GPU")
    add("--jobs", type=int, default=max(1, (os.cpu_count() or 1) - 2), help="parallel builds")
    add("--timeout", type=float, default=60, help="seconds for one build or one measurement")
    add("--deadline", type=float, default=float("inf"), help="start nothing after these seconds")
    return parser.parse_args()


def chosen_cases(args: argparse.Namespace) -> list[Case]:
    if not args.groups:
        axes = args.functions or FUNCTIONS, args.precisions or ("f32", "f64")
        return [Case(*key) for key in itertools.product(*axes, args.sizes or score.SMALL)]
    wanted = {"function": args.functions, "precision": args.precisions, "n": args.sizes}
    return [
        case
        for case in dict.fromkeys(case for name in args.groups for case in NAMED[name])
        if all(not values or getattr(case, field) in values for field, values in wanted.items())
    ]


def fields_of(path: Path, cases: list[Case]) -> Sequence[str]:
    """Those of the file if it has any, since it may come from before the last were added."""
    if not path.exists() or not (header := path.read_text().partition("\n")[0]):
        return FIELDS
    fields = header.split(",")
    needed = {field for case in cases for field, value in vars(case).items() if value}
    if missing := needed - set(fields):
        raise SystemExit(f"{path} has no field {', '.join(sorted(missing))}: choose another --out")
    return fields


def main() -> None:
    args, start = parse(), time.monotonic()
    for column in set(args.columns) - set(worker.COLUMNS):
        importlib.import_module(column)
    if not (cases := chosen_cases(args)):
        raise SystemExit("no case of those groups has those functions, precisions and sizes")
    fields = fields_of(args.out, cases)
    winners = score.winners(args.winners) if args.winners else None
    done = report.read(args.out) if args.resume and args.out.exists() else {}
    todo = [
        (case, column, peer)
        for case in cases
        for column in args.columns
        for peer in worker.peers(case, column)
        if (case, peer.column, peer.name) not in done
        and (winners is None or column not in score.RIVALS["soldx"] or (case, peer.name) in winners)
    ]
    context = multiprocessing.get_context("spawn")
    with context.Pool(args.jobs, worker.become_builder) as pool, worker.Worker() as gpu:
        builds = [peer.prepare and pool.apply_async(peer.prepare) for _, _, peer in todo]
        if args.build_only:
            for (case, _, peer), build in zip(todo, builds, strict=True):
                if time.monotonic() - start > args.deadline:
                    return print("deadline reached: what was built is in the cache")
                try:
                    print(case, peer.name, build and build.get(), flush=True)
                except RuntimeError as error:  # a peer refuses some shapes only when compiled
                    print(case, peer.name, "FAILED", str(error).partition("\n")[0], flush=True)
            return
        if not (env := args.out.with_suffix(".json")).exists():
            env.write_text(json.dumps(gpu.call(120, worker.environment), indent=2) + "\n")
        with args.out.open("a", newline="", buffering=1) as file:
            writer = csv.DictWriter(file, fields, extrasaction="ignore", lineterminator="\n")
            if file.tell() == 0:
                writer.writeheader()
            for index, ((case, column, peer), build) in enumerate(zip(todo, builds, strict=True)):
                if (now := time.monotonic() - start) > args.deadline:
                    print(f"deadline reached: {len(todo) - index} left for --resume")
                    break
                row: dict[str, Any] = vars(case) | {"column": peer.column, "peer": peer.name}
                try:
                    if build:
                        row |= {k: f"{v:.2f}" for k, v in build.get(args.timeout).items()}
                    row |= gpu.call(args.timeout, worker.measure, case, column, peer.name)
                except Exception as error:  # one peer's failure must not end the run
                    row["note"] = f"FAILED {type(error).__name__}: {error}"
                row["note"] = " ".join(row["note"].split())[:200]
                writer.writerow(row)
                shown = (row.get("ns", "-"), "ns", row["note"])
                print(f"[{now:4.0f} s]", case, f"{peer.name}:", *shown, flush=True)
    print(report.markdown(report.summary(args.out)))


if __name__ == "__main__":
    main()
