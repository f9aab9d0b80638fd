"""Lists the kernels whose text differs between a commit and the working tree."""

import argparse
import difflib
import itertools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fusion.jobs import JOBS
from peers import score
from peers.descriptors import descriptor

from soldx import Arrangement, Block, Thread
from tests.references import REFERENCES
from tests.support import grid

ROOT = Path(__file__).parent.parent

_POSV = "(Size(6, 6, 2) + Function('posv'))"
_A, _B = "np.ones((9, 6, 6), 'f')", "np.ones((9, 6, 2), 'f')"
_LAYOUTS = (
    f"{_A}, {_B}",
    f"{_A}, {_B}, overwrite=True",
    f"{_A}.mT, {_B}[::-1]",
    f"{_A}[0], {_B}",
    f"{_A}[:3, None], {_B}[:4]",
    f"np.ones((9, 8, 8), 'f')[:, 1:7, 2:], {_B}",
    f"np.ones(325, 'f')[1:].reshape(9, 6, 6), {_B}",
)
_OF_ONE_MATRIX = """
    cholesky cho_factor cond det eigh eigvalsh inv lu_factor matrix_rank pinv qr slogdet svd svdvals
"""


def _routines() -> Iterator[str]:
    """Each at every size that its tests use, with options, types and executions in rotation."""
    uses = itertools.cycle([(), (Thread(),), (Arrangement("row_major"),), (), (Block(),)])
    for name in grid.distinct_routines():
        options, dtypes = list(itertools.product(*grid.option_axes(name))), grid.dtypes_of(name)
        for turn, size in enumerate([*REFERENCES[name].sizes, *REFERENCES[name].schedule_sizes]):
            chosen = options[turn * 5 % len(options)]
            if grid.is_legal(name, size, *chosen):
                solver = grid.describe(name, size, dtypes[turn % len(dtypes)], *chosen, *next(uses))
                text = "source('S')" if solver.is_complete_execution else "resources()"
                yield f"({solver!r}).{text}"


def _benchmarks() -> Iterator[str]:
    for case in (case for group in score.GROUPS.values() for case in group.cases):
        yield f"({descriptor(case)!r}).resources()"
    for name, job in JOBS.items():
        for batch, *size in job.cases:
            few = (3, 14) if isinstance(batch, tuple) else 64
            yield f"example{f'fused_{name}', job.fused_name, few, *size}"


def _calls() -> Iterator[str]:
    for arguments in _LAYOUTS:
        yield f"{_POSV}({arguments})"
        if "overwrite" not in arguments and "[0]" not in arguments and "None" not in arguments:
            yield f"fuse(lambda a, b: a @ b)({arguments})"
    yield f"{_POSV}(list({_A}), {_B})"
    for n, dtype in (3, "d"), (24, "f"):
        a, b = (f"np.ones((9, {n}, {k}), '{dtype}')" for k in (n, 1))
        yield from (f"linalg.{name}({a})" for name in _OF_ONE_MATRIX.split())
        yield from (f"linalg.{name}({a}, {b})" for name in ("solve", "solve_triangular", "lstsq"))


def _texts(tree: Path, cases: list[str], scratch: str) -> dict[str, str]:
    """A user's tuning results are left out, and host arrays get the plans of an H100."""
    settings = {"PYTHONPATH": str(tree), "SOLDX_BACKEND": "emulate", "SOLDX_TUNING_DIR": scratch}
    run = subprocess.run(
        [sys.executable, ROOT / "tools/kernel_texts.py"],
        input=json.dumps(cases),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        cwd=tree,
        env=os.environ | settings,
    )
    return json.loads(run.stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", help="a commit")
    parser.add_argument("--only", default="", help="the cases that hold this text")
    parser.add_argument("--show", action="store_true", help="print each difference")
    options = parser.parse_args()
    every = dict.fromkeys([*_routines(), *_benchmarks(), *_calls()])
    cases = [case for case in every if options.only in case]
    with tempfile.TemporaryDirectory() as base, tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", options.base], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", base], input=archive, check=True)
        before, after = (_texts(tree, cases, scratch) for tree in (Path(base), ROOT))
    changed = [case for case in cases if before[case] != after[case]]
    for case in changed:
        print(case)
        if options.show:
            old, new = (texts[case].splitlines(keepends=True) for texts in (before, after))
            sys.stdout.writelines(difflib.unified_diff(old, new, options.base, "now", n=1))
    kernels = sum("soldx::" in text for text in after.values())
    print(
        f"{len(changed)} of {len(cases)} cases differ from {options.base}; {kernels} have a kernel"
    )
    return bool(changed)


if __name__ == "__main__":
    sys.exit(main())
