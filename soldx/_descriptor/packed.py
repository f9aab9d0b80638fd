"""A routine's launches on packed arrays, found with no arrays and no GPU."""

from .._arrays.forms import HOST, Form
from .._arrays.layout import element_strides
from .._call.prepared import Prepared
from .._plan.launches import Launches, Target
from .._spec import Argument
from .operation import RoutineCall


def packed_form(argument: Argument, count: int, by_rows: bool) -> Form:
    shape, dtype = (count, *argument.shape), argument.dtype
    steps = element_strides(shape, argument.is_matrix and not by_rows)
    return Form(shape, tuple(dtype.itemsize * step for step in steps), dtype, HOST, 0)


def packed_call(call: RoutineCall, by_rows: tuple[bool, ...], count: int) -> Prepared:
    """`by_rows` says how each argument lies."""
    pairs = zip(call.spec.arguments, by_rows, strict=True)
    forms = (packed_form(argument, count, order) for argument, order in pairs if argument.is_read)
    return Prepared(call, "emulate", [*forms, *[float] * len(call.spec.routine.values)])


def overwriting(prepared: Prepared) -> int:
    """The `in_place` of a call that overwrites all it can."""
    return sum(1 << position for position, _ in prepared.replacing)


def packed_launches(
    call: RoutineCall, by_rows: tuple[bool, ...], count: int, target: Target
) -> Launches:
    """In place, with the other results given too."""
    pairs = zip(call.spec.arguments, by_rows, strict=True)
    results = [packed_form(a, count, order) for a, order in pairs if a.is_written]
    prepared = packed_call(call, by_rows, count)
    return prepared.launches(target, results, overwriting(prepared))
