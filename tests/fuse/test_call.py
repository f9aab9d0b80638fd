"""Calling a fused function: batches, layouts, `out`, retracing and pickles."""

import pickle
from collections import namedtuple

import cloudpickle
import numpy as np
import pytest

import soldx
from soldx._backends import nvrtc
from soldx._fuse import Fused
from tests.support.running import BACKEND, FULL, by_columns, fetched, placed

Parts = namedtuple("Parts", "product size")


@soldx.fuse
def scaled_product(a, x, factor=2.0):
    """What it does."""
    return Parts(factor * a @ x, abs(x).max())


def expected(a, x, factor=2.0):
    product = factor * (a @ x[..., None])[..., 0]
    return product, np.broadcast_to(abs(x).max(-1), product.shape[:-1])


def assert_right(result, *inputs):
    assert isinstance(result, Parts)
    for found, wanted in zip(result, expected(*inputs), strict=True):
        assert found.shape == wanted.shape
        np.testing.assert_allclose(fetched(found), wanted, atol=1e-13)


@pytest.fixture
def inputs(rng):
    return rng.standard_normal((70, 3, 4)), rng.standard_normal((70, 4))


def test_arguments_go_by_position_or_name_and_are_left_unchanged(inputs):
    a, x = given = [placed(each) for each in inputs]
    assert_right(scaled_product(a, x, backend=BACKEND), *inputs)
    assert_right(scaled_product(a, factor=-0.5, x=x, backend=BACKEND), *inputs, -0.5)
    assert all((fetched(now) == before).all() for now, before in zip(given, inputs, strict=True))
    assert (scaled_product.__name__, scaled_product.__doc__) == ("scaled_product", "What it does.")


def test_any_strides_byte_order_and_broadcast(inputs):
    a, x = inputs
    unaligned = np.zeros(a.nbytes + 1, np.uint8)[1:].view(a.dtype).reshape(a.shape)
    unaligned[...] = a
    for pair in [
        (by_columns(a), x[:1]),
        (np.asfortranarray(a)[::-2], np.repeat(x, 2, axis=1)[::2, ::2]),
        (unaligned, x.astype(">f8")),
        (a[:0], x[:0]),
    ]:
        assert_right(scaled_product(*pair, backend=BACKEND), *pair)
    assert_right(scaled_product(a.tolist(), list(x), backend=BACKEND), a, x)


def test_several_batch_axes_or_none(inputs):
    a, x = inputs
    grid, one = (soldx.fuse(scaled_product.__wrapped__, batch_dims=count) for count in (2, 0))
    assert_right(grid(a[:5, None], x[None, :3], backend=BACKEND), a[:5, None], x[None, :3])
    assert_right(one(a[0], x[0], backend=BACKEND), a[0], x[0])


def test_out_takes_an_earlier_result_or_any_view(inputs):
    a, x = map(placed, inputs)
    first = scaled_product(a, x, backend=BACKEND)
    again = scaled_product(a, x, 3.0, out=first, backend=BACKEND)
    assert again.product is first.product
    assert_right(first, *inputs, 3.0)
    joined = placed(np.zeros((70, 5)))
    assert_right(scaled_product(a, x, out=(joined[:, :3], joined[:, 4]), backend=BACKEND), *inputs)
    assert not joined[:, 3].any()


def test_a_bad_out_is_refused_before_anything_is_written(inputs):
    a, x = inputs
    product, size, kept = np.zeros((70, 3)), np.zeros(70), x.copy()
    for out, error, words in [
        (product, TypeError, "earlier result"),
        ((product, size.astype("f")), TypeError, "float64"),
        ((product, size[1:]), ValueError, r"shape \(70,\)"),
        ((product, np.broadcast_to(size, 70)), ValueError, "read-only"),
        ((product, x[:, 0]), ValueError, "overlaps"),
        ((product, product[:, 0]), ValueError, "overlaps"),
    ]:
        with pytest.raises(error, match=words):
            scaled_product(a, x, out=out, backend=BACKEND)
    assert not product.any() and (x == kept).all()


def test_bad_arguments_are_named(inputs):
    a, x = inputs
    for call, error, words in [
        (lambda: scaled_product(a), TypeError, "missing.*'x'"),
        (lambda: scaled_product(a, x[:9]), ValueError, r"a has \(70,\) and x has \(9,\).*shared="),
        (lambda: scaled_product(a, x.astype("e")), TypeError, "x: .*float16"),
        (lambda: scaled_product(a, np.ma.array(x)), TypeError, "masked"),
        (lambda: scaled_product(a, list(np.ma.array(x))), TypeError, "masked"),
        (lambda: scaled_product(a[:2], Parts(*x[:2])), ValueError, "x.product has"),
        (lambda: scaled_product(a, x, 2**63), OverflowError, "does not fit in int64"),
        (lambda: scaled_product(a, {1}), TypeError, "x must be an array"),
        (lambda: scaled_product(a, x, stream=0, backend="cpu"), ValueError, "stream="),
        (
            lambda: soldx.fuse(lambda points: 0, shared=("pionts",)),
            ValueError,
            "Did you mean 'points'",
        ),
        (lambda: soldx.fuse(lambda out: 0), ValueError, "Rename"),
        (lambda: soldx.fuse(lambda a: a, batch_dims=-1), ValueError, "batch_dims"),
        (lambda: soldx.fuse(lambda a: a, batch_dims=3)(x), ValueError, "too few"),
        (lambda: soldx.fuse(lambda a: None)(x), TypeError, "must return an array"),
    ]:
        with pytest.raises(error, match=words):
            call()


def test_it_is_traced_once_for_any_batch_table_length_and_number(rng):
    traces = []

    @soldx.fuse(shared=("table", "weights"))
    def pick(table, weights, index, offset):
        traces.append(table.shape[1])
        return table[index + offset] * weights.sum()

    for length, batch, offset in (0, 2, 0), (9, 5, 1), (1000, 1, 7), (1, 3, 0):
        table, index = rng.standard_normal((length, 2)), np.zeros(batch, int)
        found = pick(table, np.ones(3), index, offset, backend=BACKEND)
        wanted = 3 * table[index + offset] if length else np.full((batch, 2), np.nan)
        np.testing.assert_allclose(found, wanted)
    assert len(traces) == 1
    # Here the length of a shared array does shape the kernel.
    assert pick(np.ones((1, 2)), np.ones(4), index, 0, backend=BACKEND)[0, 0] == 4
    assert len(traces) == 2


@pytest.mark.parametrize(
    "length",
    [
        len,
        lambda t: t.shape[0],
        lambda t: t.size,
        lambda t: sum(t.shape),
        lambda t: 71 if t.shape < (80,) else 93,
        lambda t: 71 if (80,) >= t.shape else 93,  # noqa: SIM300
        lambda t: 71 if 71 in t.shape else 93,
        lambda t: 71 if t.shape.count(71) else 93,
        lambda t: {(71,): 71, (93,): 93}[t.shape],
        lambda t: int(f"{t.shape}"[1:3]),
        lambda t: (2 * t.shape)[1],
        lambda t: np.zeros(t.shape).size * isinstance(t.shape, tuple),
        lambda t: np.prod(np.shape(t)),
    ],
)
def test_a_length_that_was_read_is_never_stale(length):
    counted = soldx.fuse(lambda table, x: x * length(table), shared="table")
    texts = [counted.source(np.ones(n), np.ones(1)).partition("// Generated")[2] for n in (71, 93)]
    assert "71.0" in texts[0] and "93.0" in texts[1]


def test_fused_functions_nest_and_pickle(inputs):
    offset = np.array([1.0, 2, 4])
    outer = soldx.fuse(lambda a, x: scaled_product(a, x, factor=x[0]).product + offset)
    a, x = inputs
    found = pickle.loads(cloudpickle.dumps(outer))(a, x, backend=BACKEND)
    np.testing.assert_allclose(found, expected(a, x, x[:, :1])[0] + offset)
    assert pickle.loads(pickle.dumps(scaled_product)) is scaled_product


def test_other_libraries_get_their_own_arrays_back(inputs):
    import dask.array
    import torch

    a, x = inputs
    tensors = scaled_product(torch.from_numpy(a), torch.from_numpy(x), backend=BACKEND)
    assert_right(tensors._make(tensor.numpy() for tensor in tensors), a, x)
    for scale in 2, 3:  # a warm call repeats the launch on other memory
        again = scaled_product(torch.from_numpy(scale * a), torch.from_numpy(x), backend=BACKEND)
        assert_right(again._make(tensor.numpy() for tensor in again), scale * a, x)
    assert scaled_product.source(torch.from_numpy(a), x) == scaled_product.source(a, x)
    lazy = scaled_product(dask.array.from_array(a, (30, 3, 4)), x, backend=BACKEND)
    assert lazy.product.chunks[0] == (30, 30, 10)
    assert_right(lazy._make(dask.compute(*lazy, scheduler="synchronous")), a, x)


def everything(table, a, index, count):
    def body(i, x):
        return np.sqrt(abs(x @ x.T) + np.array([1, 2, 3, 5, 8] * 4, "f")) / np.linalg.norm(x[i])

    rows = np.concatenate([table[index], soldx.loop(count, body, a)[:2]])
    gram = rows.T @ rows + a
    return soldx.linalg.solve(gram, rows.sum(0), assume_a="pos"), (rows * 1j).real.argmax(1)


@pytest.mark.host
@pytest.mark.parametrize(("sm", "team"), [(75, 8), (80, 32), (90, 64), (100, 16), (120, 128)])
def test_the_text_compiles_cleanly(sm, team):
    arguments = np.ones((9, 20), "f"), np.ones((2, 20, 20), "f"), np.ones((2, 3), int), 3
    source = Fused(everything, shared="table", team=team).source(*arguments)
    binary = nvrtc.compile_kernel(source, "soldx_fused_everything", f"sm_{sm}")
    assert "warning" not in binary.log and nvrtc.resources(binary).registers


@pytest.mark.gpu
def test_a_call_with_out_allocates_nothing_and_can_be_captured(inputs):
    import cupy

    a, x = map(placed, inputs)
    result, stream = scaled_product(a, x), cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        scaled_product(a, x, 5.0, out=result)
        graph = stream.end_capture()
    graph.launch(stream)
    stream.synchronize()
    assert_right(result, *inputs, 5.0)


@pytest.mark.skipif(not FULL, reason="it builds every job at every size")
def test_the_benchmarks_rivals_compute_the_same(monkeypatch):
    from fusion.__main__ import main

    monkeypatch.setattr("sys.argv", ["fusion", "--check"])
    monkeypatch.setenv("SOLDX_BACKEND", "cpu")
    assert main() == 0
