"""Reads templates/ and inlines its C++ headers, so that emitted text includes nothing."""

import functools
import hashlib
import re
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# Inside the package in a wheel, and beside it in a checkout.
IS_CHECKOUT = not (_PACKAGE / "templates").is_dir()
TEMPLATES = (_PACKAGE.parent if IS_CHECKOUT else _PACKAGE) / "templates"

_INCLUDE = re.compile(r'^#include "(.+)"\n', re.MULTILINE)


@functools.cache
def read(name: str) -> str:
    return (TEMPLATES / name).read_text(encoding="utf-8")


@functools.cache
def _closure(names: tuple[str, ...]) -> tuple[str, ...]:
    """`names` and all that they include, each after what it needs."""
    ordered: list[str] = []
    for name in names:
        ordered += [*_closure(tuple(_INCLUDE.findall(read(name)))), name]
    return tuple(dict.fromkeys(ordered))


class Headers:
    """The text of some private headers, in a namespace named by a hash of that text.

    Different sets of headers, from one release or from two, so never clash in a build, and a set
    that appears twice is guarded. The innermost namespace is not inline: if it were,
    argument-dependent lookup would find the functions of every other set too.
    """

    def __init__(self, *names: str) -> None:
        bodies = "\n".join(
            f"// ---- {name}\n{_INCLUDE.sub('', read(name)).replace('#pragma once' + chr(10), '')}"
            for name in _closure(names)
        )
        digest = hashlib.sha256(bodies.encode()).hexdigest()[:12]
        self.namespace = f"::soldx::detail::v{digest}::impl"
        self.text = (
            f"#ifndef SOLDX_DETAIL_{digest}\n#define SOLDX_DETAIL_{digest}\n"
            f"namespace soldx::detail {{\ninline namespace v{digest} {{\nnamespace impl {{\n\n"
            f"{bodies}\n}}\n}}\n}}  // namespace soldx::detail\n#endif\n"
        )
