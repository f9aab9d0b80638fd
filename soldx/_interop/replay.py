"""The warm call on PyTorch's tensors: allocate the results and launch, with no views in between.

The first call of a kind goes the general way, and is watched. If it proves to be one launch, that
reads only the arguments and writes just the results, later calls repeat it with new addresses.
This relies on front ends never changing an array in place after a launch has written it.
"""

import os
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from .._backends import cuda
from .._call import tape
from .._call.arrays import HOST, describe
from . import pytorch

_REMEMBERED = 1024  # kinds of call
_CONSTANT_TYPES = frozenset({type(None), bool, int, str})

_Rebuild = Callable[[list[Any]], Any]  # makes what a call returns from its new tensors


class _Replay:
    def __init__(
        self, launch: tape.Launch, slots: Sequence[int], results: Sequence[Any], rebuild: _Rebuild
    ) -> None:
        """`slots` gives the place in the launch of each tensor: the arguments, then the results."""
        self._run, self._slots, self._rebuild = launch.run, slots, rebuild
        self._template = [None if describe(value) else value for value in launch.passed]
        self._results = [(tuple(x.shape), x.stride(), x.dtype) for x in results]
        self._place = results[0].device
        self._device = results[0].get_device()

    def __call__(self, addresses: list[int]) -> Any:
        place, device = self._place, self._device
        results = [
            torch.empty_strided(shape, strides, dtype=dtype, device=place)
            for shape, strides, dtype in self._results
        ]
        addresses += [result.data_ptr() for result in results]
        passed = self._template.copy()
        for slot, address in zip(self._slots, addresses, strict=True):
            passed[slot] = address
        if device == HOST:
            self._run(passed)
        elif device == cuda.current_device():
            with pytorch.current_stream(device):
                self._run(passed)
        else:
            with cuda.using(device, pytorch.current_stream(device)):
                self._run(passed)
        return self._rebuild(results)


def _rebuilder(result: Any, tensors: list[Any]) -> _Rebuild:
    """Appends the result's tensors to `tensors`."""
    if isinstance(result, torch.Tensor):
        position = len(tensors)
        tensors.append(result)
        return lambda made: made[position]
    if not isinstance(result, tuple):
        return lambda made: result
    make: Any = getattr(result, "_make", tuple)
    parts = [_rebuilder(item, tensors) for item in result]
    return lambda made: make([part(made) for part in parts])


def _is_view_of(value: Any, tensor: Any) -> bool:
    if (array := describe(value)) is None or array.address != tensor.data_ptr():
        return False
    steps = zip(array.form.shape, array.form.strides, tensor.stride(), strict=False)
    return (
        array.form.shape == tensor.shape
        and array.form.dtype == pytorch.NUMPY_DTYPES[tensor.dtype]
        and all(n == 1 or found == step * tensor.itemsize for n, found, step in steps)
    )


def _learn(launches: Sequence[tape.Launch], arguments: Sequence[Any], result: Any) -> Any:
    """False unless the arrays of one launch are exactly the call's tensors."""
    results: list[Any] = []
    rebuild = _rebuilder(result, results)
    if len(launches) != 1 or not results:
        return False
    (launch,) = launches
    slots = [
        [slot for slot, value in enumerate(launch.passed) if _is_view_of(value, tensor)]
        for tensor in [*arguments, *results]
    ]
    if sorted(slots) != [[slot] for slot, value in enumerate(launch.passed) if describe(value)]:
        return False
    return _Replay(launch, [slot for (slot,) in slots], results, rebuild)


_replays: dict[tuple[Any, ...], Any] = {}  # False for calls that cannot be repeated


def call(identity: Hashable, values: Sequence[Any], general: Callable[[], Any]) -> Any:
    """`general()`, which is a function of `identity` and `values` alone, and writes to no value."""
    if torch.compiler.is_compiling() or pytorch.is_observed():
        return general()
    key: list[Any] = [identity, os.environ.get("SOLDX_BACKEND")]
    addresses = []
    for value in values:
        if (kind := type(value)) in _CONSTANT_TYPES:
            key += kind, value
        elif kind is float:
            key += kind, value.hex()  # which tells -0 from 0, and NaN from nothing
        elif address := pytorch.plain_address(value):
            key += value.shape, value.stride(), value.dtype, value.device, address % 16
            addresses.append(address)
        else:
            return general()
    if replay := _replays.get(whole := tuple(key)):
        return replay(addresses)
    # With one tensor given twice, the launch would not show which argument goes where.
    if replay is False or len(set(addresses)) < len(addresses):
        return general()
    launches: list[tape.Launch] = []
    token = tape.current.set(launches)
    try:
        result = general()
    finally:
        tape.current.reset(token)
    if len(_replays) >= _REMEMBERED:
        _replays.clear()
    _replays[whole] = _learn(launches, [x for x in values if isinstance(x, torch.Tensor)], result)
    return result
