"""What a descriptor says about itself without a GPU or a compiler."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, cast, overload

import numpy as np

from .. import _operators as op
from .._architectures import ARCHITECTURES, DEFAULT_SM
from .._errors import DescriptorError, MissingTraitError, listed
from .._options import OPTIONS, Options
from .._plan.embedding import Embedding
from .._plan.memo import Memo
from .._routines import ROUTINES
from .._spec import Spec, Stated
from .._spec.rules import (
    LAUNCH_OPERATORS,
    executions_taking,
    leading_dimension_conflict,
    size_conflict,
)
from .._system.forks import cached_property
from .operation import RoutineCall

T = TypeVar("T")
DType = np.dtype[Any]

_CUDA_TYPES = {"f": "float", "d": "double", "F": "cuFloatComplex", "D": "cuDoubleComplex"}


class _Trait(Generic[T]):
    """A read-only attribute, made in one line."""

    _name = ""

    def __init__(self, read: Callable[["Traits", str], T], doc: str) -> None:
        self._read, self.__doc__ = read, doc

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, traits: None, owner: type) -> Self: ...
    @overload
    def __get__(self, traits: "Traits", owner: type) -> T: ...
    def __get__(self, traits: "Traits | None", owner: type) -> T | Self:
        return self if traits is None else self._read(traits, self._name)


def _given(kind: type[op.Operator], default: T, position: int = 0, field: str = "") -> _Trait[T]:
    """A routine may have its own default for a `field` of Options."""

    def read(traits: "Traits", _: str) -> T:
        values = traits._stated.values(kind)
        if values is None and (function := traits._stated[op.Function]):
            return cast(T, ROUTINES[function.value].defaults.get(field, default))
        return default if values is None else values[position]

    return _Trait(read, f"From {kind.__name__}; by default {default!r}.")


def _required(kind: type[op.Operator], field: str) -> _Trait[Any]:
    def read(traits: "Traits", name: str) -> Any:
        if (found := traits._stated[kind]) is None:
            raise MissingTraitError(
                f"{name} needs a {kind.__name__} operator. Add one to {traits!r}."
            )
        return getattr(found, field)

    return _Trait(read, f"From {kind.__name__}.")


def _of_slot(index: int, field: str, doc: str) -> _Trait[int]:
    return _Trait(lambda traits, name: getattr(traits._complete(name).slots[index], field), doc)


def _of_launch(doc: str) -> _Trait[Any]:
    def read(traits: "Traits", name: str) -> Any:
        embedding = traits._embedding(name)
        if traits.is_thread_execution or not (
            name.endswith("_dim") or name in embedding.launch_traits
        ):
            raise MissingTraitError(
                f"{name} does not apply under {traits._stated[op.Execution]!r}."
            )
        return getattr(embedding, name)

    return _Trait(read, doc)


def _runs_under(kind: type[op.Execution]) -> _Trait[bool]:
    return _Trait(lambda traits, _: traits._stated[kind] is not None, f"Has {kind.__name__}().")


if TYPE_CHECKING:  # each option's trait is added below the class
    _Base = Options
else:
    _Base = object


class Traits(_Base):
    _stated: Stated
    _spec: Spec | None

    def _complete(self, wanted: str) -> Spec:
        """The spec, once nothing more needs to be added to it."""
        if self._spec is None:
            missing = (k.__name__ for k in (op.Size, op.Function) if self._stated[k] is None)
            raise MissingTraitError(f"{wanted} needs {listed(missing, 'and')}. Add to {self!r}.")
        if self._spec.type not in (types := self._spec.routine.types):
            raise MissingTraitError(
                f"{self.function} needs Type({types[0]!r}). Add it to {self!r}."
            )
        for kind in LAUNCH_OPERATORS:
            if (found := self._stated[kind]) and not self._spec.execution:
                raise MissingTraitError(
                    f"{found!r} needs {executions_taking(found)}. Add it to {self!r}."
                )
        if conflict := leading_dimension_conflict(self._spec) or size_conflict(
            self._stated, self._spec
        ):
            raise MissingTraitError(conflict)
        return self._spec

    def _embedding(self, wanted: str) -> Embedding:
        if (spec := self._complete(wanted)).execution is None:
            raise MissingTraitError(
                f"{wanted} needs an execution operator. "
                f"Add Thread(), Block() or Cluster() to {self!r}."
            )
        return self._planned.get(Embedding) or self._planned.keep(
            Embedding, Embedding(spec, spec.architecture)
        )

    @cached_property
    def _planned(self) -> Memo[Embedding]:
        return Memo()

    @cached_property
    def _batched(self) -> RoutineCall:
        return RoutineCall(self._complete("a batched call"))

    @property
    def is_complete(self) -> bool:
        """Has Size and Function, which is all that a batched call needs."""
        return self._spec is not None

    @property
    def is_complete_execution(self) -> bool:
        """Is complete and has an execution operator, as `source()` needs."""
        return self._spec is not None and self._spec.execution is not None

    is_thread_execution = _runs_under(op.Thread)
    is_block_execution = _runs_under(op.Block)
    is_cluster_execution = _runs_under(op.Cluster)

    function: _Trait[str] = _required(op.Function, "value")
    m_size: _Trait[int] = _required(op.Size, "m")
    n_size: _Trait[int] = _required(op.Size, "n")
    k_size: _Trait[int] = _required(op.Size, "k")
    precision = _given(op.Precision, "f32")
    type = _given(op.Type, "real")
    job: _Trait[str]  # these two are not named as their fields of Options
    order: _Trait[str]
    sm = _given(op.SM, DEFAULT_SM)
    a_arrangement = _given(op.Arrangement, "col_major")
    b_arrangement = _given(op.Arrangement, "col_major", 1)
    c_arrangement = _given(op.Arrangement, "col_major", 2)

    @property
    def dtype(self) -> DType:
        """The NumPy dtype of the elements."""
        real = self.a_precision
        return np.result_type(real, np.complex64) if self.type == "complex" else real

    @property
    def a_precision(self) -> DType:
        """The NumPy dtype of an element's real part."""
        return np.dtype(np.float32 if self.precision == "f32" else np.float64)

    @property
    def a_cuda_data_type(self) -> str:
        """CUDA's name for the element type."""
        return _CUDA_TYPES[self.dtype.char]

    status_type = _Trait(lambda *_: np.dtype(np.int32), "The NumPy dtype of `info`.")
    a_data_type = b_data_type = x_data_type = dtype
    b_precision = x_precision = a_precision
    b_cuda_data_type = x_cuda_data_type = a_cuda_data_type

    lda = _of_slot(0, "ld", "The leading dimension of the first matrix.")
    ldb = _of_slot(1, "ld", "The leading dimension of the second matrix, or 0 if there is none.")
    ldc = _of_slot(2, "ld", "The leading dimension of the third matrix, or 0 if there is none.")
    default_lda = _of_slot(0, "default_ld", "lda without padding.")
    default_ldb = _of_slot(1, "default_ld", "ldb without padding.")
    default_ldc = _of_slot(2, "default_ld", "ldc without padding.")
    a_size = _of_slot(0, "size", "Elements in the first matrix, padding included.")
    b_size = _of_slot(1, "size", "Elements in the second matrix, padding included.")
    c_size = _of_slot(2, "size", "Elements in the third matrix, padding included.")

    block_dim: _Trait[tuple[int, int, int]] = _of_launch("The block to launch with.")
    suggested_block_dim: _Trait[tuple[int, int, int]] = _of_launch("The fastest block known.")
    max_threads_per_block: _Trait[int] = _of_launch("The product of block_dim.")
    min_blocks_per_multiprocessor: _Trait[int] = _of_launch("For __launch_bounds__.")
    batches_per_block: _Trait[int] = _of_launch("Problems that one `execute` solves.")
    suggested_batches_per_block: _Trait[int] = _of_launch("The fastest BatchesPerBlock known.")
    shared_memory_size: _Trait[int] = _of_launch("The dynamic shared bytes to launch with.")
    blocks_per_cluster: _Trait[int] = _of_launch("The blocks in a cluster.")
    tile_size: _Trait[int] = _of_launch("The edge of a cluster's tiles.")
    suggested_tile_size: _Trait[int] = _of_launch("The fastest TileSize known.")

    @property
    def workspace_size(self) -> int:
        """Elements of `work` that one call of `execute` needs."""
        return self._embedding("workspace_size").workspace_size

    def get_shared_memory_size(
        self, lda: int | None = None, ldb: int | None = None, ldc: int | None = None
    ) -> int:
        """`shared_memory_size` for leading dimensions that are given at run time."""
        own = self.shared_memory_size
        embedding = self._embedding("get_shared_memory_size")
        given = zip((lda, ldb, ldc), embedding.spec.slots, strict=True)
        leading = tuple(slot.ld if ld is None else operator.index(ld) for ld, slot in given)
        spec = replace(embedding.spec, leading_dimensions=leading)
        if conflict := leading_dimension_conflict(spec):
            raise DescriptorError(conflict)
        return (
            own if self.is_cluster_execution else replace(embedding, spec=spec).shared_memory_size
        )

    def is_supported(self, sm: int | None = None) -> bool:
        """Whether it can run on that architecture; by default its own."""
        spec = self._complete("is_supported")
        architecture = spec.architecture if sm is None else ARCHITECTURES[op.SM(sm).value]
        return spec.execution is None or Embedding(spec, architecture).is_supported


for _field, _row in OPTIONS.items():
    for _name in _row.traits or [_field]:
        setattr(Traits, _name, _given(_row.operator, vars(Options)[_field], _row.position, _field))
