"""The handler through which a program that XLA compiled makes launches on its own buffers.

It speaks version 0.1 of xla/ffi/api/c_api.h, whose structures only ever grow at their ends. Unlike
JAX's own callbacks to Python, it leaves a program fit for the persistent compilation cache.
"""

import ctypes
import traceback
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

import jax

from ..._arrays.forms import HOST
from ..._arrays.layout import ALIGNMENT
from ..._backends import cuda
from ..._plan.launches import SCRATCH_ALIGNMENT
from .xla_sites import site

TARGET = "soldx"
_VERSION = 0, 1
_METADATA, _INTERNAL = 1, 13  # an XLA_FFI_Extension_Type, and an XLA_FFI_Error_Code


def _structure(**fields: Any) -> Any:
    """All start with their size and a list of extensions."""
    every = {"size": c_size_t, "extension": c_void_p, **fields}
    return type("Structure", (ctypes.Structure,), {"_fields_": list(every.items())})


class _Extension(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("type", c_int), ("next", c_void_p), ("metadata", c_void_p))


_Version = _structure(major=c_int, minor=c_int)


class _Metadata(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("version", _Version), ("traits", c_uint32))


class _Scalar(ctypes.Structure):
    _fields_ = (("dtype", c_int), ("value", POINTER(c_int64)))


class _Span(ctypes.Structure):
    _fields_ = (("start", c_void_p), ("length", c_size_t))


_Error = _structure(message=c_char_p, code=c_int)
_Stream = _structure(context=c_void_p, stream=c_size_t)
_Api = _structure(
    version=_Version,
    internal=c_void_p,
    new_error=ctypes.PYFUNCTYPE(c_void_p, POINTER(_Error)),
    unused=c_void_p * 3,
    get_stream=ctypes.PYFUNCTYPE(c_void_p, POINTER(_Stream)),
)
_Buffer = _structure(dtype=c_int, data=c_size_t)
_Buffers = _structure(count=c_int64, types=c_void_p, each=POINTER(POINTER(_Buffer)))
# In the order of their names.
_Attributes = _structure(count=c_int64, types=c_void_p, names=c_void_p, each=POINTER(c_void_p))
_Frame = _structure(
    api=POINTER(_Api),
    context=c_void_p,
    stage=c_int,
    arguments=_Buffers,
    results=_Buffers,
    attributes=_Attributes,
)


def _launch(frame: Any, device: int, stream: int) -> None:
    attributes, arguments, results = frame.attributes.each, frame.arguments, frame.results

    def text() -> bytes:
        span = _Span.from_address(attributes[1])
        return ctypes.string_at(span.start, span.length)

    runner, numbers, tables = site(_Scalar.from_address(attributes[0]).value[0], device, text)
    buffers = arguments.each[: arguments.count] + results.each[: results.count]
    values = [buffer[0].data for buffer in buffers]
    for _ in range(tables):
        table = values.pop(arguments.count - tables)
        values.insert(len(values) - bool(runner.scratch_bytes), table)
    if runner.scratch_bytes:
        values[-1] += -values[-1] % SCRATCH_ALIGNMENT
    for address in values:
        if address % ALIGNMENT:
            raise ValueError(f"XLA gave a buffer that is not aligned to {ALIGNMENT} bytes.")
    for at, number in numbers:
        values.insert(at, number)
    runner(values, stream)


def _handler(is_gpu: bool) -> Any:
    """XLA calls it on any thread. On a GPU it has made that device's context current."""

    def handle(address: int) -> int | None:
        frame = _Frame.from_address(address)
        if (
            frame.extension
            and (asked := _Extension.from_address(frame.extension)).type == _METADATA
        ):
            answer = _Metadata.from_address(asked.metadata)
            answer.version.major, answer.version.minor = _VERSION
            answer.traits = 0
            return None
        try:
            query = _Stream(ctypes.sizeof(_Stream), None, frame.context)
            if is_gpu and (refusal := frame.api[0].get_stream(query)):
                return int(refusal)
            _launch(frame, cuda.current_device() if is_gpu else HOST, query.stream)
        except BaseException as error:  # ctypes would print it, and XLA go on with rubbish
            message = "soldx: " + "".join(traceback.format_exception_only(error))
            report = _Error(ctypes.sizeof(_Error), None, message.encode(), _INTERNAL)
            return int(frame.api[0].new_error(report))
        return None

    return ctypes.CFUNCTYPE(c_void_p, c_void_p)(handle)


_HANDLERS = {"cpu": _handler(is_gpu=False), "CUDA": _handler(is_gpu=True)}
for _platform, _function in _HANDLERS.items():
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(_function), _platform)
