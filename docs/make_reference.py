"""Writes what follows from the routines' records. Run it with `make docs`.

That is docs/reference/, the tables of docs/migrating.md, and the names that editors complete.
"""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from soldx._errors import listed
from soldx._options import OPTIONS
from soldx._routines import FAMILIES, ROUTINES, title
from soldx._routines.record import Operand, Problem, Routine, settled

FOLDER = Path(__file__).with_name("reference")
MIGRATING = FOLDER.with_name("migrating.md")
FUNCTION_NAMES = FOLDER.parent.parent / "soldx/_function_names.py"
ELEMENTS = {"data": "T", "real": "real", "complex": "complex", "int": "int32"}

CUSOLVERDX = """
    potrf potrs posv getrf_no_pivot getrf_partial_pivot getrs_no_pivot getrs_partial_pivot
    gesv_no_pivot gesv_partial_pivot gtsv_no_pivot modified_lu trsm
    geqrf gelqf ungqr unglq unmqr unmlq gels
    htev heev hegst hegv bdsvd gesvd
"""
# The real name, where it differs, and then the complex one. Ours is the last, or follows `=`.
ROCSOLVER_AUXILIARIES = """
    lacgv laswp lauum larfg larft larf larfb lasr labrd bdsqr bdsvdx latrd
    sterf stebz steqr stedc stein lasyf
    org2r/ung2r orgqr/ungqr orgl2/ungl2 orglq/unglq org2l/ung2l orgql/ungql orgbr/ungbr orgtr/ungtr
    orm2r/unm2r ormqr/unmqr orml2/unml2 ormlq/unmlq orm2l/unm2l ormql/unmql ormbr/unmbr ormtr/unmtr
"""
ROCSOLVER_LAPACK = """
    potrf potrs posv potri getrf=getrf_partial_pivot getrf_npvt=getrf_no_pivot
    getrs=getrs_partial_pivot gesv=gesv_partial_pivot getri trtri sytrf geqrf gelqf geqlf gels
    gebrd sytrd/hetrd sygst/hegst syev/heev sygv/hegv gesvd
"""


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
    for kind in dict.fromkeys(OPTIONS[field].operator.__name__ for field in routine.options):
        fields = [field for field in routine.options if OPTIONS[field].operator.__name__ == kind]
        if values := routine.options[fields[0]]:
            sides = f", for each {'side' if kind == 'Job' else 'factor'}" * (len(fields) > 1)
            default = routine.defaults.get(fields[0])
            unusual = f"; by default {code(default)}" if default else ""
            yield f"- {kind}: {listed(map(code, values))}{sides}{unusual}"
        else:
            yield f"- {kind}: the counts {listed(map(code, fields), 'and')}"


def batched_outline(routine: Routine) -> tuple[str, str]:
    """Its arguments and its result."""
    inputs = [o.name for o in routine.operands if o.use in ("in", "io")]
    inputs += [
        f"[{o.name}]" for o in routine.operands if callable(o.use) and "io" in uses(routine, o)
    ]
    inputs += [f"{value.name}=" for value in routine.values]
    results = [operand.name for operand in routine.operands if operand.use != "in"]
    return f"({', '.join(inputs)})", f"({', '.join(results)}{',' * (len(results) == 1)})"


def describe(routine: Routine) -> Iterator[str]:
    inputs, returned = batched_outline(routine)
    executions = "Thread, Block"
    if routine.cluster:
        executions += f", Cluster ({code(routine.cluster.load)}, {code(routine.cluster.store)})"
    yield from (f"## {routine.name}", "", routine.summary, "")
    yield f"- Size: {routine.sizes}"
    yield f"- Type: {listed(routine.types)}"
    yield from option_lines(routine)
    yield f"- Execution: {executions}"
    yield f"- Batched call: `{routine.name}{inputs}` returns `{returned}`"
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


def table(heads: list[str], rows: Iterator[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def cusolverdx_rows() -> Iterator[list[str]]:
    for name in CUSOLVERDX.split():
        routine = ROUTINES[name]
        yield [code(f"function::{name}"), linked(routine), code(execute_outline(routine))]


def rocsolver_rows(names: str) -> Iterator[list[str]]:
    for entry in names.split():
        theirs, _, ours = entry.partition("=")
        routine = ROUTINES[ours or theirs.split("/")[-1]]
        options = (
            OPTIONS[field].operator.__name__
            for field, values in routine.options.items()
            if len(values) != 1
        )
        yield [
            ", ".join(map(code, theirs.split("/"))),
            linked(routine),
            routine.sizes,
            ", ".join(dict.fromkeys(options)),
            " gives ".join(map(code, batched_outline(routine))),
        ]


def linked(routine: Routine) -> str:
    page = next(name for name, family in FAMILIES.items() if routine in family.ROUTINES)
    return f"[{code(routine.name)}](reference/{page}.md#{routine.name})"


def migrating() -> str:
    """The page, with new tables between its markers."""
    heads = ["rocSOLVER", "Function", "Size", "Options", "Batched call"]
    tables = {
        "cusolverdx": table(["cuSolverDx", "Function", "`execute` takes"], cusolverdx_rows()),
        "auxiliaries": table(heads, rocsolver_rows(ROCSOLVER_AUXILIARIES)),
        "lapack": table(heads, rocsolver_rows(ROCSOLVER_LAPACK)),
    }
    return re.sub(
        r"(<!-- generated: (\w+) -->).*?(<!-- end -->)",
        lambda found: f"{found[1]}\n\n{tables[found[2]]}\n\n{found[3]}",
        MIGRATING.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )


def function_names() -> str:
    names = "".join(f'    "{name}",\n' for name in sorted(ROUTINES))
    return (
        '"""The routines, for editors to complete. `make docs` writes this file."""\n\n'
        f"from typing import Literal\n\nFunctionName = Literal[\n{names}]\n"
    )


def files() -> dict[Path, str]:
    reference = {FOLDER / name: text for name, text in pages().items()}
    return reference | {MIGRATING: migrating(), FUNCTION_NAMES: function_names()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
