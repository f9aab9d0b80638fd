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


def packed_launches(
    call: RoutineCall, by_rows: tuple[bool, ...], count: int, target: Target, in_place: bool = True
) -> Launches:
    """`by_rows` says how each argument lies, but new results lie as a call would make them."""
    pairs = zip(call.spec.arguments, by_rows, strict=True)
    forms = {argument: packed_form(argument, count, order) for argument, order in pairs}
    numbers = [float] * len(call.spec.routine.values)
    prepared = Prepared(call, "emulate", [*(forms[argument] for argument in call.read), *numbers])
    if not in_place:
        return prepared.launches(target)
    results = [form for argument, form in forms.items() if argument.is_written]
    return prepared.launches(target, results, sum(1 << at for at, _ in prepared.replacing))
