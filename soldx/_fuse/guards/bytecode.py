"""Finds what a piece of Python may read from outside itself, without running it."""

import dis
import functools
import re
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

_GLOBAL_LOADS = "LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"
_CELL_LOADS = "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"
_ATTRIBUTE_LOADS = "LOAD_ATTR", "LOAD_METHOD"
_CONSTANT_LOADS = "LOAD_CONST", "LOAD_SMALL_INT"


class Item(NamedTuple):
    """A constant subscript."""

    key: Any


class Path(NamedTuple):
    """Such as `settings["model"].scale`: a variable, and the attributes and items taken of it."""

    variable: str
    is_global: bool
    steps: tuple[str | Item, ...]


class Reads(NamedTuple):
    paths: list[Path]
    imports: list[str]  # with leading dots if they are relative
    attributes: set[str]  # all that it may take of any object, by name or through a string
    matches_classes: bool  # a pattern may take attributes by position


def _steps(code: Sequence[dis.Instruction], at: int) -> Iterator[str | Item]:
    while at + 1 < len(code):
        this, following = code[at], code[at + 1]
        is_subscript = following.opname == "BINARY_SUBSCR" or following.argrepr == "[]"
        if this.opname in _ATTRIBUTE_LOADS:
            yield this.argval
            at += 1
        elif this.opname in _CONSTANT_LOADS and is_subscript:
            yield Item(this.argval)
            at += 2
        else:
            return


def _words(constant: Any) -> list[str]:
    if isinstance(constant, tuple | frozenset):
        return [word for part in constant for word in _words(part)]
    return re.findall(r"\w+", constant) if isinstance(constant, str) else []


@functools.lru_cache(1024)
def reads_of(code: CodeType) -> Reads:
    """With those of the functions defined in it. Of local variables, only the first parameter."""
    body = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    outside = {*code.co_freevars, *code.co_varnames[: min(1, code.co_argcount)]}
    paths, imports, attributes, matches_classes = [], [], set[str](), False
    for at, each in enumerate(body):
        name, value = each.opname, each.argval
        if name in _GLOBAL_LOADS:
            paths.append(Path(value, True, tuple(_steps(body, at + 1))))
        elif name in _CELL_LOADS or "LOAD_FAST" in name:
            *earlier, last = value if isinstance(value, tuple) else (value,)
            paths += [Path(variable, False, ()) for variable in earlier]
            paths.append(Path(last, False, tuple(_steps(body, at + 1))))
        elif name in (*_ATTRIBUTE_LOADS, "LOAD_SUPER_ATTR", "IMPORT_FROM"):
            attributes.add(value)
        elif name == "IMPORT_NAME":
            imports.append("." * body[at - 2].argval + value)
        elif name == "LOAD_CONST" and isinstance(value, CodeType):
            inner = reads_of(value)
            paths += [p for p in inner.paths if p.is_global or p.variable in value.co_freevars]
            imports += inner.imports
            attributes |= inner.attributes
            matches_classes |= inner.matches_classes
        elif name == "LOAD_CONST":
            attributes.update(_words(value))
        matches_classes |= name == "MATCH_CLASS"
    paths = [path for path in paths if path.is_global or path.variable in outside]
    return Reads(paths, imports, attributes, matches_classes)
