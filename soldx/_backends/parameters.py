"""What a compiled kernel takes."""

import re
from typing import NamedTuple


class Parameter(NamedTuple):
    # 'p' pointer, 'i' integer, 'f' floating point or 's' struct. PTX tells less: there, 'w' is a
    # pointer or an integer, and 'b' may be anything.
    kind: str
    bytes: int


def declared_in_ptx(declaration: str) -> tuple[Parameter, ...]:
    """Given the text of an `.entry` up to its closing parenthesis."""
    parameters = []
    for kind, bits, count in re.findall(
        r"\.param (?:\.align \d+ )?\.([usfb])(\d+) [^,\[)]*(?:\[(\d+)\])?", declaration
    ):
        integer = "w" if bits == "64" else "i"
        size = int(bits) // 8 * int(count or 1)
        parameters.append(Parameter(integer if kind in "us" else kind, size))
    return tuple(parameters)
