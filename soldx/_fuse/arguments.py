"""Sorts the arguments of a fused call into arrays, numbers and options, and finds the batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._call import plain
from .._call.arrays import HOST, Form, describe, place
from .._errors import listed
from .constants import supported
from .graph import Shape
from .tracing import ArrayKind, Kind, NumberKind, StaticKind

# All about an argument that a call is prepared for.
Key = Form | type | StaticKind
# From an argument's position, name and number of axes, how many are the batch. None if shared.
BatchAxes = Callable[[int, str, int], int | None]

_PYTHON_NUMBERS: tuple[Any, ...] = int, float, complex


def is_static(value: object) -> bool:
    return value is None or isinstance(value, str | bool)


def normalised(name: str, value: Any) -> Any:
    """An argument that is not a NumPy or CuPy array, as a number, an option or an array."""
    if is_static(value) or isinstance(value, np.number | np.bool_):
        return value
    for kind in _PYTHON_NUMBERS:
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, list | tuple | range | memoryview) or hasattr(value, "__array__"):
        first = describe(value[0]) if isinstance(value, list | tuple) and value else None
        if first and first.form.device != HOST:
            raise TypeError(f"{name} is a list of device arrays. Stack them into one.")
        return plain.as_numpy(name, value)
    raise TypeError(
        f"{name} must be an array, a number, a string or None, but it is a "
        f"{type(value).__module__}.{type(value).__name__}."
    )


@dataclass(frozen=True)
class Batch:
    shape: Shape
    device: int
    kinds: tuple[Kind, ...]
    axes: dict[int, int]  # how many leading axes of each array are the batch


def infer(title: str, names: Sequence[str], keys: Sequence[Key], rule: BatchAxes) -> Batch:
    kinds: list[Kind] = []
    axes, forms = {}, {}
    for at, (name, key) in enumerate(zip(names, keys, strict=True)):
        if isinstance(key, StaticKind):
            kinds.append(key)
            continue
        try:
            dtype = supported(key.dtype if isinstance(key, Form) else key)
        except TypeError as error:
            raise TypeError(f"{title}: {name}: {error}") from None
        if isinstance(key, Form):
            count = rule(at, name, len(key.shape))
            axes[at], forms[at] = count or 0, key
            kinds.append(ArrayKind(key.shape[count:], dtype, is_shared=count is None))
        else:
            kinds.append(NumberKind(dtype, is_weak=key in (int, float, complex)))
    if not forms:
        raise TypeError(f"{title} needs at least one array, which says where it runs.")
    if len(devices := {form.device for form in forms.values()}) > 1:
        places = listed((f"{names[at]} is on {place(f.device)}" for at, f in forms.items()), "and")
        raise ValueError(f"{title}: {places}. Move them to one place.")
    batches = {at: form.shape[: axes[at]] for at, form in forms.items() if axes[at]}
    try:
        shape = np.broadcast_shapes(*batches.values())
    except ValueError:
        each = listed((f"{names[at]} has {shape}" for at, shape in batches.items()), "and")
        raise ValueError(
            f"{title}: the batch axes do not broadcast: {each}. Name any argument that has no "
            "batch axes in fuse(shared=...)."
        ) from None
    return Batch(shape, devices.pop(), tuple(kinds), axes)
