"""A batched call with `sizes=`, of a descriptor that has RuntimeSize."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from .._arrays.forms import Shape
from .._call import kinds
from .._call.bind import bind
from .._call.operation import FINDERS, ArrayKind, Kind, Options, Parameter, Stored
from .._spec import Spec
from .operation import RoutineCall, RoutineComputation


class SizedCall(RoutineCall):
    """Its last two values are each problem's m and n."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        names = ("sizes",) * 2 if spec.routine.is_square else ("sizes[0]", "sizes[1]")
        self.parameters += [Parameter(name, follows=True) for name in names]

    def stored(self) -> Stored:
        return super().stored()._replace(function="sized routine")

    def __reduce__(self) -> tuple[Any, ...]:
        return sized_call, (self.spec,)

    def __call__(
        self, positional: Sequence[Any], named: Mapping[str, Any], options: Options
    ) -> Any:
        named = dict(named)
        sizes = named.pop("sizes")
        if self.spec.routine.is_square or not isinstance(sizes, tuple):
            sizes = sizes, sizes
        if len(sizes) != 2:
            raise ValueError(f"{self.name}: sizes must be (m, n), but it has {len(sizes)} items.")
        values = [*self._operands(positional, named), *sizes]
        if kinds.among(self.name, values) == kinds.TRACED:
            raise TypeError(f"{self.name}: in a fused function, only soldx.linalg takes sizes=.")
        return bind(self, values, options)

    def batch_axes(self, shapes: Sequence[Shape]) -> list[int]:
        return [*super().batch_axes(shapes[:-2]), *map(len, shapes[-2:])]

    def computation(self, kinds: tuple[Kind, ...]) -> RoutineComputation:
        for kind in kinds[-2:]:
            if kind.dtype.kind not in "iu":
                raise TypeError(f"{self.name}: sizes must be integers, but they are {kind.dtype}.")
        return RoutineComputation(self, [k for k in kinds if isinstance(k, ArrayKind)], True)


@functools.lru_cache(256)
def sized_call(spec: Spec) -> SizedCall:
    if not spec.has_runtime_size:
        raise TypeError(f"{spec.routine.name} takes sizes= only with RuntimeSize(). Add that.")
    return SizedCall(spec)


FINDERS["sized routine"] = lambda state: [sized_call(x.spec) for x in FINDERS["routine"](state)]
