"""Descriptors and kernels on PyTorch's tensors."""

import numpy as np
import pytest

from soldx import Pointers
from soldx._call import taking

from .problems import COMPLEX_POTRF, DOUBLE, POSV, POTRF, N, assert_close, factored, system

torch = pytest.importorskip("torch")

A, B = system()
HERMITIAN = np.array([[[4, 1 - 2j], [1 + 2j, 6]], [[9, 3j], [-3j, 2]]])
only_cuda = pytest.mark.parametrize(
    "device", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)


@pytest.fixture
def put(device):
    return lambda array: torch.tensor(array, device=device)


def test_results_are_tensors_on_the_inputs_device(put):
    a, b = put(A), put(B)
    result = POSV(a, b=b)
    assert result._fields == ("a", "b", "info") and result.info.dtype == torch.int32
    assert all(type(x) is torch.Tensor and x.device == a.device for x in result)
    assert_close(result.b, np.linalg.solve(A, B))
    assert a.untyped_storage().resizable()
    assert_close(a, A)


def test_one_problem_none_and_column_order(put):
    factor, info = POTRF(put(A[0]))
    assert_close(factor, factored(A[0]))
    assert info.shape == () and info == 0
    assert POTRF(put(A[:0])).a.shape == (0, N, N)
    factor = POTRF(put(A).mT).a
    assert factor.mT.is_contiguous()
    assert_close(factor, factored(A))


def test_the_kernel_gets_the_tensors_own_memory(put, device, monkeypatch, launched_on):
    monkeypatch.setenv("SOLDX_BACKEND", device)
    a = put(A[:7])
    result = POTRF(a)
    assert {x.data_ptr() for x in (a, *result)} <= launched_on


def test_a_warm_call_repeats_its_launch_without_views(put, device, monkeypatch):
    monkeypatch.setenv("SOLDX_BACKEND", device)
    POSV(put(A), put(B))
    monkeypatch.setattr(taking, "inputs", lambda *arguments: pytest.fail("took the general way"))
    first, second = POSV(put(2 * A), put(B)), POSV(put(-A), put(B))
    assert first._fields == ("a", "b", "info") and not first.info.any() and second.info.all()
    assert_close(first.b, np.linalg.solve(2 * A, B))


def test_a_warm_call_that_writes_is_checked_as_the_first_was(put, device, monkeypatch):
    monkeypatch.setenv("SOLDX_BACKEND", device)
    result, memory = POTRF(put(A)), put(np.concatenate([A, A]))
    POTRF(put(A), out=result), POTRF(put(A), overwrite=True)
    with pytest.raises(ValueError, match="overlaps"):
        POTRF(memory[11:23], out=result._replace(a=memory[:12]))
    with pytest.raises(ValueError, match="overlaps"):
        POTRF(memory[:12], out=result._replace(a=memory[11:23]))
    with pytest.raises(ValueError, match="immutable"):
        POTRF(_in_inference_mode(put(A)), overwrite=True)
    monkeypatch.setattr(taking, "inputs", lambda *arguments: pytest.fail("took the general way"))
    version, a = result.a._version, put(3 * A)
    assert POTRF(put(2 * A), out=result).a is result.a and result.a._version > version
    assert POTRF(a, overwrite=True).a is a and a._version
    assert_close(result.a, factored(2 * A))
    assert_close(a, factored(3 * A))


def test_a_warm_call_is_not_mistaken_for_another(put, monkeypatch):
    a = put(A)
    POTRF(a), POTRF(a)
    assert_close(POTRF(a.mT).a, factored(A))
    assert_close(POTRF(a[:5]).a, factored(A[:5]))
    assert_close(POTRF(torch._neg_view(-a)).a, factored(A))
    with pytest.raises(RuntimeError, match="has no derivative"):
        POTRF(a.clone().requires_grad_())
    monkeypatch.setenv("SOLDX_BACKEND", "gpu")
    with pytest.raises(ValueError, match="SOLDX_BACKEND is 'gpu'"):
        POTRF(a)


def test_numpy_arrays_may_go_with_tensors():
    result = POSV(A, torch.tensor(B))
    assert type(result.a) is torch.Tensor
    assert_close(result.b, np.linalg.solve(A, B))
    with pytest.raises(TypeError, match="of the inputs' kind"):
        POSV(A, B, out=result)


def test_overwrite_and_out(put):
    a = put(A)
    result = POTRF(a, overwrite=True)
    assert result.a is a
    assert_close(a, factored(A))
    again = POTRF(put(2 * A), out=result)
    assert again.a is a and again.info is result.info
    assert_close(a, factored(2 * A))


def test_autograd_notices_that_a_saved_tensor_was_overwritten(put):
    a, weight = put(A), put(A).requires_grad_()
    loss = (a * weight).sum()
    POTRF(a, overwrite=True)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_conjugate_and_negative_views(put):
    view = put(HERMITIAN).conj()
    negative = put(-1j * A).conj().imag
    assert view.is_conj() and negative.is_neg()
    assert_close(COMPLEX_POTRF(view).a, factored(HERMITIAN.conj()))
    assert_close(POTRF(negative, overwrite=True).a, factored(A))
    result = COMPLEX_POTRF(view, overwrite=True)
    assert result.a is view
    assert_close(view, factored(HERMITIAN.conj()))
    COMPLEX_POTRF(put(HERMITIAN), out=result)
    assert_close(view, factored(HERMITIAN))
    view.copy_(put(2 * HERMITIAN))
    assert_close(COMPLEX_POTRF(view, overwrite=True, out=result).a, factored(2 * HERMITIAN))


def test_a_list_of_tensors_and_pointers(put):
    separate = [put(one) for one in A]
    assert_close(POTRF(separate).a, factored(A))
    result = POTRF(separate, overwrite=True)
    assert result.a is separate
    assert_close(torch.stack(separate), factored(A))
    batch = Pointers(fresh := [put(one) for one in A])
    assert type(POTRF(batch).info) is torch.Tensor
    assert POTRF(batch, overwrite=True).a[3] is fresh[3] and fresh[3]._version
    assert_close(torch.stack(fresh), factored(A))


def test_pointers_from_a_tensor_of_addresses(put):
    a = put(A)
    batch = Pointers(put(np.array([a[7].data_ptr(), a[2].data_ptr()])), shape=(N, N), dtype="f8")
    result = POTRF(batch, overwrite=True)
    assert type(result.a[1]) is type(result.info) is torch.Tensor
    assert_close(result.a[1], factored(A[2]))
    assert_close(a[7], factored(A[7]))


def test_a_kernel_takes_tensors(put):
    x, y = put(np.arange(4.0)), put(np.zeros(4))
    DOUBLE(1, 4, (x, y))
    assert_close(y, 2 * np.arange(4.0))
    with pytest.raises(ValueError, match="resolve_conj"):
        DOUBLE(1, 4, (put(HERMITIAN).conj(), y))
    with pytest.raises(RuntimeError, match="twice has no gradient"):
        DOUBLE(1, 4, (x.requires_grad_(), y))


def test_a_gradient_is_never_dropped_silently(put):
    a = put(A).requires_grad_()
    for attempt in lambda: POTRF(a), lambda: POTRF(list(a)), lambda: Pointers(list(a)):
        with pytest.raises(RuntimeError, match=r"has no (gradient|derivative)"):
            attempt()
    with torch.no_grad():
        assert_close(POTRF(a).a, factored(A))
    with torch.autograd.forward_ad.dual_level(), pytest.raises(RuntimeError, match="forward mode"):
        POTRF(torch.autograd.forward_ad.make_dual(put(A), put(A)))


def _in_inference_mode(a):
    with torch.inference_mode():
        return a.clone()


REFUSALS = {
    "dtype": (lambda a: POTRF(a.float()), TypeError, "must be float64, but it is float32"),
    "bfloat16": (lambda a: POTRF(a.bfloat16()), TypeError, "takes no torch.bfloat16"),
    "sparse": (lambda a: POTRF(a.to_sparse()), TypeError, "dense tensors only"),
    "meta": (lambda a: POTRF(a.to("meta"), overwrite=True), TypeError, "is on meta"),
    "vmap": (lambda a: torch.vmap(POTRF)(a, overwrite=True), TypeError, "none of its own"),
    "expanded": (lambda a: POTRF(a[0].expand(3, N, N), overwrite=True), ValueError, "broadcast"),
    "expanded-negative": (
        lambda a: POTRF(torch._neg_view(a[0]).expand(3, N, N), overwrite=True),
        ValueError,
        "broadcast",
    ),
    "overlap": (lambda a: POSV(a, a[..., :2], overwrite=True), ValueError, "overlaps"),
    "overlap-negative": (
        lambda a: POSV(a, torch._neg_view(a[..., :2]), overwrite=True),
        ValueError,
        "overlaps",
    ),
    "shifted-out": (
        lambda a: POTRF(a[1:], out=(a[:-1], a.new_empty(11, dtype=torch.int32))),
        ValueError,
        "overlaps",
    ),
    "inference": (lambda a: POTRF(_in_inference_mode(a), overwrite=True), ValueError, "immutable"),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_bad_input_is_refused_before_anything_is_written(put, name):
    attempt, error, message = REFUSALS[name]
    with pytest.raises(error, match=message):
        attempt(a := put(A))
    assert_close(a, A)


@only_cuda
@pytest.mark.parametrize("given", ["current", "object", "handle"])
def test_a_call_is_ordered_on_its_stream_and_does_not_wait(put, given):
    a, source, stream = put(np.zeros_like(A)), put(A), torch.cuda.Stream()
    keywords = {
        "current": {},
        "object": {"stream": stream},
        "handle": {"stream": stream.cuda_stream},
    }
    with torch.cuda.stream(stream):
        POTRF(source), POTRF(list(source))  # compiles, and fills the pools
        torch.cuda.synchronize()
        torch.cuda._sleep(10**9)
        a.copy_(source)
    with torch.cuda.stream(stream if given == "current" else None):
        results = [POTRF(x, **keywords[given]).a for x in (a, list(a))]
    assert not stream.query()
    stream.synchronize()
    for result in results:
        assert_close(result, factored(A))


@only_cuda
def test_results_come_from_pytorchs_allocator(put):
    a = put(A)
    before = torch.cuda.memory_allocated()
    result = POTRF(a)
    assert torch.cuda.memory_allocated() >= before + a.nbytes
    del result
    assert torch.cuda.memory_allocated() == before


@only_cuda
def test_a_graph_captures_a_call_that_allocates(put):
    a, graph = put(A), torch.cuda.CUDAGraph()
    POTRF(a)
    with torch.cuda.graph(graph):
        result = POTRF(a)
    a.mul_(3)
    graph.replay()
    assert_close(result.a, factored(3 * A))


@only_cuda
def test_a_tensor_runs_on_its_own_device(device):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    result = POTRF(torch.tensor(A, device="cuda:1"))
    assert result.a.device.index == 1 and torch.cuda.current_device() == 0
    assert_close(result.a, factored(A))
    with pytest.raises(ValueError, match="GPU 0 and GPU 1"):
        POSV(torch.tensor(A, device="cuda:0"), torch.tensor(B, device="cuda:1"))
