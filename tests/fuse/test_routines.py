"""Descriptors within a fused function, judged by the routines' own references."""

import itertools

import numpy as np
import pytest

import soldx
from soldx import Block, BlockDim, FillMode, Function, Precision, Range, Size
from soldx._backends import nvrtc
from soldx._codegen.headers import Headers
from soldx._fuse import Fused
from soldx._system.templates import TEMPLATES, read
from tests.references import REFERENCES
from tests.support import grid
from tests.support.running import BACKEND, FULL, fetched, placed
from tests.support.running import run as run_batched
from tests.support.selection import selection

from .support import check, run

# Between them: scratch, outputs that start as zeros, absent operands, scalars and run-time values.
_VARIED = ("gesv_partial_pivot", "gels", "heev", "gesvd", "stebz", "larfg", "laswp", "gemm")


def routine_cases():
    """Teams, types and options rotate."""
    teams = (1, 4, 32, 128)
    for turn, name in enumerate(grid.distinct_routines() if FULL else _VARIED):
        sizes = sorted(REFERENCES[name].sizes, key=lambda size: abs(max(size) - 9))
        options, dtypes = list(itertools.product(*grid.option_axes(name))), grid.dtypes_of(name)
        legal = [(s, o) for s in sizes[:2] for o in options if grid.is_legal(name, s, *o)]
        for step in range(turn, turn + (len(teams) if FULL else 1)):
            (size, chosen), team = legal[7 * step % len(legal)], teams[step % len(teams)]
            solver = grid.describe(name, size, dtypes[step // 3 % len(dtypes)], *chosen)
            yield pytest.param(solver, team, id=f"team={team} {solver}")


@pytest.mark.parametrize(("solver", "team"), list(routine_cases()))
def test_any_descriptor_runs_inside(solver, team):
    spec = solver._spec
    reference = REFERENCES[spec.routine.name]
    inputs = reference.make(spec, grid.rng_for(solver), 5)

    def call(team):
        fused = Fused(lambda *operands: solver(*operands, **selection(spec)), team=team)
        return fused(*map(placed, inputs), backend=BACKEND)

    try:
        result = call(team)
    except LookupError:  # too large for so small a team
        result = call(None)
    reference.verify(spec, inputs, result._make(map(fetched, result)))


@pytest.mark.parametrize(
    ("team", "backend"), [(1, BACKEND), (8, BACKEND), (64, BACKEND), (None, "cpu")]
)
def test_routines_in_a_row_share_space_and_leave_their_inputs(rng, team, backend):
    def of(name, *size):
        return Size(*size) + Precision("f64") + Function(name)

    def chain(a, b, count, operators):
        potrf, potrs, getrf, getrs = operators
        spd = a @ a.T + np.eye(5)
        factor, info = potrf(spd)
        lu, pivots, _ = getrf(a)
        x = soldx.loop(count, lambda i, x: getrs(lu, pivots, potrs(factor, x + b).b).b, b)
        both = potrf(np.stack([spd[:, ::-1][::-1], 2 * spd])).a
        return factor, info, spd, x, np.tril(both)

    def plain(a, b, count, _):
        spd, x = a @ a.T + np.eye(5), b
        for _ in range(count):
            x = np.linalg.solve(a, np.linalg.solve(spd, x + b))
        both = np.linalg.cholesky(np.stack([spd[::-1, ::-1], 2 * spd]))
        return np.linalg.cholesky(spd) + np.triu(spd, 1), np.int32(0), spd, x, both

    operators = (
        of("potrf", 5) + Block(BlockDim(96)),
        *(of(name, 5) for name in ("potrs", "getrf_partial_pivot", "getrs_partial_pivot")),
    )
    a, b = rng.standard_normal((6, 5, 5)) + 4 * np.eye(5)[::-1], rng.standard_normal((6, 5))
    arguments = a, b, np.arange(6) % 4, None
    check(
        lambda *x: chain(*x[:3], operators), *arguments, reference=plain, team=team, backend=backend
    )


@pytest.mark.parametrize(
    ("n", "dtype", "fill", "returns_factor"),
    [(64, "f", "lower", True), (32, "d", "upper", True), (53, "d", "upper", False)],
)
def test_a_lone_cholesky_keeps_its_matrix_out_of_shared_memory(n, dtype, fill, returns_factor):
    posv = Size(n) + Precision(np.dtype(dtype)) + Function("posv") + FillMode(fill)
    inputs = REFERENCES["posv"].make(posv._spec, grid.rng_for(posv), 3)
    fused = soldx.fuse(lambda a, b: posv(a, b)[not returns_factor :])
    assert f"// [{n}, {n}]" not in fused.source(*inputs)
    found = fused(*map(placed, inputs), backend=BACKEND)
    for ours, theirs in zip(found[::-1], run_batched(posv, *inputs)[::-1], strict=False):
        np.testing.assert_allclose(fetched(ours), theirs, atol=1e3 * np.finfo(dtype).eps)


@pytest.mark.parametrize("upper", [False, True][: 1 + FULL])
def test_so_does_one_whose_other_triangle_is_cleared(rng, upper):
    a = rng.standard_normal((3, 100, 100))
    a = a @ a.mT + np.eye(100)
    expected = np.linalg.cholesky(a, upper=upper)
    a[1, 70, 70], expected[1] = -1, np.nan
    fused = soldx.fuse(lambda a: soldx.linalg.cholesky(a, upper=upper))
    assert "// [100, 100]" not in fused.source(a)
    out = placed(np.ones_like(a))
    fused(placed(a), out=out, backend=BACKEND)
    np.testing.assert_allclose(fetched(out), expected, atol=1e-11)


def test_a_result_is_written_early_if_that_frees_its_array(rng):
    def function(a):
        return tuple(np.linalg.qr(a))

    a = rng.standard_normal((3, 12, 12))
    (launch,) = Fused(function, team=32).plan(a)
    assert launch.shared_bytes < 2 * a[0].nbytes * launch.threads // 32
    check(function, a, team=32)


def test_a_real_run_time_value_may_be_traced():
    stebz = Size(4) + Precision("f64") + Function("stebz") + Range("value")
    d, e = np.tile([1.0, 2, 3, 4], (3, 1)), np.zeros((3, 3))
    (counts,) = run(lambda d, e, vu: stebz(d, e, vl=0.5, vu=vu).nev, d, e, np.array([1.5, 3.5, 9]))
    assert counts.tolist() == [1, 3, 4]


@pytest.mark.host
def test_the_headers_of_all_families_can_meet_in_one_kernel():
    paths = (path for path in TEMPLATES.glob("*/*.cuh") if path.parent.name != "public")
    headers = Headers(*sorted(path.relative_to(TEMPLATES).as_posix() for path in paths))
    types = [read(f"public/{name}.cuh") for name in ("types", "auxiliary", "selection")]
    source = "\n".join([*types, headers.text, 'extern "C" __global__ void empty() {}'])
    assert nvrtc.compile_kernel(source, "empty", "sm_90").code
