"""What a call computes for one problem, and the checks that NumPy makes of its arguments."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from .._errors import suggestion
from .._fuse import real_dtype

Array = Any  # of any library; for a core a tracer, and for a describer the kind of one problem
Shape = tuple[int, ...]
DType = np.dtype[Any]

# A core's results, and for each problem whether it failed (None if it cannot).
Outcome = tuple[tuple[Array, ...], Array | None]


class Operand(NamedTuple):
    name: str
    shape: Shape  # of one problem
    dtype: DType  # to which it is cast
    constant: float | None = None  # its value, if the call gives none


class Returned(NamedTuple):
    shape: Shape  # of one problem
    dtype: DType
    if_empty: float | Literal["identity"] = 0  # its value for a matrix without elements


class Recipe(NamedTuple):
    """`core(*operands, *options)`. Equal recipes share their kernels."""

    core: Callable[..., Outcome]
    operands: tuple[Operand, ...]
    options: tuple[Any, ...]
    results: tuple[Returned, ...]
    failure: str = ""  # what is wrong with a problem that failed
    only_warns: bool = False  # the results of a failed problem are of use
    # For SciPy's check_finite: takes the core's arguments, and gives the parts that it reads.
    data_read: Callable[..., tuple[Array, ...]] | None = None
    runs_if_empty: bool = False  # the core is needed even if the first operand has no elements
    # Takes the operands as the core does, the results, their gradients (None for one that is not
    # used) and the options. It gives each operand's gradient or None, in array code that is linear
    # in the results' gradients (_fuse/derive/marks.py). With none, the core is differentiated.
    pullback: Callable[..., Sequence[Array | None]] | None = None
    # The results hold an arbitrary choice, such as signs. They are saved for a pullback, which is
    # not turned into forward mode.
    chooses: bool = False
    # If schedules differ in that choice: takes the results, and gives them as every schedule would.
    conventional: Callable[..., Sequence[Array]] | None = None
    spectrum: int | None = None  # the result with eigenvalues or singular values, beside vectors
    # Takes the core's arguments and gives its results, by factors that the pullback uses too.
    factored: Callable[..., Sequence[Array]] | None = None
    undefined: str = ""  # why a problem that has not failed may have no gradient


def common_dtype(*arrays: Array) -> DType:
    """NumPy's rule: single precision only if every array has it, and integers count as double."""
    for array in arrays:
        if array.dtype.kind not in "biu" and array.dtype.char not in "fdFD":
            raise TypeError(
                f"an array has dtype {array.dtype}, which is not supported. "
                "Convert it to float32, float64, complex64 or complex128."
            )
    is_single = all(array.dtype.char in "fF" for array in arrays)
    if any(array.dtype.kind == "c" for array in arrays):
        return np.dtype(np.complex64 if is_single else np.complex128)
    return np.dtype(np.float32 if is_single else np.float64)


def matrix(a: Array, *others: Array, name: str = "a") -> Operand:
    """`others` take part in promotion."""
    if a.ndim < 2:
        raise LinAlgError(f"{name} must have shape (..., m, n), but it has {a.shape}.")
    return Operand(name, a.shape[-2:], common_dtype(a, *others))


def square(a: Array, *others: Array, name: str = "a") -> Operand:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise LinAlgError(f"{name} must be square, of shape (..., n, n), but it ends in {a.shape}.")
    return matrix(a, *others, name=name)


def right_hand_sides(b: Array, a: Operand, error: type[ValueError] = ValueError) -> Operand:
    """A vector if it has one axis, and otherwise matrices."""
    rows, shape = a.shape[0], b.shape[-2:]
    if shape[:1] != (rows,):
        hint = " For a batch of vectors, pass b[..., None]." if shape[-1:] == (rows,) else ""
        raise error(
            f"b must have shape ({rows},) or (..., {rows}, k), but it ends in {b.shape}.{hint}"
        )
    return Operand("b", shape, a.dtype)


def tolerance(name: str, value: Array | None, dtype: DType, default: float) -> Operand:
    """A real number for each problem."""
    if value is not None and value.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be real, but it has dtype {value.dtype}.")
    return Operand(name, (), real_dtype(dtype), default if value is None else None)


def unknown(name: str, value: object, choices: tuple[str, ...]) -> ValueError:
    return ValueError(f"{name} is {value!r}, which is not known. {suggestion(value, choices)}")
