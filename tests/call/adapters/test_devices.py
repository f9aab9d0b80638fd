"""Which stream, device and pool a call uses, and what it leaves current."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import soldx
from soldx import Pointers, linalg

from .problems import DOUBLE, POTRF, assert_close, factored, system

A, _ = system(3)


@pytest.fixture
def cupy():
    cupy = pytest.importorskip("cupy")
    yield cupy
    cupy.cuda.Stream.null.use()


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a build of PyTorch for CUDA")
    return torch


@soldx.fuse
def doubled(a):
    return 2 * a


CALLS = {
    "descriptor": lambda a, **keywords: POTRF(a, **keywords),
    "list": lambda a, **keywords: POTRF(list(a), **keywords),
    "fused": lambda a, **keywords: doubled(a, **keywords),
    "kernel": lambda a, **keywords: DOUBLE(1, 1, (a, a + 0), **keywords),
}


@pytest.mark.gpu
@pytest.mark.parametrize("call", CALLS)
def test_a_given_stream_does_not_stay_current(cupy, call):
    a, chosen, other = cupy.asarray(A), cupy.cuda.Stream(), cupy.cuda.Stream()
    chosen.use()
    for array in a, A:
        for stream in other, other.ptr:
            CALLS[call](array, stream=stream)
            assert cupy.cuda.get_current_stream().ptr == chosen.ptr
    other.synchronize()


@pytest.mark.gpu
@pytest.mark.parametrize("call", [*CALLS.values(), linalg.cholesky])
def test_a_call_on_tensors_leaves_cupys_stream_current(cupy, torch, call):
    a, chosen = torch.tensor(A, device="cuda"), cupy.cuda.Stream()
    chosen.use()
    for stream in torch.cuda.default_stream(), torch.cuda.Stream():
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for _ in range(3):  # later calls are warm
                call(a)
                assert cupy.cuda.get_current_stream().ptr == chosen.ptr
    torch.cuda.synchronize()


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_call_on_another_gpu_makes_no_context_on_the_first(cupy, torch, library):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    script = (
        "import cupy, soldx, torch\n"
        "a = torch.eye(3, device='cuda:1')\n"
        f"a = {library}.from_dlpack(a)\n"
        "before = torch._C._cuda_hasPrimaryContext(0)\n"
        "for _ in range(3): soldx.linalg.inv(a)\n"
        "assert torch._C._cuda_hasPrimaryContext(0) == before"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


class Interface:
    """An array that offers only __cuda_array_interface__."""

    def __init__(self, array, read_only=False, **fields):
        self.array, self.fields = array, {"data": (array.data.ptr, read_only), **fields}

    @property
    def __cuda_array_interface__(self):
        return self.array.__cuda_array_interface__ | self.fields


@pytest.mark.gpu
def test_the_cuda_array_interface_is_enough(cupy):
    a = cupy.asarray(A)
    bare = SimpleNamespace(__cuda_array_interface__=a.__cuda_array_interface__)
    members = [Interface(x) for x in a]
    for given in Interface(a), Interface(a.swapaxes(1, 2)), bare, members, Pointers(members):
        assert_close(POTRF(given).a, factored(A))
    assert_close(linalg.cholesky(Interface(a)), np.linalg.cholesky(A))
    assert_close(doubled(Interface(a)), 2 * A)
    assert POTRF(Interface(a[:0])).a.shape == A[:0].shape
    with pytest.raises(ValueError, match="read-only"):
        POTRF(Interface(a, read_only=True), overwrite=True)
    with pytest.raises(TypeError, match="masked"):
        POTRF(Interface(a, mask=Interface(a > 0)))
    given = Interface(a)
    assert POTRF(given, overwrite=True).a is given
    assert_close(a, factored(A))


@pytest.mark.gpu
def test_a_call_is_ordered_with_the_interfaces_stream(cupy):
    wait = cupy.RawKernel(
        'extern "C" __global__ void pause() '
        "{ for (long long t = clock64(); clock64() - t < 200000000;) {} }",
        "pause",
    )
    source, a = cupy.asarray(A), cupy.zeros(A.shape)
    POTRF(a, overwrite=True)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as theirs:
        wait((1,), (1,), ())
        a[...] = source
    POTRF(Interface(a, stream=theirs.ptr), overwrite=True)
    with theirs:
        assert_close(a.get(), factored(A))


@pytest.mark.host
def test_a_result_for_jax_lies_on_its_inputs_cpu_device():
    pytest.importorskip("jax")
    script = (
        "import jax, numpy, soldx\n"
        "a = jax.device_put(numpy.eye(3, dtype='f4'), second := jax.devices('cpu')[1])\n"
        "potrf = soldx.Size(3) + soldx.Function('potrf')\n"
        "for x in *potrf(a), *potrf([a, a]), *potrf(soldx.Pointers([a])), soldx.linalg.inv(a):\n"
        "    assert x.devices() == {second}"
    )
    settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2", "SOLDX_BACKEND": "cpu"}
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | settings)
