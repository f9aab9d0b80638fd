"""Respells operators that are pasted from C++, as `parse` reads them."""

import re

_RESPELLINGS = [
    (r"(\b\w+)?::", ""),  # namespaces and enumerations
    (r"\busing\s+(?=\w+\s*=)|\bdecltype\s*(?=\()", ""),
    (r"\b(\d+)[uUlL]{1,3}\b", r"\1"),
    (r"\{\s*\}", "()"),
    (r"\bPrecision\s*<\s*(\w+)(\s*,\s*\1){1,2}\s*>", r"Precision<\1>"),  # one for each operand
    (r"<([^<>()]*)>(\s*)\(\s*\)", r"(\1)\2"),
]
_COMMENT = re.compile(r"#[^\r\n]*|//[^\r\n]*|/\*.*?\*/", re.DOTALL)


def without_comments(text: str) -> str:
    """Python's or C++'s. Every line keeps its number."""
    return _COMMENT.sub(lambda found: " " + re.sub(r"[^\r\n]", "", found[0]), text)


def respelt(statement: str) -> str:
    """`using S = decltype(Size<4>() + Side<side::left>());` is `S = (Size(4) + Side(left));`."""
    for pattern, replacement in _RESPELLINGS:
        statement = re.sub(pattern, replacement, statement)
    return statement
