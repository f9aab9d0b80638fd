"""Writes docs/reference/ from the routines' records. Run it with `make docs`."""

from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from soldx._errors import listed
from soldx._operators import Option
from soldx._routines import FAMILIES
from soldx._routines.record import Problem, Routine

FOLDER = Path(__file__).with_name("reference")
OPERATOR_OF = {field: kind.__name__ for kind in Option.__subclasses__() for field in kind.sets}
ELEMENTS = {"data": "T", "real": "real", "int": "int32"}


def title(family: ModuleType) -> str:
    return str(family.__doc__).splitlines()[0].rstrip(".")


def code(words: object) -> str:
    return f"`{words}`"


def execute_outline(routine: Routine) -> str:
    words, letters = [], iter("abc"["abc".index(routine.first_slot) :])
    for operand in routine.operands:
        words.append(operand.name)
        if len(operand.shape(Problem(m=2, n=2, k=2))) == 2:
            words.append(f"[ld{next(letters)}]")
        elif operand.has_increment:
            words.append(f"[inc{operand.name}]")
    others = [value.name for value in routine.values] + ["work"] * bool(routine.workspace)
    end = len(words) - (words[-1] == "info")
    return ", ".join([*words[:end], *others, *words[end:]])


def describe(routine: Routine) -> Iterator[str]:
    inputs = [operand.name for operand in routine.operands if operand.use != "out"]
    inputs += [f"{value.name}=" for value in routine.values]
    results = [operand.name for operand in routine.operands if operand.use != "in"]
    returned = f"({', '.join(results)}{',' * (len(results) == 1)})"
    executions = "Thread, Block"
    if routine.cluster:
        executions += f", Cluster ({code(routine.cluster.load)}, {code(routine.cluster.store)})"
    yield from (f"## {routine.name}", "", routine.summary, "")
    yield f"- Size: {routine.sizes}"
    yield f"- Type: {listed(routine.types)}"
    for field, values in routine.options.items():
        yield f"- {OPERATOR_OF[field]}: {listed(map(code, values))}"
    yield f"- Execution: {executions}"
    yield f"- Batched call: `{routine.name}({', '.join(inputs)})` returns `{returned}`"
    yield f"- C++: `execute({execute_outline(routine)})`"
    yield from ("", "| Argument | Use | Type | Meaning |", "|---|---|---|---|")
    arguments = [(o.name, o.use, o.element, o.doc) for o in routine.operands]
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
