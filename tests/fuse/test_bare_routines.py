"""A function that is one routine costs one launch of that routine's own plan."""

import numpy as np
import pytest

import soldx
from soldx import Function, Size, linalg
from soldx._arrays.forms import HOST
from soldx._backends import nvrtc
from soldx._call.preview import preview
from soldx._call.runner import target_of
from soldx._descriptor import launches
from soldx._plan import memo
from soldx._plan.candidates import candidates
from soldx._plan.model import PlanRequest
from soldx._tuning.examples import operation_of
from tests.support.matrices import gaussian
from tests.support.running import BACKEND, FULL, fetched, placed

SPECTRAL = {"eigvalsh": "heev", "eigh": "heev", "svdvals": "gesvd", "svd": "gesvd"}


def fused(name):
    return soldx.fuse(lambda a: getattr(linalg, name)(a))


@pytest.fixture
def force(monkeypatch):
    """Batched calls take the first plan whose label has all these parts."""

    def forced(*parts):
        def plan_for(spec, architecture, by_rows, _):
            plans = candidates(PlanRequest(spec, architecture, by_rows))
            return next(p for p in plans if all(part in p.label for part in parts))

        monkeypatch.setattr(launches, "plan_for", plan_for)

    monkeypatch.setenv("SOLDX_BACKEND", BACKEND)
    memo.forget()
    yield forced
    memo.forget()


@pytest.mark.host
@pytest.mark.parametrize("name", SPECTRAL)
@pytest.mark.parametrize(("n", "dtype"), [(3, "f4"), (7, "f8"), (20, "c8"), (50, "f8")])
def test_it_is_one_launch_with_no_room_for_the_input(name, n, dtype):
    for batch in 2, (1 << 24) // n**2:
        (launch,) = plan = fused(name).plan(np.empty((batch, n, n), dtype))
        assert launch.kernel.name == f"soldx_{SPECTRAL[name]}"
        assert plan.scratch_bytes <= 4 * batch + 256


FORCED = [
    ("eigvalsh", 3, np.float64, ("thread()", "staged=none")),
    ("eigvalsh", 9, np.float32, ("tile_then_lanes", "staged=none")),
    ("eigh", 5, np.complex64, ("rows(team=3", "staged=none")),
    ("svd", 3, np.float32, ("jacobi_recovered(p=1, q=1)", "staged=a+s+u+vt")),
    ("svdvals", 5, np.float32, ("tile_bisected", "staged=none")),
] + [
    ("eigvalsh", 9, np.complex64, ("rows_then_lanes", "staged=none")),
    ("eigvalsh", 9, np.float64, ("rows_bisection", "staged=none")),
    ("eigvalsh", 20, np.float64, ("tile_bisection", "staged=none")),
    ("eigvalsh", 9, np.float64, ("general", "staged=none")),
    ("eigh", 40, np.float64, ("rows(team=64", "staged=a+w")),
    ("svdvals", 4, np.complex128, ("registers", "staged=none")),
    ("svdvals", 9, np.float32, ("tile_then_lanes", "staged=none")),
    ("svdvals", 9, np.float32, ("tile_serial", "staged=none")),
    ("svd", 3, np.float64, ("registers", "staged=none")),
    ("svd", 9, np.float64, ("jacobi(", "staged=none")),
    ("svd", 9, np.float64, ("tile_logged", "staged=none")),
] * FULL


@pytest.mark.parametrize(("name", "n", "dtype", "parts"), FORCED)
def test_its_kernel_marks_a_failure_and_spares_the_input(rng, force, name, n, dtype, parts):
    force(*parts)
    a = gaussian(rng, (37, n, n), dtype)
    a[[5, 36], 2, 1] = np.nan, np.inf
    results = getattr(linalg, name)(given := placed(a), check=False)
    results = [fetched(x) for x in (results if isinstance(results, tuple) else [results])]
    np.testing.assert_array_equal(fetched(given), a)
    is_good = np.isfinite(a).all(axis=(1, 2))
    for result in results:
        assert np.isnan(result[~is_good]).all()
        assert np.isfinite(result[is_good]).all()
    oracle = np.linalg.eigvalsh if name.startswith("eig") else np.linalg.svdvals
    slack = 50 * n * np.finfo(dtype).eps
    np.testing.assert_allclose(results[name == "svd"][is_good], oracle(a[is_good]), atol=slack)


@pytest.mark.parametrize("parts", [("thread()",), ("tile_then_lanes",)][: 1 + FULL])
def test_its_kernel_reports_a_failure_as_one(rng, force, parts):
    """An `info` of 2 or more is not the status of an input that `check_finite` refuses."""
    force(*parts)
    a = gaussian(rng, (37, 9, 9), np.float32)
    a[35, 2, 1] = np.nan
    with pytest.raises(np.linalg.LinAlgError, match="1 of 37 problems, first in problem 35"):
        linalg.eigvalsh(placed(a))


@pytest.mark.host
def test_a_mark_of_the_users_own_keeps_its_stage():
    heev = Size(40) + Function("heev") + soldx.Precision("f64")

    def zeroed(a):
        _, w, info = heev(a)
        return np.where(info != 0, 0, w)

    def with_status(a):
        _, w, info = heev(a)
        return np.where(info != 0, np.nan, w), info

    for function in zeroed, with_status:
        plan = soldx.fuse(function).plan(np.empty((1 << 14, 40, 40)))
        assert "_if_failed(team" not in plan[0].kernel.source
        assert "fused" in plan[-1].kernel.name


@pytest.mark.parametrize(("width", "copy"), [(3, "copy_packed"), (4, "copy_strided")])
def test_lone_threads_fill_a_separate_result_together(rng, force, width, copy):
    force("thread()", "staged=none")
    solver = Size(3) + Function("heev") + soldx.Precision("f64")
    a = placed(gaussian(rng, (37, 3, width), np.float64))[..., :3]
    found, w, _ = map(fetched, solver(a))
    np.testing.assert_array_equal(np.triu(found, 1), np.triu(fetched(a), 1))
    np.testing.assert_allclose(w, np.linalg.eigvalsh(fetched(a)), atol=1e-14)
    (launch,) = preview(*operation_of("plan", solver, [a], {}), target_of("emulate", HOST))
    assert f"{copy}<threads" in launch.kernel.source
    assert nvrtc.compile_kernel(launch.kernel.source, launch.kernel.name, "sm_90").code


def eigenpairs(a):
    w, v = linalg.eigh(a)
    return w, (v * w) @ v.T, v[0]


def test_a_lone_thread_sorts_eigenvectors_in_its_registers(rng):
    a = gaussian(rng, (37, 3, 3), np.float32)
    a = a + a.mT
    a[0] = np.diag([2, 2, 1])
    (launch,) = (function := soldx.fuse(eigenpairs)).plan(np.empty((1 << 20, 3, 3), np.float32))
    binary = nvrtc.compile_kernel(launch.kernel.source, launch.kernel.name, "sm_90")
    assert (launch.label.split()[0], nvrtc.resources(binary).stack) == ("1", 0)
    w, again, first_row = map(fetched, function(placed(a), backend=BACKEND))
    np.testing.assert_allclose(w, np.linalg.eigvalsh(a), atol=1e-5)
    np.testing.assert_allclose(again, a, atol=1e-5)
    assert np.abs(first_row[0]).tolist() == [0, 1, 0]
