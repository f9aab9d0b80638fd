"""What the declaration of a user's kernel promises about its arguments."""

import functools
import re

_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_POINTER_TO_CONST = re.compile(r"[\w\s:]*\bconst\b[\w\s:]*(<[^*]*>)?[\w\s]*\*[\w\s]*")


@functools.lru_cache(maxsize=256)
def writable_arguments(code: str, name: str, count: int) -> tuple[int, ...]:
    """The positions of all its `count` parameters but those plainly declared `const T*`."""
    text = _NOT_CODE.sub(" ", code)
    found = re.findall(rf"\b__global__\b[^;{{}}]*?\b{re.escape(name)}\s*\(([^()]*)", text)
    declarations = [parameters.split(",") for parameters in found]
    if not found or any(len(parameters) != count for parameters in declarations):
        return tuple(range(count))
    return tuple(
        position
        for position, spellings in enumerate(zip(*declarations, strict=True))
        if not all(map(_POINTER_TO_CONST.fullmatch, spellings))
    )
