"""The examples, the manual and the docstrings."""

import doctest
import importlib
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest

import soldx
from soldx import _cli
from soldx._plan.memo import forget

from .support.running import ON_GPU

ROOT = Path(__file__).parent.parent
NEEDS_A_GPU = "# Needs a GPU"  # begins a block that is only compiled where there is none


def blocks_of(page, language):
    """Each block, and how many lines come before it."""
    text = (ROOT / page).read_text(encoding="utf-8")
    found = re.finditer(rf"^( *)```{language}\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
    return [
        (re.sub(f"(?m)^{block[1]}", "", block[2]), text.count("\n", 0, block.start(2)))
        for block in found
    ]


def relative(*patterns):
    return sorted(str(path.relative_to(ROOT)) for each in patterns for path in ROOT.glob(each))


@pytest.mark.parametrize("example", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_examples_check_their_own_answers(example, capsys):
    path = ROOT / "examples" / example
    assert "assert" in path.read_text()
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize(
    "page", [page for page in relative("README.md", "docs/**/*.md") if blocks_of(page, "python")]
)
def test_the_manuals_python_runs(page, tmp_path, monkeypatch, request):
    """A page's blocks run in order, and share their names."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SOLDX_TUNING_DIR", str(tmp_path))
    request.addfinalizer(forget)
    names = {"__name__": "__main__"}
    for block, lines_before in blocks_of(page, "python"):
        code = compile("\n" * lines_before + block, ROOT / page, "exec")
        if ON_GPU or not block.startswith(NEEDS_A_GPU):
            exec(code, names)


@pytest.mark.host
def test_the_manuals_commands_and_descriptors_are_understood(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ((solvers, _),) = blocks_of("docs/command-line.md", "text")
    Path("solvers.txt").write_text(solvers)
    ((commands, _),) = blocks_of("docs/command-line.md", "sh")
    given = [_cli._parser().parse_args(shlex.split(line)[1:]) for line in commands.splitlines()]
    items = _cli.parse.read([text for one in given for text in getattr(one, "descriptors", [])])
    assert [item.name for item in items] == [None, "Chol", "Chol", "Eigen", None]


@pytest.mark.parametrize(
    "file", [f for f in relative("soldx/**/*.py") if ">>> " in (ROOT / f).read_text("utf-8")]
)
def test_the_docstrings_examples_hold(file, monkeypatch):
    """An example that needs a GPU is marked `# doctest: +SKIP`."""
    name = ".".join(Path(file).with_suffix("").parts).removesuffix(".__init__")
    for public in re.findall(r"(?m)^class (\w+)", (ROOT / file).read_text("utf-8")):
        if public in soldx.__all__:  # doctest passes over what names another module as its own
            monkeypatch.setattr(getattr(soldx, public), "__module__", name)
    module = importlib.import_module(name)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, attempted = doctest.testmod(
        module, globs=vars(soldx) | vars(module) | {"np": np}, optionflags=flags
    )
    assert attempted and not failed


def test_the_reference_pages_are_current():
    pages = runpy.run_path(str(ROOT / "docs/make_reference.py"))["pages"]()
    stored = {path.name: path.read_text() for path in ROOT.glob("docs/reference/*.md")}
    assert stored == pages, "run `make docs`"
