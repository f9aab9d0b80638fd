"""The text of `source()`: a struct with a descriptor's traits and its `execute`."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from .._plan.candidates import bytes_needed
from .._plan.embedding import Embedding
from .._plan.model import Plan
from .._plan.staging import ALIGNMENT
from .._spec import Argument, Spec
from .extents import own_part
from .headers import Headers
from .names import check_identifier, check_struct_name
from .public import enumerated_functions, fit_test, framed
from .render import (
    cpp,
    element_type,
    empty_view,
    public_types,
    real_type,
    render,
    value_parameters,
    value_type,
    work_argument,
)


@dataclass(frozen=True)
class _Signature:
    """One overload of `execute`."""

    type_names: list[str]
    parameters: list[str]
    forwarded: list[str]  # to the overload that takes everything


def _optional_stride(spec: Spec, argument: Argument) -> tuple[str, str] | None:
    """The parameter that may follow an argument in `execute`, and its default."""
    if slot := spec.slot_of(argument):
        return f"run_time_ld{slot.letter}", f"ld{slot.letter}"
    return (f"inc{argument.name}", "1") if argument.operand.has_increment else None


def _signature(
    spec: Spec, with_stride: Collection[Argument], short: bool, detail: str
) -> _Signature:
    """The short list has nothing for the operands that the options leave out."""
    type_names = []

    def pointer(name: str, element: str, is_written: bool) -> tuple[str, str]:
        stored = "int" if element == "int" else real_type(spec)
        if spec.dtype_of(element).kind == "c":
            type_names.append(stored := f"_{name}_pair")
        return f"{'' if is_written else 'const '}{stored}* {name}", name

    operands = []  # for each, pairs of a parameter, if it has one, and what is forwarded
    for argument in spec.every_argument:
        if argument.use:
            operands.append([pointer(argument.name, argument.operand.element, argument.is_written)])
        else:
            unused = f"[[maybe_unused]] const void* {argument.name}"
            operands.append([("" if short else unused, "nullptr")])
        if stride := _optional_stride(spec, argument):
            name, default = stride
            given = argument in with_stride
            operands[-1].append((f"[[maybe_unused]] int {name}", name) if given else ("", default))
    declared = zip(
        value_parameters(spec, f"{detail}GivenComplex"), spec.routine.values, strict=True
    )
    values = [[(parameter, value.name)] for parameter, value in declared]
    work = [pointer("work", "data", is_written=True)] if spec.routine.workspace else []
    letters = ("m" if spec.routine.is_square else "mn") * spec.has_runtime_size
    pairs = [(f"int run_time_{letter}", f"run_time_{letter}") for letter in letters]
    pairs += itertools.chain(*spec.routine.in_call_order(operands, values, [work], public=True))
    return _Signature(type_names, [p for p, _ in pairs if p], [name for _, name in pairs])


def _signatures(spec: Spec, detail: str) -> Iterator[_Signature]:
    """Every overload, and last the one that takes everything."""
    optional = [argument for argument in spec.every_argument if callable(argument.operand.use)]
    has_short_list = bool(optional) and not any(argument.use for argument in optional)
    for short in [True] * has_short_list + [False]:
        listed = spec.arguments if short else spec.every_argument
        strided = [argument for argument in listed if _optional_stride(spec, argument)]
        for count in range(len(strided) + 1):
            for some in itertools.combinations(strided, count):
                yield _signature(spec, some, short, detail)


def _view(spec: Spec, plan: Plan, argument: Argument, detail: str) -> str:
    if plan.is_cluster and argument is spec.arguments[0]:
        return f"_Schedule::distributed<_Self, _Value>({argument.name})"
    slot = spec.slot_of(argument)
    element = element_type(spec, argument, detail).replace("Value", "_Value")
    if not argument.use:
        return empty_view(element, detail)
    rows = argument.operand.length.formula if argument.operand.length else argument.rows
    if argument.operand.has_increment:
        return f"{detail}vector_at<{element}>({argument.name}, {rows}, inc{argument.name}, problem)"
    ld = f"run_time_ld{slot.letter}" if slot else rows
    return (
        f"{detail}matrix_at<{element}, {cpp(bool(slot and slot.by_rows))}>"
        f"({argument.name}, {rows}, {argument.cols}, {ld}, problem)"
        f"{own_part(spec, argument, detail) if spec.has_runtime_size else ''}"
    )


def _entry_arguments(spec: Spec, plan: Plan, detail: str) -> list[str]:
    views = [_view(spec, plan, argument, detail) for argument in spec.every_argument]
    values, elements = [value.name for value in spec.routine.values], plan.scratch.elements
    whole = f"{detail}matrix_at<_Value, false>(work, {elements}, 1, {elements}, problem)"
    work = work_argument(spec, plan.schedule, whole, detail)
    return spec.routine.in_call_order(views, values, work, public=False)


def _shared_memory_formula(spec: Spec, plan: Plan) -> str:
    if plan.is_cluster:
        return "shared_memory_size"
    terms = []
    for argument, stage in zip(spec.arguments, plan.stages, strict=False):
        if slot := spec.slot_of(argument):
            per_ld = slot.lines * plan.problems * argument.dtype.itemsize
            padded = f"run_time_ld{slot.letter} * {per_ld}u + {ALIGNMENT - 1}"
            terms.append(f"({padded}) / {ALIGNMENT} * {ALIGNMENT}")
        else:
            terms.append(str(stage.bytes))
    if plan.scratch.shared_bytes:
        terms.append(str(plan.scratch.shared_bytes))
    return " + ".join(terms)


def solver_source(embedding: Embedding, plan: Plan, name: str, description: str) -> str:
    check_identifier(name, "the struct's name")
    spec = embedding.spec
    increments = ["core/increment.cuh" for a in spec.arguments if a.operand.has_increment]
    given = ["core/given.cuh" for v in spec.routine.values if spec.dtype_of(v.element).kind == "c"]
    headers = Headers(*increments, *given, spec.routine.header, plan.schedule.header)
    detail = f"{headers.namespace}::"
    *overloads, execute = _signatures(spec, detail)
    text = render(
        "solver.cuh.jinja",
        spec,
        plan,
        headers,
        name=name,
        description=description,
        traits=embedding,
        function=spec.routine.name if spec.routine.name in enumerated_functions() else "other",
        fit_test=fit_test(0 if spec.execution == "thread" else bytes_needed(plan)),
        real=real_type(spec),
        value=value_type(spec, detail),
        schedule=plan.schedule.tag.format(detail=detail),
        execute=execute,
        overloads=overloads,
        views=_entry_arguments(spec, plan, detail),
        shared_memory_formula=_shared_memory_formula(spec, plan),
    )
    check_struct_name(name, text)
    return framed(public_types(spec), [headers.text], text)
