"""A descriptor's batched call, as an operation."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any, NoReturn

from .._arrays.forms import Shape, new_tuple
from .._call.bind import bind
from .._call.operation import (
    FINDERS,
    ArrayKind,
    Computation,
    Kind,
    Options,
    Output,
    Parameter,
    Stored,
)
from .._drivers import Driver, Ends
from .._errors import listed
from .._plan.launches import Launch, Number, Place, Target
from .._plan.memo import Memo
from .._plan.model import Plan
from .._routines import ROUTINES
from .._spec import Argument, Spec
from . import values
from .launches import routine_launches
from .result import result_type

# What computes the same with a derivative, and how the names of the routines begin.
_DIFFERENTIABLE = {
    f"soldx.linalg.{function}": tuple(stems.split())
    for function, stems in {
        "cholesky": "potrf",
        "cho_solve": "potrs",
        "eig": "geev gees hseqr",
        "eigh": "heev hegv syev sygv",
        "eigh_tridiagonal": "htev ste",
        "expm": "expm",
        "hessenberg": "gehrd orghr unghr",
        "inv": "getri potri trtri",
        "lstsq": "gels",
        "lu_factor": "getrf",
        "lu_solve": "getrs",
        "qr": "geqrf geqp3 gelqf ungqr orgqr",
        "solve": "gesv_ gtsv posv sysv",
        "solve_banded": "gb",
        "solve_sylvester": "trsyl",
        "solve_triangular": "trsm",
        "solveh_banded": "pb",
        "sqrtm": "trsqrt",
        "svd": "gesvd bds",
    }.items()
}


class RoutineCall:
    """Its values are the operands that the routine reads, and then its run-time values.

    `forced` replaces the planner's choice, for tests and for the tuner.
    """

    def __init__(self, spec: Spec, forced: Plan | Driver | None = None) -> None:
        self.spec, self.forced, self.name = spec, forced, spec.routine.name
        self.memo: Memo[Any] = Memo()
        self.read = [argument for argument in spec.arguments if argument.is_read]
        self.parameters = [
            *(Parameter(argument.name, takes_tables=True) for argument in self.read),
            *(Parameter(value.name, takes_numbers=True) for value in spec.routine.values),
        ]

    def stored(self) -> Stored:
        state = {field.name: getattr(self.spec, field.name) for field in fields(self.spec)}
        return Stored("routine", state | {"routine": self.name})

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (*self.stored().options.items(),)

    def __call__(
        self, positional: Sequence[Any], named: Mapping[str, Any], options: Options
    ) -> Any:
        if named or not len(positional) == len(self.read) == len(self.parameters):
            positional = [*self._operands(positional, named), *values.checked(self.spec, named)]
        return bind(self, positional, options)

    def _operands(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        inputs, numbers = [a.name for a in self.read], [v.name for v in self.spec.routine.values]
        usage = f"{self.name}({', '.join([*inputs, *(f'{name}=' for name in numbers)])})"
        if len(positional) > len(inputs):
            raise TypeError(f"{usage} takes {len(inputs)} array(s), but got {len(positional)}")
        rest = inputs[len(positional) :]
        for name in [name for name in named if name not in rest and name not in numbers]:
            if not any(a.name == name and not a.use for a in self.spec.every_argument):
                problem = "two values for" if name in inputs else "an unexpected argument"
                raise TypeError(f"{usage} got {problem} {name!r}")
            if named[name] is not None:
                raise TypeError(f"{usage} got {name}, which its Job or Vectors leaves out")
        if missing := [name for name in rest if name not in named]:
            raise TypeError(f"{usage} is missing {listed(missing, 'and')}")
        return [*positional, *(named[name] for name in rest)]

    def problem_axes(self, argument: Argument, shape: Shape, leader: Shape) -> int:
        """How many trailing axes are one problem. `leader` is the shape of the first operand."""
        axes = len(argument.shape)
        may_be_vector = argument.operand.may_be_vector and argument.cols == 1
        as_given = (
            len(shape) >= axes
            and (
                bool(argument.operand.length)  # checked with the run-time values
                or shape[len(shape) - axes :] == argument.shape
            )
        )
        as_vector = may_be_vector and shape[-1:] == (argument.rows,)
        # At order 1 both readings can fit. A vector has one axis fewer than its matrix.
        if as_vector and (not as_given or len(shape) < len(leader)):
            return 1
        if as_given:
            return axes
        wanted = [argument.shape] + [(argument.rows,)] * may_be_vector
        described = listed(f"({', '.join(['...', *map(str, option)])})" for option in wanted)
        raise ValueError(
            f"{self.name}: {argument.name} must have shape {described}, but it has {shape}."
        )

    def batch_axes(self, shapes: Sequence[Shape]) -> list[int]:
        pairs = zip(self.read, shapes, strict=False)
        counts = [len(shape) - self.problem_axes(a, shape, shapes[0]) for a, shape in pairs]
        return counts + [0] * (len(shapes) - len(counts))

    def computation(self, kinds: tuple[Kind, ...]) -> "RoutineComputation":
        return RoutineComputation(self, [kind for kind in kinds if isinstance(kind, ArrayKind)])


@functools.lru_cache(256)
def _on_worker(*state: tuple[str, Any]) -> RoutineCall:
    """Every task gets the same one, and with it what earlier calls prepared."""
    given = dict(state)
    given["routine"] = ROUTINES[given["routine"]]
    return RoutineCall(Spec(**given))


def without_derivative(spec: Spec) -> str:
    """The reason for a refusal."""
    name = spec.routine.name
    found = (advice for advice, stems in _DIFFERENTIABLE.items() if name.startswith(stems))
    advice = next(found, "NumPy's operations or soldx.linalg's functions, in a fused function")
    return f"the descriptor for {name} has no derivative. Use {advice}."


def _find(state: Mapping[str, Any]) -> list[RoutineCall]:
    """JSON has made its tuples lists."""
    return [_on_worker(*((k, tuple(v) if isinstance(v, list) else v) for k, v in state.items()))]


FINDERS["routine"] = _find


class RoutineComputation(Computation):
    def __init__(
        self, call: RoutineCall, kinds: Sequence[ArrayKind], has_sizes: bool = False
    ) -> None:
        self._has_sizes = has_sizes
        self._spec, self._forced = spec, _ = call.spec, call.forced
        self._inputs = {argument.name: at for at, argument in enumerate(call.read)}
        self._axes = {argument.name: len(argument.shape) for argument in spec.arguments}
        for argument, kind in zip(call.read, kinds, strict=False):
            self._check(call, argument, kind)
            self._axes[argument.name] = kind.ndim
        matrices = {name: at for name, at in self._inputs.items() if self._axes[name] == 2}
        self._written = [argument for argument in spec.arguments if argument.is_written]
        self.outputs = []
        for argument in self._written:
            name, shape = argument.name, argument.shape[: self._axes[argument.name]]
            model = matrices.get(name, min(matrices.values(), default=None))
            like = model if len(shape) == 2 else None
            self.outputs.append(
                Output(f".{name}", shape, argument.dtype, self._inputs.get(name), like)
            )
        names = [argument.name for argument in self._written]
        self._picks = [names.index(n) if n in names else -1 for n in spec.result_fields]
        self._type = result_type(spec.result_fields)
        if any(argument.operand.length for argument in call.read):
            shapes = [kind.shape for kind in kinds[: len(call.read)]]
            self.check_numbers = functools.partial(values.check_lengths, spec, shapes)

    @staticmethod
    def _check(call: RoutineCall, argument: Argument, kind: ArrayKind) -> None:
        if kind.dtype != argument.dtype:
            way_out = ", or change Precision or Type" if argument.operand.element != "int" else ""
            raise TypeError(
                f"{call.name}: {argument.name} must be {argument.dtype}, but it is {kind.dtype}. "
                f"Nothing is cast silently: use .astype('{argument.dtype}'){way_out}."
            )
        if call.problem_axes(argument, kind.shape, ()) != kind.ndim:
            raise ValueError(
                f"{call.name}: each array of a list is one problem, but those of "
                f"{argument.name} are {kind.shape}"
            )

    def launches(
        self, places: Sequence[Place | None], batch: Shape, target: Target
    ) -> list[Launch]:
        spec, first = self._spec, len(self._inputs)
        sources = {name: places[at] for name, at in self._inputs.items()}
        names = (argument.name for argument in self._written)
        targets = dict(zip(names, places[-len(self._written) :], strict=True))
        operands = {n: Ends(sources.get(n), targets.get(n), axes) for n, axes in self._axes.items()}
        each = enumerate(spec.routine.values, first)
        numbers = [Number(at, spec.dtype_of(value.element)) for at, value in each]
        sizes = list(filter(None, places[first : first + 2 * self._has_sizes]))
        return routine_launches(spec, operands, numbers, batch, target, self._forced, sizes)

    def derivative(self, wanted: tuple[int, ...]) -> NoReturn:
        raise TypeError(without_derivative(self._spec))

    def packaged(self, results: list[Any]) -> Any:
        """An operand that the options leave out is None."""
        if len(results) == len(self._picks):
            return new_tuple(self._type, results)
        return new_tuple(self._type, [results[at] if at >= 0 else None for at in self._picks])

    def unpacked(self, out: Any) -> list[Any]:
        if type(out) is self._type and len(out) == len(self.outputs):
            return list(out)
        names = self._spec.result_fields
        if not isinstance(out, (tuple, list)) or len(out) != len(names):
            came = f"{len(out)} item(s)" if isinstance(out, tuple | list) else type(out).__name__
            raise TypeError(
                f"out must be an earlier result, the tuple ({', '.join(names)}), but got {came}"
            )
        for name, at, item in zip(names, self._picks, out, strict=True):
            if at < 0 and item is not None:
                raise TypeError(f"out.{name} must be None, since Job or Vectors leaves it out")
        return [item for at, item in zip(self._picks, out, strict=True) if at >= 0]
