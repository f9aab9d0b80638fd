"""The `soldx` command."""

import io
import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

import soldx
from soldx import SM, Block, Function, Job, Size
from soldx._backends import cache, cache_folder, cpu, cuda, nvrtc
from soldx._call.runner import program_of
from soldx._cli import main
from soldx._errors import BackendError, CompileError
from soldx._plan.estimate import MAX_FEW
from soldx._routines import ROUTINES
from soldx._tuning import samples

from ..support.running import by_columns

pytestmark = pytest.mark.host

SMALL = Size(2) + Function("potrf")
CHOL = Size(8) + Function("potrf") + Block()


@pytest.fixture
def run(capsys):
    def run(*arguments, status=0):
        """Standard output, or on failure standard error."""
        words = [repr(a) if isinstance(a, soldx.Descriptor) else str(a) for a in arguments]
        assert main(words) == status
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    return run


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SOLDX_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiled(folder, monkeypatch):
    """What a mock of NVRTC is asked for: the source and the target."""

    def compile(source, name, options):
        asked.append((source, options[0].partition("=")[2]))
        return cache.Binary(b"cubin")

    asked = []
    monkeypatch.setattr(nvrtc, "version", lambda: "mock")
    monkeypatch.setattr(nvrtc, "_compile", compile)
    monkeypatch.setattr(cuda, "is_available", lambda: False)
    monkeypatch.delenv("SOLDX_BACKEND", raising=False)
    return asked


def test_it_runs_as_a_module_and_a_closed_pipe_is_no_crash():
    command = [sys.executable, "-m", "soldx", "emit", repr(CHOL)]
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, b"")


def test_list(run):
    assert set(ROUTINES) <= set(run("list").split())
    assert "FillMode   upper|lower" in run("list", "BDSQR")
    assert run("list", *ROUTINES).count("\n  execution") == len(ROUTINES)
    assert "Did you mean 'potrf'" in run("list", "portf", status=2)


def test_show(run):
    pytest.importorskip("cupy_backends")
    lines = [" ".join(line.split()) for line in run("show", SMALL).splitlines()]
    assert lines[0] == repr(SMALL) and "a 2 x 2 float32, in and out" in lines
    assert f"schedule {SMALL.plan.schedule.label}" in lines
    assert f"registers {SMALL.resources().registers}" in lines


def test_show_says_what_it_can_without_a_compiler_or_room(run, monkeypatch):
    def missing():
        raise BackendError("install NVRTC")

    monkeypatch.setattr(nvrtc, "version", missing)
    text = run("show", CHOL)
    assert "256 bytes at 0, ld 8" in text and "install NVRTC" in text
    assert "would fit" in " ".join(run("show", Size(300) + Function("potrf") + Block()).split())


def test_the_notebook_display():
    page = CHOL._repr_html_()
    assert CHOL.plan.schedule.label in page and "8 x 8 float32" in page and "-&gt;" in page
    assert "needs Function" in (Size(3) + Block())._repr_html_()
    assert "False: " in (Size(300) + Function("potrf") + Block())._repr_html_()


def test_emit_names_each_struct(run, monkeypatch):
    lu = Size(4) + Function("getrf_no_pivot") + Block()
    assert CHOL.source("Mine") in run("emit", CHOL, "--name", "Mine")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"A = {CHOL}\n{lu}".encode())))
    text = run("emit", "-")
    assert CHOL.source("A") in text and lu.source("GetrfNoPivot") in text
    assert "two structs would be named Potrf" in run("emit", CHOL, CHOL, status=2)
    assert "--name names one" in run("emit", CHOL, lu, "--name", "A", status=2)
    assert "C++ identifier" in run("emit", CHOL, "--name", "int", status=2)
    assert "Add Thread(), Block()" in run("emit", SMALL, status=2)


def test_an_emitted_header_compiles_even_if_included_twice(run):
    pytest.importorskip("cupy_backends")
    header = run("emit", SMALL + soldx.Thread())
    kernel = "__global__ void k(float* a, int* info) { Potrf().execute(a, info); }"
    assert soldx.Kernel(header + header + kernel, "k").resources().registers > 0


def test_emit_replaces_only_what_it_wrote(run, tmp_path):
    path = tmp_path / "include/chol.cuh"
    run("emit", CHOL, "-o", path)
    os.utime(path, (0, 0))
    run("emit", CHOL, "-o", path)
    assert path.stat().st_mtime == 0
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    run("emit", CHOL, "-o", path, "--name", "Second")
    emitted = path.read_text()
    assert "struct Second" in emitted
    for text in emitted + "// my note\n", "int main() {}":
        path.write_text(text)
        assert "--force" in run("emit", CHOL, "-o", path, status=1)
        run("emit", SMALL, "-o", path, "--force", status=2)
        assert path.read_text() == text
    (link := tmp_path / "link.cuh").symlink_to(path)
    run("emit", CHOL, "-o", link, "--force")
    assert link.is_symlink() and path.read_text() == run("emit", CHOL)
    assert "not a plain file" in run("emit", CHOL, "-o", os.devnull, "--force", status=2)
    assert list(path.parent.iterdir()) == [path]


def test_emit_gives_each_struct_a_header_in_a_folder(run, tmp_path):
    folder, named = tmp_path / "include", f"Chol = {CHOL!r}"
    run("emit", CHOL, "-o", f"{folder}/")
    assert (folder / "Potrf.cuh").read_text() == run("emit", CHOL)
    (folder / "Potrf.cuh").write_text("mine")
    assert "--force" in run("emit", named, CHOL, "-o", folder, status=1)
    assert "only in case" in run("emit", named, named.upper(), "-o", folder, status=2)
    assert "cannot write" in run("emit", CHOL, "-o", f"{folder}/Potrf.cuh/", "--force", status=1)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"Potrf.cuh": "mine"}
    run("emit", named, CHOL, "-o", folder, "--force")
    assert (folder / "Chol.cuh").read_text() == run("emit", named)


def test_build_compiles_just_what_calls_will_ask_for(run, compiled, monkeypatch):
    class Recorder:
        def __init__(self, source, *_, **__):
            self.launch = lambda *_: launched.add((source, "sm_90"))

    launched, vectors = set(), Job("all_vectors")
    solvers = [Size(5) + Function(name) for name in ("posv", "laswp")]
    solvers += [Size(5, 3) + Function("gesvd") + vectors, Size(4) + Function("steqr") + vectors]
    # posv has a second plan, for small batches.
    assert "18 kernel(s) for 4 descriptor(s)" in run("build", *solvers, solvers[0])
    monkeypatch.setattr(cpu, "Program", Recorder)
    for solver, batch in itertools.product(solvers, (3, MAX_FEW + 1)):
        rows = samples.inputs(solver._spec, batch)
        for inputs in rows, [by_columns(a) if a.ndim == 3 else a for a in rows]:
            for overwrite in False, True:
                solver(*inputs, overwrite=overwrite, backend="emulate")
    assert sorted(compiled) == sorted(launched)
    run("build", *solvers)
    assert len(compiled) == 18


def test_build_for_other_architectures(run, compiled):
    run("build", SMALL, "--sm", 80, "--sm", 1200, "--order", "ROWS")
    run("build", SMALL + SM(75), "--order", "columns")
    assert sorted(target for _, target in compiled) == sorted(["sm_80", "sm_120", "sm_75"] * 2)
    assert "not a supported architecture" in run("build", SMALL, "--sm", 7, status=2)


def test_build_for_the_cpu_leaves_a_call_nothing_to_compile(run, folder):
    program_of.cache_clear()
    run("build", solver := Size(1) + Function("potrf"), "--backend", "cpu", "-j", 2)
    built = set(folder.iterdir())
    program_of.cache_clear()
    assert solver(np.full((1, 1), 9, "f4"), backend="cpu").a == 3
    assert set(folder.iterdir()) == built


def test_build_leaves_calls_of_functions_nothing_to_compile(run, folder, tmp_path, monkeypatch):
    (tmp_path / "my_model.py").write_text("import soldx\nscale = soldx.fuse(lambda x, s: x * s)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", sys.path.copy())
    calls = (
        "my_model.scale(float32[5, 3], s=0.5)",
        "soldx.linalg.cho_solve((f8[5,1,1], True), f8[1])",
    )
    flags = [word for call in calls for word in ("--call", call)]
    assert "2 kernel(s) for 2 call(s)" in run("build", *flags, "--backend", "cpu")
    built = set(folder.iterdir())
    program_of.cache_clear()
    monkeypatch.setenv("SOLDX_BACKEND", "cpu")
    assert (sys.modules.pop("my_model").scale(np.ones((5, 3), "f4"), 3.0) == 3).all()
    assert (soldx.linalg.cho_solve((np.full((5, 1, 1), 2.0), True), np.ones(1)) == 0.25).all()
    assert set(folder.iterdir()) == built
    for call in "nowhere.f(1)", "soldx.linalg.inv", "soldx.linalg.inv(real[2, 2])", "os.getcwd()":
        assert "error" in run("build", "--call", call, status=2)
    assert "or --call" in run("build", status=2)


def test_build_reports_what_it_could_not_do(run, compiled, folder, monkeypatch):
    too_large = Size(300) + Function("potrf") + Block()
    assert f"{too_large!r}: potrf under" in run("build", SMALL, too_large, status=2)
    assert not compiled
    monkeypatch.setenv("SOLDX_CACHE_SIZE", "1k")
    assert "4 kernel(s) did not stay" in run("build", SMALL, status=1)

    def refuse(*_):
        raise CompileError("the log")

    monkeypatch.setattr(nvrtc, "_compile", refuse)
    assert f"{SMALL!r}: the log" in run("build", SMALL, status=1)


def test_cache_and_tune(run, compiled, folder, install_gpu, monkeypatch):
    assert run("cache").startswith("0 kernel(s), 0 bytes of at most 2 GiB")
    monkeypatch.setenv("SOLDX_TUNING_DIR", str(folder))  # even there, results outlive the cache
    gpu = install_gpu()
    assert "Mock A\ncolumns: " in run("tune", SMALL, "--use", "columns", "--candidates", 2)
    assert "Nothing was saved" in run("tune", SMALL, "--no-save") and gpu.timed
    run("build", SMALL)
    assert run("cache", "size").startswith("4 kernel(s)")
    assert run("cache", "list").count(f"{folder}/soldx_potrf-") == 4
    assert run("cache", "CLEAR").startswith("Removed 4 kernel(s)")
    assert not cache_folder.entries(folder) and len(list(folder.iterdir())) == 1
    listed = run("tune", "--list")
    assert "Mock A: potrf float32 2x2x1" in listed and SMALL.plan.label in listed
    assert "or --list" in run("tune", status=2)


def test_doctor_fails_only_if_nothing_can_run(run, monkeypatch, capsys):
    assert "ok  trial" in run("doctor")
    monkeypatch.setenv("SOLDX_BACKEND", "cpu")
    monkeypatch.setenv("CXX", "no-such-compiler")
    program_of.cache_clear()
    assert main(["doctor"]) == 1
    text = " ".join(capsys.readouterr().out.split())
    assert "no C++" in text and "no trial" in text and "Install g++" in text
