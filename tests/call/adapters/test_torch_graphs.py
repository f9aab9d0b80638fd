"""Descriptors, linalg and fused functions under `torch.compile` and `torch.export`."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest

import soldx
from soldx import linalg
from soldx._call import stored

from ...support.running import FULL
from .problems import POTRF, assert_close, factored, system
from .programs import SPD, TABLE, X, blend, blend_like

torch = pytest.importorskip("torch")

from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing import assert_close as assert_same  # noqa: E402

A, _ = system()


@pytest.fixture
def put(device):
    return lambda array, grad=False: torch.tensor(array, device=device, requires_grad=grad)


def like(x, table, weight):
    return blend_like(torch, x, table, weight)


def loss(fused, library, x, table, a):
    mixed, rest = fused(x, table, 0.5)
    a = a + a.mT
    spectrum = library.eigvalsh(a).log().sum() + library.solve(library.cholesky(a), a).sum()
    return mixed.sin().sum() + (rest["dot"] ** 2).sum() + spectrum


def ours(*leaves):
    return loss(blend, linalg, *leaves)


def check_loss(function, put, copies=1, is_dynamic=False):
    leaves = [
        put(np.concatenate([x] * n), True) for x, n in ((X, copies), (TABLE, 1), (SPD, copies))
    ]
    for leaf in leaves[::2] * is_dynamic:
        torch._dynamo.mark_dynamic(leaf, 0)
    found, expected = function(*leaves), loss(like, torch.linalg, *leaves)
    assert_same(found, expected)
    assert_same(*(torch.autograd.grad(y, leaves) for y in (found, expected)))


def test_one_graph_serves_every_batch_size_forward_and_back(put):
    counter = CompileCounterWithBackend("inductor" if FULL else "aot_eager")
    compiled = torch.compile(ours, fullgraph=True, backend=counter)
    for copies in 1, 3:
        check_loss(compiled, put, copies, is_dynamic=True)
    assert counter.frame_count == 1


def test_inductor_calls_the_operators(put):
    """With nothing else in the graph, it has no C++ of its own to build."""
    compiled = torch.compile(lambda x, table: blend(x, table, 0.5)[0], fullgraph=True)
    leaves = put(X, True), put(TABLE, True)
    found, expected = compiled(*leaves), like(*leaves, 0.5)[0]
    assert_same(found, expected)
    assert_same(*(torch.autograd.grad(y, leaves, put(X)) for y in (found, expected)))


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_cuda_graphs_replay_checked_calls(put):
    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    compiled = torch.compile(ours, fullgraph=True, mode="reduce-overhead")
    factor = torch.compile(lambda a: linalg.cholesky(a), fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        check_loss(compiled, put)
    for scale in 1, 2, 3:
        assert_close(factor(put(scale * SPD)), np.linalg.cholesky(scale * SPD))
    assert factor(put(-SPD)).isnan().all()
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def test_descriptors_and_other_data_stay_in_one_graph(put):
    def program(a, x):
        factor, info = result = POTRF(2 * a)
        return result, factor + info[:, None, None], blend(x, weight=3, table=TABLE)

    result, total, blended = torch.compile(program, fullgraph=True, backend="aot_eager")(
        put(A), put(X)
    )
    assert_close(result.a, factored(2 * A))
    assert_close(total, factored(2 * A))
    assert_same(blended, like(put(X), put(TABLE), 3))


def test_a_call_that_writes_runs_between_graphs(put):
    compiled = torch.compile(lambda a: POTRF(2 * a, overwrite=True).a + 1, backend="eager")
    assert_close(compiled(put(A)), factored(2 * A) + 1)


def test_a_compiled_call_still_checks(put):
    compiled = torch.compile(lambda a: linalg.cholesky(a), fullgraph=True, backend="aot_eager")
    with pytest.raises(linalg.LinAlgError, match="not positive definite"):
        compiled(put(-SPD))


def test_captured_values_never_go_stale(put):
    settings, x = {"scale": 2.0, "count": 4}, put(X)
    scaled = soldx.fuse(lambda x: settings["scale"] * x[: settings["count"]])
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(lambda x: scaled(x) + 1, fullgraph=True, backend=counter)
    for scale, count in (2.0, 4), (2.0, 4), (3.0, 2):
        settings.update(scale=scale, count=count)
        assert_close(compiled(x), scale * X[:, :count] + 1)
    assert counter.frame_count == 2


def test_a_number_that_changes_is_followed(put):
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(lambda *values: blend(*values)[0], fullgraph=True, backend=counter)
    x, table = put(X.astype("f4")), put(TABLE.astype("f4"))
    for weight in 0.5, 1.5, 2.5, 3.5:
        assert_same(compiled(x, table, weight), like(x, table, weight)[0])
    assert counter.frame_count <= 2


def test_transforms_inside_a_graph(put):
    def gradients(f):
        one = torch.func.grad(lambda table, x: f(x, table, 0.5)[1]["dot"].square().sum())
        return lambda tables, x: torch.func.vmap(one, (0, None))(tables, x)

    values = put(X[:3]), put(X)
    expected = gradients(like)(*values)
    assert_same(make_fx(gradients(blend))(put(X[3:]), put(2 * X))(*values), expected)
    compiled = torch.compile(gradients(blend), fullgraph=True, backend="aot_eager")
    assert_same(compiled(*values), expected)


class Program(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *values):
        return self.function(*values)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_trains_on_another_batch(put, strict):
    examples = put(X, True), put(TABLE, True), put(SPD, True)
    shapes = {0: torch.export.Dim("rows")}, None, {0: torch.export.Dim("matrices")}
    program = torch.export.export(Program(ours), examples, dynamic_shapes=[shapes], strict=strict)
    assert "soldx.eigvalsh" in program.graph_module.code
    check_loss(program.module(), put, copies=2)


@pytest.mark.host
def test_a_fresh_process_loads_a_program_once_it_has_the_function(tmp_path):
    def both(x, table, a):
        return blend(x, table, 0.5)[0], POTRF(a).a

    examples = tuple(map(torch.tensor, (X, TABLE, A)))
    torch.export.save(torch.export.export(Program(both), examples), path := tmp_path / "both.pt2")
    script = """
import sys, numpy, torch, pytest, soldx.linalg
from tests.call.adapters.problems import factored, system
with pytest.raises(LookupError, match="calls the fused function blend"):
    (program := torch.export.load(sys.argv[1])).module()(*program.example_inputs[0])
from tests.call.adapters.programs import TABLE, X, blend_like
a = 2 * system()[0]
found = torch.export.load(sys.argv[1]).module()(*map(torch.tensor, (2 * X, TABLE, a)))
expected = blend_like(numpy, 2 * X, TABLE, 0.5)[0], factored(a)
torch.testing.assert_close(found, tuple(map(torch.tensor, expected)))
"""
    settings = os.environ | {"SOLDX_BACKEND": "cpu"}
    subprocess.run([sys.executable, "-c", script, path], check=True, env=settings)


def test_a_stored_call_never_runs_another_function():
    def named(scale):
        def scaled(x, how):
            return scale * x

        return soldx.fuse(scaled)

    def as_in_a_new_process():
        stored._known.clear(), stored._decoded.cache_clear(), gc.collect()
        return graph(x)

    x, other = torch.tensor(X), named(3)
    graph = make_fx(lambda x: named(2)(x, "plainly"))(x)
    stored._text.cache_clear()
    other(x, "plainly")
    with pytest.raises(LookupError, match="does not compute what it did"):
        as_in_a_new_process()
    (same := named(2))(x, "plainly")
    assert_close(as_in_a_new_process(), 2 * X)
    with pytest.raises(TypeError, match="was stored for problems"):
        graph(x[:, :3])
    del same
