"""Which CUDA extra a user is led to. The installed packages are stand-ins in a folder."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from soldx._system import extras

pytestmark = pytest.mark.host

OLD, NEW = "cupy-cuda12x", "cupy-cuda13x"
TWELVE, THIRTEEN = "pip install '.[cuda12]'", "pip install '.[cuda13]'"


@pytest.mark.parametrize(
    "torch, packages, driver, conflict, advice",
    [
        ("13.0", [OLD], 13, "beside this PyTorch", f"`pip uninstall -y {OLD} && {THIRTEEN}`"),
        ("12.8", [NEW], 13, "beside this PyTorch", f"`pip uninstall -y {NEW} && {TWELVE}`"),
        ("12.8", [OLD], 13, None, f"`{TWELVE}`"),
        ("13.0", [], 12, None, f"`{THIRTEEN}` in soldx's clone. Upgrade the driver"),
        ("13.0", [OLD, NEW], None, "overwrite", f"-y {OLD} {NEW} && {THIRTEEN}"),
        (None, ["jax-cuda12-plugin", NEW], 13, "beside this JAX", TWELVE),
        (None, ["cuda-bindings", OLD], 13, "beside this cuda-bindings", THIRTEEN),
        (None, [NEW], 12, "newer driver", TWELVE),
        (None, [], 13, None, THIRTEEN),
        (None, [], None, None, THIRTEEN),
    ],
)
def test_the_extra_follows_its_neighbours_before_the_driver(
    tmp_path, monkeypatch, torch, packages, driver, conflict, advice
):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("raise SystemExit")
    (tmp_path / "torch/version.py").write_text(f"cuda: Optional[str] = {torch!r}\nhip = '12'\n")
    for name in packages:
        (folder := tmp_path / f"{name.replace('-', '_')}-13.1.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {name}\nVersion: 13.1\n")
    extras.installed("pytest")  # loads what reads metadata, while the path is whole
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [str(tmp_path)])
        patch.setattr(extras, "_driver", lambda: driver)
        found, text = extras.conflict(), extras.advice()
    assert (conflict in found if conflict else found is None) and advice in text


@pytest.mark.skipif(not shutil.which("make"), reason="there is no make")
@pytest.mark.parametrize("cuda", ["cuda12", "cuda13"])
def test_make_never_puts_cuda12_beside_pytorch(tmp_path, cuda):
    command = "make", "-n", "demo", "test", f"CUDA={cuda}", f"VENV={tmp_path}/v"
    lines = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True).splitlines()
    demo, test = (line.split() for line in lines if "pip install" in line)
    assert (demo[-1], test[-1]) == (f"'.[{cuda}]'", "'.[cuda13,test]'")
    assert (demo[0] == test[0]) == (cuda == "cuda13")
