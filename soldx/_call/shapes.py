"""Checks a call's arrays against its spec, and works out the batch and the results."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._codegen.batched import Layout
from .._errors import listed
from .._spec import Argument, Spec
from .arrays import HOST, Form, lies_by_rows, place
from .overlap import overlaps_itself

_ADDRESS_BYTES = 8


class Result(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    by_columns: bool  # how a new one lies


@dataclass(frozen=True)
class Shapes:
    batch: tuple[int, ...]
    device: int
    axes: dict[str, int]  # how many trailing axes of each argument's arrays are one problem
    results: dict[str, Result]


def _check_dtype(spec: Spec, argument: Argument, name: str, form: Form) -> None:
    if form.dtype != argument.dtype:
        way_out = ", or change Precision or Type" if argument.operand.element != "int" else ""
        raise TypeError(
            f"{spec.routine.name}: {name} must be {argument.dtype}, but it is {form.dtype}. "
            f"Nothing is cast silently: use .astype('{argument.dtype}'){way_out}."
        )


def _problem_axes(spec: Spec, argument: Argument, form: Form, leader: Form) -> int:
    shape, axes = form.shape, len(argument.shape)
    may_be_vector = argument.operand.may_be_vector and argument.cols == 1
    as_given = len(shape) >= axes and shape[len(shape) - axes :] == argument.shape
    if argument.operand.length:  # checked with the run-time values
        as_given = len(shape) >= axes
    as_vector = may_be_vector and shape[-1:] == (argument.rows,)
    if form.reach != "direct":  # exactly one batch axis
        as_given, as_vector = as_given and len(shape) == axes + 1, as_vector and len(shape) == 2
    # At order 1 both readings can fit. A vector has one axis fewer than the matrix it goes with.
    if as_vector and (not as_given or len(shape) < len(leader.shape)):
        return 1
    if as_given:
        return axes
    wanted = [argument.shape] + [(argument.rows,)] * may_be_vector
    described = listed(f"({', '.join(['...', *map(str, option)])})" for option in wanted)
    raise ValueError(
        f"{spec.routine.name}: {argument.name} must have shape {described}, but it has {shape}."
    )


def batch_axes(spec: Spec, shapes: Sequence[tuple[int, ...]]) -> list[int]:
    """How many leading axes of each input are the batch."""
    inputs = [argument for argument in spec.arguments if argument.is_read]
    forms = [Form(shape, (), spec.dtype, HOST, 0) for shape in shapes]
    return [
        len(form.shape) - _problem_axes(spec, argument, form, forms[0])
        for argument, form in zip(inputs, forms, strict=True)
    ]


def infer(spec: Spec, forms: Sequence[Form]) -> Shapes:
    """`forms` are those of the inputs."""
    inputs = dict(zip((a.name for a in spec.arguments if a.is_read), forms, strict=True))
    axes = {argument.name: len(argument.shape) for argument in spec.arguments}
    for argument in spec.arguments:
        if form := inputs.get(argument.name):
            _check_dtype(spec, argument, argument.name, form)
            axes[argument.name] = _problem_axes(spec, argument, form, forms[0])
    if len({form.device for form in forms}) > 1:
        places = listed((f"{name} is on {place(f.device)}" for name, f in inputs.items()), "and")
        raise ValueError(f"{spec.routine.name}: {places}. Move them to one place.")
    batches = {name: f.shape[: len(f.shape) - axes[name]] for name, f in inputs.items()}
    try:
        batch = np.broadcast_shapes(*batches.values())
    except ValueError:
        each = listed((f"{name} has {shape}" for name, shape in batches.items()), "and")
        raise ValueError(f"{spec.routine.name}: the batch axes do not broadcast: {each}.") from None

    matrices = {name: form for name, form in inputs.items() if axes[name] == 2}
    results = {}
    for argument in spec.arguments:
        if argument.is_written:
            count = axes[argument.name]
            model = matrices.get(argument.name) or next(iter(matrices.values()), None)
            by_columns = bool(
                count == 2
                and model
                and min(model.shape[-2:]) > 1
                and not lies_by_rows(model.shape, model.strides)
            )
            shape = (*batch, *argument.shape[:count])
            results[argument.name] = Result(shape, argument.dtype, by_columns)
    return Shapes(batch, forms[0].device, axes, results)


def check_target(spec: Spec, shapes: Shapes, argument: Argument, form: Form, name: str) -> None:
    """Refuses an array that a result cannot be written to. `name` is the caller's word for it."""
    _check_dtype(spec, argument, name, form)
    wanted = shapes.results[argument.name].shape
    check_room(f"{spec.routine.name}: {name}", form, wanted, shapes.device)


def check_room(start: str, form: Form, wanted: tuple[int, ...], device: int) -> None:
    """The same, whatever the dtype. `start` begins the message."""
    if form.shape != wanted:
        raise ValueError(
            f"{start} must have shape {wanted} to hold the result, but it has {form.shape}. "
            "A result is never broadcast."
        )
    if form.device != device:
        raise ValueError(f"{start} is on {place(form.device)}, not on {place(device)}.")
    if overlaps_itself(form):
        raise ValueError(f"{start} is broadcast or overlaps itself, so it cannot be written to.")
    if not form.writable:
        raise ValueError(f"{start} is read-only.")


def merged_batch(form: Form, axes: int, batch: tuple[int, ...]) -> list[tuple[int, int]]:
    """Extents and byte strides of as few axes as can walk the batch."""
    own = list(zip(form.shape, form.strides, strict=True))[: len(form.shape) - axes]
    steps = [0] * (len(batch) - len(own)) + [step if extent > 1 else 0 for extent, step in own]
    merged: list[tuple[int, int]] = []
    for extent, step in zip(batch, steps, strict=True):
        if merged and merged[-1][1] == extent * step:
            merged[-1] = merged[-1][0] * extent, step
        elif extent > 1:
            merged.append((extent, step))
    return merged


def lay(argument: Argument, form: Form, shapes: Shapes) -> tuple[Layout, tuple[int, ...]]:
    """An array's layout, and the words that follow its address in a StridedArray."""
    axes, itemsize = shapes.axes[argument.name], form.dtype.itemsize
    extents = argument.rows, argument.cols
    inner = (*form.strides[len(form.strides) - axes :], 0, 0)[:2]
    by_rows = lies_by_rows(extents, inner)
    packed = (argument.cols, 1) if by_rows else (1, argument.rows)
    sized = not argument.operand.length
    compact = (
        sized
        and form.reach != "records"
        and all(
            extent <= 1 or step == wanted * itemsize
            for extent, step, wanted in zip(extents, inner, packed, strict=True)
        )
    )
    merged = merged_batch(form, axes, shapes.batch)
    back_to_back = [(math.prod(shapes.batch), argument.elements * itemsize)]
    if form.reach == "direct" and compact and merged in ([], back_to_back):
        return Layout(by_rows, aligned=form.misalignment == 0), ()
    merged = merged or [(1, 0)]
    unit = itemsize if form.reach == "direct" else _ADDRESS_BYTES
    words = (
        *(step // itemsize for step in inner),
        *(extent for extent, _ in merged),
        *(step // unit for _, step in merged),
    )
    return Layout(by_rows, len(merged), False, compact, form.reach), words
