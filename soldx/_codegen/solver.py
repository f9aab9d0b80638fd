"""The text of `source()`: a struct with a descriptor's traits and its `execute`."""

import itertools
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from .._plan.embedding import Embedding
from .._plan.model import Plan
from .._plan.staging import ALIGNMENT
from .._spec import Argument, Spec
from .headers import Headers, read
from .render import cpp, element_type, real_type, render, value_type

_PUBLIC = ("public/types.cuh", "public/io.cuh", "public/shared_memory.cuh")
_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t
    class compl const const_cast constexpr continue decltype default delete do double dynamic_cast
    else enum explicit export extern false float for friend goto if inline int long mutable
    namespace new noexcept not not_eq nullptr operator or or_eq private protected public register
    reinterpret_cast return short signed sizeof static static_assert static_cast struct switch
    template this thread_local throw true try typedef typeid typename union unsigned using virtual
    void volatile wchar_t while xor xor_eq soldx dim3 threadIdx blockIdx blockDim gridDim
"""


def check_identifier(name: object, role: str) -> None:
    """Names reach generated text, so nothing but an identifier may pass."""
    if not isinstance(name, str):
        raise TypeError(f"{role} must be a string, not {type(name).__name__}")
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or name in _KEYWORDS.split():
        raise ValueError(f"{role} must be a C++ identifier that is not reserved, but got {name!r}")


@dataclass
class _Signature:
    """One overload of `execute`."""

    type_names: list[str] = field(default_factory=list)
    parameters: list[str] = field(default_factory=list)
    forwarded: list[str] = field(default_factory=list)  # to the overload that takes everything


def _signature(spec: Spec, with_ld: Collection[str]) -> _Signature:
    signature = _Signature()
    for argument in spec.arguments:
        stored = element_type(spec, argument).replace("Value", real_type(spec))
        if argument.dtype.kind == "c":
            signature.type_names.append(stored := f"_{argument.name}_pair")
        signature.parameters.append(
            f"{'' if argument.is_written else 'const '}{stored}* {argument.name}"
        )
        signature.forwarded.append(argument.name)
        if slot := spec.slot_of(argument):
            given = slot.letter in with_ld
            signature.parameters += [f"[[maybe_unused]] int run_time_ld{slot.letter}"] * given
            signature.forwarded.append(f"{'run_time_' * given}ld{slot.letter}")
    return signature


def _view(spec: Spec, plan: Plan, argument: Argument, name: str, detail: str) -> str:
    if plan.is_cluster and argument is spec.arguments[0]:
        return f"_Schedule::distributed<{name}, _Value>({argument.name})"
    slot = spec.slot_of(argument)
    ld = f"run_time_ld{slot.letter}" if slot else argument.rows
    element = element_type(spec, argument).replace("Value", "_Value")
    return (
        f"{detail}matrix_at<{element}, {cpp(bool(slot and slot.by_rows))}>"
        f"({argument.name}, {argument.rows}, {argument.cols}, {ld}, problem)"
    )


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
    return " + ".join(terms)


def solver_source(embedding: Embedding, plan: Plan, name: str, description: str) -> str:
    check_identifier(name, "the struct's name")
    spec = embedding.spec
    headers = Headers(spec.routine.header, plan.schedule.header)
    detail = f"{headers.namespace}::"
    letters = [slot.letter for slot in spec.slots if slot.argument]
    fewer = (
        some for count in range(len(letters)) for some in itertools.combinations(letters, count)
    )
    text = render(
        "solver.cuh.jinja",
        spec,
        plan,
        headers,
        name=name,
        description=description,
        traits=embedding,
        real=real_type(spec),
        value=value_type(spec, detail),
        schedule=plan.schedule.tag.format(detail=detail),
        execute=_signature(spec, letters),
        overloads=[_signature(spec, some) for some in fewer],
        views=[_view(spec, plan, argument, name, detail) for argument in spec.arguments],
        shared_memory_formula=_shared_memory_formula(spec, plan),
    )
    return "\n".join([*map(read, _PUBLIC), headers.text, text])
