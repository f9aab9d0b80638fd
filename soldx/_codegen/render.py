"""What the two kinds of generated text have in common."""

import functools
from typing import TYPE_CHECKING, Any

from .._plan.model import Plan
from .._spec import Argument, Spec
from .headers import TEMPLATES, Headers, read

if TYPE_CHECKING:
    import jinja2

# The options that are C++ constants, each of the enumeration with its name.
_COMMON_OPTIONS = ("fill_mode", "side", "diag", "transpose")
_AUXILIARY_OPTIONS = ("direct", "storev", "pivot")  # only for the routines that take them


def _auxiliary_options(spec: Spec) -> list[str]:
    return [name for name in _AUXILIARY_OPTIONS if name in spec.routine.options]


def public_types(spec: Spec) -> list[str]:
    """The texts that define the types of a problem's members."""
    names = ["public/types.cuh", *["public/auxiliary.cuh"] * bool(_auxiliary_options(spec))]
    return [read(name) for name in names]


def cpp(value: bool) -> str:
    return "true" if value else "false"


def real_type(spec: Spec) -> str:
    return "float" if spec.precision == "f32" else "double"


def value_type(spec: Spec, detail: str) -> str:
    return f"{detail}Complex<{real_type(spec)}>" if spec.is_complex else real_type(spec)


def element_type(spec: Spec, argument: Argument) -> str:
    """In a scope that defines Value."""
    return {"data": "Value", "real": real_type(spec), "int": "int"}[argument.operand.element]


def value_parameters(spec: Spec) -> list[str]:
    types = {"real": real_type(spec), "int": "int"}
    return [f"{types[value.element]} {value.name}" for value in spec.routine.values]


@functools.cache
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["cpp"] = cpp
    return environment


def render(template: str, spec: Spec, plan: Plan, headers: Headers, **values: Any) -> str:
    options = [*_COMMON_OPTIONS, *_auxiliary_options(spec)]
    return (
        _environment()
        .get_template(template)
        .render(spec=spec, plan=plan, detail=headers.namespace, options=options, **values)
    )
