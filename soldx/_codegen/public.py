"""What stands round the struct of any solver in a user's build."""

import functools
import re
from collections.abc import Iterable

from .._architectures import ARCHITECTURES
from .._system.templates import read

_ON_ANY_COMPILER = ("public/traits.cuh", "public/shared_memory.cuh")
_ON_DEVICE = ("public/io.cuh", "public/cluster.cuh")


def framed(types: Iterable[str], device_code: Iterable[str], struct: str) -> str:
    """A whole text, with the public helpers. A plain host compiler skips the device code."""
    return "\n".join(
        [
            read("public/host_begin.cuh"),
            *dict.fromkeys([read("public/types.cuh"), *types]),
            *map(read, _ON_ANY_COMPILER),
            "#ifdef SOLDX_DEVICE_CODE",
            *map(read, _ON_DEVICE),
            *device_code,
            "#endif\n",
            struct,
            read("public/host_end.cuh"),
        ]
    )


@functools.cache
def enumerated_functions() -> list[str]:
    """The routines that `soldx::function` names."""
    body = read("public/traits.cuh").partition("enum class function {")[2].partition("}")[0]
    return re.findall(r"\w+", body)


def fit_test(shared_bytes: int) -> str:
    """C++ for whether a block of `architecture` can have so much shared memory."""
    codes = [code for code, each in ARCHITECTURES.items() if shared_bytes <= each.shared_bytes]
    if len(codes) == len(ARCHITECTURES):
        return "true"
    return " || ".join(f"architecture == {code}" for code in codes)
