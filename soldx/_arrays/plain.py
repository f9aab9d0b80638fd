"""Refuses what would lose part of its meaning if it were taken for a plain array."""

from typing import Any

import numpy as np

_NUMBERS = frozenset((bool, int, float, complex))


def check_unmasked(name: str, value: Any) -> None:
    """Astropy's masked arrays are no subclass of NumPy's, so this goes by the attribute."""
    if isinstance(value, np.ndarray) and hasattr(type(value), "mask"):
        raise TypeError(
            f"{name} is masked, and soldx would ignore its mask. Pass its .filled(np.nan), "
            "or its .data if nothing is masked."
        )


def check_not_a_record(name: str, value: Any) -> None:
    """A named tuple of arrays is a result and no batch. One of numbers is a vector."""
    if isinstance(value, tuple) and type(value) is not tuple:
        fields = getattr(value, "_fields", None) or getattr(value, "__match_args__", None)
        if fields and any(getattr(item, "ndim", 0) for item in value):
            raise TypeError(
                f"{name} is a named tuple of arrays ({', '.join(fields)}), but one array is meant. "
                f"Pass a field, such as .{fields[0]}, or list() of it if they are a batch."
            )


def check(name: str, value: Any) -> None:
    """Looks through nested lists and tuples too."""
    if not isinstance(value, list | tuple):
        check_unmasked(name, value)
        return
    check_not_a_record(name, value)
    if not _NUMBERS.issuperset(map(type, value)):
        for item in value:
            check(name, item)


def as_numpy(name: str, value: Any) -> Any:
    """`np.asarray`, where that loses nothing."""
    check(name, value)
    array = np.asanyarray(value)  # a netCDF variable, for one, gives a masked array
    check_unmasked(name, array)
    return np.asarray(array)
