"""soldx, installed outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from .support.running import FULL

pytestmark = pytest.mark.host

ROOT = Path(__file__).parent.parent
CHOL = "Size(4) + Function(potrf) + Block()"


@pytest.fixture
def run(tmp_path):
    """Runs a command in an empty folder, as a user who has never run soldx."""
    inherited = {k: v for k, v in os.environ.items() if "SOLDX" not in k and k != "PYTHONPATH"}
    folders = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "XDG_DATA_HOME": str(tmp_path / "data")}

    def run(*command, cwd=tmp_path, **variables):
        environment = inherited | folders | variables
        result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


def built(run, kind, folder):
    pytest.importorskip("hatchling")
    run(sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", folder, cwd=ROOT)
    (package,) = folder.iterdir()
    return package


def test_the_wheel_works_outside_the_checkout(run, tmp_path):
    wheel, site = built(run, "wheel", tmp_path / "dist"), tmp_path / "site"
    alone = "--no-deps", "--no-index", "--no-compile", "--disable-pip-version-check"
    run(sys.executable, "-m", "pip", "install", *alone, "--target", site, wheel)
    assert (site / "soldx/py.typed").exists() and (site / "soldx/_plan/tables/sm900.json").exists()
    run(sys.executable, ROOT / "examples/cholesky.py", PYTHONPATH=str(site))
    assert list(tmp_path.glob("cache/soldx/soldx_potrf-*/source.cu"))
    assert "struct Potrf" in run(site / "bin/soldx", "emit", CHOL, PYTHONPATH=str(site))


def test_importing_leaves_out_what_is_slow(run):
    loaded = run(sys.executable, "-c", "import sys, soldx; print(*sys.modules)", cwd=ROOT).split()
    slow = "cupy", "dask", "jax", "jinja2", "scipy", "torch", "soldx._cli", "soldx._tuning.search"
    assert "soldx" in loaded and not set(slow) & set(loaded)


@pytest.mark.skipif(not FULL, reason="for the full run: it downloads the dependencies")
@pytest.mark.parametrize("extra", ["", "[cuda12]"], ids=["numpy", "cuda12"])
@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_a_new_environment_runs_the_main_job(run, tmp_path, kind, extra):
    if kind != "git":
        address = built(run, kind, tmp_path / "dist").as_uri()
    elif (ROOT / ".git").exists():
        here = ROOT.as_uri().replace("file://", "file://localhost")  # an older pip needs a host
        address = f"git+{here}@{run('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"
    else:
        pytest.skip("this is no git checkout")
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/soldx"
    run(python, "-m", "pip", "install", "--no-cache-dir", f"soldx{extra} @ {address}")
    run(python, ROOT / "examples/cholesky.py")
    run(python, "-c", "import soldx.linalg as la; assert la.solve([[2.0]], [6.0]) == 3")
    report = run(command, "doctor")
    assert "site-packages" in report and ("ok  NVRTC" in report) == bool(extra)
    assert ("static_shared_memory" in run(command, "show", CHOL)) == bool(extra)
    run(command, "build", CHOL, "--order", "rows", "--backend", "cuda" if extra else "cpu")
    shutil.rmtree(tmp_path / "venv")  # which is large
