"""An array is written to only if its library allows that."""

import ctypes

import numpy as np
import pytest

from soldx import Kernel, Pointers

from ...support.running import placed
from .problems import DOUBLE, POTRF, assert_close, factored, system
from .test_dlpack import Plain, jax  # noqa: F401

A, _ = system(3)
_FLAGS_OFFSET = 24  # in DLManagedTensorVersioned
_content = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Unversioned(Plain):
    """An exporter from before DLPack 1.0, whose capsules have no flags."""

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


class Frozen(Plain):
    """One that sets the read-only flag, wherever the array lies."""

    def __dlpack__(self, **keywords):
        capsule = self.array.__dlpack__(**keywords)
        address = _content(capsule, b"dltensor_versioned")
        ctypes.c_uint64.from_address(address + _FLAGS_OFFSET).value |= 1
        return capsule


WRITERS = {
    "overwrite": lambda wrap, a: POTRF(wrap(a), overwrite=True),
    "out": lambda wrap, a: POTRF(wrap(placed(A)), out=(wrap(a), placed(np.zeros(3, "i4")))),
    "list": lambda wrap, a: POTRF([wrap(x) for x in a], overwrite=True),
    "Pointers": lambda wrap, a: POTRF(Pointers(map(wrap, a)), overwrite=True),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_the_read_only_flag_is_obeyed(writer):
    with pytest.raises(ValueError, match="read-only"):
        WRITERS[writer](Frozen, a := placed(A))
    assert_close(a, A)
    assert_close(POTRF(Frozen(a)).a, factored(A))


@pytest.mark.parametrize("writer", WRITERS)
def test_an_array_with_no_flags_is_written(writer):
    WRITERS[writer](Unversioned, a := placed(A))
    assert_close(a, factored(A))


def test_a_kernel_reads_a_read_only_array_and_writes_one_with_no_flags():
    x, y = placed(np.arange(5.0)), placed(np.zeros(4))
    DOUBLE(1, 4, (Frozen(x[1:]), Unversioned(y)))
    assert_close(y, 2 * np.arange(1.0, 5))


def test_a_kernel_never_writes_a_read_only_array(jax):  # noqa: F811
    y, z = placed(np.zeros(4)), jax.numpy.zeros(4)
    for x, target in (placed(np.ones(4)), Frozen(y)), (jax.numpy.ones(4), z):
        with pytest.raises(ValueError, match="read-only"):
            DOUBLE(1, 4, (x, target))
    assert_close(y, np.zeros(4))
    assert_close(z + 0, np.zeros(4))


def test_a_kernel_reads_a_read_only_array_through_any_pointer():
    kernel = Kernel("__global__ void last(double* x, double* y) { y[0] = x[6]; }", "last")
    y = placed(np.zeros(1))
    kernel(1, 1, (Frozen(placed(np.arange(8.0))[1::2]), y))
    assert_close(y, np.array([7.0]))
