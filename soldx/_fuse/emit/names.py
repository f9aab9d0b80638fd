"""The only ways by which a user's own words reach a kernel's text."""

import re

from ..cut.route import Stage
from ..ir.graph import Input, Node, Number
from ..ir.location import Location
from ..trace.recording import Trace

_COMMENT_WIDTH = 90


def _is_plain(name: str) -> bool:
    """Python's names may hold anything, and C++ reserves those with two underscores in a row."""
    return len(name) <= 40 and bool(re.fullmatch(r"[A-Za-z](_?[A-Za-z0-9])*", name))


def kernel_name(trace: Trace) -> str:
    return f"soldx_fused_{trace.name if _is_plain(trace.name) else 'function'}"


def input_names(stage: Stage) -> dict[Node, str]:
    """Each differs from the others and from all that the kernel's body uses, by its ending."""
    names: dict[str, Node] = {}
    given: list[Input | Number] = [*stage.arrays, *stage.numbers]
    for at, node in enumerate(given):
        own = f"{node.name}_in"
        names[own if _is_plain(node.name) and own not in names else f"in{at}"] = node
    return {node: name for name, node in names.items()}


def comment(location: Location | None) -> str:
    """The user's line, less whatever could carry a C++ comment on past its end."""
    text = re.sub(r"[^ -~]|\\|\?\?", " ", location.text) if location else ""
    return text[:_COMMENT_WIDTH].strip()
