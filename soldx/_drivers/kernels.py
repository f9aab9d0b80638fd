"""Makes a function of templates/large into a kernel, and a call of it into a launch."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._codegen.headers import Headers
from .._plan.launches import KernelText, Launch, Number
from .._plan.skipping import EVERY_PROBLEM
from .._system.templates import read
from .matrices import cpp_type


class Kernel(NamedTuple):
    """Its parameters are those of the arguments that it is launched with, and two for `only_for`.

    Each problem has as many blocks as any other, and they are numbered together.
    """

    header: str
    function: str
    threads: int
    constants: tuple[object, ...] = ()  # the leading template arguments
    resident_blocks: int = 1  # registers are limited so that a multiprocessor holds this many

    def launch(self, blocks: int, *arguments: Any, shared_bytes: int = 0) -> Launch:
        """An argument is an int, a NumPy number, a Number, or matrices of any kind."""
        text = KernelText(
            _source(self, tuple(map(_parameter_type, arguments))), f"soldx_{self.function}"
        )
        values = tuple(getattr(x, "argument", x) for x in arguments)
        return Launch(text, (blocks, 1, 1), self.threads, shared_bytes, (*values, EVERY_PROBLEM, 1))


def only_for(launch: Launch, flags: Any, count: int) -> Launch:
    """It skips those of its `count` problems whose flag is false. `flags_at` gives `flags`."""
    return launch._replace(arguments=(*launch.arguments[:-2], flags, launch.grid[0] // count))


def _parameter_type(argument: Any) -> str:
    if isinstance(argument, np.generic | Number):
        return cpp_type(argument.dtype)
    return "Offset" if isinstance(argument, int) else str(argument.cpp)


@functools.lru_cache(256)
def _source(kernel: Kernel, types: tuple[str, ...]) -> str:
    headers = Headers("core/wanted.cuh", f"large/{kernel.header}.cuh")
    constants = (str(x).lower() if isinstance(x, bool) else str(x) for x in kernel.constants)
    parameters = ",\n".join(f"    const {kind} x{at}" for at, kind in enumerate(types))
    arguments = ", ".join(f"x{at}" for at in range(len(types)))
    return (
        f"{read('public/types.cuh')}\n{headers.text}\nusing namespace {headers.namespace};\n\n"
        f'extern "C" __global__ void __launch_bounds__({kernel.threads}, {kernel.resident_blocks}) '
        f"soldx_{kernel.function}(\n{parameters},\n"
        "    const Wanted wanted,\n    const Offset blocks_each) {\n"
        "  if (wanted.flags && !wanted.has(blockIdx.x / unsigned(blocks_each))) return;\n"
        f"  {kernel.function}<{', '.join(constants)}>({arguments});\n}}\n"
    )
