"""The traits of a descriptor that follow from its operators, with no plan."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, cast, overload

import numpy as np

from .. import _operators as op
from .._architectures import DEFAULT_SM
from .._errors import MissingTraitError, listed
from .._options import OPTIONS, Options
from .._routines import ROUTINES
from .._spec import Spec, Stated
from .._spec.rules import (
    LAUNCH_OPERATORS,
    executions_taking,
    leading_dimension_conflict,
    size_conflict,
)

T = TypeVar("T")
DType = np.dtype[Any]

_CUDA_TYPES = {"f": "float", "d": "double", "F": "cuFloatComplex", "D": "cuDoubleComplex"}


class Trait(Generic[T]):
    """A read-only attribute, made in one line."""

    _name = ""

    def __init__(self, read: Callable[[Any, str], T], doc: str) -> None:
        self._read, self.__doc__ = read, doc

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, traits: None, owner: type) -> Self: ...
    @overload
    def __get__(self, traits: "Traits", owner: type) -> T: ...
    def __get__(self, traits: "Traits | None", owner: type) -> T | Self:
        return self if traits is None else self._read(traits, self._name)


def _given(kind: type[op.Operator], default: T, position: int = 0, field: str = "") -> Trait[T]:
    """A routine may have its own default for a `field` of Options."""

    def read(traits: "Traits", _: str) -> T:
        values = traits._stated.values(kind)
        if values is None and (function := traits._stated[op.Function]):
            return cast(T, ROUTINES[function.value].defaults.get(field, default))
        return default if values is None else values[position]

    return Trait(read, f"From {kind.__name__}; by default {default!r}.")


def _required(kind: type[op.Operator], field: str) -> Trait[Any]:
    def read(traits: "Traits", name: str) -> Any:
        if (found := traits._stated[kind]) is None:
            raise MissingTraitError(
                f"{name} needs a {kind.__name__} operator. Add one to {traits!r}."
            )
        return getattr(found, field)

    return Trait(read, f"From {kind.__name__}.")


def _of_slot(index: int, field: str, doc: str) -> Trait[int]:
    return Trait(lambda traits, name: getattr(traits._complete(name).slots[index], field), doc)


def _runs_under(kind: type[op.Execution]) -> Trait[bool]:
    return Trait(lambda traits, _: traits._stated[kind] is not None, f"Has {kind.__name__}().")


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

    function: Trait[str] = _required(op.Function, "value")
    m_size: Trait[int] = _required(op.Size, "m")
    n_size: Trait[int] = _required(op.Size, "n")
    k_size: Trait[int] = _required(op.Size, "k")
    precision = _given(op.Precision, "f32")
    type = _given(op.Type, "real")
    job: Trait[str]  # these two are not named as their fields of Options
    order: Trait[str]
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

    status_type = Trait(lambda *_: np.dtype(np.int32), "The NumPy dtype of `info`.")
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


for _field, _row in OPTIONS.items():
    for _name in _row.traits or [_field]:
        setattr(Traits, _name, _given(_row.operator, vars(Options)[_field], _row.position, _field))
