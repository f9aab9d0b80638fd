"""Turns all that may stand for an array into one: lists, `Pointers`, numbers and plain data."""

from collections.abc import Sequence
from typing import Any

from .._arrays import plain, tables
from .._arrays.forms import HOST, Array, place
from . import kinds
from .library import Library
from .operation import NUMBER_TYPES, Operation, Parameter


def _number(value: Any) -> Array:
    """A kernel takes it in place of an address, and is compiled for its type."""
    return Array(value, value, type(value))  # type: ignore[arg-type]


def numbers(operation: Operation, values: Sequence[Any], inputs: list[Any]) -> bool:
    """Fills the gaps in `inputs` that are numbers, and says whether that was all of them."""
    for at, value in enumerate(values):
        if inputs[at] is None:
            if type(value) not in NUMBER_TYPES or not operation.parameters[at].takes_numbers:
                return False
            inputs[at] = _number(value)
    return True


def device_among(library: Library, values: Sequence[Any]) -> int:
    """The one GPU that any of the arrays are on, if there is one."""
    found = {library.device_of(kinds.sample_of(value)) for value in values} - {HOST}
    if len(found) > 1:
        places = " and ".join(map(place, sorted(found)))
        raise ValueError(f"{library.name}: the arrays are on {places}. Move them to one place.")
    return found.pop() if found else HOST


def _own(library: Library, value: Any) -> Array | None:
    """An array of NumPy, CuPy or the library."""
    if array := library.describe(value):
        return array
    return library.take(value) if kinds.of_array(value) == library.kind != kinds.NATIVE else None


def separate(library: Library, value: Any, arrays: Sequence[Any], lasting: bool = False) -> Array:
    """A batch of separate arrays. A lasting one may be used at any time and on any stream."""
    members = []
    for index, array in enumerate(arrays):
        is_lent = lasting and kinds.of_array(array) == library.kind != kinds.NATIVE
        if not (member := library.lasting(array) if is_lent else _own(library, array)):
            found = type(array).__name__
            raise TypeError(f"problem {index} is a {found}, not an array of the batch's kind")
        members.append(member)
    words, problem = tables.tabulated(members)
    if problem.device != HOST and library.is_capturing(problem.device):
        raise ValueError(
            "a CUDA graph cannot capture the building of a table of addresses. "
            "Make soldx.Pointers(arrays) before the capture, and keep it."
        )
    table = tables.AddressTable(library.uploaded(words, problem.device, lasting), members)
    return tables.batch_over(value, table, problem)


def _in_place(library: Library, name: str, value: Any, takes_tables: bool) -> Array | None:
    """None unless it can be used where it lies."""
    if array := _own(library, value):
        return array
    plain.check(f"{library.name}: {name}", value)
    if kinds.kind_of(value) not in (kinds.NATIVE, library.kind):
        raise TypeError(
            f"{library.name}: {name} must be of the inputs' kind, but it is another library's."
        )
    if kinds.is_pointers(value):
        current: Array = value._as_array(library)
        return current
    if takes_tables and isinstance(value, list | tuple) and (not value or kinds.is_array(value[0])):
        return separate(library, value, value)
    return None


def one(library: Library, parameter: Parameter, value: Any, device: int) -> Array:
    if parameter.takes_numbers and isinstance(value, tuple(NUMBER_TYPES)):
        plain_type = next(kind for kind in type(value).__mro__ if kind in NUMBER_TYPES)
        return _number(plain_type(value))
    if array := _in_place(library, parameter.name, value, parameter.takes_tables):
        if parameter.follows and array.form.device == HOST != device:
            return library.uploaded(plain.as_numpy(parameter.name, value), device)
        return array
    sample = kinds.sample_of(value)
    if kinds.is_array(sample) and (kinds.kind_of(value) or library.device_of(sample) != HOST):
        return one(library, parameter, library.stacked(value), device)
    if isinstance(value, list | tuple) and any(map(kinds.kind_of, value)):
        raise TypeError(f"{library.name}: {parameter.name} holds arrays of several libraries.")
    data = plain.as_numpy(f"{library.name}: {parameter.name}", value)
    if data.dtype.kind in "OSU":
        raise TypeError(
            f"{library.name}: {parameter.name} must be an array of NumPy, CuPy, PyTorch, JAX, "
            "Dask or DLPack, a list, or soldx.Pointers, but it is a "
            f"{type(value).__module__}.{type(value).__name__}."
        )
    copy = library.uploaded(data, device)
    # To write to it would not reach the caller.
    return Array(value, copy.address, copy.form._replace(writable=False), copy)


def inputs(
    library: Library, operation: Operation, values: Sequence[Any], device: int
) -> list[Array]:
    pairs = zip(operation.parameters, values, strict=True)
    return [one(library, parameter, value, device) for parameter, value in pairs]


def result(library: Library, name: str, value: Any) -> Array:
    if array := _in_place(library, name, value, takes_tables=True):
        return array
    raise TypeError(f"{library.name}: {name} must be an array, but it is a {type(value).__name__}.")


def is_same(a: Array, b: Array) -> bool:
    """Whether they are the very same memory, seen in the same way."""
    if "direct" in (a.form.reach, b.form.reach) or a.address == b.address:
        return (a.address, a.form) == (b.address, b.form)
    some, others = a.backing.members, b.backing.members
    return bool(some and others) and a.form == b.form and all(map(is_same, some, others))
