"""The handler through which a program that XLA compiled makes launches on its own buffers.

It speaks version 0.1 of xla/ffi/api/c_api.h, whose structures only ever grow at their ends. Unlike
JAX's own callbacks to Python, it leaves a program fit for the persistent compilation cache: the
program holds only a digest of the launches, which tracing it makes known to any process.
"""

import ctypes
import hashlib
import traceback
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any, NamedTuple

import jax
import numpy as np

from ..._arrays.forms import HOST
from ..._arrays.layout import ALIGNMENT
from ..._backends import cuda
from ..._plan.launches import SCRATCH_ALIGNMENT, Address, Launch, Table
from ..runner import Runner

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
_Attributes = _structure(
    count=c_int64, types=c_void_p, names=c_void_p, each=POINTER(POINTER(_Scalar))
)
_Frame = _structure(
    api=POINTER(_Api),
    context=c_void_p,
    stage=c_int,
    arguments=_Buffers,
    results=_Buffers,
    attributes=_Attributes,
)


class _Site(NamedTuple):
    """What one call in a program does. Its last result is the scratch, if it has any."""

    runners: Mapping[int, Runner]  # by device
    numbers: Sequence[tuple[int, Any]]  # each with its position among the values


# Nothing tells when the last program that names a site has gone.
_sites: dict[int, _Site] = {}


def _words(argument: Any) -> Any:
    if isinstance(argument, Address) and isinstance(argument.buffer, Table):
        return argument.buffer.array.strides, _words(argument.buffer.array), argument[1:]
    if isinstance(argument, np.ndarray | np.generic):
        return argument.dtype.str, hashlib.sha256(argument.tobytes()).hexdigest()
    return argument


def registered(
    launches: Sequence[Launch], devices: Sequence[int], numbers: Sequence[tuple[int, Any]]
) -> tuple[np.int64, int]:
    """Builds the launches. It gives the attribute `key` of a call, and the bytes of its scratch."""
    plain = [(*launch[:4], list(map(_words, launch.arguments))) for launch in launches]
    text = repr((plain, devices == [HOST], [(at, _words(x)) for at, x in numbers]))
    key = int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], signed=True)
    if key not in _sites:
        _sites[key] = _Site({device: _runner(launches, device) for device in devices}, numbers)
    size = _sites[key].runners[devices[0]].scratch_bytes
    return np.int64(key), size and size + SCRATCH_ALIGNMENT


def _runner(launches: Sequence[Launch], device: int) -> Runner:
    if device == HOST:
        return Runner(launches, device)
    with cuda.using(device, None):
        return Runner(launches, device)


def _launch(frame: Any, device: int, stream: int) -> None:
    if not (site := _sites.get(frame.attributes.each[0][0].value[0])):
        raise LookupError("this program was traced in another process. Trace it in this one.")
    runner, arguments, results = site.runners[device], frame.arguments, frame.results
    buffers = arguments.each[: arguments.count] + results.each[: results.count]
    values = [buffer[0].data for buffer in buffers]
    if runner.scratch_bytes:
        values[-1] += -values[-1] % SCRATCH_ALIGNMENT
    for address in values:
        if address % ALIGNMENT:
            raise ValueError(f"XLA gave a buffer that is not aligned to {ALIGNMENT} bytes.")
    for at, number in site.numbers:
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
