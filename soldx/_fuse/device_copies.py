"""A GPU's copies of the large constants of a trace, which may be dropped when those change."""

from typing import Any

from .._backends import cuda
from .graph import Input
from .tracing import Trace

_in_graphs: set[Trace] = set()  # a CUDA graph may read their copies at any later time


def copy_of(trace: Trace, node: Input, device: int) -> Any:
    """`device` is the current one."""
    if (node, device) not in trace.on_devices:
        copy = cuda.cupy().asarray(node.captured, blocking=True)  # any stream may read it
        trace.on_devices.setdefault((node, device), copy)
    return trace.on_devices[node, device]


def keep_if_captured(trace: Trace) -> None:
    if cuda.is_capturing():
        _in_graphs.add(trace)


def release(trace: Trace) -> None:
    """Makes it safe to drop the trace, though kernels on other streams may still read them."""
    for device in {device for _, device in trace.on_devices}:
        keep_if_captured(trace)
        if trace not in _in_graphs:
            cuda.cupy().cuda.Device(device).synchronize()
