"""The tuner's inputs, its check of each plan, and the timer."""

from dataclasses import replace

import numpy as np
import pytest

import soldx
from soldx import Arrangement, Block, Cluster, Diag, FillMode, Function, Job, Size, Thread
from soldx._call.runner import Runner
from soldx._descriptor import values
from soldx._drivers import drivers_for
from soldx._errors import BackendError
from soldx._plan.candidates import candidates
from soldx._plan.choose import choose
from soldx._plan.estimate import LARGE_BATCH_BYTES
from soldx._routines import ROUTINES
from soldx._tuning import samples
from soldx._tuning.bench import batch_for, bench_for
from soldx._tuning.routines import RoutineTunable, request_for
from soldx._tuning.trial import Trial, WrongResultError

from ..references import REFERENCES
from ..support.grid import describe, describe_any, dtypes_of, is_legal, option_axes
from ..support.running import BACKEND, FULL, ON_GPU

SMALL = Size(2) + Function("potrf")


def trial_of(solver, use="rows"):
    bench = bench_for(BACKEND, solver._spec.architecture)
    request = request_for(solver._spec, use, bench.target.architecture)
    return request, Trial(RoutineTunable(request, bench), bench)


def with_options(name, pick):
    """The routine at a small size, with the first or the last value of each option that suits."""
    for options in [axis[pick] for axis in option_axes(name)], []:
        for size in REFERENCES[name].schedule_sizes:
            if is_legal(name, size, *options):
                return describe(name, size, dtypes_of(name)[pick], *options)


@pytest.mark.host
@pytest.mark.parametrize("name", ROUTINES)
def test_every_routine_has_inputs_and_values(name):
    spec = describe_any(name)._spec
    for options in [{}, *({k: v} for k, vs in spec.routine.options.items() for v in vs)]:
        varied = replace(spec, **options)
        read = [argument for argument in varied.arguments if argument.is_read]
        for argument, array in zip(read, samples.inputs(varied, 3), strict=True):
            assert (array.shape, array.dtype) == ((3, *argument.shape), argument.dtype)
            assert np.isfinite(array).all()
        shapes = [array.shape[1:] for array in samples.inputs(varied, 1)]
        numbers = values.checked(varied, samples.values(varied))
        values.check_lengths(varied, shapes, [*shapes, *numbers])


@pytest.mark.host
def test_inputs_have_the_structure_that_routines_assume():
    def made(solver):
        return [a[0].astype(np.result_type(a, np.int64)) for a in samples.inputs(solver._spec, 1)]

    size, rows = Size(60), np.arange(1, 61)
    assert np.linalg.eigvalsh(made(size + Function("potrf"))[0]).min() > 1
    unit = np.tril(made(size + Function("trsm") + Diag("unit"))[0], -1) + np.eye(60)
    assert np.linalg.cond(unit) < 2
    lower, upper = (made(size + Function("sytrs") + FillMode(f))[1] for f in ("lower", "upper"))
    assert ((upper >= 1) & (upper <= rows) & (rows <= lower) & (lower <= 60)).all()
    cosines, sines, _ = made(size + Function("lasr"))
    assert np.allclose(cosines**2 + sines**2, 1)
    d, e, nev, w, iblock, isplit = made(size + Function("stein"))
    assert np.allclose(np.linalg.eigvalsh(np.diag(d) + np.diag(e, -1)), w, atol=1e-6)
    assert (nev, set(iblock), isplit[0]) == (60, {1}, 60)


@pytest.mark.host
def test_the_check_sees_the_small_elements_of_a_large_factor():
    spec = (Size(256) + Function("potrf"))._spec
    factor = np.linalg.cholesky(samples.inputs(spec, 1)[0][0])
    assert np.abs(np.tril(factor, -1)).max() > 5 * samples.tolerance(spec) * factor.max()


@pytest.mark.host
def test_the_batch_outgrows_the_cache_and_fits_in_memory():
    assert (
        batch_for((Size(32) + Function("potrf"))._spec, 132, 80 << 30) * 4096 >= LARGE_BATCH_BYTES
    )
    for solver in (
        Size(2048) + Function("potrf"),
        Size(128) + Function("steqr") + Job("all_vectors"),
    ):
        batch = batch_for(solver._spec, 132, 4 << 30)
        assert 50 < batch < (2 << 30) / (4 * solver.m_size**2)


def test_a_plan_that_is_wrong_or_writes_nothing_fails_its_check(monkeypatch):
    request, trial = trial_of(SMALL)
    assert trial.nanoseconds(choose(request)) > 0
    call = Runner.__call__

    def slightly_wrong(*arguments):
        call(*arguments)
        trial._results[0][:, 1, 0] += 0.01

    for fault in slightly_wrong, lambda *_: None:
        monkeypatch.setattr(Runner, "__call__", fault)
        with pytest.raises(WrongResultError, match="a differs"):
            trial.nanoseconds(choose(request))


def test_emulated_times_are_never_saved(results, capsys, monkeypatch):
    monkeypatch.setattr("soldx._tuning.search.RESHAPED_RECIPES", 0)
    report = soldx.tune(SMALL + Thread(), uses=["execute"], candidates=1, backend="emulate")
    (winner,) = report.winners
    assert report.gpu is None and winner.path is None and not results.exists()
    assert winner.nanoseconds == min(winner.outcomes.values()) > 0
    assert "not a GPU's" in repr(report) and "Nothing was saved" in repr(report)
    tried = len(winner.outcomes)
    assert f"{tried}/{tried}" in capsys.readouterr().err


@pytest.mark.skipif(soldx._backends.cuda.is_available(), reason="needs a machine with no GPU")
def test_without_a_gpu_it_does_not_fall_back(monkeypatch):
    monkeypatch.delenv("SOLDX_BACKEND", raising=False)
    with pytest.raises(BackendError, match="cuda backend is not available"):
        soldx.tune(SMALL)
    with pytest.raises(ValueError, match="no plans to choose from"):
        soldx.tune(SMALL, backend="cpu")


def check_each_schedule(solver, use):
    request, trial = trial_of(solver, use)
    for plan in {plan.schedule.name: plan for plan in reversed(candidates(request))}.values():
        assert trial.nanoseconds(plan) > 0
    assert not any(
        found.any() for result, found in trial._expected.items() if result.name == "info"
    )


@pytest.mark.parametrize("name", ROUTINES if FULL else ["latrd", "stein"])
def test_the_plans_of_each_routine_pass(name):
    check_each_schedule(with_options(name, -1), "rows")
    if FULL:
        check_each_schedule(with_options(name, 0) + Block(), "execute")


@pytest.mark.skipif(not FULL, reason="for the full run")
@pytest.mark.parametrize(
    "solver",
    [
        Size(9, 4) + Function("gesvd") + Job("all_vectors") + Block(),
        Size(4, 9) + Function("gesvd") + Job("all_vectors") + Block(),
        Size(1, 5) + Function("geqrf") + Arrangement("row_major") + Block(),
        Size(1) + Function("htev") + Thread(),
        Size(5) + Function("sytrf") + Thread(),
        Size(40) + Function("potrf") + Cluster(),
    ],
    ids=repr,
)
def test_the_plans_of_unusual_cases_pass(solver):
    check_each_schedule(solver, "execute")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "name, job, n", [("heev", "overwrite_vectors", 70), ("gesvd", "no_vectors", 260)]
)
def test_drivers_pass_their_check(name, job, n):
    request, trial = trial_of(Size(n) + Function(name) + Job(job))
    assert all(trial.nanoseconds(driver) > 0 for driver in drivers_for(request)[:2])


@pytest.mark.gpu
def test_tuning_on_the_gpu_saves_what_calls_then_use(results):
    solver = Size(12) + Function("posv") + Block()
    report = soldx.tune(solver, candidates=2, backend="cuda")
    assert ON_GPU and report.gpu and len(list(results.iterdir())) == len(report.winners) == 4
    for winner in report.winners:
        assert 0.01 < winner.nanoseconds <= winner.nanoseconds_before < 1000
    device = soldx._backends.cuda.architecture(soldx._backends.cuda.current_device())
    assert choose(request_for(solver._spec, "rows", device)).label == report.winners[0].plan
    assert device.gpu == report.gpu  # or another model's results would be taken for its own


@pytest.mark.host
@pytest.mark.parametrize("use", ["rows", "columns"])
def test_what_is_timed_is_the_very_kernel_of_a_call(use, monkeypatch):
    class Recorder:
        def __init__(self, source, *_, **__):
            self.launch = lambda *_: sources.append(source)

    monkeypatch.setattr(soldx._backends.cpu, "Program", Recorder)
    for name in "gels", "gesvd":
        sources, solver, bench = [], with_options(name, -1) + Block(), bench_for("emulate")
        tunable = RoutineTunable(request_for(solver._spec, use, bench.target.architecture), bench)
        Trial(tunable, bench).nanoseconds(tunable.in_force())
        arrays = [x for x in tunable.samples(np) if isinstance(x, np.ndarray)]
        solver(*arrays, **samples.values(solver._spec), overwrite=True, backend="emulate")
        assert sources[-1] == sources[-2] != sources[0]
