"""Time candidate plans on this GPU, and write the winners into soldx's table for it."""

import argparse
import itertools
import json
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from peers.descriptors import descriptor
from peers.problems import DTYPES, FUNCTIONS, Case
from peers.surveys import NAMED

import soldx
from soldx._architectures import ARCHITECTURES
from soldx._plan import table
from soldx._plan.candidates import candidates
from soldx._plan.model import Plan, PlanRequest
from soldx._system.files import replace_text
from soldx._system.progress import Progress
from soldx._tuning.bench import Bench, Gpu
from soldx._tuning.routines import USES, RoutineTunable, request_for
from soldx._tuning.search import FAILED, Findings, build_ahead, search

Log = dict[str, dict[str, float | str]]  # outcomes, by case and then by plan


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--groups", nargs="+", choices=NAMED, default=[], help="the cases of these groups")
    add("--functions", nargs="+", choices=FUNCTIONS, default=[], help="and these, at --sizes")
    add("--sizes", nargs="+", type=int, default=[])
    add("--precisions", nargs="+", choices=DTYPES, default=["f32", "f64"])
    add("--uses", nargs="+", choices=USES, default=USES)
    add("--few", action="store_true", help="time the plans for small batches instead")
    add("--recipes", type=int, default=8, help="how many to try for each case")
    add("--log", type=Path, default=Path("tuning.json"), help="every time; read first, to resume")
    add("--table", type=Path, help="to update; by default the one in the package")
    add("--deadline", type=float, default=float("inf"), help="stop after about these seconds")
    add(
        "--build-only",
        type=int,
        choices=ARCHITECTURES,
        metavar="SM",
        help="only fill the cache for this architecture, such as 900; needs no GPU",
    )
    return parser.parse_args()


def cases(args: argparse.Namespace) -> list[Case]:
    grouped = [case for name in args.groups for case in NAMED[name]]
    named = [Case(*key) for key in itertools.product(args.functions, args.precisions, args.sizes)]
    return list(dict.fromkeys(grouped + named))


def key_of(request: PlanRequest) -> str:
    return f"{table.group_of(request)} {table.sizes_of(request)}"


def write_winners(path: Path, found: list[Findings]) -> None:
    tuned = table.read(path)
    tuned["gpu"] = found[0].tunable.key.architecture.gpu
    for case in found:
        legal = {plan.label for plan in case.tunable.candidates() if isinstance(plan, Plan)}
        if winner := next((label for _, label in case.ranking if label in legal), None):
            group = tuned["plans"].setdefault(case.tunable.key.group, {})
            group[case.tunable.key.sizes] = winner
    tuned["plans"] = {
        name: dict(sorted(group.items(), key=lambda entry: [*map(int, entry[0].split())]))
        for name, group in sorted(tuned["plans"].items())
    }
    replace_text(path, json.dumps(tuned, indent=1) + "\n")


def findings(args: argparse.Namespace, bench: Bench, log: Log) -> list[Findings]:
    """Their outcomes are entries of `log`."""
    architecture = bench.target.architecture
    solvers = filter(None, map(descriptor, cases(args)))
    requests = [
        request_for(
            (solver + soldx.Block() if use == "execute" else solver)._spec, use, architecture
        )
        for solver in solvers
        for use in args.uses
    ]
    if args.few:
        requests = [replace(s, is_for_few=True) for s in requests if not s.embedded]
    keyed = {key_of(request): request for request in requests if candidates(request)}
    if not keyed:
        raise SystemExit("nothing to tune: give --groups, or --functions and --sizes")
    return [
        Findings(RoutineTunable(request, bench), log.setdefault(key, {}))
        for key, request in keyed.items()
    ]


def follow(done: Iterator[Findings], start: float, deadline: float) -> None:
    for case in done:
        elapsed, key = time.monotonic() - start, case.tunable.key
        print(f"[{elapsed:4.0f} s] {key.group} {key.sizes}:", *case.ranking[:1], flush=True)
        if elapsed > deadline:
            return print("deadline reached: run it again to go on")


def main() -> None:
    args, start = parse(), time.monotonic()
    log: Log = json.loads(args.log.read_text()) if args.log.exists() else {}
    if args.build_only:
        bench = Bench(ARCHITECTURES[args.build_only])
        return follow(
            build_ahead(findings(args, bench, log), args.recipes, bench), start, args.deadline
        )
    gpu = Gpu()
    found = findings(args, gpu, log)
    try:
        progress = Progress("tuning", shown=False)
        follow(search(found, args.recipes, gpu, progress), start, args.deadline)
    finally:
        replace_text(args.log, json.dumps(log, indent=1) + "\n")
        write_winners(args.table or table.path_for(gpu.target.architecture.code), found)
        for key, outcomes in log.items():
            for label, outcome in outcomes.items():
                if str(outcome).startswith(FAILED):
                    print(key, label, outcome[:300])


if __name__ == "__main__":
    main()
