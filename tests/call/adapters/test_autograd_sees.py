"""PyTorch's autograd, tracers and modes see what a call does, or the call is refused."""

import importlib
import runpy
import sys

import numpy as np
import pytest

import soldx
from soldx import Pointers, linalg

from .problems import DOUBLE, POTRF, assert_close, factored, system

torch = pytest.importorskip("torch")

from torch._subclasses import FakeTensorMode  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

A, _ = system(3)
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.trace.*deprecated")


@soldx.fuse
def doubled(a):
    return 2 * a


def by_kernel(a):
    DOUBLE(1, a.numel(), (a, y := torch.zeros_like(a)))
    return y


def in_place(a):
    POTRF(factor := a.clone(), overwrite=True)
    return factor


SEEN = {
    "linalg": lambda a: linalg.cholesky(a) + 0,
    "descriptor": lambda a: POTRF(a).a + 0,
    "list": lambda a: POTRF(list(a)).a + 0,
    "fused": lambda a: doubled(a) + 0,
}
UNSEEN = {"overwrite": in_place, "kernel": by_kernel}
TRACERS = {
    "make_fx": lambda function, a: make_fx(function)(a),
    "make_fx, fake": lambda function, a: make_fx(function, tracing_mode="fake")(a),
    "make_fx, pre-dispatch": lambda function, a: make_fx(function, pre_dispatch=True)(a),
    "jit.trace": lambda function, a: torch.jit.trace(function, a, check_trace=False),
}


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("function", UNSEEN)
def test_a_tracer_that_would_freeze_a_result_is_refused(device, tracer, function):
    a = torch.tensor(A, device=device)
    for _ in range(2):  # so that the next would be a warm call
        UNSEEN[function](a)
    with pytest.raises(RuntimeError, match="would not see"):
        TRACERS[tracer](UNSEEN[function], a)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("function", SEEN)
def test_a_trace_follows_its_input(device, tracer, function):
    a = torch.tensor(A, device=device)
    for _ in range(2):
        expected = SEEN[function](4 * a)
    assert torch.equal(TRACERS[tracer](SEEN[function], a)(4 * a), expected)


@pytest.mark.parametrize("function", SEEN)
def test_tensors_with_no_memory_get_results_with_none(function):
    a, call = torch.tensor(A), SEEN[function]
    for given in FakeTensorMode().from_tensor(a), a.to("meta"):
        assert (found := call(given)).shape == a.shape
        assert (type(found), found.device) == (type(given), given.device)
    assert torch.equal(torch.func.functionalize(call)(a), call(a))


@pytest.mark.parametrize("function", UNSEEN)
def test_tensors_with_no_memory_of_their_own_are_refused(function):
    a, call = torch.tensor(A), UNSEEN[function]
    fake = FakeTensorMode().from_tensor(a)
    transforms = torch.func.functionalize(call), lambda a: torch.vmap(call)(a[None])
    for run, given in (call, fake), (call, a.to("meta")), *((f, a) for f in transforms):
        with pytest.raises(TypeError, match=r"memory|on meta"):
            run(given)


def test_a_mode_sees_a_call_unless_it_writes():
    class Log(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            seen.append(str(operator))
            return operator(*args, **kwargs or {})

    a, seen = torch.tensor(A), []
    with Log():
        factor = linalg.cholesky(a)
        with pytest.raises(RuntimeError, match="Log would not see"):
            POTRF(a, overwrite=True)
    assert "soldx.cholesky.default" in seen
    assert_close(factor, np.linalg.cholesky(A))


def test_counting_operations_stops_no_call():
    with FlopCounterMode(display=False):
        factor = POTRF(torch.tensor(A)).a
    assert_close(factor, factored(A))


WRITERS = {
    "overwrite": lambda a, other: POTRF(a, overwrite=True),
    "a view": lambda a, other: POTRF(a[:], overwrite=True),
    "out": lambda a, other: POTRF(other, out=(a, other.new_empty(3, dtype=torch.int32))),
    "list": lambda a, other: POTRF(list(a), overwrite=True),
    "Pointers": lambda a, other: POTRF(Pointers(list(a)), overwrite=True),
    "fused": lambda a, other: doubled(other, out=a),
    "kernel": lambda a, other: DOUBLE(1, 4, (other, a)),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_backward_raises_if_a_saved_tensor_was_written(device, writer):
    for _ in range(3):  # later calls are warm
        a, other = (torch.tensor(A, device=device) for _ in range(2))
        loss = (torch.ones_like(a, requires_grad=True) * a).sum()
        WRITERS[writer](a, other)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


@pytest.mark.parametrize("reader", ["descriptor", "list", "fused", "kernel"])
def test_backward_works_if_a_saved_tensor_was_only_read(device, reader):
    a = torch.tensor(A, device=device)
    loss = ((weight := torch.ones_like(a, requires_grad=True)) * a).sum()
    (SEEN | UNSEEN)[reader](a)
    loss.backward()
    assert_close(weight.grad, A)


@pytest.mark.parametrize(
    "parameters",
    ["double* const y, const double* x", "/* const */ double *y, double const* __restrict__ x"],
)
def test_only_a_pointer_to_const_promises_not_to_write(device, parameters):
    code = f"// __global__ void put(const double* y, double* x);\n__global__ void put({parameters})"
    x, y = (torch.ones(1, dtype=torch.float64, device=device) for _ in range(2))
    read, written = (torch.ones_like(x, requires_grad=True) * saved for saved in (x, y))
    soldx.Kernel(code + "{ *y = 2 * *x; }", "put")(1, 1, (y, x))
    read.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        written.backward()


def test_linalg_tells_each_batch_by_its_own_arrays():
    a = torch.tensor(A)
    for _ in range(2):
        assert type(linalg.cholesky(Pointers(list(a)))) is torch.Tensor
    with pytest.raises(TypeError, match="several libraries"):
        linalg.cholesky([A[0], a[1]])


def test_a_pytorch_that_is_too_old_is_named(monkeypatch):
    adapter = "soldx._call.adapters.torch_tensors"
    monkeypatch.delitem(sys.modules, importlib.import_module(adapter).__name__)
    monkeypatch.setattr(torch, "__version__", "2.4.1+cu121")
    with pytest.raises(ImportError, match=r"needs PyTorch 2\.5 or later .* this is 2\.4\.1"):
        runpy.run_module(adapter)
    for version in "2.5.0a0+872d972", "2.10.0":
        monkeypatch.setattr(torch, "__version__", version)
        assert "Torch" in runpy.run_module(adapter)
