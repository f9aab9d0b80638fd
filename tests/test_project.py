"""The examples, the manual and the wheel."""

import os
import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("example", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_examples_check_their_own_answers(example, capsys):
    path = ROOT / "examples" / example
    assert "assert" in path.read_text()
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", ["README.md", "docs/descriptors.md", "docs/batched.md"])
def test_the_manuals_python_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


def test_the_reference_pages_are_current():
    pages = runpy.run_path(str(ROOT / "docs/make_reference.py"))["pages"]()
    stored = {path.name: path.read_text() for path in ROOT.glob("docs/reference/*.md")}
    assert stored == pages, "run `make docs`"


@pytest.mark.host
def test_the_wheel_works_outside_the_checkout(tmp_path):
    pytest.importorskip("hatchling")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    environment = {name: value for name, value in os.environ.items() if "SOLDX" not in name}
    environment |= {"PYTHONPATH": str(tmp_path / "site"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    example = [sys.executable, ROOT / "examples/cholesky.py"]
    subprocess.run(example, cwd=tmp_path, env=environment, check=True, capture_output=True)
    assert (tmp_path / "site/soldx/_plan/tables/sm900.json").exists()
    assert list(tmp_path.glob("cache/soldx/soldx_potrf-*/source.cu"))
