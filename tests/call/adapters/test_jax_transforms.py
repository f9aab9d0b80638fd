"""Descriptors, linalg and fused functions under JAX's transforms."""

import gc
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest

import soldx
from soldx import Pointers, linalg
from soldx._call.runner import Runner
from soldx._plan.memo import Memo

from .problems import POSV, POTRF, assert_close, factored, system
from .programs import INDEX, SPD, TABLE, X, blend, blend_like, lookup

jax = pytest.importorskip("jax")
jnp = jax.numpy

from soldx._call.adapters import jax_arrays, xla_sites  # noqa: E402

A, B = system()


@pytest.fixture(autouse=True)
def place(device):
    with jax.enable_x64(True), jax.default_device(jax.devices(device)[0]):
        yield


def assert_same(found, expected, tolerance=1e-11):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def like(x, table, weight):
    return blend_like(jnp, x, table, weight)


def test_jit_runs_all_three_front_ends():
    result = jax.jit(lambda a, b: POSV(a, b))(A, B)
    assert result._fields == ("a", "b", "info") and not result.info.any()
    assert_close(result.b, np.linalg.solve(A, B))
    assert_close(jax.jit(linalg.cholesky)(SPD), np.linalg.cholesky(SPD))
    assert_close(jax.jit(lambda a: POTRF(list(a)).a)(A), factored(A))
    assert_same(jax.jit(lambda x: blend(x, TABLE, 0.5))(X), like(X, TABLE, 0.5))
    assert jax.jit(linalg.cholesky)(SPD[:0]).shape == SPD[:0].shape


def test_under_jit_launches_get_xlas_own_buffers(launched_on):
    a = jnp.asarray(A[:5])
    result = jax.block_until_ready(jax.jit(lambda a: POTRF(a))(a))
    assert {x.unsafe_buffer_pointer() for x in (a, *result)} <= launched_on


def test_scratch_is_xlas_too():
    def spread(x):
        whole = np.cumsum(np.outer(x, x).ravel())
        return (whole * whole[::-1]).sum()

    x, fused = np.random.default_rng(0).uniform(size=(3, 200)), soldx.fuse(spread)
    assert fused.plan(x).scratch_bytes
    for run in jax.jit(fused), fused:
        assert_same(run(jnp.asarray(x)), np.array([spread(each) for each in x]))


def test_kernels_are_built_before_the_program_runs(monkeypatch):
    compiled = jax.jit(linalg.cholesky).lower(SPD[:1]).compile()
    monkeypatch.setattr(Runner, "__init__", lambda *arguments: pytest.fail("built late"))
    assert_close(compiled(SPD[:1]), np.linalg.cholesky(SPD[:1]))


def test_a_program_outlives_its_function_and_what_was_built_for_it(monkeypatch, rng):
    """Few sites are kept, and none keeps a captured table."""
    monkeypatch.setattr(xla_sites, "_sites", Memo(2))
    runners, build = weakref.WeakSet(), Runner.__init__
    monkeypatch.setattr(Runner, "__init__", lambda *given: runners.add(given[0]) or build(*given))

    def compiled(left, right, weight):
        @soldx.fuse(shared="p")
        def fused(at, p, weight):
            return soldx.take(left, at) * p - weight * soldx.take(right, at)

        both = jax.value_and_grad(lambda p: fused(np.array([3, 700]), p, weight).sum())
        return jax.jit(both).lower(np.array(2.0)).compile()

    tables = rng.standard_normal((3, 2, 1000))
    programs = [compiled(*pair, 0.5 + at) for at, pair in enumerate(tables)]
    jax.clear_caches()
    for at, (left, right) in enumerate(tables[..., [3, 700]].sum(-1)):
        assert_same(programs[at](np.array(2.0)), (2 * left - (0.5 + at) * right, left))
    gc.collect()
    assert 0 < len(runners) <= 2


def test_an_error_in_a_launch_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(Runner, "__call__", lambda *arguments: 1 / 0)
    with pytest.raises((RuntimeError, ValueError), match="soldx: ZeroDivisionError"):
        jax.block_until_ready(jax.jit(linalg.cholesky)(SPD))


def test_check_acts_as_off():
    a = SPD * np.array([1, -1])[:, None, None]
    for transform in jax.jit, jax.vmap:
        found = transform(linalg.cholesky)(jnp.asarray(a))
        assert_close(found[0], np.linalg.cholesky(a[0]))
        assert jnp.isnan(found[1]).all()


def test_a_failure_that_no_result_could_show_is_refused():
    is_even = soldx.fuse(lambda table, at: table[at] % 2 == 0, shared="table")
    with pytest.raises(TypeError, match="Return a signed or floating result"):
        jax.jit(is_even)(np.arange(4), INDEX)


def test_numbers_keep_their_meaning():
    single, table = jnp.asarray(X, "f4"), jnp.asarray(TABLE, "f4")
    for weight in 0.5, 3:
        expected = like(single, table, weight)
        assert_same(jax.jit(blend)(single, table, weight), expected, 1e-5)
        assert_same(blend(single, table, jnp.asarray(weight)), expected, 1e-5)
    signed = soldx.fuse(lambda x, zero: np.copysign(x, zero))
    both = jax.jit(lambda x: (signed(x, 0.0), signed(x, -0.0)))(jnp.ones(2))
    assert_same(both, (np.ones(2), -np.ones(2)))


def test_without_x64_results_are_narrow():
    halved = soldx.fuse(lambda n, count: (n / 2, n.sum(), soldx.loop(count, lambda i, s: s + n, n)))
    n = np.arange(8, dtype="i4").reshape(2, 4)
    with jax.enable_x64(False):
        expected = (n / 2).astype("f4"), n.sum(1, "i4"), 4 * n
        assert_same(jax.jit(halved)(n, 3), expected)
        found = jax.jit(blend)(X, TABLE, 3)
        assert_same(found, like(jnp.asarray(X), jnp.asarray(TABLE), 3), 1e-5)


@pytest.mark.parametrize("axes", [(0, None, None), (1, 0, 0), (None, 1, None), (None, None, 0)])
def test_vmap_over_any_arguments(axes):
    values = [
        x if axis is None else jnp.stack([x, 2 * x, x + 1], axis)
        for x, axis in zip(map(jnp.asarray, (X, TABLE, np.float64(0.5))), axes, strict=True)
    ]
    assert_same(jax.vmap(blend, axes)(*values), jax.vmap(like, axes)(*values))


def test_vmap_nests_and_keeps_a_vector_a_vector():
    def nested(solve):
        return jax.jit(jax.vmap(jax.vmap(solve, (None, 0)), (0, None)))

    assert_same(nested(linalg.solve)(SPD, SPD[0]), nested(jnp.linalg.solve)(SPD, SPD[0]))
    assert_close(jax.vmap(lambda a: POTRF(a).a, 1)(A.reshape(3, 4, 6, 6))[2], factored(A[2::4]))


def test_bad_input_is_refused_while_tracing():
    a = jnp.asarray(A)
    for attempt, error, message in [
        (lambda a: POTRF(a, overwrite=True), ValueError, "immutable"),
        (lambda a: POTRF(a.astype("f4")), TypeError, "must be float64"),
        (lambda a: POSV(a, a[:5, :, :2]), ValueError, "do not broadcast"),
        (lambda a: Pointers(list(a)), TypeError, r"inside jax\.jit"),
        (lambda a: linalg.eigh(a[0], subset_by_value=(0, 1)), ValueError, "depends on the data"),
    ]:
        with pytest.raises(error, match=message):
            jax.jit(attempt)(a)


def test_xla_makes_a_call_outside_jit_and_it_still_checks(monkeypatch):
    monkeypatch.setattr(jax_arrays, "_XLA_PLATFORMS", {"gpu", "cpu"})  # as on a GPU
    total, a = soldx.fuse(lambda x: x.sum()), jnp.asarray(SPD)
    with jax.enable_x64(False), pytest.raises(OverflowError, match="jax_enable_x64"):
        total(jnp.full((2, 4), 2**30))
    monkeypatch.setattr(jax_arrays.Jax, "empty", lambda *arguments: pytest.fail("exchanged"))
    assert_close(linalg.cholesky(a), np.linalg.cholesky(SPD))
    assert_close(jax.jit(lambda: linalg.cholesky(a))(), np.linalg.cholesky(SPD))
    assert_same(*(jax.grad(lambda a, f=f: f.det(a).sum())(a) for f in (linalg, jnp.linalg)))
    bad = a.at[1].multiply(-1)
    for attempt in (run := lambda: linalg.cholesky(bad)), jax.jit(run):
        with pytest.raises(linalg.LinAlgError, match="first in problem 1"):
            attempt()
    with jax.disable_jit(), jax.debug_nans():
        found = linalg.cholesky(bad, check=False)
    assert np.isnan(found[1]).all()


@pytest.mark.gpu
def test_a_call_outside_jit_leaves_cupys_pool_alone():
    pool = pytest.importorskip("cupy").get_default_memory_pool()
    values = jnp.asarray(X), jnp.asarray(TABLE), 0.5
    before = pool.used_bytes()
    result = blend(*values)
    assert pool.used_bytes() <= before
    assert_same(result, like(*values))


# ---- Derivatives


def loss_of(function):
    def loss(x, table, weight):
        mixed, rest = function(x, table, weight)
        return jnp.sin(mixed).sum() + (rest["dot"] ** 2).sum()

    return loss


ARGUMENTS = X, TABLE, 0.5


@pytest.mark.parametrize("outer", [jax.jit, lambda f: f], ids=["jit", "eager"])
def test_grad(outer):
    found, expected = (jax.grad(loss_of(f), (0, 1, 2)) for f in (blend, like))
    assert_same(outer(found)(*ARGUMENTS), jax.jit(expected)(*ARGUMENTS))


def test_grad_of_jit_with_a_number_and_an_unused_result():
    def gradient(f):
        return jax.grad(jax.jit(lambda table: f(X, table, 0.5)[1]["dot"].sum()))(TABLE)

    assert_same(gradient(blend), gradient(like))


def test_jacrev_and_second_order():
    def derivatives(f):
        jacobian = jax.jacrev(lambda x, table: f(x, table, 0.5)[0], (0, 1))
        hessian = jax.jacrev(jax.grad(loss_of(f), 1), (0, 1))
        return jax.jit(lambda x, table: (jacobian(x, table), hessian(x, table, 0.5)))(X, TABLE)

    assert_same(derivatives(blend), derivatives(like))


def test_grad_and_vmap_in_either_order():
    def derivatives(f):
        loss, axes = loss_of(f), (None, 0, None)
        inner = jax.vmap(jax.grad(loss, (0, 1)), axes)
        outer = jax.grad(lambda *values: jax.vmap(loss, axes)(*values).sum(), (0, 1))
        return jax.jit(lambda x, t: (inner(x, t, 0.5), outer(x, t, 0.5)))(X, X[:3])

    assert_same(derivatives(blend), derivatives(like))


def test_grad_through_scan_and_checkpoint():
    def gradient(solve):
        def loss(a):
            step = jax.checkpoint(lambda b, _: (solve(a, b), None))
            return (jax.lax.scan(step, SPD, length=3)[0] ** 2).sum()

        return jax.jit(jax.grad(loss))(SPD)

    assert_same(gradient(linalg.solve), gradient(jnp.linalg.solve))


def test_residuals_serve_two_orders():
    def derivatives(eigvalsh):
        gradient = jax.grad(lambda a: jnp.log(eigvalsh(a + a.mT)).sum())
        return jax.jit(jax.value_and_grad(lambda a: (gradient(a) ** 2).sum()))(SPD)

    assert_same(derivatives(linalg.eigvalsh), derivatives(jnp.linalg.eigvalsh), 1e-9)


def test_complex_gradients_follow_jaxs_convention():
    def gradient(f):
        return jax.jit(jax.grad(lambda x, t: ((2 + 1j) * f(x, t, 0.5)[0]).imag.sum(), (0, 1)))

    assert_same(*(gradient(f)(X + 1j * X[::-1], TABLE) for f in (blend, like)))


def test_a_gather_beside_integers():
    found = jax.jit(jax.grad(lambda table, at: lookup(table, at)[0].sum()))(TABLE, INDEX)
    assert_same(found, 2 * TABLE * np.bincount(INDEX, minlength=4))


def test_forward_mode_and_descriptors_are_refused():
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jacfwd(linalg.cholesky)(SPD)
    with pytest.raises(TypeError, match=r"linalg\.cholesky"):
        jax.grad(lambda a: POTRF(a).a.sum())(A)


@pytest.mark.host
def test_shard_map_and_the_compilation_cache(tmp_path, device):
    """The second process finds the first one's program, though it has traced another before."""
    if device != "cpu":
        pytest.skip("needs several devices")
    script = """
import sys, jax, numpy as np
from jax.sharding import PartitionSpec as P
from tests.call.adapters.programs import TABLE, X, blend
hits = []
jax.monitoring.register_event_listener(lambda name, **_: hits.append(name.endswith("cache_hits")))
if is_second := sys.argv[1] == "2":
    jax.jit(lambda x: blend(x, TABLE, 9.0)).lower(X)
jax.set_mesh(jax.make_mesh((2,), ("batch",), (jax.sharding.AxisType.Explicit,)))
x, table = jax.device_put(X, P("batch")), jax.device_put(TABLE, P())
whole = lambda x, table: blend(x, table, 0.5)[1]["dot"]
by_shards = jax.shard_map(whole, in_specs=(P("batch"), P()), out_specs=P("batch"))
for dots in by_shards, whole:
    hits.clear()
    gradients = jax.jit(jax.grad(lambda *values: dots(*values).sum(), (0, 1)))(x, table)
    assert any(hits) == is_second
    assert np.allclose(gradients[0], TABLE) and np.allclose(gradients[1], X.sum(0))
assert np.allclose(by_shards(x, table), X @ TABLE)
gradient = jax.grad(lambda table: by_shards(x, table).sum())(table)
assert np.allclose(gradient, X.sum(0))
"""
    settings = {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "2",
        "JAX_ENABLE_X64": "1",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "SOLDX_BACKEND": "cpu",
    }
    for turn in "12":
        subprocess.run([sys.executable, "-c", script, turn], check=True, env=os.environ | settings)
