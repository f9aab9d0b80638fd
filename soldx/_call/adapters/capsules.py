"""Reads whether a DLPack export may be written to, which CuPy ignores and NumPy has to guess."""

import ctypes
from typing import Any

_VERSIONED = b"dltensor_versioned"
_READ_ONLY, _COPIED = 1, 2  # a write to a copy would be lost

_ARGUMENTS = ctypes.py_object, ctypes.c_char_p
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, *_ARGUMENTS)(("PyCapsule_IsValid", ctypes.pythonapi))
_content = ctypes.PYFUNCTYPE(ctypes.c_void_p, *_ARGUMENTS)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Header(ctypes.Structure):
    """The start of DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
    )


class Export:
    """Stands for an array in a call of `from_dlpack`, after which `is_writable` is known.

    A capsule with no version has no flags, and its exporter must refuse a read-only array.
    """

    def __init__(self, array: Any) -> None:
        self._array = array
        self.is_writable = True

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __dlpack__(self, **keywords: Any) -> Any:
        capsule = self._array.__dlpack__(**keywords)
        if _is_named(capsule, _VERSIONED):
            flags = _Header.from_address(_content(capsule, _VERSIONED)).flags
            self.is_writable = not flags & (_READ_ONLY | _COPIED)
        return capsule
