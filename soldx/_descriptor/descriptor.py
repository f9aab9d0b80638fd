"""The descriptor that `+` returns: the facade over spec, plan, source, binary and launch."""

from typing import Any, NoReturn

import numpy as np

from .. import _operators as op
from .._arrays.forms import new_tuple
from .._backends import nvrtc
from .._call.ahead import built
from .._call.compiling import compiled_call, handle_of, is_compiling
from .._call.operation import Options
from .._codegen.solver import solver_source
from .._drivers import DrivenPlan, driver_for
from .._options import Option
from .._plan.estimate import PROCESSORS, large_batch
from .._plan.launches import Launches, Target
from .._plan.model import Plan, PlanRequest
from .._spec.rules import LAUNCH_OPERATORS, combine
from .._system.forks import cached_property
from .launch_traits import LaunchTraits
from .launches import plan_for
from .operation import RoutineCall
from .packed import packed_launches
from .sized import sized_call

_PRINT_ORDER = (
    op.Size,
    op.RuntimeSize,
    op.Precision,
    op.Type,
    op.Function,
    Option,
    op.Arrangement,
    op.LeadingDimension,
    op.SM,
    op.Execution,
    *LAUNCH_OPERATORS,
)


def _print_order(operator: op.Operator) -> tuple[int, str]:
    rank = next(rank for rank, kind in enumerate(_PRINT_ORDER) if isinstance(operator, kind))
    return rank, type(operator).__name__


class Descriptor(LaunchTraits):
    """A problem, and perhaps how to run it. Make one by adding operators.

    Descriptors are immutable, hashable and picklable, and the order of operators does not matter.
    Call one to solve a batch:

    >>> import numpy as np
    >>> from soldx import Block, BlockDim, Function, Size
    >>> chol = Size(2) + Function("potrf")
    >>> factor, info = chol(np.array([[4, 0], [2, 10]], np.float32))
    >>> factor.round(3).tolist(), int(info)
    ([[2.0, 0.0], [1.0, 3.0]], 0)

    With an execution operator it has launch traits, and `source()` for your own kernel:

    >>> (chol + Block(BlockDim(64))).block_dim
    (64, 1, 1)
    """

    _operators: tuple[op.Operator, ...]
    _handle: Any

    def __init__(self, *operators: op.Operator) -> None:
        for operator in operators:
            if not isinstance(operator, op.Operator):
                raise TypeError(f"a descriptor is made of operators, but got {operator!r}")
        stated, spec = combine(operators)
        ordered = tuple(sorted(stated.all(op.Operator), key=_print_order))
        vars(self).update(_stated=stated, _spec=spec, _operators=ordered, _handle=handle_of(self))

    def __add__(self, other: "op.Operator | Descriptor") -> "Descriptor":
        if isinstance(other, Descriptor):
            return Descriptor(*self._operators, *other._operators)
        if isinstance(other, op.Operator):
            return Descriptor(*self._operators, other)
        if isinstance(other, type) and issubclass(other, op.Operator):
            raise TypeError(f"{other.__name__} must be called: write {other.__name__}(...)")
        return NotImplemented

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Descriptor) and self._operators == other._operators

    def __hash__(self) -> int:
        return hash(self._operators)

    def __repr__(self) -> str:
        joined = " + ".join(map(repr, self._operators))
        return joined if len(self._operators) > 1 else f"Descriptor({joined})"

    def _repr_html_(self) -> str:
        from .summary import as_html

        return as_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Descriptor, self._operators

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a descriptor is immutable. Add an operator to get a new one.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("a descriptor is immutable.")

    @property
    def plan(self) -> Plan | DrivenPlan:
        """The chosen schedule, for printing. Its text and fields may change in any release.

        With an execution operator it is the plan of `execute`. Without, it is that of a batched
        call on packed arrays that lie as Arrangement says, which for large matrices may be a
        sequence of launches.

        >>> from soldx import Function, Size
        >>> print((Size(8) + Function("potrf")).plan)
        schedule ...
        """
        spec = self._complete("plan")
        if spec.execution:
            return self._embedding("plan").plan
        request = PlanRequest(spec, spec.architecture, self._by_rows)
        batch, target = large_batch(request), Target("cuda", spec.architecture, PROCESSORS)
        if driver := driver_for(request, batch, target):
            return DrivenPlan(driver.label, batch, self._launches(batch))
        return plan_for(spec, spec.architecture, self._by_rows)

    @property
    def _by_rows(self) -> tuple[bool, ...]:
        spec = self._complete("a kernel")
        by_rows = [slot.argument for slot in spec.slots if slot.by_rows]
        return tuple(a in by_rows and min(a.shape) > 1 for a in spec.arguments)

    @cached_property
    def _batched(self) -> RoutineCall:
        return RoutineCall(self._complete("a batched call"))

    def _launches(self, batch: int | None = None) -> Launches:
        """In place on packed arrays that lie as Arrangement says; by default on a large batch."""
        spec = self._complete("a kernel")
        batch = batch or large_batch(PlanRequest(spec, spec.architecture, self._by_rows))
        target = Target("cuda", spec.architecture, PROCESSORS)
        return packed_launches(self._batched, self._by_rows, batch, target)

    def source(self, name: str) -> str:
        """Self-contained CUDA C++17 that defines `struct name`, with the traits and `execute`.

        >>> from soldx import Block, Function, Size
        >>> "struct Chol" in (Size(8) + Function("potrf") + Block()).source("Chol")
        True
        """
        text = self._source(name)
        self._hold_traits()
        return text

    def _source(self, name: str) -> str:
        embedding = self._embedding("source()")
        embedding.require_support()
        return solver_source(embedding, embedding.plan, name, repr(self))

    def resources(self) -> nvrtc.Resources:
        """Compiles the kernel of a batched call, in place on packed arrays. It needs no GPU.

        If the call has several kernels, each figure is the largest of theirs.

        >>> from soldx import Function, Size
        >>> (Size(2) + Function("potrf")).resources().spills
        0
        """
        return built(self._launches(), self._complete("resources()").architecture)

    def __call__(
        self,
        *inputs: Any,
        overwrite: bool = False,
        out: tuple[Any, ...] | None = None,
        stream: Any = None,
        backend: str | None = None,
        **named_inputs: Any,
    ) -> Any:
        """Solves a batch, and returns a named tuple of the operands that the routine writes.

        Inputs are NumPy, CuPy, PyTorch, JAX or Dask arrays with any strides, or lists of arrays. A
        matrix is indexed `[..., row, column]`; leading axes are the batch, and they broadcast.

        overwrite: work in place, instead of leaving the inputs unchanged.
        out: an earlier result to write into, so that nothing is allocated.
        sizes: with RuntimeSize, each problem's order, or the pair (m, n), as integer arrays.
        stream: the CUDA stream; by default the current one.
        backend: 'cuda', 'cpu' or 'emulate'; by default SOLDX_BACKEND, else the GPU if there is one.

        >>> import numpy as np
        >>> from soldx import Function, Size
        >>> a = np.array([np.eye(2), -np.eye(2)], np.float32)
        >>> (Size(2) + Function("potrf"))(a).info.tolist()  # the second is not positive definite
        [0, 1]
        """
        if is_compiling():
            options = {"overwrite": overwrite, "out": out, "stream": stream, "backend": backend}
            # The compiler would make a tensor of NumPy's scalar, which must stay a number.
            options |= {k: x for k, x in named_inputs.items() if isinstance(x, np.ndarray)}
            return compiled_call(self._handle, inputs, named_inputs, options)
        if named_inputs and "sizes" in named_inputs:
            given = Options(out, overwrite, stream, backend)
            return sized_call(self._batched.spec)(inputs, named_inputs, given)
        return self._batched(
            inputs, named_inputs, new_tuple(Options, (out, overwrite, stream, backend))
        )
