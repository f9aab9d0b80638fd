"""The warm call on PyTorch's tensors: allocate the results and launch, with no views in between.

The first call of a kind goes the general way, and is watched. If it proves to be one launch, whose
arrays are just the arguments and the results, later calls repeat it with their own addresses.
This relies on front ends never changing an array in place after a launch has written it.
"""

import operator
import os
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import torch

from .._call import tape
from .._call.arrays import HOST, describe, span
from . import pytorch, torch_modes

_REMEMBERED = 1024  # kinds of call
_CONSTANT_TYPES = frozenset({type(None), bool, int, str})

# Makes what a call returns from its tensors: the arguments, and then the new ones.
_Rebuild = Callable[[list[Any]], Any]


class _Replay:
    """Indices count through a call's tensors: the arguments, and then the new ones."""

    def __init__(
        self,
        launch: tape.Launch,
        owners: dict[int, int],
        new: Sequence[Any],
        written: Sequence[int],
        rebuild: _Rebuild,
    ) -> None:
        """`owners` gives the tensor for each position of an array in the launch."""
        self._run, self._rebuild, self._written = launch.run, rebuild, written
        self._owners = list(owners.items())
        self._template = [None if at in owners else value for at, value in enumerate(launch.passed)]
        self._new = [(tuple(x.shape), x.stride(), x.dtype) for x in new]
        arrays = {owner: describe(launch.passed[at]) for at, owner in owners.items()}
        forms = {owner: array.form for owner, array in arrays.items() if array}
        self._device = forms[0].device
        self._place = torch.device("cpu" if self._device == HOST else self._device)
        self._apart = [
            (i, j, -span(forms[i])[1], span(forms[j])[1])
            for i in written
            for j in range(len(forms) - len(new))
            if i != j
        ]

    def may_write(self, tensors: list[Any], addresses: list[int]) -> bool:
        """False if the general way must look closer."""
        for i, j, least, most in self._apart:
            if least < addresses[i] - addresses[j] < most:
                return False
        is_frozen = any(tensors[i].is_inference() for i in self._written)
        return not is_frozen or bool(torch.is_inference_mode_enabled())

    def __call__(self, tensors: list[Any], addresses: list[int]) -> Any:
        place, device = self._place, self._device
        for shape, strides, dtype in self._new:
            tensors.append(made := torch.empty_strided(shape, strides, dtype=dtype, device=place))
            addresses.append(made.data_ptr())
        passed = self._template.copy()
        for at, owner in self._owners:
            passed[at] = addresses[owner]
        if device == HOST:
            self._run(passed)
        else:
            pytorch.launch_on(device, self._run, passed)
        if self._written:
            torch.autograd.graph.increment_version([tensors[i] for i in self._written])
        return self._rebuild(tensors)


def _rebuilder(result: Any, tensors: list[Any]) -> _Rebuild:
    """Appends the result's new tensors to `tensors`."""
    if isinstance(result, torch.Tensor):
        if not any(result is tensor for tensor in tensors):
            tensors.append(result)
        return operator.itemgetter([result is tensor for tensor in tensors].index(True))
    if isinstance(result, dict):
        named = {key: _rebuilder(item, tensors) for key, item in result.items()}
        return lambda made: {key: part(made) for key, part in named.items()}
    if not isinstance(result, tuple | list):
        return lambda made: result
    make: Any = getattr(result, "_make", type(result))
    parts = [_rebuilder(item, tensors) for item in result]
    return lambda made: make([part(made) for part in parts])


def _is_view_of(value: Any, tensor: Any) -> bool:
    _, address, form = describe(value) or (None, None, None)
    if form is None or address != tensor.data_ptr() or form.shape != tensor.shape:
        return False
    steps = zip(form.shape, form.strides, tensor.stride(), strict=True)
    return form.dtype == pytorch.NUMPY_DTYPES[tensor.dtype] and all(
        extent == 1 or found == step * tensor.itemsize for extent, found, step in steps
    )


def _learn(
    launches: Sequence[tape.Launch], arguments: list[Any], written: Sequence[int], result: Any
) -> _Replay | None:
    tensors = arguments.copy()
    rebuild = _rebuilder(result, tensors)
    if len(launches) != 1:
        return None
    owners = {}
    for at, value in enumerate(launches[0].passed):
        if describe(value):
            found = [index for index, tensor in enumerate(tensors) if _is_view_of(value, tensor)]
            if len(found) != 1:
                return None
            owners[at] = found[0]
    if len(set(owners.values())) < len(tensors):
        return None
    return _Replay(launches[0], owners, tensors[len(arguments) :], written, rebuild)


_replays: dict[tuple[Any, ...], _Replay | None] = {}  # None for calls that cannot be repeated


def call(
    identity: Hashable,
    values: Sequence[Any],
    general: Callable[[], Any],
    written: Collection[int] = (),
) -> Any:
    """`general()`, a function of `identity` and `values` alone. It writes to those `written`."""
    if torch.compiler.is_compiling() or torch_modes.is_observed():
        return general()
    key: list[Any] = [identity, os.environ.get("SOLDX_BACKEND")]
    tensors, addresses = [], []
    for value in values:
        if (kind := type(value)) in _CONSTANT_TYPES:
            key += kind, value
        elif kind is float:
            key += kind, value.hex()  # which tells -0 from 0, and equals itself for NaN
        elif address := pytorch.plain_address(value):
            key += value.shape, value.stride(), value.dtype, value.device, address % 16
            tensors.append(value)
            addresses.append(address)
        else:
            return general()
    replay = _replays.get(whole := tuple(key))
    if replay and (not written or replay.may_write(tensors, addresses)):
        return replay(tensors, addresses)
    # With one tensor given twice, the launch would not show which argument goes where.
    if whole in _replays or not tensors or len(set(addresses)) < len(addresses):
        return general()
    launches: list[tape.Launch] = []
    token = tape.current.set(launches)
    try:
        result = general()
    finally:
        tape.current.reset(token)
    if len(_replays) >= _REMEMBERED:
        _replays.clear()
    targets = [i for i, tensor in enumerate(tensors) if any(tensor is values[at] for at in written)]
    _replays[whole] = _learn(launches, tensors, targets, result)
    return result
