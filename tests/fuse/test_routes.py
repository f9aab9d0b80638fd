"""Functions that are cut into several launches, or whose values lie in global memory."""

import numpy as np
import pytest
from fusion.jobs import JOBS

import soldx
from soldx import Function, Precision, Size, linalg
from soldx._backends import nvrtc
from soldx._call.operation import ArrayKind
from soldx._fuse import Fused, launches
from soldx._fuse.ir import graph as g
from soldx._fuse.ir import operations
from soldx._fuse.ir.constants import scalar
from soldx._fuse.ir.rewriting import rewrite
from soldx._fuse.trace import recording
from soldx._plan.launches import Scratch
from tests.support.routes import WAYS, forced
from tests.support.running import BACKEND, fetched, placed

from .support import assert_same, check, plainly, run

MIB = 1 << 20


def unread(*shape):
    """Its pages are never touched."""
    return np.empty(shape, np.float32)


def definite(rng, *shape):
    a = rng.standard_normal(shape)
    return a @ a.mT + shape[-1] * np.eye(shape[-1])


@pytest.fixture
def cut():
    with forced("cut"):
        yield


def shampoo(gradient, left, right):
    def inverse_root(s):
        w, v = linalg.eigh(s)
        return (v * w**-0.25) @ v.T

    left, right = left + gradient @ gradient.T, right + gradient.T @ gradient
    return inverse_root(left) @ gradient @ inverse_root(right), left, right


def newton_schulz(a, count):
    return soldx.loop(count, lambda i, x: 1.5 * x - 0.5 * x @ (x.T @ x), a / np.linalg.norm(a))


def fused_launches(plan):
    return [launch for launch in plan if "fused" in launch.kernel.name]


@pytest.mark.host
@pytest.mark.parametrize("name", ["eigh", "cholesky", "qr", "inv"])
def test_a_large_routine_has_its_own_plan_and_works_in_the_results(name):
    plan = soldx.fuse(lambda a: getattr(linalg, name)(a)).plan(unread(8, 512, 512))
    stages = fused_launches(plan)
    assert len(stages) == 1 + (name == "inv") < len(plan)
    assert all(stage.grid[0] >= 8 * 64 for stage in stages)
    assert "return;" in stages[-1].kernel.source.partition("const auto team")[2]
    assert not [
        a for a in stages[-1].arguments if getattr(getattr(a, "buffer", 0), "bytes", 0) > MIB
    ]


@pytest.mark.host
@pytest.mark.parametrize(("batch", "limit"), [(1, 256), (40, 6 * 306), (400, 2048)])
def test_scratch_is_bounded(batch, limit):
    solve = soldx.fuse(lambda a, b: linalg.lstsq(a, b))
    assert (
        0 < solve.plan(unread(batch, 2000, 1000), unread(batch, 2000)).scratch_bytes <= limit * MIB
    )


@pytest.mark.host
@pytest.mark.parametrize("name", JOBS)
def test_a_job_that_gains_from_fusion_is_one_launch(rng, name):
    job = JOBS[name]
    for batch, *sizes in job.cases:
        few = (37,) * len(batch) if isinstance(batch, tuple) else 37
        inputs = job.example["make_inputs"](rng, few, *sizes)
        axes, batch = np.size(batch), np.atleast_1d(batch)
        stretched = [
            np.broadcast_to(x[(0,) * axes], (*batch, *x.shape[axes:]))
            if np.shape(x)[:1] == (37,)
            else x
            for x in inputs
        ]
        for plan in job.fused.plan(*inputs), job.fused.plan(*stretched):
            assert (len(plan), plan.scratch_bytes) == (1, 0)


@pytest.mark.host
@pytest.mark.parametrize(("n", "first"), [(3, "fused_function"), (20, "gesvd"), (64, "gesvd")])
def test_a_long_routine_with_little_around_it_gets_its_own_plan(n, first):
    plan = soldx.fuse(lambda a: linalg.polar(a)).plan(unread((1 << 24) // n**2, n, n))
    assert plan[0].kernel.name == f"soldx_{first}"


@pytest.mark.host
def test_a_routine_that_goes_in_pieces_reads_what_the_stage_before_wrote(monkeypatch):
    monkeypatch.setattr("soldx._drivers.operands.room_for", lambda places: 8 * MIB)
    plan = soldx.fuse(lambda a: linalg.eigvalsh(2 * a)).plan(unread(24, 512, 512))
    (doubled,) = (
        a.buffer for a in plan[0].arguments if isinstance(getattr(a, "buffer", 0), Scratch)
    )
    starts = {a.offset for x in plan[1:] for a in x.arguments if getattr(a, "buffer", 0) == doubled}
    assert 0 in starts and max(starts) >= doubled.bytes // 2
    assert plan.scratch_bytes <= doubled.bytes + 9 * MIB


@pytest.mark.host
def test_a_pool_does_not_grow_with_the_batch():
    fused = Fused(newton_schulz, team=512)
    few, many = (fused.plan(unread(n, 160, 160), 5) for n in (2000, 4000))
    assert len(few) == 1 and 0 < few.scratch_bytes == many.scratch_bytes


@pytest.mark.host
def test_values_that_never_coexist_share_space():
    def chain(a):
        for _ in range(4):
            a = linalg.cholesky(a).sum(0) * a[0, 0] + np.eye(150)
        return a[0]

    assert Fused(chain, team=256).plan(np.ones((1, 150, 150))).scratch_bytes == 0


@pytest.mark.host
def test_spread_and_pooled_kernels_build_for_a_gpu():
    plan = soldx.fuse(newton_schulz).plan(unread(2, 200, 200), 5)
    assert "blocks for each" in plan[0].label and "scratch" in plan[-1].label
    for launch in plan[0], plan[-1]:
        assert nvrtc.compile_kernel(launch.kernel.source, launch.kernel.name, "sm_90").code


def test_a_cpu_holds_large_values_apart(rng):
    check(newton_schulz, rng.standard_normal((3, 300, 300)), np.arange(3), backend="cpu")


@pytest.mark.parametrize("way", WAYS)
def test_a_step_of_shampoo(rng, way):
    arguments = rng.standard_normal((3, 9, 7)), definite(rng, 3, 9, 9), definite(rng, 3, 7, 7)
    with forced(way):
        check(shampoo, *arguments)


def test_a_short_loop_over_large_values_is_written_out(rng, cut):
    def function(a):
        def step(i, state):
            x, total = state
            return 1.5 * x - 0.5 * x @ (x.T @ x), total + i * x[i, 0] * a.sum()

        return *soldx.loop(3, step, (a / 20, 0.0)), soldx.loop(0, step, (a, 1.0))[0]

    check(function, a := rng.standard_normal((3, 9, 7)))
    plan = soldx.fuse(function).plan(a)
    assert len(plan) - len(fused_launches(plan)) == 3 * 2


REDUCTIONS = "sum", "prod", "max", "min", "argmax", "argmin", "any", "all"


def reductions(x):
    found = [getattr(np, name)(x, axis) for name in REDUCTIONS for axis in (None, 0, 1)]
    return *found, np.linalg.norm(x), np.linalg.norm(x[:, :32], axis=0), x[:2] @ x[2:4].T


def test_long_reductions_go_in_levels(rng, cut):
    x = rng.choice([-1, 1, 1.0625, 0.9375], (4, 35, 50))  # with many ties
    x[1, 30, 7] = x[1, 34, 49] = np.nan
    x[2], x[2, 34, 49] = 0, 3
    check(reductions, x)
    alone = run(reductions, x[[3, 1, 1, 3]])
    assert all(
        a[3].tobytes() == b[0].tobytes() for a, b in zip(run(reductions, x), alone, strict=True)
    )


def read_again(a):
    """Each value could be overwritten by a careless choice of where the next one lies."""
    factor = linalg.cholesky(b := a + 1)
    mirrored = linalg.cholesky(2 * a)
    solved = linalg.solve_triangular(b, b, lower=True)
    square = factor @ factor
    kept = solved @ a
    return mirrored + mirrored.T, square.T, square, square[1:], 2 * kept, kept.sum(0), b, a, a[:0]


def test_a_value_is_overwritten_only_by_its_last_reader(rng, cut):
    check(read_again, definite(rng, 3, 9, 9))


GEMM = Size(4, 3, 5) + Precision("f64") + Function("gemm")
WEIGHTS = np.random.default_rng(0).standard_normal((20, 20))


def test_a_routine_reads_views_constants_and_numbers(rng, cut):
    def function(a, table, scale):
        first = GEMM(
            a[1:5, ::-2], table[:3, 2:].T, a[0, :3] + np.zeros((4, 1)), alpha=scale, beta=2
        ).c
        second = GEMM(WEIGHTS[3:7, :5], a[:5, :3], first, alpha=1, beta=a[0, 0]).c
        return second, WEIGHTS[:, :9] @ a

    arguments = rng.standard_normal((3, 9, 10)), rng.standard_normal((4, 7)), 0.5
    check(function, *arguments, shared=("table",))
    plan = Fused(function, shared=("table",)).plan(*arguments)
    assert len(plan) - len(fused_launches(plan)) == 2  # a traced value keeps its call in a stage


def triple_product(a, b):
    return a @ b @ a + 1


def test_a_batch_goes_in_pieces(rng, cut, monkeypatch):
    monkeypatch.setattr(launches, "room_for", lambda places: 2 * 8 * 8 * 8)
    a, b = rng.standard_normal((2, 1, 8, 8)), rng.standard_normal((1, 4, 8, 8))
    fused, out = Fused(triple_product, batch_dims=2), placed(np.zeros((2, 4, 8, 9)))
    plan = fused.plan(a, b)
    assert plan.scratch_bytes <= 2 * 8 * 8 * 8 and len(plan) == 4 * 3
    fused(placed(a), placed(b), out=out[..., 1:], backend=BACKEND)
    assert_same([fetched(out)], [np.concatenate([np.zeros((2, 4, 8, 1)), a @ b @ a + 1], -1)])


def test_separate_arrays_are_gathered_and_scattered(rng, cut):
    a, b = rng.standard_normal((2, 3, 8, 8))
    each, out = [placed(x.copy()) for x in a], [placed(np.zeros((8, 8))) for _ in a]
    soldx.fuse(triple_product)(
        soldx.Pointers(each), placed(b), out=soldx.Pointers(out), backend=BACKEND
    )
    assert_same([np.stack(list(map(fetched, out)))], [a @ b @ a + 1])


def test_a_rule_reaches_into_loops_and_leaves_the_old_graph(rng, monkeypatch):
    def function(a):
        return soldx.loop(3, lambda i, x: np.sin(x) + np.sin(a), np.sin(a))

    def doubled(node):
        if isinstance(node, g.Elementwise) and node.operation == "sin":
            return operations.apply(np.multiply, node.args[0], scalar(2, node.dtype))
        return node

    a = rng.standard_normal((3, 5))
    trace = recording.trace(function, ["a"], [ArrayKind((5,), a.dtype, False)])
    rewritten = rewrite(trace.outputs, doubled)
    assert {n.location for n in g.reachable(rewritten)} <= {n.location for n in trace.nodes}
    for outputs, expected in (rewritten, 30 * a), (trace.outputs, *plainly(function, a)):
        changed = recording.Trace("f", 0, outputs, trace.arguments, {}, ())
        monkeypatch.setattr("soldx._fuse.version.trace", lambda *_, changed=changed: changed)
        assert_same(run(function, a), [expected])


@pytest.mark.gpu
def test_large_problems_on_a_gpu(rng):
    check(
        shampoo,
        rng.standard_normal((2, 512, 300)),
        definite(rng, 2, 512, 512),
        definite(rng, 2, 300, 300),
        ulps=1e4,
    )
    check(newton_schulz, rng.standard_normal((300, 150, 130)), np.arange(300) % 4)
    check(reductions, rng.choice([-1.0, 1], (2, 1500, 1100)))
    check(read_again, definite(rng, 3, 200, 200), ulps=1e4)
