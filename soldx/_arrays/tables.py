"""A batch of separate arrays, as a table of their addresses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .forms import Array, Form, is_aligned, view_at


class AddressTable(NamedTuple):
    """The `backing` of such a batch."""

    words: Array
    members: Sequence[Array] | None  # None if only their addresses are known


def tabulated(members: Sequence[Array]) -> tuple[np.ndarray[Any, Any], Form]:
    """The words of a table, and the form of one problem."""
    if not members:
        raise ValueError("an empty list has no shape or dtype. Pass an array of no problems.")
    first = members[0].form
    for index, (_, _, form, _) in enumerate(members):
        if form.dtype != first.dtype:
            raise TypeError(f"problem {index} is {form.dtype}, but problem 0 is {first.dtype}")
        if form.shape != first.shape:
            raise ValueError(f"problem {index} is {form.shape}, but problem 0 is {first.shape}")
        if form.device != first.device:
            raise ValueError(f"problem {index} is not on the same device as problem 0")
        if not is_aligned(form):
            raise ValueError(f"problem {index} is not aligned to its element size. Copy it.")
    words = np.array([[member.address] for member in members], np.int64)
    problem = first._replace(writable=all(m.form.writable for m in members), reach="addresses")
    if all(member.form.strides == first.strides for member in members):
        return words, problem
    # A routine takes a vector for a matrix, and so reads one stride more.
    strides = np.array([(*member.form.strides, 0) for member in members]) // first.dtype.itemsize
    return np.hstack([words, strides]), problem._replace(reach="records")


def batch_over(value: Any, table: AddressTable, problem: Form) -> Array:
    """Its first axis steps through the table."""
    _, address, form, _ = table.words
    shape, strides = (form.shape[0], *problem.shape), (form.strides[0], *problem.strides)
    batch = problem._replace(shape=shape, strides=strides, misalignment=0)
    return Array(value, address, batch, table)


def problem_at(address: int, batch: Form) -> Any:
    """A view of one problem of a batch whose problems all have the same strides."""
    return view_at(address, batch._replace(shape=batch.shape[1:], strides=batch.strides[1:]))


def host_views(batch: Array) -> list[Any]:
    words, members = batch.backing
    if members is not None:
        return [view_at(member.address, member.form) for member in members]
    return [problem_at(at, batch.form) for at in view_at(words.address, words.form).tolist()]
