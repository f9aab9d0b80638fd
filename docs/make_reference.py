"""Writes docs/reference/ from the routines' records. Run it with `make docs`."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from soldx._errors import listed
from soldx._operators import Option
from soldx._routines import FAMILIES
from soldx._routines.record import Operand, Problem, Routine, settled

FOLDER = Path(__file__).with_name("reference")
OPERATOR_OF = {field: kind.__name__ for kind in Option.__subclasses__() for field in kind.sets}
ELEMENTS = {"data": "T", "real": "real", "int": "int32"}


def title(family: ModuleType) -> str:
    return str(family.__doc__).splitlines()[0].rstrip(".")


def code(words: object) -> str:
    return f"`{words}`"


def execute_outline(routine: Routine, short: bool = False) -> str:
    words, letters = [], iter("abc"["abc".index(routine.first_slot) :])
    for operand in routine.operands:
        word = operand.name
        if len(operand.shape(Problem(m=2, n=2, k=2))) == 2:
            word += f", [ld{next(letters)}]"
        elif operand.has_increment:
            word += f", [inc{operand.name}]"
        words.append("" if short and callable(operand.use) else word)
    values, work = [value.name for value in routine.values], ["work"] * bool(routine.workspace)
    return ", ".join(filter(None, routine.in_call_order(words, values, work, public=True)))


def uses(routine: Routine, operand: Operand) -> list[str]:
    """How the operand may be used, under any of the routine's options."""
    axes: dict[str, Any] = {name: values or (0, 1) for name, values in routine.options.items()}
    problems = (
        Problem(m=2, n=2, k=2, **dict(zip(axes, values, strict=True)))
        for values in itertools.product(*axes.values())
    )
    return list(dict.fromkeys(settled(operand.use, p) or "none" for p in problems))


def option_lines(routine: Routine) -> Iterator[str]:
    for kind in dict.fromkeys(OPERATOR_OF[field] for field in routine.options):
        fields = [field for field in routine.options if OPERATOR_OF[field] == kind]
        if values := routine.options[fields[0]]:
            sides = f", for each {'side' if kind == 'Job' else 'factor'}" * (len(fields) > 1)
            default = routine.defaults.get(fields[0])
            unusual = f"; by default {code(default)}" if default else ""
            yield f"- {kind}: {listed(map(code, values))}{sides}{unusual}"
        else:
            yield f"- {kind}: the counts {listed(map(code, fields), 'and')}"


def describe(routine: Routine) -> Iterator[str]:
    inputs = [o.name for o in routine.operands if o.use in ("in", "io")]
    inputs += [
        f"[{o.name}]" for o in routine.operands if callable(o.use) and "io" in uses(routine, o)
    ]
    inputs += [f"{value.name}=" for value in routine.values]
    results = [operand.name for operand in routine.operands if operand.use != "in"]
    returned = f"({', '.join(results)}{',' * (len(results) == 1)})"
    executions = "Thread, Block"
    if routine.cluster:
        executions += f", Cluster ({code(routine.cluster.load)}, {code(routine.cluster.store)})"
    yield from (f"## {routine.name}", "", routine.summary, "")
    yield f"- Size: {routine.sizes}"
    yield f"- Type: {listed(routine.types)}"
    yield from option_lines(routine)
    yield f"- Execution: {executions}"
    yield f"- Batched call: `{routine.name}({', '.join(inputs)})` returns `{returned}`"
    yield f"- C++: `execute({execute_outline(routine)})`"
    if optional := [code(operand.name) for operand in routine.operands if callable(operand.use)]:
        yield (
            f"- C++ without {listed(optional)}: `execute({execute_outline(routine, short=True)})`"
        )
    yield from ("", "| Argument | Use | Type | Meaning |", "|---|---|---|---|")
    arguments = [(o.name, listed(uses(routine, o)), o.element, o.doc) for o in routine.operands]
    arguments += [(v.name, "value", v.element, v.doc) for v in routine.values]
    for name, use, element, doc in arguments:
        meaning = doc.replace("|", r"\|")
        yield f"| `{name}` | {use} | {ELEMENTS[element]} | {meaning} |"
    yield ""


def pages() -> dict[str, str]:
    index = [
        "# Routines",
        "",
        "These pages are generated from the routines' records by `make docs`.",
        "",
        "`'` is the transpose, conjugated for complex data. T is the element type. Positions and",
        "pivots count from 1, and arguments in brackets are optional.",
        "",
        "Job or Vectors may make an operand's use 'none'. It is then no input and `None` in a",
        "result, and `execute` ignores its pointer and leading dimension.",
        "",
        "| Family | Routines |",
        "|---|---|",
    ]
    found = {}
    for name, family in FAMILIES.items():
        routines = ", ".join(code(routine.name) for routine in family.ROUTINES)
        index.append(f"| [{title(family)}]({name}.md) | {routines} |")
        sections = (line for routine in family.ROUTINES for line in describe(routine))
        found[f"{name}.md"] = "\n".join([f"# {title(family)}", "", *sections])
    return found | {"README.md": "\n".join([*index, ""])}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, text in pages().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
