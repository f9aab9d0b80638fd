"""Which operators may be combined. A rule is checked as soon as its operators are all there."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from .. import _operators as op
from .._architectures import ARCHITECTURES
from .._errors import DescriptorError, listed
from .._options import Option
from .._routines import ROUTINES
from .._routines.record import Problem, Routine
from . import Spec, Stated, make_spec, options_in_force

MAX_OPERAND_ELEMENTS = 2**22
MAX_OFFSET = 2**31 - 1  # `execute` indexes with int

LAUNCH_OPERATORS = (op.BlockDim, op.BatchesPerBlock, op.BlocksPerCluster, op.TileSize)


def combine(operators: Iterable[op.Operator]) -> tuple[Stated, Spec | None]:
    """Check operators together, and make their spec if they have Size and Function."""
    by_kind: dict[type[op.Operator], op.Operator] = {}
    for operator in _unnested(operators):
        if (earlier := by_kind.get(type(operator))) is not None:
            raise DescriptorError(
                f"{earlier!r} + {operator!r}: {type(operator).__name__} is given twice. Keep one."
            )
        by_kind[type(operator)] = operator
    stated = Stated(by_kind)
    _refuse(_execution_conflicts(stated))
    if function := stated[op.Function]:
        _refuse(_routine_conflicts(stated, ROUTINES[function.value]))
    spec = make_spec(stated)
    if spec and all(size_conflict(stated, option) for option in _completions(stated, spec)):
        _refuse(_size_conflicts(stated, spec))
    return stated, spec


def _completions(stated: Stated, spec: Spec) -> Iterator[Spec]:
    """What later options could make of a spec. Side, for one, decides which sizes suit."""
    yield spec
    given = {name for option in stated.all(Option) for name in option._settings()}
    free: dict[str, Any] = {k: v for k, v in spec.routine.options.items() if v and k not in given}
    for values in itertools.product(*free.values()):
        yield replace(spec, **dict(zip(free, values, strict=True)))


def size_conflict(stated: Stated, spec: Spec) -> str | None:
    """Why the sizes do not suit the routine under the spec's options, if so."""
    return next(_size_conflicts(stated, spec), None)


def _unnested(operators: Iterable[op.Operator]) -> Iterator[op.Operator]:
    for operator in operators:
        if isinstance(operator, op.Execution):
            yield type(operator)()
            yield from operator.operators
        else:
            yield operator


def _refuse(conflicts: Iterator[str]) -> None:
    if message := next(conflicts, None):
        raise DescriptorError(message)


def executions_taking(operator: op.Operator) -> str:
    kinds = (op.Block, op.Cluster)
    return listed(f"{kind.__name__}()" for kind in kinds if type(operator) in kind.allows)


def _routines_that(condition: Callable[[Routine], object]) -> str:
    names = [name for name, routine in ROUTINES.items() if condition(routine)]
    return listed(names, "and") if names else "no routine"


def _execution_conflicts(stated: Stated) -> Iterator[str]:
    executions = stated.all(op.Execution)
    if len(executions) > 1:
        yield f"{listed(executions, '+')}: a descriptor has one execution operator. Keep one."
    for execution in executions:
        for kind in LAUNCH_OPERATORS:
            if (found := stated[kind]) and kind not in execution.allows:
                yield (
                    f"{execution!r} + {found!r}: {kind.__name__} applies only under "
                    f"{executions_taking(found)}. Remove it, or change the execution."
                )
    batches = stated[op.BatchesPerBlock]
    if batches and (other := stated[op.BlocksPerCluster] or stated[op.TileSize]):
        yield f"{batches!r} + {other!r}: one needs Block() and the other Cluster(). Keep one."
    if stated[op.RuntimeSize] is not None and stated[op.Cluster] is not None:
        yield "RuntimeSize() + Cluster(): a cluster deals out a matrix of one size. Use Block()."
    sm = stated[op.SM]
    if sm and stated[op.Cluster] and not ARCHITECTURES[sm.value].has_clusters:
        yield f"Cluster() + {sm!r}: clusters need SM(900) or later. Use Block()."
    size, tile = stated[op.Size], stated[op.TileSize]
    if size and tile and tile.value > size.n:
        yield f"{size!r} + {tile!r}: a tile cannot exceed the matrix. Give at most {size.n}."
    if size and tile and tile.value != size.n and stated.value(op.BlocksPerCluster) == 1:
        yield (
            f"BlocksPerCluster(1) + {tile!r}: one block holds the matrix as one tile. "
            f"Give TileSize({size.n}), or more blocks."
        )


def _routine_conflicts(stated: Stated, routine: Routine) -> Iterator[str]:
    function = repr(stated[op.Function])
    for option in stated.all(Option):
        kind, first = type(option).__name__, next(iter(option._settings()))
        for name, value in option._settings().items():
            if name not in routine.options and first in routine.options:
                if len(option._written()) > 1:
                    yield f"{function} + {option!r}: {routine.name} takes one {kind}, not a pair."
            elif name not in routine.options:
                takers = _routines_that(lambda other, name=name: name in other.options)  # type: ignore[misc]
                yield (
                    f"{function} + {option!r}: {routine.name} does not take "
                    f"{kind}, which applies to {takers}. Remove it."
                )
            elif routine.options[name] and value not in routine.options[name]:
                allowed = listed(map(repr, routine.options[name]))
                yield f"{function} + {option!r}: {routine.name} takes only {allowed}."
    unsized = Problem(m=1, n=1, k=1, **options_in_force(stated, routine))
    for rule in routine.option_rules:
        if not rule.holds(unsized):
            together = " + ".join([function, *map(repr, stated.all(Option))])
            yield f"{together}: {routine.name} {rule.message}."
    if (data := stated[op.Type]) and data.value not in routine.types:
        yield f"{function} + {data!r}: {routine.name} takes only {listed(routine.types)} data."
    if stated.all(op.RuntimeSize) and not routine.any_size:
        takers = _routines_that(lambda other: other.any_size)
        yield f"{function} + RuntimeSize(): RuntimeSize applies only to {takers}. Remove it."
    if stated[op.Cluster] and not routine.cluster:
        yield (
            f"{function} + Cluster(): Cluster runs only {_routines_that(lambda r: r.cluster)}. "
            "Use Block(), or no execution operator for a batched call of any size."
        )


def _size_conflicts(stated: Stated, spec: Spec) -> Iterator[str]:
    routine = spec.routine
    both = f"{stated[op.Size]!r} + {stated[op.Function]!r}"
    if spec.k != 1 and not routine.uses_k:
        yield f"{both}: {routine.name} does not use k. Write {routine.sizes}."
    for rule in routine.rules:
        if not rule.holds(spec):
            yield f"{both}: {routine.name} {rule.message}."
    for argument in spec.arguments:
        if argument.elements > MAX_OPERAND_ELEMENTS:
            yield (
                f"{both}: {argument.name} would have {argument.elements:,} elements, and the limit "
                f"is 2^22 = {MAX_OPERAND_ELEMENTS:,}. Split the problem, or use a solver for "
                "large matrices."
            )
    leading = stated[op.LeadingDimension]
    # A later Arrangement could still make a leading dimension legal, or illegal.
    for slot in spec.slots:
        if slot.argument and leading:
            shortest = slot.default_ld if stated[op.Arrangement] else min(slot.argument.shape)
            if slot.ld < shortest:
                yield leading_dimension_conflict(spec) or ""
        if slot.size * (spec.batches_per_block or 1) > MAX_OFFSET:
            yield (
                f"{both}: with ld{slot.letter} = {slot.ld} and {spec.batches_per_block or 1} "
                "problems a block, one call would span 2^31 elements or more. "
                "Lower LeadingDimension or BatchesPerBlock."
            )


def leading_dimension_conflict(spec: Spec) -> str | None:
    """Why the stated leading dimensions are too small for the arrangements in force, if so."""
    for slot in spec.slots:
        if slot.argument and slot.ld < slot.default_ld:
            rows, cols = slot.argument.shape
            return (
                f"LeadingDimension: ld{slot.letter} is {slot.ld}, but {slot.argument.name} is "
                f"{rows} x {cols} and {slot.arrangement}. Give at least {slot.default_ld}."
            )
    return None
