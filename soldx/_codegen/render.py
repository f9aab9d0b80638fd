"""What the two kinds of generated text have in common."""

import functools
from typing import TYPE_CHECKING, Any

from .._options import OPTIONS, Row
from .._plan.model import Plan, Schedule
from .._spec import Argument, Spec
from .._system import forks
from .._system.templates import TEMPLATES, read
from .headers import Headers

if TYPE_CHECKING:
    import jinja2


def _constants(spec: Spec) -> dict[str, Row]:
    """The options that are members of a problem in C++."""
    taken = spec.routine.options
    return {field: row for field, row in OPTIONS.items() if row.in_every_struct or field in taken}


def public_types(spec: Spec) -> list[str]:
    """The texts that define the types of a problem's members."""
    headers = dict.fromkeys(row.header for row in _constants(spec).values())
    return [read(f"public/{header}.cuh") for header in headers]


def cpp(value: bool) -> str:
    return "true" if value else "false"


def real_type(spec: Spec) -> str:
    return "float" if spec.precision == "f32" else "double"


def value_type(spec: Spec, detail: str) -> str:
    return f"{detail}Complex<{real_type(spec)}>" if spec.is_complex else real_type(spec)


def element_type(spec: Spec, argument: Argument, detail: str = "") -> str:
    """In a scope that defines Value."""
    real = real_type(spec)
    types = {"data": "Value", "real": real, "complex": f"{detail}Complex<{real}>", "int": "int"}
    return types[argument.operand.element]


def empty_view(element: str, detail: str) -> str:
    """What a routine gets for an operand that the options leave out."""
    return f"{detail}matrix_at<{element}, false>(static_cast<{element}*>(nullptr), 0, 0, 0)"


def work_argument(spec: Spec, schedule: Schedule, whole: str, detail: str = "") -> list[str]:
    """If the routine takes `work`: the struct of its regions in `whole`, a view of one column."""
    workspace = schedule.workspace_for(spec)
    regions = list(zip(workspace.regions, workspace.starts(spec.dtype), strict=False))
    text = fill_in("work.jinja", regions=regions, whole=whole, detail=detail) if regions else whole
    return [text.strip()] * bool(spec.routine.workspace)


def value_parameters(spec: Spec, complex_type: str = "Complex") -> list[str]:
    """`complex_type` is the template of a complex value's type."""
    real = real_type(spec)
    data = f"{complex_type}<{real}>" if spec.is_complex else real
    types = {"data": data, "real": real, "int": "int"}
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


def fill_in(template: str, **values: Any) -> str:
    with forks.postponed():  # Jinja's import and its cache of templates hold locks
        return _environment().get_template(template).render(**values)


def problem_members(spec: Spec) -> str:
    """The body of the struct from which a routine's C++ function reads its sizes and options."""
    return fill_in("problem.jinja", spec=spec, constants=_constants(spec))


def render(template: str, spec: Spec, plan: Plan, headers: Headers, **values: Any) -> str:
    detail, constants = headers.namespace, _constants(spec)
    return fill_in(template, spec=spec, plan=plan, detail=detail, constants=constants, **values)
