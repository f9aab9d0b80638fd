"""The batched call: layouts, broadcasting, in-place work, and its refusals."""

import pickle

import numpy as np
import pytest

from soldx import Arrangement, Function, LeadingDimension, Pointers, Precision, Size
from soldx._backends import cuda
from soldx._plan import launches

from ..references.cholesky import definite
from ..support import matrices as mx
from ..support.running import BACKEND, ON_GPU, by_columns, fetched, placed

N = 6
POTRF = Size(N) + Precision("f64") + Function("potrf")
POSV = Size(N, N, 2) + Precision("f64") + Function("posv")
POSV1 = Size(N) + Precision("f64") + Function("posv")
TRSM = Size(N, 2) + Precision("f64") + Function("trsm")


class Where:
    """A backend, and the kind of array that is given to it."""

    def __init__(self, backend, put):
        self.backend, self.put = backend, put

    def __call__(self, solver, *inputs, **keywords):
        return solver(*inputs, backend=self.backend, **keywords)


def _on_host(a):
    return np.array(a, order="K")


PLACES = {BACKEND: Where(BACKEND, placed), "cpu": Where("cpu", _on_host)}
if ON_GPU:
    PLACES["host-arrays-on-cuda"] = Where("cuda", _on_host)


@pytest.fixture(params=PLACES)
def call(request):
    return PLACES[request.param]


@pytest.fixture
def a(rng):
    return definite(rng, 12, N, np.float64)


@pytest.fixture
def b(rng):
    return rng.standard_normal((12, N, 2))


def assert_close(found, expected):
    assert found.shape == expected.shape
    np.testing.assert_allclose(fetched(found), expected, rtol=0, atol=1e-13)


def factored(a):
    return np.linalg.cholesky(a) + np.triu(a, 1)


@pytest.mark.parametrize("order", [np.ascontiguousarray, by_columns])
def test_results_are_new_packed_and_in_the_inputs_order(call, a, b, order):
    inputs = call.put(order(a)), call.put(b)
    result = call(POSV, *inputs)
    assert result._fields == ("a", "b", "info")
    assert type(result.a) is type(result.info) is type(inputs[0])
    assert (result.a.strides, result.b.strides) == (order(a).strides, b.strides)
    assert result.info.dtype == np.int32 and result.info.shape == (12,)
    assert_close(result.a, factored(a))
    assert_close(result.b, np.linalg.solve(a, b))
    assert mx.same_bits(fetched(inputs[0]), a) and mx.same_bits(fetched(inputs[1]), b)


def test_arrangement_does_not_change_what_a_call_means(call, a):
    solver = POTRF + Arrangement("row_major") + LeadingDimension(9)
    assert_close(call(solver, call.put(by_columns(a))).a, factored(a))


VIEWS = {
    "stepped": ((24, 2 * N, 3 * N), lambda x: x[::2, 1::2, ::3]),
    "reversed": ((12, N, N), lambda x: x[::-1, ::-1, ::-1]),
    "batch-last": ((N, N, 12), lambda x: x.transpose(2, 0, 1)),
    "two-batch-axes": ((4, 4, N, N), lambda x: x[:, 1:].swapaxes(0, 1)),
    "off-by-one": ((12 * N * N + 1,), lambda x: x[1:].reshape(12, N, N)),
}


@pytest.mark.parametrize("name", VIEWS)
def test_any_strides(call, a, name):
    shape, cut = VIEWS[name]
    host = np.full(shape, np.nan)
    cut(host)[...] = a = a.reshape(cut(host).shape)
    memory = call.put(host)
    assert_close(call(POTRF, cut(memory)).a, factored(a))
    view = cut(memory)
    assert call(POTRF, view, overwrite=True).a is view
    cut(host)[...] = factored(a)
    assert_close(memory, host)


def test_unaligned_host_arrays(a):
    records = np.zeros(12, [("tag", "u1"), ("a", "f8", (N, N))])
    records["tag"], records["a"] = 7, a
    POTRF(records["a"], overwrite=True)
    assert_close(records["a"], factored(a))
    assert (records["tag"] == 7).all()


def test_batch_axes_broadcast(call, a, b):
    a, b = a[:3, None], b[:4]
    result = call(POSV, call.put(a), call.put(b))
    assert result.info.shape == (3, 4)
    assert_close(result.a, np.broadcast_to(factored(a), (3, 4, N, N)))
    assert_close(result.b, np.linalg.solve(a, b[None]))
    assert_close(call(TRSM, call.put(a[0, 0]), call.put(b)).b, np.linalg.solve(np.tril(a[0, 0]), b))


def test_one_problem_and_none(call, a):
    factor, info = call(POTRF, call.put(a[0]))
    assert_close(factor, factored(a[0]))
    assert info.shape == () and info == 0
    factor, info = call(POTRF, call.put(np.zeros((3, 0, N, N))))
    assert (factor.shape, info.shape) == ((3, 0, N, N), (3, 0))


def test_a_right_hand_side_may_be_a_vector(call, a, b):
    expected = np.linalg.solve(a, b[..., :1])
    assert_close(call(POSV1, call.put(a), call.put(b[..., :1])).b, expected)
    assert_close(call(POSV1, call.put(a), b=call.put(b[..., 0])).b, expected[..., 0])
    scalar = Size(1) + Precision("f64") + Function("posv")
    for shape in (1, 1), (1, 1, 1), (5, 1):
        result = call(scalar, call.put(np.full((1, 1, 1), 4.0)), call.put(np.ones(shape)))
        assert_close(result.b, np.full(shape, 0.25))


def test_out(call, a, b):
    first = call(POSV, call.put(a), call.put(b))
    second = call(POSV, call.put(2 * a), call.put(by_columns(b)), out=first)
    assert all(x is y for x, y in zip(first, second, strict=True))
    assert_close(first.b, np.linalg.solve(2 * a, b))


def test_out_with_overwrite(call, a):
    array = call.put(a)
    result = call(POTRF, array, overwrite=True)
    array[...] = call.put(3 * a)
    assert call(POTRF, array, overwrite=True, out=result).info is result.info
    assert_close(array, factored(3 * a))
    with pytest.raises(ValueError, match="another array"):
        call(POTRF, call.put(a), overwrite=True, out=result)


def test_operands_may_interleave_in_one_array(call, a, b):
    augmented = call.put(np.concatenate([a, b], axis=2))
    call(POSV, augmented[..., :N], augmented[..., N:], overwrite=True)
    assert_close(augmented[..., N:], np.linalg.solve(a, b))


def test_a_list_of_arrays(call, a, b):
    separate = [call.put(by_columns(one) if i % 2 else one) for i, one in enumerate(a)]
    sides = Pointers([call.put(one) for one in b])
    assert_close(call(POSV, separate, sides).b, np.linalg.solve(a, b))
    result = call(POSV, separate, sides, overwrite=True)
    assert result.a[3] is separate[3] and len(result.b) == 12
    call(POTRF, (fresh := [call.put(a[0])]), overwrite=True, out=(fresh, result.info[:1]))
    assert_close(fresh[0], factored(a[0]))
    for i in range(12):
        assert_close(separate[i], factored(a[i]))
        assert_close(result.b[i], np.linalg.solve(a[i], b[i]))


def test_pointers_from_addresses(call, a):
    pool = call.put(a)
    start = pool.ctypes.data if isinstance(pool, np.ndarray) else pool.data.ptr
    chosen = np.array([7, 2, 9])
    batch = Pointers(call.put(start + chosen * pool.strides[0]), shape=(N, N), dtype="f8")
    result = call(POTRF, batch, overwrite=True)
    assert_close(result.a[1], factored(a[2]))
    a[chosen] = factored(a[chosen])
    assert_close(pool, a)


def test_results_pickle(a):
    result = POTRF(a)
    restored = pickle.loads(pickle.dumps(result))
    assert restored._fields == result._fields and mx.same_bits(restored.a, result.a)


def test_a_grid_too_wide_for_one_axis(monkeypatch, rng):
    monkeypatch.setattr(launches, "_MAX_GRID_WIDTH", 2)
    a = definite(rng, 1100, N, np.float64)
    assert_close((POTRF + Arrangement("col_major"))(placed(a), backend=BACKEND).a, factored(a))


def _spread(x):
    return (np if isinstance(x, np.ndarray) else cuda.cupy()).broadcast_to(x[0], x.shape)


REFUSALS = {
    "dtype": (
        lambda f, a, b: f(POSV, a, b.astype("f4")),
        TypeError,
        "b must be float64, but it is float32",
    ),
    "shape": (
        lambda f, a, b: f(POSV, a, b[:, 1:]),
        ValueError,
        r"\(\.\.\., 6, 2\), but it has \(12, 5, 2\)",
    ),
    "rank": (lambda f, a, b: f(POTRF, a[0, 0]), ValueError, r"but it has \(6,\)"),
    "batch": (lambda f, a, b: f(POSV, a, b[:5]), ValueError, r"a has \(12,\) and b has \(5,\)"),
    "missing": (lambda f, a, b: f(POSV, a), TypeError, "missing b"),
    "extra": (lambda f, a, b: f(POTRF, a, b), TypeError, "takes 1 array"),
    "twice": (lambda f, a, b: f(POTRF, a, a=a), TypeError, "two values for 'a'"),
    "keyword": (lambda f, a, b: f(POTRF, a, lower=True), TypeError, "unexpected argument 'lower'"),
    "kind": (lambda f, a, b: f(POTRF, "a"), TypeError, "must be an array"),
    "broadcast": (lambda f, a, b: f(POSV, a[0], b, overwrite=True), ValueError, "never broadcast"),
    "stride-0": (
        lambda f, a, b: f(POSV, a, _spread(b), overwrite=True),
        ValueError,
        "b is broadcast",
    ),
    "aliased": (
        lambda f, a, b: f(TRSM, a, a[..., 1:3], overwrite=True),
        ValueError,
        "b overlaps a",
    ),
    "repeated": (
        lambda f, a, b: f(POTRF, [a[0], a[1], a[0]], overwrite=True),
        ValueError,
        "overlap",
    ),
    "listed-alias": (
        lambda f, a, b: f(TRSM, a[:1], [a[0, :, :2]], overwrite=True),
        ValueError,
        "overlaps",
    ),
    "ragged": (lambda f, a, b: f(POTRF, [a[0], b[0]]), ValueError, r"problem 1 is \(6, 2\)"),
    "empty-list": (lambda f, a, b: f(POTRF, []), ValueError, "empty list"),
    "out-array": (lambda f, a, b: f(POTRF, a, out=a), TypeError, r"the tuple \(a, info\)"),
    "out-shape": (lambda f, a, b: f(TRSM, a, b, out=(a,)), ValueError, "out.b must have shape"),
    "out-dtype": (
        lambda f, a, b: f(POTRF, a, out=(a, b[:, 0, 0])),
        TypeError,
        "out.info must be int32",
    ),
    "out-shifted": (lambda f, a, b: f(TRSM, a[1:], b[1:], out=(b[:-1],)), ValueError, "overlaps b"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_bad_input_is_refused_before_anything_is_written(call, a, b, name):
    attempt, error, message = REFUSALS[name]
    arrays = call.put(a), call.put(b)
    with pytest.raises(error, match=message):
        attempt(call, *arrays)
    assert mx.same_bits(fetched(arrays[0]), a) and mx.same_bits(fetched(arrays[1]), b)


def test_a_read_only_array_is_not_overwritten(a):
    a.flags.writeable = False
    assert_close(POTRF(a).a, factored(a))
    with pytest.raises(ValueError, match="a is read-only"):
        POTRF(a, overwrite=True)


def test_choosing_a_backend(a, monkeypatch):
    with pytest.raises(ValueError, match="Did you mean 'emulate'"):
        POTRF(a, backend="emulator")
    with pytest.raises(ValueError, match="stream= applies to the cuda backend"):
        POTRF(a, backend="CPU", stream=0)
    monkeypatch.setenv("SOLDX_BACKEND", "gpu")
    with pytest.raises(ValueError, match="SOLDX_BACKEND is 'gpu'"):
        POTRF(a)


@pytest.mark.gpu
def test_host_and_device_arrays_do_not_mix(a, b):
    with pytest.raises(ValueError, match="a is on GPU 0 and b is on the host"):
        POSV(placed(a), b)
    with pytest.raises(ValueError, match="needs host arrays"):
        POTRF(placed(a), backend="cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("given", ["current", "object", "handle"])
def test_a_call_with_out_is_captured_in_a_graph_on_its_stream(a, b, given):
    cupy = cuda.cupy()
    inputs = placed(a), placed(b)
    result = POSV(*inputs)
    result.b.fill(0)
    cupy.cuda.Device().synchronize()
    stream, used = cupy.cuda.Stream(non_blocking=True), cupy.get_default_memory_pool().used_bytes()
    stream.begin_capture()
    if given == "current":
        with stream:
            POSV(*inputs, out=result)
    else:
        POSV(*inputs, out=result, stream=stream if given == "object" else stream.ptr)
    graph = stream.end_capture()
    assert cupy.get_default_memory_pool().used_bytes() <= used
    assert not fetched(result.b).any()
    graph.launch(stream)
    stream.synchronize()
    assert_close(result.b, np.linalg.solve(a, b))


@pytest.mark.gpu
@pytest.mark.parametrize("n", [8, 64, 512])
def test_a_call_allocates_only_its_results(n):
    cupy = cuda.cupy()
    a, pool = placed(np.tile(np.eye(n), (256, 1, 1))), cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        factor, info = (Size(n) + Precision("f64") + Function("potrf"))(a)
    assert pool.total_bytes() == factor.nbytes + info.nbytes
