"""Which calls take a driver, and how their arrays reach it."""

import re

import numpy as np
import pytest

import soldx
from soldx import Block, Function, Job, Precision, Size
from soldx._architectures import ARCHITECTURES
from soldx._backends import cuda, nvrtc
from soldx._call.operation import Options
from soldx._call.preview import preview
from soldx._cli import main
from soldx._descriptor.operation import RoutineCall
from soldx._descriptor.packed import packed_launches
from soldx._drivers import Driver, driver_for, drivers_for
from soldx._drivers.crews import Crew
from soldx._plan import saved, scratch
from soldx._plan.launches import Target
from soldx._routines import ROUTINES
from soldx._system.templates import TEMPLATES

from ..references import REFERENCES
from ..support import matrices as mx
from ..support.running import BACKEND, fetched, of_dtype, placed, request_of, run
from .cases import routine

N = 37
ALONE = Driver(Crew(1, 64))
H100 = Target("cuda", ARCHITECTURES[900], 132)


def eigh(n, dtype="float32"):
    return Size(n) + Function("heev") + of_dtype(dtype) + Job("overwrite_vectors")


def svd(m, n, dtype="float32"):
    return Size(m, n) + Function("gesvd") + of_dtype(dtype) + Job("some_vectors")


def launches_of(solver, count, target=H100):
    spec = solver._spec
    return preview(RoutineCall(spec), [np.empty((count, spec.m, spec.n), spec.dtype)], target)


def called(a, out=None, overwrite=False):
    result = RoutineCall(eigh(N)._spec, ALONE)([a], {}, Options(out, overwrite, None, BACKEND))
    return result if isinstance(a, list) else [fetched(x) for x in result]


def assert_same(found, expected):
    for x, y in zip(found, expected, strict=True):
        np.testing.assert_array_equal(x, y)


@pytest.fixture
def problems(rng, optimised):
    a = mx.gaussian(rng, (6, N, N), "float32")
    return a, run(eigh(N), a, plan=ALONE)


def test_arrays_that_lie_in_any_way(problems):
    a, expected = problems
    spread = placed(np.full((2, 4, 2 * N, 2 * N), 7, a.dtype))
    view, w = spread[:, :3, ::2, ::-2], placed(np.zeros((2, 3, 2 * N), a.dtype))[..., ::2]
    view[...] = placed(a.reshape(2, 3, N, N))
    shaped = [x.reshape(2, 3, *x.shape[1:]) for x in expected]
    assert_same(called(view), shaped)
    assert_same(called(view, (view, w, placed(np.ones((2, 3), np.int32))), True), shaped)
    view[...] = 7
    assert (fetched(spread) == 7).all()


def test_a_list_of_matrices(problems):
    a, expected = problems
    matrices = list(map(placed, a))
    w = called(matrices, overwrite=True).w
    assert_same((list(map(fetched, matrices)), fetched(w)), expected[:2])


def test_a_batch_in_pieces_has_the_same_bits(problems, monkeypatch):
    a, expected = problems
    monkeypatch.setattr(scratch, "MOST_ROOM", 110_000)
    launches = preview(RoutineCall(eigh(N)._spec, ALONE), [a], H100)
    assert launches.scratch_bytes <= 110_000
    assert sum("tridiagonalise" in launch.kernel.name for launch in launches) > 1
    assert_same(called(placed(a)), expected)


@pytest.mark.host
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(("n", "count"), [(129, 4096), (512, 256), (1000, 300), (2048, 1)])
def test_scratch_and_launches_are_limited(n, count, dtype):
    size = count * n * n * np.dtype(dtype).itemsize
    for solver in eigh(n, dtype), svd(n, n, dtype):
        launches = launches_of(solver, count)
        assert launches.scratch_bytes <= min(max(6 * size, 256 << 20), 2 << 30)
        assert 1 < len(launches) < 200 * -(-6 * size // (2 << 30))


LINALG_ROUTES = {
    "svd": lambda a: soldx.linalg.svd(a, full_matrices=False),
    "lstsq": lambda a: soldx.linalg.lstsq(a, a[:, 0]),
    "pinv": lambda a: soldx.linalg.pinv(a),
    "qr": lambda a: soldx.linalg.qr(a),
}


@pytest.mark.host
@pytest.mark.parametrize("name", LINALG_ROUTES)
@pytest.mark.parametrize(
    ("shape", "dtype"), [((1, 2048, 2048), "D"), ((1, 1000, 4000), "D"), ((170, 2000, 1000), "f")]
)
def test_the_scratch_of_linalg_is_limited(name, shape, dtype):
    a = np.empty(shape, dtype)
    assert 0 < soldx.fuse(LINALG_ROUTES[name]).plan(a).scratch_bytes <= min(6 * a.nbytes, 2 << 30)


@pytest.mark.host
@pytest.mark.parametrize("name", {r.entry: r.name for r in ROUTINES.values() if r.driver}.values())
def test_every_driver_keeps_to_the_limit_with_one_problem(name):
    """It cannot go in pieces. The limit is then at least 256 MiB."""
    record, size = ROUTINES[name], 2048
    dtype = np.dtype("complex128" if "complex" in record.types else "float64")
    solver = routine(name, dtype, *[size] * (2 + record.uses_k))
    if jobs := record.options.get("jobu"):
        solver += Job("all_vectors" if "all_vectors" in jobs else "overwrite_vectors")
    launches = packed_launches(RoutineCall(solver._spec), request_of(solver).by_rows, 1, H100)
    assert launches.scratch_bytes <= max(6 * size**2 * dtype.itemsize, 256 << 20)


@pytest.mark.host
@pytest.mark.parametrize("code", [750, 800, 890, 900, 1200])
@pytest.mark.parametrize("count", [1, 9, 70, 500])
def test_launches_fit_the_gpu(code, count):
    target = Target("cuda", ARCHITECTURES[code], 80)
    spectral = eigh(300, "complex128"), eigh(1500), svd(1400, 260, "float64")
    for solver in *spectral, routine("getrf_partial_pivot", "complex128", 700, 600):
        launches = launches_of(solver, count, target)
        assert len(launches) > 1
        for kernel, (blocks, _, _), threads, shared_bytes, *_ in launches:
            assert shared_bytes < target.architecture.shared_bytes
            if kernel.is_cooperative:
                sharing = -(-blocks // target.processors)
                assert sharing * threads <= 512
                assert sharing * shared_bytes < target.architecture.shared_bytes
            else:
                assert not kernel.cluster or target.architecture.has_clusters


@pytest.mark.host
def test_few_large_matrices_fill_the_gpu():
    for count in 2, 8, 40, 80:
        launches = launches_of(eigh(2048), count)
        reductions = (x for x in launches if "tridiagonalise" in x.kernel.name)
        assert all(x.grid[0] * x.threads > 0.75 * 132 * 512 for x in reductions)


@pytest.mark.host
def test_a_weak_gpu_gets_no_double_precision_for_single():
    target = Target("cuda", ARCHITECTURES[890], 128)
    for kernel in {launch.kernel for launch in launches_of(eigh(300), 1, target)}:
        if "multiply" in kernel.name:
            binary = nvrtc.compile_kernel(kernel.source, kernel.name, "compute_89")
            assert b"fma.rn.f32" in binary.code and not re.search(rb"(fma|mma)\S*f64", binary.code)


@pytest.mark.host
def test_which_calls_have_drivers(monkeypatch):
    def chosen(solver, target=H100):
        return driver_for(request_of(solver), 10_000, target)

    assert chosen(eigh(512)) and chosen(svd(200, 900))
    assert not chosen(eigh(40)) and not chosen(eigh(512), H100._replace(backend="cpu"))
    assert not chosen(eigh(140) + Block())
    last = drivers_for(request_of(eigh(512)))[-1]
    monkeypatch.setattr(saved, "exact", lambda _: [last.label])
    assert chosen(eigh(512)) == last
    monkeypatch.setattr(saved, "exact", lambda _: ["general(team=512) threads=512"])
    assert chosen(eigh(512)) and not chosen(eigh(140))


def small_case(name, *operators):
    solver = sum(
        operators, Size(*[N] * (2 + ROUTINES[name].uses_k)) + Function(name) + Precision("f32")
    )
    return solver, drivers_for(request_of(solver))[0]


DRIVEN = [
    *map(small_case, {r.entry: r.name for r in ROUTINES.values() if r.driver}.values()),
    small_case("gesvd", Job("some_vectors")),
]


@pytest.mark.parametrize(("solver", "driver"), DRIVEN, ids=repr)
def test_every_driver_solves_its_own_routine(rng, optimised, solver, driver):
    """A record that is made from another inherits its driver."""
    spec = solver._spec
    reference = REFERENCES[spec.routine.name]
    inputs = reference.make(spec, rng, 2)
    reference.verify(spec, inputs, run(solver, *inputs, plan=driver))


@pytest.mark.host
def test_those_cases_reach_every_header():
    texts = set()
    for solver, driver in DRIVEN:
        call, by_rows = RoutineCall(solver._spec, driver), request_of(solver).by_rows
        texts.update(launch.kernel.source for launch in packed_launches(call, by_rows, 2, H100))
    reached = {name for text in texts for name in re.findall(r"// ---- large/(\S+)", text)}
    assert reached == {path.name for path in (TEMPLATES / "large").iterdir()}


@pytest.mark.host
def test_a_driver_is_shown(capsys, monkeypatch):
    assert "soldx_tridiagonalise" in repr(eigh(300).plan)
    monkeypatch.setattr(soldx.Descriptor, "resources", lambda _: nvrtc.Resources(1, 0, 0, 0))
    main(["show", repr(Size(300) + Function("heev") + Precision("f32"))])
    assert "soldx_bisect_band" in capsys.readouterr().out


@pytest.mark.host
@pytest.mark.parametrize("function", [soldx.linalg.eigh, soldx.linalg.svd])
def test_linalg_takes_the_driver_at_a_size_that_fits_one_block(function):
    launches = soldx.fuse(lambda a: function(a)[1]).plan(np.zeros((500, 150, 150), "float32"))
    assert any("diagonalise" in launch.kernel.name for launch in launches)


@pytest.mark.host
def test_values_alone_need_no_copy_of_the_matrix():
    fused = soldx.fuse(lambda a: soldx.linalg.eigvalsh(a))
    launches = fused.plan(np.zeros((500, 300, 300), "float32"))
    assert launches[0].kernel.name == "soldx_tridiagonalise"


@pytest.mark.gpu
@pytest.mark.parametrize("n", [300, 1500])  # a cluster, and a cooperative launch
def test_a_graph_captures_the_whole(rng, n):
    cupy = cuda.cupy()
    a = placed(mx.gaussian(rng, (2, n, n), "float32"))
    expected, out = eigh(n)(a), eigh(n)(2 * a)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        eigh(n)(a, out=out)
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        stream.synchronize()
    assert_same(map(fetched, out), map(fetched, expected))
