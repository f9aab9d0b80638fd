"""Makes a function of templates/large into a kernel, and a call of it into a launch."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._codegen.headers import Headers
from .._plan.launches import KernelText, Launch, Number
from .._system.templates import read
from .matrices import cpp_type


class Kernel(NamedTuple):
    """Its parameters are those of the arguments that it is launched with."""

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
        return Launch(text, (blocks, 1, 1), self.threads, shared_bytes, values)


def _parameter_type(argument: Any) -> str:
    if isinstance(argument, np.generic | Number):
        return cpp_type(argument.dtype)
    return "Offset" if isinstance(argument, int) else str(argument.cpp)


@functools.lru_cache(256)
def _source(kernel: Kernel, types: tuple[str, ...]) -> str:
    headers = Headers(f"large/{kernel.header}.cuh")
    constants = (str(x).lower() if isinstance(x, bool) else str(x) for x in kernel.constants)
    parameters = ",\n".join(f"    const {kind} x{at}" for at, kind in enumerate(types))
    arguments = ", ".join(f"x{at}" for at in range(len(types)))
    return (
        f"{read('public/types.cuh')}\n{headers.text}\nusing namespace {headers.namespace};\n\n"
        f'extern "C" __global__ void __launch_bounds__({kernel.threads}, {kernel.resident_blocks}) '
        f"soldx_{kernel.function}(\n{parameters}) {{\n"
        f"  {kernel.function}<{', '.join(constants)}>({arguments});\n}}\n"
    )
