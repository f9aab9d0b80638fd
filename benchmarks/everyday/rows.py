"""One clock and one file format for all the benchmarks."""

import contextlib
import csv
import statistics
import time
from pathlib import Path

FIELDS = ["table", "name", "n", "dtype", "library", "ns", "batch", "error", "first_s", "note"]


def read(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


@contextlib.contextmanager
def appending(path, table):
    """Yields a function that appends one row."""
    with Path(path).open("a", newline="", buffering=1) as file:
        writer = csv.DictWriter(file, FIELDS, lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        yield lambda *key, **row: writer.writerow(
            dict(zip(FIELDS, (table, *key), strict=False)) | row
        )


def seconds(work):
    """From the call to the end of its last kernel, and the result."""
    import torch

    torch.cuda.synchronize()
    start = time.perf_counter()
    result = work()
    torch.cuda.synchronize()
    return time.perf_counter() - start, result


def steady(work, took):
    """The median time of `work`, which is warm and has just taken `took`."""
    repeats = 8 if took < 0.005 else 2 if took < 0.05 else 0
    return statistics.median([took, *(seconds(work)[0] for _ in range(repeats))])


def attempt(measure, *case):
    """The row that `measure` gives, or one that says why there is none."""
    try:
        return measure(*case)
    except Exception as failure:
        return {"note": " ".join(f"{type(failure).__name__}: {failure}".split())[:100]}
