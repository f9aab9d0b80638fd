"""Time every group in one run: soldx, and beside it the rival that won each case before.

Processes make and check the first calls side by side. Then each times its cases, alone on the GPU.
"""

import argparse
import contextlib
import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from . import functions, jobs, score, structured
from .rows import appending, attempt, read

EARLIER = Path(__file__).with_name("h100.csv")
# JAX keeps the memory that it has used, and the others load their kernels in every process.
PROCESSES = {"soldx": 12, "jax": 3, "others": 1}


def winners():
    """The library and the batch of each case's least time."""
    rows = [row for row in read(EARLIER) if row["ns"] and row["library"] in score.RIVALS]
    rows.sort(key=lambda row: -float(row["ns"]))
    return {(r["name"], int(r["n"]), r["dtype"]): (r["library"], int(r["batch"])) for r in rows}


def measurements(groups):
    """The table, the case, the library, and a rival's batch."""
    fastest = winners()
    for name in groups:
        group = score.GROUPS[name]
        for case in group.cases():
            if case[0] in structured.CASES:
                libraries = filter(None, ("soldx", structured.CASES[case[0]][2]))
                yield from (("structured", *case, library, None) for library in libraries)
                continue
            table = {"auxiliaries": "routines", "jobs": "jobs", "gradients": "jobs"}.get(name)
            yield table or "functions", *case, "soldx", None
            if case in fastest and case[0] not in group.instead:
                yield table or "functions", *case, *fastest[case]


def kind_of(table, name, n, dtype, library, batch):
    """Of process. `functions` turns on JAX's doubles, with which a job's constants would widen."""
    return library if library in PROCESSES and (table, library) != ("jobs", "jax") else "others"


def measure(table, name, n, dtype, library, batch, only_build=False):
    import cupy
    import torch

    from . import routines

    try:
        if table == "functions":
            return functions.measure(library, name, n, dtype, only_build, batch)
        if table == "routines":
            return routines.measure(name, n, dtype)
        if table == "jobs":
            return jobs.measure(library, name.removesuffix("_gradient"), "_gradient" in name)
        return structured.measure(library, name, dtype)
    finally:
        cupy.get_default_memory_pool().free_all_blocks()
        torch.cuda.empty_cache()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", required=True)
    parser.add_argument("--groups", nargs="+", choices=score.GROUPS, default=list(score.GROUPS))
    args = parser.parse_args()
    with contextlib.ExitStack() as stack:

        def process():
            return stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))

        turns = {
            kind: itertools.cycle([process() for _ in range(n)]) for kind, n in PROCESSES.items()
        }
        owners = {each: next(turns[kind_of(*each)]) for each in measurements(args.groups)}
        builds = {each: by.submit(attempt, measure, *each, True) for each, by in owners.items()}
        time_alone(owners, {each: build.result() for each, build in builds.items()}, args.out)


def time_alone(owners, checked, path):
    for each, owner in owners.items():
        row = checked[each]
        if "note" in row:  # the others may have left it no memory
            row = owner.submit(attempt, measure, *each, True).result()
        if "note" not in row:  # a first call shares the machine, so only its error is kept
            row = {"error": row.get("error")} | owner.submit(attempt, measure, *each).result()
        row.pop("first_s", None)
        with appending(path, each[0].replace("structured", "functions")) as append:
            append(*each[1:5], **row)


if __name__ == "__main__":
    main()
