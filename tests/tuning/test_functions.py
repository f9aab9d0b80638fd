"""Tuning and building of fused functions and of linalg."""

import json
import pickle
import pickletools

import numpy as np
import pytest

import soldx
from soldx._backends import nvrtc
from soldx._backends.cache import Binary
from soldx._call.runner import Runner
from soldx._plan.memo import forget
from soldx._tuning.bench import bench_for
from soldx._tuning.examples import operation_of
from soldx._tuning.fused import FusedTunable
from soldx._tuning.trial import Trial, WrongResultError

from ..support.running import BACKEND

la = soldx.linalg


def sandwich(a, b):
    return a @ b @ a.T * 0.5


def launch_of(function, batch=1000, n=12):
    (launch,) = function.plan(*np.empty((2, batch, n, n), np.float32))
    recipe = f"team={launch.label.split()[0]}" + " staged" * ("staged" in launch.label)
    return f"{recipe} threads={launch.threads}"


def tuned(function, batch=1000, **options):
    examples = np.ones((2, batch, 12, 12), np.float32)
    return soldx.tune(function, *examples, progress=False, **options)


@pytest.mark.host
def test_the_winner_serves_the_same_function_under_any_name(install_gpu):
    gpu, warm = install_gpu(), soldx.fuse(sandwich)
    before, other_size = launch_of(warm), launch_of(warm, n=11)
    gpu.nanoseconds = lambda plan: (
        1 + (plan.label != "team=4 threads=32") + (plan.recipe != "team=4")
    )
    (winner,) = tuned(warm, candidates=20).winners
    assert winner.plan == "team=4 threads=32" != before and winner.nanoseconds_before == 3
    renamed = soldx.fuse(lambda x, y: x @ y @ x.T * 0.25)
    assert launch_of(warm) == launch_of(renamed) == winner.plan
    assert launch_of(warm, n=11) == other_size
    assert json.loads(winner.path.read_text())["format"] == 1


@pytest.mark.host
def test_a_winner_serves_batches_of_about_its_size(install_gpu, results):
    gpu, function = install_gpu(), soldx.fuse(sandwich)
    before = launch_of(function)
    for batch, team in (1000, 4), (3000, 2):
        gpu.nanoseconds = lambda plan, team=team: 1 + (plan.recipe != f"team={team}")
        path = tuned(function, batch, candidates=20).winners[0].path
    teams = [launch_of(function, batch).split()[0] for batch in (250, 1500, 2000, 12000)]
    assert teams == ["team=4", "team=4", "team=2", "team=2"]
    assert launch_of(function, 249) == launch_of(function, 12001) == before
    path.write_text(path.read_text().replace("team=2", "retired"))
    forget()
    assert launch_of(function, 3000).startswith("team=4 ")


@pytest.mark.host
def test_linalg_takes_up_a_route_that_won(install_gpu, monkeypatch):
    def record(source, name, target):
        names.append(name)
        return Binary(b"", symbol=name)

    def built(**options):
        names.clear()
        soldx.build(la.solve, a, b, **options, backend="cuda", sm=90, progress=False)
        return sorted(names)

    monkeypatch.setattr(nvrtc, "compile_kernel", record)
    monkeypatch.setattr(nvrtc, "version", lambda: "13")
    gpu, names, a, b = install_gpu(), [], np.ones((500, 8, 8)), np.ones((500, 8, 1))
    (single,) = built(assume_a="pos", check=False)
    assert built(assume_a="pos") == sorted([single, "soldx_any_set"])
    gpu.nanoseconds = lambda candidate: 1 + (not candidate.route.is_cut)
    report = soldx.tune(la.solve, a, b, assume_a="pos", check=False, candidates=20, progress=False)
    assert report.winners[0].plan.startswith("cut")
    assert any("posv" in name for name in built(assume_a="pos", check=False))


@pytest.mark.host
def test_a_report_pickles_under_public_names(install_gpu):
    install_gpu()
    data = pickle.dumps(report := tuned(soldx.fuse(sandwich), save=False))
    words = [word for _, word, _ in pickletools.genops(data) if str(word).startswith("soldx")]
    assert words == ["soldx"] and pickle.loads(data) == report


def test_plans_agree_on_signs_and_failures_but_a_wrong_one_is_caught(rng, monkeypatch):
    @soldx.fuse(batch_dims=2)
    def function(a, scale):
        return la.eigh(a + a.T)[1] * scale, np.sqrt(a[0]), a.argmax()

    bench, examples = bench_for(BACKEND), (rng.standard_normal((2, 6, 3, 3)), 2.0)
    tunable = FusedTunable(*operation_of("tune", function, examples, {}), bench)
    trial, call = Trial(tunable, bench), Runner.__call__
    other = next(each for each in tunable.promising(8) if each.recipe != tunable.in_force().recipe)
    assert trial.nanoseconds(other) > 0
    for position, change in (0, 1e-5), (1, np.nan), (2, 1):

        def wrong(*arguments, position=position, change=change):
            call(*arguments)
            trial._results[position] += change

        monkeypatch.setattr(Runner, "__call__", wrong)
        with pytest.raises(WrongResultError, match=rf"result\[{position}\] differs"):
            trial.nanoseconds(other)


@pytest.mark.gpu
def test_tuning_on_the_gpu_saves_what_calls_then_use(rng):
    function, (a, b) = soldx.fuse(sandwich), rng.standard_normal((2, 20_000, 12, 12), np.float32)
    (winner,) = soldx.tune(function, a, b, candidates=3, backend="cuda").winners
    assert 0.01 < winner.nanoseconds <= winner.nanoseconds_before < 1000
    assert launch_of(function, 20_000) == winner.plan
    np.testing.assert_allclose(function(a, b), a @ b @ a.mT / 2, atol=1e-3)
    report = soldx.tune(la.solve, a + 9 * np.eye(12, dtype="f4"), b, backend="cuda")
    assert sum(isinstance(time, float) for time in report.winners[0].outcomes.values()) > 3


@pytest.mark.host
@pytest.mark.parametrize(
    "function, examples, options, error, message",
    [
        (sandwich, (np.eye(2),) * 2, {}, TypeError, "soldx.fuse first"),
        (la.inv, (np.eye(2),), {"uses": ["rows"]}, TypeError, "uses applies to a descriptor"),
        (la.inv, (np.ones((0, 2, 2)),), {}, ValueError, "nothing to time"),
        (la.inv, (np.ones((2, 3)),), {}, la.LinAlgError, "must be square"),
        (soldx.fuse(sandwich), (), {}, TypeError, "missing a required argument"),
    ],
)
def test_bad_examples_are_refused(
    install_gpu, results, function, examples, options, error, message
):
    install_gpu()
    with pytest.raises(error, match=message):
        soldx.tune(function, *examples, **options)
    assert not results.exists()
