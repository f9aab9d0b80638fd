"""JAX's arrays, and those of a library that offers only DLPack."""

import subprocess
import sys

import numpy as np
import pytest

from soldx import Pointers, fuse

from ...support.running import placed
from .problems import DOUBLE, POSV, POTRF, N, assert_close, factored, system

A, B = system()


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    with jax.enable_x64(True):
        yield jax


def test_jax_arrays_give_jax_arrays(jax):
    a, b = jax.numpy.asarray(A), jax.numpy.asarray(B)
    for result in POSV(a, b), POSV(list(a), b), POSV(Pointers(list(a)), b):
        assert all(isinstance(x, jax.Array) and x.devices() == a.devices() for x in result)
        assert_close(result.b + 1, np.linalg.solve(A, B) + 1)
    assert_close(a, A)
    factor, info = POTRF(a[0])
    assert_close(factor, factored(A[0]))
    assert info.shape == () and POTRF(a[:0]).a.shape == (0, N, N)


def test_jax_arrays_are_not_copied_in_or_out(jax, launched_on):
    for count in range(2, 10):  # so that no allocation is aligned by luck
        a = jax.device_put(A[:count])
        addresses = {x.unsafe_buffer_pointer() for x in (a, *POTRF(a))}
        assert addresses <= launched_on


def test_jax_arrays_are_immutable(jax):
    a = jax.numpy.asarray(A)
    result = POTRF(a)
    for given, keywords in (a, {"overwrite": True}), (2 * a, {"out": result}):
        with pytest.raises(ValueError, match="JAX arrays are immutable"):
            POTRF(given, **keywords)
    with pytest.raises(ValueError, match="JAX arrays are immutable"):
        POTRF(Pointers([a[0]]), overwrite=True)
    assert_close(a, A)
    assert_close(result.a, factored(A))


def test_an_integer_that_jax_would_wrap_is_refused(jax):
    total = fuse(lambda x: x.sum())
    with jax.enable_x64(False):
        assert total(jax.numpy.full((2, 4), 2**20)).tolist() == [2**22] * 2
        with pytest.raises(OverflowError, match="jax_enable_x64"):
            total(jax.numpy.full((2, 4), 2**30))


def test_a_kernel_is_refused_under_jaxs_transforms(jax):
    for transform in jax.jit, jax.grad, jax.vmap:
        with pytest.raises(TypeError, match=r"cannot run inside jax\.jit"):
            transform(lambda a: DOUBLE(1, 4, (a, a)))(jax.numpy.asarray(A))


class Plain:
    """An array of a library that soldx has never heard of."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Standard(Plain):
    """One that follows the array API standard, and is its own namespace."""

    def __array_namespace__(self):
        return Standard

    @staticmethod
    def from_dlpack(array):
        return Standard(array)


class Elsewhere(Plain):
    def __dlpack_device__(self):
        return 10, 0  # ROCm


def test_results_come_from_the_arrays_namespace():
    result = POSV(Standard(placed(A)), Standard(placed(B)))
    assert type(result.b) is type(result.info) is Standard
    assert_close(result.b.array, np.linalg.solve(A, B))


def test_with_no_namespace_results_are_numpys_or_cupys():
    a = Plain(placed(A))
    result = POTRF(a, overwrite=True)
    assert result.a is a and type(result.info) is type(a.array)
    assert_close(a.array, factored(A))


def test_a_kernel_takes_dlpack_arrays():
    y = placed(np.zeros(4))
    DOUBLE(1, 4, (Plain(placed(np.arange(4.0))), Plain(y)))
    assert_close(y, 2 * np.arange(4.0))


def test_refusals(jax):
    frozen = A.copy()
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="a is read-only"):
        POTRF(Plain(frozen), overwrite=True)
    with pytest.raises(TypeError, match="DLPack device type 10"):
        POTRF(Elsewhere(A))
    with pytest.raises(TypeError, match="DLPack and JAX arrays"):
        POSV(Plain(A), jax.numpy.asarray(B))


@pytest.mark.host
def test_no_other_library_is_imported():
    script = (
        "import sys, numpy, soldx\n"
        "(soldx.Size(2) + soldx.Function('potrf'))(numpy.zeros((0, 2, 2), 'f4'), backend='cpu')\n"
        "assert not {'torch', 'jax', 'dask', 'cupy', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
