"""What a routine's record holds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from .._options import OPTIONS, Options
from .workspace import Region

Part = Literal["whole", "lower", "upper"]
Use = Literal["in", "out", "io"]
Element = Literal["data", "real", "complex", "int"]
# A divisor is a matrix, or a diagonal, by whose diagonal entries the routine divides.
Role = Literal["data", "divisor", "pivots", "reflector_factors", "status"]
# For each input by name, a batch of its shape with random entries between -1 and 1.
Noise = Mapping[str, Any]
Values = Mapping[str, float]  # run-time values, by name

T = TypeVar("T")

ANY: tuple[object, ...] = ()  # in a record: every value of an option


@dataclass(frozen=True, kw_only=True)
class Problem(Options):
    """The sizes and options that a record's shapes and rules are functions of."""

    m: int
    n: int
    k: int
    type: str = "real"

    @property
    def job(self) -> str:
        """For a routine that takes one Job, and not a pair."""
        return self.jobu

    @property
    def has_vectors(self) -> bool:
        return {self.jobu, self.jobvt} != {"no_vectors"} or self.nv + self.nu + self.nc > 0

    @property
    def is_complex(self) -> bool:
        return self.type == "complex"

    @property
    def is_upper(self) -> bool:
        return self.fill_mode == "upper"

    @property
    def is_right(self) -> bool:
        return self.side == "right"

    @property
    def is_transposed(self) -> bool:
        return self.transpose != "non_transposed"

    @property
    def is_row_wise(self) -> bool:
        return self.storev == "row_wise"

    @property
    def order(self) -> int:
        """Of the square matrix that acts on an m x n one from `side`."""
        return self.n if self.is_right else self.m


def settled(choice: T | Callable[[Problem], T], problem: Problem) -> T:
    """The value of a field that may be a function of the problem."""
    return choice(problem) if callable(choice) else choice


@dataclass(frozen=True)
class Length:
    """The length of an input vector that follows from run-time values.

    A batched call takes a longer vector too. The operand's `shape` is the room that
    `shared_memory_size` leaves for it.
    """

    of: Callable[[Values], float]
    formula: str  # the same, in C++


@dataclass(frozen=True)
class Operand:
    """One array argument: a scalar, a vector or a matrix for each problem."""

    name: str
    # None leaves it out: it is no input, it is None in a result, and the C++ gets an empty view.
    use: Use | Callable[[Problem], Use | None]
    shape: Callable[[Problem], tuple[int, ...]]
    doc: str
    element: Element = "data"
    # Only FillMode's triangle is read or written.
    triangular: bool | Callable[[Problem], bool] = False
    may_be_vector: bool = False  # in a batched call, when it has one column
    # Whether the C++ works on its transpose, which exchanges the roles of rows and columns.
    mirrored: Callable[[Problem], bool] = lambda problem: False
    role: Role = "data"
    # A valid input for the tuner, if its role does not say enough. It is broadcast to the batch.
    sample: Callable[[Problem, Noise], Any] | None = None
    has_increment: bool = False  # a vector, which `execute` takes with an optional `inc`
    length: Length | None = None
    zero_filled: bool = False  # an output that is written only in part: a batched call clears it
    # What is written to it is unspecified, so a batched call need not store it.
    destroyed: bool | Callable[[Problem], bool] = False
    has_free_signs: bool = False  # eigenvectors or singular vectors: plans may differ in phase
    has_free_order: bool = False  # it follows unsorted eigenvalues, whose order plans may change
    scaled_by: str | None = None  # a run-time value; if that is 0, the operand is not read


@dataclass(frozen=True)
class RunTimeValue:
    """A number for the whole batch: a keyword of the batched call, and an argument of `execute`."""

    name: str
    doc: str
    element: Element = "int"
    default: Callable[[Problem], float] | None = None  # in a batched call
    needed: Callable[[Problem], bool] = lambda problem: True  # else it is ignored, and optional
    sample: Callable[[Problem], float] | None = None  # for the tuner, if it has no default


@dataclass(frozen=True)
class ValueRule:
    """A condition on run-time values. A batched call checks it, and `execute` assumes it."""

    holds: Callable[[Problem, Values], bool]
    message: str


@dataclass(frozen=True)
class Rule:
    """A condition on a problem, and what to tell someone whose problem breaks it."""

    holds: Callable[[Problem], bool]
    message: str


@dataclass(frozen=True)
class ClusterSupport:
    """The names of the helpers that move the first operand to and from a cluster's blocks."""

    load: str
    store: str


@dataclass(frozen=True, eq=False)
class Routine:
    name: str
    summary: str
    sizes: str  # what m, n and k count
    header: str  # under templates/
    # The C++ function: entry<Problem>(schedule, team, one view per operand). The run-time values,
    # and then `work` as a struct of its regions, come last but for `info`.
    entry: str
    operands: tuple[Operand, ...]
    # For real data. It serves only to rank plans, so a serial step counts once for each idle lane.
    flops: Callable[[Problem], float]
    # The fields of Options that it takes, each with the values that it allows, or ANY.
    # With `jobvt` it takes a pair of Jobs, and with `transpose_b` a pair of TransposeModes.
    options: Mapping[str, tuple[object, ...]] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)  # where they are not Problem's
    rules: tuple[Rule, ...] = ()
    option_rules: tuple[Rule, ...] = ()  # those that need no sizes, and that the defaults obey
    uses_k: bool = False
    first_slot: Literal["a", "b"] = "a"  # its matrices fill the slots in order, from this one
    types: tuple[str, ...] = ("real", "complex")
    method: str | None = None  # the module of _plan.schedules that has its fast schedules
    # How many threads the general form can keep busy, if not any number.
    parallelism: Callable[[Problem], int] | None = None
    timed_within: str | None = None  # a solver with the same schedules, timed at more sizes
    # How many times longer than its flops suggest a team takes in that form, for its pivots.
    search_slowdown: float = 1
    driver: str | None = None  # the module of _drivers that solves it in several launches
    cluster: ClusterSupport | None = None
    any_size: str | None = None  # if it takes RuntimeSize, the header that it then needs
    values: tuple[RunTimeValue, ...] = ()
    # How many operands of `execute` precede the values, or each of them; by default all but `info`.
    values_after: int | tuple[int, ...] | None = None
    value_rules: tuple[ValueRule, ...] = ()
    # The regions of `work`, if it takes that; a schedule may state its own. Not under Cluster.
    workspace: Callable[[Problem], Sequence[Region]] | None = None

    def __post_init__(self) -> None:
        spelt_out = {name: some or OPTIONS[name].words for name, some in self.options.items()}
        object.__setattr__(self, "options", spelt_out)

    def __reduce__(self) -> tuple[Any, ...]:
        """By name, since a record is known by its identity."""
        return _registered, (self.name,)

    @property
    def is_square(self) -> bool:
        return SQUARE in self.rules

    def in_call_order(
        self, operands: Sequence[T], values: Sequence[T], work: Sequence[T], public: bool
    ) -> list[T]:
        """Orders an item for each operand, each run-time value and `work`, as `execute` takes them
        if `public`, and else as the C++ entry does."""
        end = sum(operand.role != "status" for operand in self.operands)
        after = self.values_after if public and self.values_after is not None else end
        places = after if isinstance(after, tuple) else (after,) * len(values)
        ordered = [*operands[:end], *work, *operands[end:]]
        for place, value in reversed(list(zip(places, values, strict=True))):
            ordered.insert(place, value)
        return ordered


# The factorisations accept TransposeMode with its default alone, as they do in cuSolverDx.
UNTRANSPOSED = {"transpose": ("non_transposed",)}
VECTOR_COUNTS = dict.fromkeys(("nv", "nu", "nc"), ANY)
BIDIAGONAL_DEFAULTS = {"fill_mode": "upper"}

SQUARE = Rule(
    lambda p: p.m == p.n,
    "needs a square matrix, so m must equal n. Right-hand sides are counted by k: Size(n, n, k)",
)
ONE_LENGTH = Rule(lambda p: p.m == p.n, "has one length. Write Size(n), and any count as k=")
REFLECTORS_FIT = Rule(
    lambda p: p.k <= p.order,
    "cannot have more reflectors than their length, so k must be at most m (left) or n (right)",
)


def acted_on(name: str) -> Operand:
    """The matrix that a routine multiplies from `side`."""
    return Operand(
        name,
        "io",
        lambda p: (p.m, p.n),
        "m x n; replaced by the product",
        may_be_vector=True,
        mirrored=lambda p: p.is_right,
    )


def use_under(job: str) -> Use | None:
    """Of an operand that holds the vectors which a Job asks for, unless they overwrite another."""
    uses: dict[str, Use] = {"all_vectors": "out", "some_vectors": "out", "multiply_vectors": "io"}
    return uses.get(job)


RIGHT_HAND_SIDES = Operand(
    "b", "io", lambda p: (p.m, p.k), "n x k; replaced by X", may_be_vector=True
)


def square(problem: Problem) -> tuple[int, int]:
    return problem.m, problem.m


def taus(name: str, use: Use, shape: Callable[[Problem], tuple[int, ...]], doc: str) -> Operand:
    return Operand(name, use, shape, doc, role="reflector_factors")


def info(meaning: str) -> Operand:
    return Operand("info", "out", lambda p: (), f"0, or {meaning}", element="int", role="status")


def _registered(name: str) -> Routine:
    from . import ROUTINES

    return ROUTINES[name]
