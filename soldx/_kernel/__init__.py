"""Your own CUDA kernel, with solvers embedded in it, on any backend."""

import functools
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from .. import _backends
from .._architectures import (
    ARCHITECTURES,
    DEFAULT_SM,
    MAX_REGISTERS,
    MAX_THREADS,
    Architecture,
    register_limit,
)
from .._arrays.forms import HOST, describe
from .._arrays.transfer import mirrored_on_device
from .._backends import Extent, cpu, cuda, nvrtc
from .._backends.arguments import Arguments
from .._call import kinds, taking
from .._call.adapters import library_for
from .._codegen.names import check_identifier
from .._codegen.signature import writable_arguments
from .._errors import DescriptorError
from .._operators import SM, BlocksPerCluster
from .._plan import saved
from . import arguments

_MEMORY_TRAITS = ("shared_memory_size", "workspace_size", "tile_size")
# The start of a variable that outlasts a launch. To take something else for one does no harm.
_STATE = re.compile(
    r"\b(?:__device__|__constant__|static)\b"
    r"(?:__align__\s*\(\w+\)|alignas\s*\(\w+\)|(?!constexpr|__shared__)[^(;={])*[;={\[]"
)


@runtime_checkable
class Solver(Protocol):
    """A descriptor, or what a fused function's `as_solver` gives."""

    def _source(self, name: str) -> str: ...
    def _in_force(self, name: str) -> Any:
        """A trait, or None for one that it lacks."""


def _extent(role: str, value: int | Sequence[int]) -> Extent:
    axes = tuple(map(operator.index, value if isinstance(value, Sequence) else (value,)))
    if not 1 <= len(axes) <= 3 or min(axes) < 1:
        raise ValueError(f"{role} must be one to three positive integers, but it is {value!r}")
    x, y, z = (*axes, 1, 1)[:3]
    return x, y, z


class Kernel:
    """A CUDA kernel that calls solvers. It is launched like `cupy.RawKernel`.

        kernel = Kernel(text, "newton", solvers={"Chol": chol})
        kernel(grid, chol.block_dim, (a, b), shared_mem=chol.shared_memory_size)

    `code` defines the `__global__` function `name`, and sees each solver as a struct. It is
    launched in clusters if a solver has Cluster(), or if `blocks_per_cluster` is given.
    """

    def __init__(
        self,
        code: str,
        name: str,
        solvers: Mapping[str, Solver] | None = None,
        *,
        blocks_per_cluster: int | None = None,
    ) -> None:
        check_identifier(name, "the kernel's name")
        if not isinstance(code, str):
            raise TypeError(f"code must be CUDA C++ in a string, not {type(code).__name__}")
        self._name, self._solvers = name, dict(solvers or {})
        for struct, solver in self._solvers.items():
            if not isinstance(solver, Solver):
                raise TypeError(
                    f"solver {struct!r} must be a descriptor, or a fused function's .as_solver(), "
                    f"but it is {solver!r}"
                )
        texts = [solver._source(struct) for struct, solver in self._solvers.items()]
        self._source = "\n".join([*texts, f'#line 1 "{name}.cu"', code])
        self._code = code
        self._tuning: object = saved.results()
        self._memory = self._memory_traits()
        self._block = self._agreed("block_dim")
        self._blocks_per_cluster = self._agreed("blocks_per_cluster") or 0
        if blocks_per_cluster is not None:
            given = BlocksPerCluster(blocks_per_cluster).value
            if self._blocks_per_cluster not in (0, given):
                raise DescriptorError(
                    f"blocks_per_cluster is {given}, but the solvers have "
                    f"{self._blocks_per_cluster}. Leave it out."
                )
            self._blocks_per_cluster = given
        # Without this, a kernel that lacks __launch_bounds__ could use too many to launch.
        registers = register_limit(math.prod(self._block or (1,)))
        self._flags = [f"--maxrregcount={registers}"] * (registers < MAX_REGISTERS)
        self._programs: dict[int, cpu.Program | cuda.Program] = {}  # by device

    def __getstate__(self) -> dict[str, Any]:
        """Without what is loaded in this process."""
        return vars(self) | {"_programs": {}, "_tuning": None}

    def _memory_traits(self) -> list[int | None]:
        return [s._in_force(trait) for s in self._solvers.values() for trait in _MEMORY_TRAITS]

    def _check_tuning(self) -> None:
        """Callers size their memory by the solvers' traits, which must be those of the text."""
        if (tuning := saved.results()) is not self._tuning:
            if self._memory_traits() != self._memory:
                raise DescriptorError(
                    f"tuning has changed the memory that the solvers of {self._name} ask for. "
                    "Make the Kernel again."
                )
            self._tuning = tuning

    def _agreed(self, trait: str) -> Any:
        values = {n: value for n, s in self._solvers.items() if (value := s._in_force(trait))}
        if len(set(values.values())) > 1:
            raise DescriptorError(
                f"the solvers of one kernel need the same {trait}, but they have {values}. "
                "State it in each descriptor."
            )
        return next(iter(values.values()), None)

    @property
    def name(self) -> str:
        return self._name

    @property
    def source(self) -> str:
        """The solvers' text, and then yours."""
        return self._source

    def resources(self, sm: int = DEFAULT_SM) -> nvrtc.Resources:
        """Compiles for that architecture, which needs no GPU."""
        target = ARCHITECTURES[SM(sm).value].target
        return nvrtc.resources(nvrtc.compile_kernel(self._source, self._name, target, self._flags))

    def __call__(
        self,
        grid: int | Sequence[int],
        block: int | Sequence[int],
        args: Sequence[Any],
        *,
        shared_mem: int = 0,
        stream: Any = None,
        backend: str | None = None,
    ) -> None:
        """Launches it. An array is passed as a pointer to its first element.

        Arrays are NumPy's, CuPy's, PyTorch's, JAX's or any with DLPack, and the launch goes on
        their library's current stream. Read-only arrays, such as JAX's, are never written.
        On a GPU, host arrays are copied there and back, and the call waits for them.
        """
        grid, block, shared_mem = (
            _extent("grid", grid),
            _extent("block", block),
            operator.index(shared_mem),
        )
        self._check_tuning()
        self._check_shape(grid, block)
        if not isinstance(args, tuple | list):
            raise TypeError(f"args must be a tuple, not {type(args).__name__}")
        again = functools.partial(
            self, grid, block, shared_mem=shared_mem, stream=stream, backend=backend
        )
        if any(map(kinds.of_array, args)):
            return self._on_views(kinds.among(self._name, args), args, stream, again)
        arrays = {i: array for i, value in enumerate(args) if (array := describe(value))}
        devices = {array.form.device for array in arrays.values()} - {HOST}
        if len(devices) > 1:
            raise ValueError(f"the arrays are on different GPUs: {sorted(devices)}")
        on_gpu = _backends.resolve(_backends.requested(backend), bool(devices)) == "cuda"
        on_host = {i: array.value for i, array in arrays.items() if array.form.device == HOST}
        if read_only := self._to_guard(on_host, len(args), on_gpu):
            with arguments.guarded(self._name, read_only) as copies:
                return again([copies.get(i, value) for i, value in enumerate(args)])
        values = [
            arrays[i].address if i in arrays else arguments.scalar(i, value)
            for i, value in enumerate(args)
        ]
        if not on_gpu:
            if stream is not None:
                raise ValueError(
                    "stream= applies to the cuda backend, but this launch runs on the CPU"
                )
            self._check_shared(shared_mem, ARCHITECTURES[DEFAULT_SM])
            packed = Arguments(values)
            return self._program(HOST, values).launch(grid, block, shared_mem, packed.address)

        device = next(iter(devices)) if devices else cuda.current_device()
        self._check_shared(shared_mem, cuda.architecture(device))
        with cuda.using(device, stream):
            program = self._program(device, values)
            with mirrored_on_device(on_host) as addresses:
                packed = Arguments([addresses.get(i, value) for i, value in enumerate(values)])
                program.launch(grid, block, shared_mem, packed.address, cuda.current_stream())

    def _on_views(
        self, kind: str, args: Sequence[Any], stream: Any, launch: Callable[[list[Any]], None]
    ) -> None:
        """Launches on NumPy or CuPy arrays over another library's."""
        library = library_for(kind, self._name)
        written = writable_arguments(self._code, self._name, len(args))

        def run() -> None:
            with library.on_device(taking.device_among(library, args), stream):
                launch(
                    [
                        library.exposed(x, at in written) if kinds.of_array(x) else x
                        for at, x in enumerate(args)
                    ]
                )
                library.finished([])

        library.unrecorded(run)

    def _to_guard(self, on_host: dict[int, Any], count: int, on_gpu: bool) -> dict[int, Any]:
        """The read-only arrays, even behind pointers to const, since a cast can undo that.

        Such a pointer gets the array itself where a GPU will have a copy anyway, and where the
        array is a view of a writable argument, whose changes the kernel must see.
        """
        writable = [array for array in on_host.values() if array.flags.writeable]
        return {
            position: array
            for position, array in on_host.items()
            if not array.flags.writeable and array.size
            if position in writable_arguments(self._code, self._name, count)
            or not (on_gpu or any(np.may_share_memory(array, other) for other in writable))
        }

    def _program(self, device: int, values: list[Any]) -> _backends.Program:
        """Built for the host or the current device, once `values` are seen to suit it."""
        if device not in self._programs:
            blocks = self._blocks_per_cluster
            if device == HOST:
                has_state = bool(_STATE.search(self._code))
                self._programs[HOST] = cpu.Program(
                    self._source, self._name, blocks, has_state=has_state
                )
            else:
                if "SOLDX_SKIP_IF_NOT_APPLICABLE_SM" in self._code:
                    # As PTX for an older GPU, it would be skipped on the one that it was made for.
                    nvrtc.check_known(cuda.architecture(device).target)
                self._programs[device] = cuda.load(self._source, self._name, blocks, self._flags)
        program = self._programs[device]
        arguments.check(self._name, program.parameters, values)
        return program

    def _check_shape(self, grid: Extent, block: Extent) -> None:
        if self._block not in (None, block):
            raise ValueError(
                f"{self._name} is launched with block {block}, but its solvers were built for "
                f"{self._block}. Launch with their block_dim, or give them BlockDim{block}."
            )
        if math.prod(block) > MAX_THREADS:
            raise ValueError(f"block {block} has more than {MAX_THREADS} threads")
        if grid[0] % (self._blocks_per_cluster or 1):
            raise ValueError(
                f"grid {grid} is not a whole number of clusters of {self._blocks_per_cluster} "
                "blocks. Launch blocks_per_cluster blocks for each problem."
            )

    def _check_shared(self, shared_mem: int, architecture: Architecture) -> None:
        if not 0 <= shared_mem <= architecture.shared_bytes:
            raise ValueError(
                f"shared_mem is {shared_mem}, but {architecture.target} allows 0 to "
                f"{architecture.shared_bytes} bytes"
            )
