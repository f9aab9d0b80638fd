"""What `tune` saves, and what the planner makes of it. The GPU is a mock."""

import json
import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from soldx import (
    SM,
    BatchesPerBlock,
    Block,
    BlockDim,
    DescriptorError,
    FillMode,
    Function,
    Kernel,
    Precision,
    Size,
    tune,
)
from soldx._backends import cpu
from soldx._backends.cache import Binary
from soldx._descriptor.launches import plan_for
from soldx._drivers import drivers_for
from soldx._plan import saved
from soldx._plan.candidates import candidates
from soldx._plan.choose import choose
from soldx._plan.memo import forget
from soldx._system import files
from soldx._tuning.bench import Bench
from soldx._tuning.routines import request_for
from soldx._tuning.trial import WrongResultError

pytestmark = pytest.mark.host

CHOL = Size(16) + Function("potrf")


def label_on(gpu, solver=CHOL, use="columns"):
    return choose(request_for(solver._spec, use, gpu.architecture)).label


def tuned(solver=CHOL, **options):
    return tune(solver, **{"uses": ["columns"], "progress": False} | options).winners[0]


def test_the_fastest_plan_is_saved_for_this_process_and_later_ones(install_gpu, capsys):
    gpu, before = install_gpu(), CHOL.plan.label
    winner = tuned()
    assert len(gpu.timed) == len({plan.label for plan in gpu.timed}) == len(winner.outcomes) > 8
    assert CHOL.plan.label == winner.plan == min([*gpu.timed], key=gpu.nanoseconds).label != before
    assert winner.nanoseconds_before == winner.outcomes[before]
    assert capsys.readouterr() == ("", "")
    script = f"from soldx import *; print(({CHOL!r}).plan.label)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == winner.plan


def test_warm_descriptors_take_up_the_winners(install_gpu, monkeypatch):
    class Recorder:
        def __init__(self, source, *_, **__):
            self.launch = lambda *_: launched.append(source)

    monkeypatch.setattr(cpu, "Program", Recorder)
    launched, a = [], np.ones((3, 16, 16), "f4")
    twins = CHOL + Block(BlockDim(64)), CHOL + Block(BlockDim(64))
    before = [(solver.source("S"), solver(a, backend="emulate"))[0] for solver in twins]
    install_gpu()
    winners = {winner.use: winner.plan for winner in tune(twins[0]).winners}
    for solver, text in zip(twins, before, strict=True):
        assert solver.plan.label == winners["execute"] and solver.source("S") != text
        threads = f"threads={solver.suggested_block_dim[0]} problems=1"
        assert winners["suggested_block_dim"].endswith(threads)
        suggested = solver + BatchesPerBlock(solver.suggested_batches_per_block)
        assert suggested.plan.label == winners["suggested_batches_per_block"]
        solver(a, backend="emulate")
    assert launched[0] == launched[1] != launched[2] == launched[3]
    spec = twins[0]._spec
    assert plan_for(spec, spec.architecture, (True, False)).label == winners["rows"]


def test_a_kernel_does_not_launch_with_memory_sized_for_another_plan(install_gpu):
    solver, gpu = Size(40) + Function("sytrf") + Block(BlockDim(64)), install_gpu()
    text = 'extern "C" __global__ void mark(int* x) { *x = S::workspace_size; }'
    kernel, before, x = Kernel(text, "mark", {"S": solver}), solver.workspace_size, np.int32([0])
    tuned()  # another descriptor
    kernel(1, 64, (x,), backend="cpu")
    assert x == before
    gpu.nanoseconds = lambda plan: 1 + (plan.scratch.elements == before)
    tune(solver, uses=["execute"], progress=False)
    assert solver.workspace_size != before
    with pytest.raises(DescriptorError, match="Make the Kernel again"):
        kernel(1, 64, (x,), backend="cpu")


def test_traits_never_disagree_with_the_text_that_was_taken(install_gpu):
    def solver():
        return Size(40) + Function("sytrf") + Block(BlockDim(64))

    gpu, before, text = install_gpu(), solver().workspace_size, solver().source("S")
    gpu.nanoseconds = lambda plan: 1 + (plan.scratch.elements == before)
    tune(solver(), uses=["execute"], progress=False)
    assert solver().block_dim == (64, 1, 1) and "workspace_size" in solver()._repr_html_()
    with pytest.raises(DescriptorError, match=f"changed workspace_size from {before} to"):
        assert solver().workspace_size
    assert solver().source("S") != text and solver().workspace_size != before


def test_the_bar_counts_plans_and_leaves_multiprocessing_alone():
    script = """
import multiprocessing, threading
from soldx._system.progress import Progress
for shown in True, False:
    with Progress("title", shown) as bar:
        bar.expect(1), bar.advance("first"), bar.expect(1), bar.advance("last")
assert threading.active_count() == 1
multiprocessing.set_start_method("spawn")
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert not run.returncode and not run.stdout, run.stderr
    assert run.stderr.count("2/2") == 1 and "last" in run.stderr.splitlines()[-1]


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Runs benchmarks/tune.py on one small case, with a mock GPU or with none."""
    paths = "--table", str(tmp_path / "table.json"), "--log", str(tmp_path / "log.json")
    case = "--functions", "potrf", "--sizes", "6", "--precisions", "f32"

    def run(gpu, *flags):
        monkeypatch.setattr("soldx._tuning.bench.Gpu", gpu and (lambda: gpu))
        monkeypatch.setattr(sys, "argv", ["tune.py", *case, *paths, *flags])
        runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/tune.py"))["main"]()

    return run


def test_the_benchmark_script_writes_a_table_and_resumes(install_gpu, script, tmp_path, results):
    gpu, table, log = install_gpu(), tmp_path / "table.json", tmp_path / "log.json"
    script(gpu)
    times, written = json.loads(log.read_text()), json.loads(table.read_text())
    assert written["gpu"] == "Mock A" and len(written["plans"]) == 3 and not results.exists()
    for group, labels in written["plans"].items():
        outcomes = times[f"{group} 6 6 1"]
        assert labels == {"6 6 1": min(outcomes, key=outcomes.get)}
    gpu.timed.clear()
    script(gpu)
    assert not gpu.timed


def test_building_ahead_needs_no_gpu_and_covers_the_first_round(
    install_gpu, script, tmp_path, monkeypatch
):
    compiled = set()

    def record(source, name, target):
        compiled.add((source, name, target))
        return Binary(b"", symbol=name)

    monkeypatch.setattr("soldx._backends.nvrtc.compile_kernel", record)
    monkeypatch.setattr("soldx._tuning.search.RESHAPED_RECIPES", 0)
    script(None, "--build-only", "800")
    assert not list(tmp_path.glob("*.json"))
    ahead, gpu = compiled.copy(), install_gpu(sm=800)
    compiled.clear()
    gpu.build = Bench(gpu.architecture).build
    script(gpu)
    assert gpu.timed and compiled == ahead


def test_a_constrained_search_does_not_bind_a_free_descriptor(install_gpu):
    before = CHOL.plan.label
    install_gpu()
    assert tuned(CHOL + Block(BlockDim(256))).plan != before == CHOL.plan.label


@pytest.mark.parametrize("n", [40, 300])
def test_a_driver_is_tuned_like_any_plan(install_gpu, n):
    gpu, solver = install_gpu(), Size(n) + Function("heev")
    gpu.build = lambda launches: 0
    wanted = drivers_for(request_for(solver._spec, "columns", gpu.architecture))[1]
    gpu.nanoseconds = lambda plan: 1 + (plan != wanted)
    before, winner = solver.plan.label, tuned(solver, candidates=2)
    assert winner.plan == wanted.label and winner.nanoseconds_before == 2
    assert all(label.startswith("large(") for label in winner.outcomes) == (n == 300)
    assert before != wanted.label == solver.plan.label


def test_options_and_precisions_keep_their_own_results(install_gpu, results):
    install_gpu()
    solvers = CHOL, CHOL + FillMode("upper"), CHOL + Precision("f64")
    assert [tuned(solver).plan for solver in solvers] == [solver.plan.label for solver in solvers]
    tuned(CHOL + FillMode("lower"))
    assert len(list(results.iterdir())) == 3


def test_each_gpu_has_its_own_results(install_gpu):
    older = install_gpu("Mock older", 800)
    on_older, first = label_on(older), install_gpu("Mock A")
    on_first = tuned().plan
    second = install_gpu("Mock B")
    on_second = tuned().plan
    assert label_on(first) == on_first != on_second == label_on(second) == CHOL.plan.label
    assert label_on(older) == on_older


def test_other_models_and_sizes_borrow_only_what_the_estimate_allows(install_gpu):
    other, gpu = install_gpu("Mock B"), install_gpu("Mock A")
    solver, smaller = (Size(n) + Function("potrf") for n in (23, 22))  # in no table
    request = request_for(solver._spec, "columns", gpu.architecture)
    before = label_on(other, solver), label_on(gpu, smaller)
    slow, quick = candidates(request)[-1].label, candidates(request)[1].label
    assert quick not in before
    for label, borrowed in (slow, before), (quick, (quick, quick)):
        saved.save(saved.key_of(request), label, 1, 0)
        forget()
        assert label_on(gpu, solver) == label
        assert (label_on(other, solver), label_on(gpu, smaller)) == borrowed


def test_a_file_of_format_1_is_still_read(install_gpu, results):
    """Never change this text: users hold such files."""
    text = """{"format": 1, "gpu": "Mock A", "sm": 900, "group": "potrf float32 execute",
        "case": "potrf float32 16x16x1 fill_mode=upper execute", "sizes": "16 16 1",
        "stated": "execution=block threads=64 problems=1", "nanoseconds": 2.5, "time": 1.7e9,
        "plan": "general(team=64) staged=a threads=64 problems=1"}"""
    results.mkdir()
    (results / "any name.soldx.json").write_text(text)
    solver = CHOL + FillMode("upper") + Block(BlockDim(64))
    assert solver.plan.label == json.loads(text)["plan"]


def test_a_label_that_is_no_longer_offered_falls_back(install_gpu):
    gpu, before = install_gpu(), CHOL.plan.label
    request = request_for(CHOL._spec, "columns", gpu.architecture)
    saved.save(saved.key_of(request), "retired() staged=a", 1, 0)
    forget()
    assert saved.results() and CHOL.plan.label == before
    assert tuned().plan == CHOL.plan.label


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[:40],
        lambda text: "",
        lambda text: "[1]",
        lambda text: text.replace('"format": 1', '"format": 2'),
        lambda text: text.replace('"sm": 900', '"sm": null'),
        lambda text: text.replace('"16 16 1"', '"sixteen"'),
    ],
)
def test_a_damaged_or_newer_file_is_ignored_and_kept(install_gpu, spoil):
    gpu, before = install_gpu(), CHOL.plan.label
    path, by_rows = tuned().path, tuned(uses="rows").plan
    path.write_text(text := spoil(path.read_text()))
    forget()
    with pytest.warns(UserWarning, match=f"{path.name} (is damaged|has format 2)"):
        assert CHOL.plan.label == before
    assert label_on(gpu, use="rows") == by_rows
    gpu.timed.clear()
    with pytest.raises(FileExistsError, match="left as it is"):
        tuned()
    assert path.read_text() == text and not gpu.timed


def test_an_unwritable_folder_is_found_before_timing(install_gpu, results):
    gpu = install_gpu()
    results.write_text("a file is in the way")
    with pytest.raises(OSError, match="Set SOLDX_TUNING_DIR"):
        tuned()
    assert not gpu.timed
    assert tuned(save=False).path is None and gpu.timed


def test_a_failed_write_keeps_the_earlier_result(install_gpu, results, monkeypatch):
    install_gpu()
    text = (path := tuned().path).read_text()

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        tuned()
    assert path.read_text() == text and list(results.iterdir()) == [path]


def test_writers_at_once_lose_nothing_and_readers_see_whole_files(install_gpu):
    architecture = install_gpu().architecture

    def write(size):
        request = request_for(replace(CHOL._spec, m=size, n=size), "rows", architecture)
        saved.check_replaceable(saved.save(saved.key_of(request), f"label {size}", 1, 0))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, [1 + i // 8 for i in range(80)]))
    assert {r.plan for r in saved.results().values()} == {f"label {n}" for n in range(1, 11)}


@pytest.mark.parametrize(
    "platform, data, cache",
    [
        ("linux", ".local/share", ".cache"),
        ("win32", ".local/share", ".cache"),
        ("darwin", "Library/Application Support", "Library/Caches"),
    ],
)
@pytest.mark.parametrize("chosen", [None, "", "{}/own", "~/own", "own"])
def test_the_folders_stay_where_users_have_them(
    monkeypatch, tmp_path, platform, data, cache, chosen
):
    monkeypatch.setattr(files, "sys", SimpleNamespace(platform=platform))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in "SOLDX_TUNING_DIR", "XDG_DATA_HOME", "XDG_CACHE_HOME":
        monkeypatch.delenv(name, raising=False)
        if chosen is not None and name.startswith("XDG"):
            monkeypatch.setenv(name, chosen.format(tmp_path))
    assert saved.folder() == tmp_path / ("own" if chosen else data) / "soldx/tuning"
    assert files.user_cache() == tmp_path / ("own" if chosen else cache) / "soldx"


def test_a_user_with_no_home_can_plan(monkeypatch):
    for name in "SOLDX_TUNING_DIR", "XDG_DATA_HOME", "HOME":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("pwd.getpwuid", {}.__getitem__)
    forget()
    assert not saved.results() and CHOL.plan.label


def test_wrong_and_spilling_plans_cannot_win(install_gpu):
    gpu, earlier = install_gpu(), CHOL.plan
    wrong, spilling = list(tuned(save=False).outcomes)[1:3]
    gpu.spills = lambda label: 900 if label == spilling else 500

    def nanoseconds(plan):
        if plan.label == wrong:
            raise WrongResultError("a differs")
        return 1 if plan.label == spilling else 2 if plan == earlier else 3

    gpu.nanoseconds = nanoseconds
    with pytest.warns(UserWarning, match="a differs"):
        winner = tuned()
    assert winner.plan == earlier.label and winner.outcomes[spilling] == "spills 900 bytes"


def test_execute_is_tuned_for_the_descriptors_architecture(install_gpu):
    install_gpu(sm=800)
    with pytest.raises(DescriptorError, match=r"this GPU is SM\(800\)"):
        tune(CHOL + Block() + SM(900))
    with pytest.warns(UserWarning, match=r"Add SM\(800\)"):
        winner = tuned(CHOL + Block(), uses=["execute"])
    assert (CHOL + Block() + SM(800)).plan.label == winner.plan


@pytest.mark.parametrize(
    "solver, options, error, message",
    [
        ("potrf", {}, TypeError, "takes a descriptor"),
        (Size(4) + Block(), {}, DescriptorError, "needs Function"),
        (CHOL, {"a": np.eye(16)}, TypeError, "takes no examples"),
        (CHOL, {"uses": ["row"]}, ValueError, "Did you mean 'rows'"),
        (CHOL, {"uses": []}, ValueError, "Choose from"),
        (CHOL, {"uses": ["execute"]}, DescriptorError, "needs an execution operator"),
        (CHOL, {"candidates": 0}, ValueError, "at least 1"),
        (Size(300) + Function("potrf") + Block(), {}, DescriptorError, "shared memory"),
    ],
)
def test_bad_arguments_are_refused(install_gpu, results, solver, options, error, message):
    install_gpu()
    with pytest.raises(error, match=message):
        tune(solver, **options)
    assert not results.exists()
