"""Inlines C++ headers, so that emitted text includes nothing."""

import functools
import hashlib
import re

from .._system.templates import read

_INCLUDE = re.compile(r'^#include "(.+)"\n', re.MULTILINE)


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
