"""A validated description with every default filled in. It says what, never how."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import numpy as np

from .. import _operators as op
from .._architectures import ARCHITECTURES, DEFAULT_SM, Architecture
from .._options import Option
from .._routines import ROUTINES
from .._routines.record import Operand, Part, Problem, Routine, Use, settled
from .._system.forks import cached_property

DEFAULT_BLOCKS_PER_CLUSTER = 2

Kind = TypeVar("Kind", bound=op.Operator)


class Stated:
    """The operators of a descriptor, at most one of each kind."""

    def __init__(self, by_kind: Mapping[type[op.Operator], op.Operator]) -> None:
        self._by_kind = by_kind

    def __getitem__(self, kind: type[Kind]) -> Kind | None:
        return next(iter(self.all(kind)), None)

    def all(self, kind: type[Kind]) -> list[Kind]:
        return [found for found in self._by_kind.values() if isinstance(found, kind)]

    def values(self, kind: type[op.Operator]) -> tuple[Any, ...] | None:
        """The arguments of that operator, if it is stated."""
        found = self[kind]
        return None if found is None else tuple(value for _, value in found)

    def value(self, kind: type[op.Operator], default: Any = None) -> Any:
        return (self.values(kind) or (default,))[0]


@dataclass(frozen=True)
class Argument:
    """An operand at a spec's sizes. A vector counts as one column, and a scalar as 1 x 1."""

    operand: Operand
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    part: Part
    mirrored: bool
    use: Use | None  # None if the options leave it out
    is_destroyed: bool

    @property
    def name(self) -> str:
        return self.operand.name

    @property
    def rows(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def cols(self) -> int:
        return self.shape[1] if self.is_matrix else 1

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def is_matrix(self) -> bool:
        return len(self.shape) == 2

    @property
    def is_read(self) -> bool:
        return self.use in ("in", "io")

    @property
    def is_written(self) -> bool:
        return self.use in ("out", "io")

    @property
    def is_delivered(self) -> bool:
        """Whether it holds a result afterwards."""
        return self.is_written and not self.is_destroyed

    @property
    def is_status(self) -> bool:
        """`info`, which is not counted in shared memory."""
        return self.operand.role == "status"

    def line_length(self, by_rows: bool) -> int:
        """The leading dimension without padding."""
        return self.cols if by_rows else self.rows

    def lines(self, by_rows: bool) -> int:
        return self.rows if by_rows else self.cols


@dataclass(frozen=True)
class Slot:
    """How `execute` is handed matrix a, b or c. A routine may leave a slot empty."""

    letter: str
    arrangement: str
    matrix: Argument | None  # even one that the options leave out
    stated_ld: int | None

    @property
    def argument(self) -> Argument | None:
        return self.matrix if self.matrix and self.matrix.use else None

    @property
    def by_rows(self) -> bool:
        return self.arrangement == "row_major"

    @property
    def default_ld(self) -> int:
        return self.argument.line_length(self.by_rows) if self.argument else 0

    @property
    def ld(self) -> int:
        return self.default_ld if self.stated_ld is None or not self.argument else self.stated_ld

    @property
    def lines(self) -> int:
        return self.argument.lines(self.by_rows) if self.argument else 0

    @property
    def size(self) -> int:
        return self.ld * self.lines


@dataclass(frozen=True, kw_only=True)
class Spec(Problem):
    """Execution fields are None where the descriptor leaves the planner free."""

    routine: Routine
    precision: str
    arrangements: tuple[str, ...]
    leading_dimensions: tuple[int | None, ...]
    sm: int | None
    execution: str | None
    block_dim: tuple[int, int, int] | None
    batches_per_block: int | None
    blocks_per_cluster: int | None
    tile_size: int | None
    has_runtime_size: bool = False  # m and n are bounds

    def __getstate__(self) -> dict[str, Any]:
        """Without the cached properties, which hold parts of the routine's record."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.sm or DEFAULT_SM]

    @property
    def threads(self) -> int | None:
        return math.prod(self.block_dim) if self.block_dim else None

    def unconstrained(self) -> "Spec":
        """The same problem, with everything about its execution left to the planner."""
        return replace(
            self,
            execution=None,
            block_dim=None,
            batches_per_block=None,
            blocks_per_cluster=None,
            tile_size=None,
        )

    @cached_property
    def real_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self.precision == "f32" else np.float64)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(self.real_dtype, np.complex64) if self.is_complex else self.real_dtype

    def dtype_of(self, element: str) -> np.dtype[Any]:
        if element == "complex":
            return np.result_type(self.real_dtype, np.complex64)
        return {"data": self.dtype, "real": self.real_dtype, "int": np.dtype(np.int32)}[element]

    @cached_property
    def every_argument(self) -> tuple[Argument, ...]:
        """One for each of the record's operands, whether or not the options leave it out."""
        return tuple(
            Argument(
                operand,
                operand.shape(self),
                self.dtype_of(operand.element),
                cast(Part, self.fill_mode) if settled(operand.triangular, self) else "whole",
                operand.mirrored(self),
                settled(operand.use, self),
                settled(operand.destroyed, self),
            )
            for operand in self.routine.operands
        )

    @cached_property
    def arguments(self) -> tuple[Argument, ...]:
        """Those in use."""
        return tuple(argument for argument in self.every_argument if argument.use)

    @cached_property
    def result_fields(self) -> tuple[str, ...]:
        """Of a batched call's result. The options do not change them."""
        return tuple(operand.name for operand in self.routine.operands if operand.use != "in")

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        ignored = [None] * "abc".index(self.routine.first_slot)
        matrices = iter([*ignored, *(a for a in self.every_argument if a.is_matrix)])
        stated = zip("abc", self.arrangements, self.leading_dimensions, strict=True)
        return tuple(Slot(letter, order, next(matrices, None), ld) for letter, order, ld in stated)

    def slot_of(self, argument: Argument) -> Slot | None:
        return next((slot for slot in self.slots if slot.matrix is argument), None)


def options_in_force(stated: Stated, routine: Routine) -> dict[str, Any]:
    """The fields of a problem that do not keep Problem's defaults."""
    given = {k: v for option in stated.all(Option) for k, v in option._settings().items()}
    return {**routine.defaults, **given}


def make_spec(stated: Stated) -> Spec | None:
    """None until Size and Function are both stated. The routine must take each stated option."""
    size, function, execution = stated[op.Size], stated[op.Function], stated[op.Execution]
    if size is None or function is None:
        return None
    routine = ROUTINES[function.value]
    default_blocks = DEFAULT_BLOCKS_PER_CLUSTER if isinstance(execution, op.Cluster) else None
    return Spec(
        **dict(size),
        **options_in_force(stated, routine),
        routine=routine,
        type=stated.value(op.Type, "real"),
        precision=stated.value(op.Precision, "f32"),
        arrangements=stated.values(op.Arrangement) or ("col_major",) * 3,
        leading_dimensions=stated.values(op.LeadingDimension) or (None,) * 3,
        sm=stated.value(op.SM),
        execution=None if execution is None else type(execution).__name__.lower(),
        block_dim=stated.values(op.BlockDim),
        batches_per_block=stated.value(op.BatchesPerBlock),
        blocks_per_cluster=stated.value(op.BlocksPerCluster, default_blocks),
        tile_size=stated.value(op.TileSize),
        has_runtime_size=stated[op.RuntimeSize] is not None,
    )
