"""One launch where the values fit, several where they do not, and none inside a fused function."""

import math

import numpy as np
import pytest

import soldx
from soldx import linalg
from soldx._backends import cpu, cuda, nvrtc

from ..support.matrices import gaussian
from ..support.running import BACKEND, ON_GPU, fetched, placed
from .calling import Library, assert_same, positive_definite

TOO_LARGE = 180  # in double precision, for an H100's shared memory


@pytest.fixture
def launches(monkeypatch):
    """Counts launches. On a GPU, a call that checks has one more, which looks for failures."""
    made = []
    for program in cpu.Program, cuda.Program:

        def counted(self, *arguments, launch=program.launch):
            made.append(self)
            return launch(self, *arguments)

        monkeypatch.setattr(program, "launch", counted)
    return made


def test_a_small_problem_is_one_launch_and_an_empty_batch_none(rng, launches):
    a, b = gaussian(rng, (11, 4, 2), np.float64), gaussian(rng, (11, 4, 1), np.float64)
    Library().lstsq(a, b, check=False)
    assert len(launches) == 1
    Library().lstsq(a[:0], b[:0], check=False)
    assert len(launches) == 1


def test_a_large_problem_takes_several_but_on_a_cpu(rng, launches):
    a, b = gaussian(rng, (TOO_LARGE, TOO_LARGE), np.float64), gaussian(rng, TOO_LARGE, np.float64)
    a[:, 0] = a[:, 1]
    assert_same(Library().lstsq(a, b), np.linalg.lstsq(a, b), slack=1e5)
    assert len(launches) > 2 if ON_GPU else len(launches) == 1


def test_a_warm_call_on_tensors_skips_no_step():
    torch = pytest.importorskip("torch")
    a, b = (torch.from_dlpack(placed(np.eye(2 * TOO_LARGE))) for _ in range(2))
    assert linalg.solve_triangular(a, b).equal(b)
    a[3, 3] = 0
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        linalg.solve_triangular(a, b)


def test_a_long_product_of_pivots_stays_in_range():
    pivots = np.repeat(np.float32([[1.99 * 2**20, 2**-21], [1.99, -1.99]]), 150, axis=1)
    a = pivots[..., None] * np.eye(300, dtype=np.float32)
    np.testing.assert_allclose(Library().det(a), [0.995**150, np.inf], rtol=1e-4)
    expected = [[1, 1], [150 * math.log(0.995), 300 * math.log(1.99)]]
    np.testing.assert_allclose(Library().slogdet(a), expected, rtol=1e-4)


def many_steps(a, b):
    factors = linalg.lu_factor(a)
    return (
        linalg.solve(a, b, assume_a="pos"),
        linalg.lu_solve(factors, linalg.lu_solve(factors, b)),
        linalg.solve([[2, 0, 0], [1, 1, 0], [0, 0, 4]], b),
        linalg.slogdet(a).logabsdet,
        linalg.eigvalsh(a),
        *linalg.lstsq(a[:, :2], b),
        linalg.solve(a, b, assume_a="tridiagonal"),
    )


def test_inside_a_fused_function_a_failure_gives_nan(rng):
    a, b = positive_definite(rng, (5, 3, 3), np.float64), gaussian(rng, (5, 3), np.float64)
    a[2] = np.diag([1, 0, 1])
    found = soldx.fuse(many_steps)(placed(a), placed(b), backend=BACKEND)
    found = [fetched(result) for result in found]
    for at in 0, 4:
        x = np.linalg.solve(a[at], b[at])
        expected = (
            x,
            np.linalg.solve(a[at], x),
            np.linalg.solve([[2, 0, 0], [1, 1, 0], [0, 0, 4]], b[at]),
            np.linalg.slogdet(a[at]).logabsdet,
            np.linalg.eigvalsh(a[at]),
            *np.linalg.lstsq(a[at, :, :2], b[at]),
            np.linalg.solve(np.tril(np.triu(a[at], -1), 1), b[at]),
        )
        assert_same(tuple(result[at] for result in found), expected)
    has_nan = [bool(np.isnan(result[2]).all()) for result in found]
    assert has_nan == [True, True, False, False, False, False, True, False, False, True]


@pytest.mark.host
def test_that_kernel_builds_for_a_gpu():
    source = soldx.fuse(many_steps).source(np.zeros((1, 3, 3)), np.zeros((1, 3)))
    assert nvrtc.compile_kernel(source, "soldx_fused_many_steps", "sm_90").code


def test_qr_pads_its_reflectors_inside_a_fused_function(rng):
    a = gaussian(rng, (5, 4, 2), np.float64)
    found = soldx.fuse(lambda a: linalg.qr(a, "complete"))(placed(a), backend=BACKEND)
    assert_same(found._make(map(fetched, found)), np.linalg.qr(a, "complete"))


def test_an_error_in_a_fused_function_points_at_its_line():
    with pytest.raises(np.linalg.LinAlgError, match=r"square(.|\n)*linalg.inv\(a\)"):
        soldx.fuse(lambda a: linalg.inv(a))(np.zeros((1, 2, 3)))


@pytest.mark.gpu
def test_lists_and_tolerances_follow_device_arrays_and_host_arrays_do_not():
    a = placed(np.diag([4, 2, 1]))
    assert_same(linalg.solve(a, [4, 4, 4]).get(), np.array([1.0, 2, 4]))
    assert linalg.matrix_rank(a, np.array([0.5, 3])).get().tolist() == [3, 1]
    assert linalg.det([a, 2 * a]).get().tolist() == [8, 64]
    with pytest.raises(ValueError, match="a is on GPU 0 and b is on the host"):
        linalg.solve(a, np.ones(3))


@pytest.mark.gpu
def test_without_check_a_graph_can_capture_the_call():
    a, b = placed(np.eye(4, 2)), placed(np.arange(4.0))
    with cuda.cupy().cuda.Stream(non_blocking=True) as stream:
        linalg.lstsq(a, b, 1e-9, check=False)
        stream.begin_capture()
        x, residuals, _, _ = linalg.lstsq(a, b, 1e-9, check=False)
        stream.end_capture().launch(stream)
        stream.synchronize()
    assert_same((x.get(), residuals.get()), (np.array([0.0, 1]), np.array([13.0])))
