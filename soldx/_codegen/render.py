"""What the two kinds of generated text have in common."""

import functools
from typing import TYPE_CHECKING, Any

from .._plan.model import Plan
from .._spec import Argument, Spec
from .headers import TEMPLATES, Headers

if TYPE_CHECKING:
    import jinja2

# Each option that is a C++ constant, with its enumeration in public/types.cuh.
_OPTIONS = {name: name for name in ("fill_mode", "side", "diag", "transpose")}


def cpp(value: bool) -> str:
    return "true" if value else "false"


def real_type(spec: Spec) -> str:
    return "float" if spec.precision == "f32" else "double"


def value_type(spec: Spec, detail: str) -> str:
    return f"{detail}Complex<{real_type(spec)}>" if spec.is_complex else real_type(spec)


def element_type(spec: Spec, argument: Argument) -> str:
    """In a scope that defines Value."""
    return {"data": "Value", "real": real_type(spec), "int": "int"}[argument.operand.element]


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
    return (
        _environment()
        .get_template(template)
        .render(spec=spec, plan=plan, detail=headers.namespace, options=_OPTIONS.items(), **values)
    )
