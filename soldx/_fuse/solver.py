"""A fused function as a solver for a user's kernel."""

import math
from collections.abc import Sequence
from typing import Any

from .. import _operators as op
from .._architectures import ARCHITECTURES, Architecture
from .._arrays.forms import Shape
from .._descriptor import Descriptor
from .._errors import DescriptorError, MissingTraitError
from .._system.forks import cached_property
from .emit.solver import signature_of, solver_source
from .ir import graph as g
from .plan.embedding import BlockPlanner, Embedded, for_thread
from .trace.recording import Trace

_OPERATORS = op.Thread, op.Block, op.BlockDim, op.BatchesPerBlock, op.SM
_MOST_CAPTURED = 1 << 20  # bytes of constants, which become text
_OF_BLOCK = "block_dim", "shared_memory_size"


def _checked(execution: object) -> Descriptor:
    advice = "execution must be Thread(), or Block() with any of BlockDim, BatchesPerBlock and SM"
    if not isinstance(execution, op.Operator | Descriptor):
        raise TypeError(f"{advice}, not {execution!r}.")
    stated = Descriptor() + execution
    is_plain = all(isinstance(each, _OPERATORS) for each in stated._operators)
    if not (is_plain and stated._stated[op.Execution]):
        raise DescriptorError(f"{advice}, not {execution!r}.")
    return stated


class FusedSolver:
    """What `Fused.as_solver` gives. It is to a fused function what a descriptor is to a routine.

    It keeps the values that the function had captured when it was made.
    """

    def __init__(
        self, trace: Trace, lengths: Sequence[Shape], execution: op.Operator | Descriptor
    ) -> None:
        """`lengths` has the first axis of each example, since a trace may serve any length."""
        self._trace, self._lengths, self._execution = trace, lengths, _checked(execution)
        stated = self._execution._stated
        self._block: tuple[int, ...] | None = stated.values(op.BlockDim)
        self._threads = math.prod(self._block) if self._block else None
        self._problems: int = stated.value(op.BatchesPerBlock, 1)
        self._architecture = ARCHITECTURES[self._execution.sm]

    def __reduce__(self) -> Any:
        return FusedSolver, (self._trace, self._lengths, self._execution)

    def __repr__(self) -> str:
        return f"<fused function {self._trace.name} under {self._execution!r}>"

    @property
    def is_thread_execution(self) -> bool:
        return self._execution.is_thread_execution

    @property
    def is_block_execution(self) -> bool:
        return self._execution.is_block_execution

    # ---- The plan, which is made once, so that the traits are always those of the text

    @cached_property
    def _captured_bytes(self) -> int:
        inputs = (node for node in self._trace.nodes if isinstance(node, g.Input))
        return sum(node.captured.nbytes for node in inputs if node.captured is not None)

    @cached_property
    def _planner(self) -> BlockPlanner:
        return BlockPlanner(self._trace.outputs, self._architecture)

    @cached_property
    def _embedded(self) -> Embedded:
        if self._captured_bytes > _MOST_CAPTURED:
            raise DescriptorError(
                f"{self._trace.name} captures arrays of {self._captured_bytes} bytes, and a "
                f"solver's text holds at most {_MOST_CAPTURED}. Pass them as arguments, named in "
                "fuse(shared=...)."
            )
        if self.is_thread_execution:
            return for_thread(self._trace.outputs, self._architecture)
        if found := self._planner.best(self._threads, self._problems):
            return found
        raise DescriptorError(self._refusal(self._architecture))

    def _refusal(self, architecture: Architecture) -> str:
        needed = self._planner.least_bytes(self._threads, self._problems)
        reason = (
            f"needs {needed} bytes of shared memory in each block, and {architecture.target} "
            f"allows {architecture.shared_bytes}"
            if needed > architecture.shared_bytes
            else "calls routines that need more static shared memory than a kernel can have"
        )
        fewer = self._problems // 2
        while fewer and not self._planner.best(self._threads, fewer):
            fewer //= 2
        if fewer:
            remedy = f"BatchesPerBlock({fewer}) would fit"
        elif needed > architecture.shared_bytes:
            percent = 100 * architecture.shared_bytes / self._planner.least_bytes(self._threads, 1)
            remedy = f"Values of about {percent:.2g}% as many bytes would fit"
        else:
            remedy = "Routines of fewer kinds and sizes would fit"
        return (
            f"{self._trace.name} under Block() {reason}. {remedy}. Thread() takes any size, since "
            "its `work` may be global memory, and so does a batched call."
        )

    def is_supported(self, sm: int | None = None) -> bool:
        """Whether it can be one device function on that architecture; by default its own."""
        if self._captured_bytes > _MOST_CAPTURED or self.is_thread_execution:
            return self._captured_bytes <= _MOST_CAPTURED
        architecture = self._architecture if sm is None else ARCHITECTURES[op.SM(sm).value]
        is_own = architecture is self._architecture
        planner = self._planner if is_own else BlockPlanner(self._trace.outputs, architecture)
        return planner.best(self._threads, self._problems) is not None

    # ---- Traits

    def _under_block(self, name: str) -> Embedded:
        if self.is_thread_execution:
            raise MissingTraitError(f"{name} does not apply under Thread().")
        return self._embedded

    def _in_force(self, name: str) -> Any:
        """None for a trait that it lacks."""
        has_it = name == "workspace_size" or (name in _OF_BLOCK and self.is_block_execution)
        return getattr(self, name) if has_it else None

    @property
    def workspace_size(self) -> int:
        """Bytes of `work` that one call of `execute` needs, aligned to 16."""
        return self._embedded.work_bytes

    @property
    def shared_memory_size(self) -> int:
        """The dynamic shared bytes to launch with, for `work`."""
        return self._under_block("shared_memory_size").work_bytes

    @property
    def block_dim(self) -> tuple[int, ...]:
        """The block to launch with."""
        threads = self._under_block("block_dim").threads
        return self._block or (threads, 1, 1)

    @cached_property
    def suggested_block_dim(self) -> tuple[int, ...]:
        """The fastest block known, for batches_per_block problems."""
        own = self._under_block("suggested_block_dim")
        return (self._planner.best(None, self._problems) or own).threads, 1, 1

    @property
    def max_threads_per_block(self) -> int:
        """The product of block_dim."""
        return self._under_block("max_threads_per_block").threads

    @property
    def batches_per_block(self) -> int:
        """Problems that one `execute` solves."""
        return self._under_block("batches_per_block").problems

    @cached_property
    def suggested_batches_per_block(self) -> int:
        """The fastest BatchesPerBlock known."""
        self._under_block("suggested_batches_per_block")
        return self._planner.suggested_problems

    # ---- Text

    @property
    def signature(self) -> str:
        """The parameters of `execute`, for reading."""
        return signature_of(self._trace)

    def _source(self, name: str) -> str:
        has_sm = self._execution._stated[op.SM] is not None
        return solver_source(name, self._trace, self._lengths, self._embedded, self, has_sm)

    def source(self, name: str) -> str:
        """Self-contained CUDA C++17 that defines `struct name`, with the traits and `execute`."""
        return self._source(name)
