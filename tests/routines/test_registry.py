"""The registry against the lists of the libraries that soldx covers."""

import re
import runpy
from pathlib import Path

import pytest

from soldx import Block, Cluster, Thread
from soldx._routines import ROUTINES

from ..support import grid

DOCS = Path(__file__).parents[2] / "docs"

CUSOLVERDX = """
    potrf potrs posv getrf_no_pivot getrf_partial_pivot getrs_no_pivot getrs_partial_pivot
    gesv_no_pivot gesv_partial_pivot gtsv_no_pivot modified_lu trsm
    geqrf gelqf ungqr unglq unmqr unmlq gels
    htev heev hegst hegv bdsvd gesvd
"""
ROCSOLVER_AUXILIARIES = """
    lacgv laswp lauum larfg larft larf larfb lasr labrd bdsqr bdsvdx latrd
    sterf stebz steqr stedc stein lasyf
    org2r orgqr orgl2 orglq org2l orgql orgbr orgtr orm2r ormqr orml2 ormlq orm2l ormql ormbr ormtr
    ung2r ungqr ungl2 unglq ung2l ungql ungbr ungtr unm2r unmqr unml2 unmlq unm2l unmql unmbr unmtr
"""
BLAS = ("gemm", "herk", "syrk")
COVERED = sorted({*CUSOLVERDX.split(), *ROCSOLVER_AUXILIARIES.split(), "gebrd", *BLAS})
REAL_ONLY = ("or", "htev", "bdsvd", "sterf", "stebz")  # how their names start


@pytest.mark.parametrize(
    ("names", "count"),
    [(CUSOLVERDX, 25), (ROCSOLVER_AUXILIARIES, 50)],
    ids=["cuSolverDx", "rocSOLVER"],
)
def test_every_listed_routine_exists(names, count):
    wanted = set(names.split())
    assert len(wanted) == count
    assert wanted - set(ROUTINES) == set()


@pytest.mark.parametrize("name", COVERED)
def test_it_takes_its_types_under_thread_and_block(name):
    types = ROUTINES[name].types
    assert "real" in types or name == "lacgv"
    assert "complex" in types or name.startswith(REAL_ONLY)
    solver = grid.describe_any(name)
    assert (solver + Thread()).is_supported() and (solver + Block()).is_supported()


@pytest.mark.parametrize("name", ["potrf", "geqrf"])
def test_it_runs_under_cluster(name):
    assert (grid.describe_any(name) + Cluster()).is_supported()


def test_what_follows_from_the_records_is_current():
    for path, text in runpy.run_path(str(DOCS / "make_reference.py"))["files"]().items():
        assert path.read_text(encoding="utf-8") == text, "run `make docs`"


def test_the_page_on_migrating_has_every_name_and_its_code_runs():
    page = (DOCS / "migrating.md").read_text(encoding="utf-8")
    assert set(COVERED) <= set(re.findall(r"`(?:function::)?(\w+)`", page))
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
