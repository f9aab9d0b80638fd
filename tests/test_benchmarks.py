"""The parts of the benchmarks that need no GPU: their cases, checks and verdicts."""

import csv
from pathlib import Path

import numpy as np
import pytest
from everyday.report import with_rivals_at_their_best
from everyday.rows import appending
from peers import __main__ as runner
from peers import batched, plot, report, surveys
from peers.problems import Case, make_inputs, residual

BENCHMARKS = Path(runner.__file__).parent.parent

pytestmark = pytest.mark.host


@pytest.mark.parametrize("shape", [(5, 3), (3, 5)])
@pytest.mark.parametrize("function", ["getrf", "geqrf", "gesvd_v"])
def test_the_residual_of_a_tall_or_wide_case_tells_right_from_wrong(function, shape, monkeypatch):
    monkeypatch.setenv("SOLDX_BACKEND", "emulate")
    np.random.seed(0)
    case = Case(function, "c128", shape[1], rows=shape[0])
    inputs = make_inputs(case, 2, np)
    arrays = {op.name: np.zeros((2, op.cols, op.rows), op.dtype) for op in case.operands}
    arrays["A"][...] = inputs["A"]
    batched.peers(case, "soldx")[0].bind(arrays)()
    outputs = {op.name: arrays[op.name] for op in case.operands if op.written}
    assert residual(case, inputs, outputs) < case.tolerance
    for name in outputs.keys() - {"info", "ipiv"}:
        spoilt = outputs[name].copy()
        spoilt[-1, -1, -1] += 1e-6
        assert residual(case, inputs, outputs | {name: spoilt}) > case.tolerance, name


def test_a_sweep_names_its_cliffs_and_failures():
    ns = {7: 1, 8: 2, 9: 4, 10: 6, 12: 20, 13: 33}
    times = {(Case("gesv", "f32", n), "soldx"): time for n, time in ns.items()}
    tried = {Case("gesv", "f32", n) for n in range(7, 14)}
    summary, faults = surveys.review("sweep", times, tried, "soldx")
    assert summary == "6 of 1280 cases timed, steepest step 2.00x"
    assert faults == [
        "gesv f32 11 failed",
        "gesv f32 9 takes 2.00x the time of n = 8",
        "gesv f32 13 takes 1.65x the time of n = 12",
    ]


def test_a_survey_keeps_batches_apart_and_names_its_losses(tmp_path):
    rows = [(1, "soldx", 8), (1, "host", 4), (1, "block", 9), (100, "soldx", 1), (100, "host", 8)]
    with (path := tmp_path / "run.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, runner.FIELDS)
        writer.writeheader()
        for problems, column, ns in rows:
            case = Case("potrf", "f32", 8, problems=problems)
            writer.writerow(vars(case) | {"column": column, "ns": ns})
    tried = {case for case, _, _ in report.read(path)}
    summary, faults = surveys.review("batches", surveys.fastest([path]), tried, "soldx")
    assert summary == "2 of 90 cases timed, 2 beside a peer, 2.00x"
    assert faults == ["potrf f32 8 in a batch of 1 is at 0.50x"]


def test_a_file_without_a_field_is_not_given_cases_that_need_it(tmp_path):
    (path := tmp_path / "run.csv").write_text(",".join(runner.FIELDS[:-2]) + "\n")
    assert runner.fields_of(path, surveys.SURVEYS["sweep"]) == list(runner.FIELDS[:-2])
    with pytest.raises(SystemExit, match="no field rows"):
        runner.fields_of(path, surveys.SURVEYS["tall"])


def test_the_plots_show_the_times_that_are_scored():
    paths = [BENCHMARKS / "peers/h100.csv", BENCHMARKS / "results/h100.csv"]
    lines, times = plot.curves(paths)["getrf", "f64"], surveys.fastest(paths)
    for n, ours in lines["soldx"].items():
        case = Case("getrf", "f64", n)
        rival = min(
            ns[n] for line, ns in lines.items() if n in ns and line not in ("soldx", "floor")
        )
        assert surveys.ratios(times, [case], "soldx") == {case: rival / ours}
    assert len(lines["soldx"]) > 5


def test_a_rival_counts_with_its_best_time_and_soldx_with_its_last(tmp_path):
    paths = tmp_path / "earlier.csv", tmp_path / "run.csv"
    for path, times in zip(paths, [(1, 4, 9), (2, 6, 7)], strict=True):
        with appending(path, "functions") as append:
            for library, ns in zip(("soldx", "torch", "jax"), times, strict=True):
                append("inv", 3, "float32", library, ns=ns)
    found = {key[-1]: ns for key, ns in with_rivals_at_their_best(paths).items()}
    assert found == {"soldx": 2, "torch": 4, "jax": 7}
