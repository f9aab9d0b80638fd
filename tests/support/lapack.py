"""Calls any routine of SciPy's LAPACK, including those that only `cython_lapack` exports."""

import ctypes
import functools

import numpy as np
from scipy.linalg import cython_lapack

_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache
def _function(name):
    capsule = cython_lapack.__pyx_capi__[name]
    signature = _capsule_name(capsule)
    pointers = [ctypes.c_void_p] * (signature.count(b",") + 1)
    return ctypes.CFUNCTYPE(None, *pointers)(_capsule_pointer(capsule, signature))


def fortran(a):
    """A copy in Fortran's order, which `call` may overwrite."""
    return np.array(a, order="F")


def call(name, dtype, *arguments):
    """`name` has no type prefix, and `un*` becomes `or*` for real data.

    The arguments are Fortran's, all of them: a letter for an option, an int, a float or complex
    of `dtype`, or an array in Fortran's order, which is written in place.

        a, tau, info = fortran(a), np.empty(n, a.dtype), np.zeros((), np.int32)
        call("geqlf", a.dtype, m, n, a, m, tau, np.empty(n, a.dtype), n, info)
    """
    dtype = np.dtype(dtype)
    if dtype.kind == "f" and name.startswith("un"):
        name = f"or{name[2:]}"
    kinds = {str: "S1", int: np.int32, float: dtype, complex: dtype}
    arrays = [np.asarray(argument, kinds.get(type(argument))) for argument in arguments]
    function = _function(_PREFIXES[dtype.char] + name)
    assert len(arrays) == len(function.argtypes), f"{name} takes {len(function.argtypes)} arguments"
    assert all(array.flags.f_contiguous for array in arrays)
    function(*(array.ctypes.data for array in arrays))
