"""The benchmark problems: operands, random inputs, work counts and residual checks.

Every matrix is column-major and packed, so an operand is a C-contiguous array of shape
(batch, cols, rows). Results follow LAPACK. Nothing here needs a GPU.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # numpy.ndarray or cupy.ndarray
Arrays = dict[str, Array]
Launch = Callable[[], Arrays | None]

DTYPES = {"f32": "float32", "f64": "float64", "c64": "complex64", "c128": "complex128"}
BANDED = ("bdsvd", "htev", "gtsv")
MATRICES = ("A", "B", "U", "VT")
FUNCTIONS = (
    *("potrf", "posv", "getrf", "gesv", "geqrf", "gels", "trsm"),
    *("heev", "heev_v", "gesvd", "gesvd_v", *BANDED),
)
RECTANGULAR = ("getrf", "geqrf", "gels", "gesvd", "gesvd_v")
SECTOR = 32  # bytes; the unit in which the GPU moves memory


@dataclass(frozen=True)
class Peer:
    """One implementation of one case.

    `bind` gets the operands, does all untimed set-up and returns the function to time. That
    function works on the default stream and leaves its results in the operands, or returns
    the arrays that stand in for them (None for an output that it doesn't produce).
    """

    column: str  # the table shows the fastest peer of each column
    name: str
    bind: Callable[[Arrays], Launch]
    multiple: int = 1  # the batch will be a multiple of this
    # Picklable CPU work that is run ahead in a process pool; returns compile_s and link_s.
    prepare: Callable[[], dict[str, float]] | None = None
    in_c_order: bool = False  # the operands' memory is to hold each input matrix row by row
    # Whether it may be too slow for a full batch, so that smaller ones are tried first.
    ramps: bool = True


@dataclass(frozen=True)
class Operand:
    name: str
    rows: int
    cols: int
    dtype: str
    read: bool
    written: bool
    lower: bool = False  # only the lower triangle matters

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def count(self) -> int:
        return self.rows * self.cols

    @property
    def traffic(self) -> int:
        """Fewest bytes moved per problem. A triangle counts as the sectors that it touches."""
        count, per_sector = self.count, SECTOR // self.itemsize
        if self.lower and self.rows % per_sector == 0:
            count -= sum(col // per_sector * per_sector for col in range(self.cols))
        return count * self.itemsize * (self.read + self.written)


@dataclass(frozen=True)
class Case:
    function: str  # one of FUNCTIONS; "_v" means with vectors
    precision: str  # a key of DTYPES
    n: int
    rows: int = 0  # if not the usual number
    problems: int = 0  # in the batch, if not as many as fill the GPU

    def __post_init__(self) -> None:
        if self.rows and self.function not in RECTANGULAR:
            raise ValueError(f"{self.function} has only square cases")
        if self.function == "gels" and self.m < self.n:
            raise ValueError("gels has no wide cases")

    def __str__(self) -> str:
        shape = f"{self.rows}x{self.n}" if self.rows else self.n
        batch = f" in a batch of {self.problems}" if self.problems else ""
        return f"{self.function} {self.precision} {shape}{batch}"

    @property
    def m(self) -> int:
        return self.rows or (2 * self.n if self.function == "gels" else self.n)

    @property
    def dtype(self) -> str:
        return DTYPES[self.precision]

    @property
    def is_complex(self) -> bool:
        return self.precision.startswith("c")

    @property
    def real_dtype(self) -> str:
        return str(np.finfo(self.dtype).dtype)

    @property
    def tolerance(self) -> float:
        return 30 * max(self.n, self.rows) * float(np.finfo(self.dtype).eps)

    @property
    def operands(self) -> list[Operand]:
        """The operands, in the order of cuSolverDx's arguments."""
        m, n, k, t = self.m, self.n, min(self.m, self.n), self.dtype

        def op(name: str, rows: int, cols: int, use: str, dtype: str = t) -> Operand:
            return Operand(name, rows, cols, dtype, "r" in use, "w" in use, "l" in use)

        a, b, tau = op("A", m, n, "rw"), op("B", m, 1, "rw"), op("tau", k, 1, "w")
        ipiv, info = op("ipiv", k, 1, "w", "int32"), op("info", 1, 1, "w", "int32")
        w, s = op("W", n, 1, "w", self.real_dtype), op("S", k, 1, "w", self.real_dtype)
        d, e = op("d", n, 1, "rw"), op("e", n - 1, 1, "r")
        return {
            "potrf": [op("A", n, n, "rwl"), info],
            "posv": [op("A", n, n, "rwl"), b, info],
            "getrf": [a, ipiv, info],
            "gesv": [a, ipiv, b, info],
            "geqrf": [a, tau],
            "gels": [a, tau, b],
            "trsm": [op("A", n, n, "rl"), op("B", n, n, "rw")],
            "heev": [op("A", n, n, "rl"), w, info],
            "heev_v": [a, w, info],
            "gesvd": [op("A", m, n, "r"), s, info],
            "gesvd_v": [op("A", m, n, "r"), s, op("U", m, m, "w"), op("VT", n, n, "w"), info],
            "bdsvd": [d, e, info],
            "htev": [d, e, info],
            "gtsv": [op("dl", n - 1, 1, "r"), op("d", n, 1, "r"), op("du", n - 1, 1, "r"), b, info],
        }[self.function]

    @property
    def traffic(self) -> int:
        return sum(op.traffic for op in self.operands)

    @property
    def flops(self) -> float:
        """Leading-order counts. Those of the iterative methods are textbook estimates."""
        n, m = sorted((self.m, self.n))
        qr = 2 * m * n**2 - 2 * n**3 / 3
        return (4 if self.is_complex else 1) * {
            "potrf": n**3 / 3,
            "posv": n**3 / 3 + 2 * n**2,
            "getrf": qr / 2,
            "gesv": 2 * n**3 / 3 + 2 * n**2,
            "geqrf": qr,
            "gels": qr + 4 * m * n - n**2,
            "trsm": n**3,
            "heev": 4 * n**3 / 3,
            "heev_v": 9 * n**3,
            "gesvd": 2 * qr,
            "gesvd_v": 4 * m**2 * n + 8 * m * n**2 + 9 * n**3,
            "bdsvd": 30 * n**2,
            "htev": 30 * n**2,
            "gtsv": 8 * n,
        }[self.function]


def _h(a: Array) -> Array:
    return a.swapaxes(1, 2).conj()


def make_inputs(case: Case, batch: int, xp: ModuleType) -> Arrays:
    """Fresh valid inputs on NumPy or CuPy: Gaussian, or diagonally dominant where required."""
    f, n = case.function, case.n
    dominant = f in ("potrf", "posv", "trsm", "gtsv")

    def draw(op: Operand) -> Array:
        shape = (batch, op.cols, op.rows)
        x = xp.random.uniform(-1, 1, shape) if dominant else xp.random.standard_normal(shape)
        return x.astype(case.real_dtype, copy=False)

    x = {
        op.name: draw(op) + 1j * draw(op) if case.is_complex else draw(op)
        for op in case.operands
        if op.read
    }
    if f in ("potrf", "posv", "heev", "heev_v"):
        x["A"] = (x["A"] + _h(x["A"])) / 2
    if f == "trsm":
        x["A"] = xp.triu(x["A"])  # the lower triangle, column-major
    if f == "gtsv":
        x["d"] += 5
    elif dominant:
        x["A"] += 2 * n * xp.eye(n, dtype=case.dtype)
    return {name: xp.ascontiguousarray(a, dtype=case.dtype) for name, a in x.items()}


def _norm(a: Array) -> Array:
    return np.linalg.norm(a, axis=(1, 2))


def _distance(a: Array, reference: Array) -> Array:
    return _norm(a - reference) / _norm(reference)


def _from_unitary(q: Array) -> Array:
    return _distance(_h(q) @ q, np.eye(q.shape[2])[None])


def _backward(a: Array, x: Array, b: Array) -> Array:
    return _norm(a @ x - b) / (_norm(a) * _norm(x) + _norm(b))


def _band(diagonals: dict[int, Array]) -> Array:
    return sum(np.stack([np.diag(v[:, 0], k) for v in d]) for k, d in diagonals.items())


def _undo_lu(lu: Array, ipiv: Array) -> Array:
    m, steps, each = lu.shape[1], ipiv.shape[1], np.arange(len(lu))
    a = (np.tril(lu[:, :, :steps], -1) + np.eye(m, steps)) @ np.triu(lu[:, :steps])
    for k in reversed(range(steps)):
        p = np.clip(ipiv[:, k, 0].real.astype(int) - 1, 0, m - 1)
        a[each, k], a[each, p] = a[each, p], a[each, k]
    return a


def _undo_qr(qr: Array, tau: Array) -> Array:
    a, reflectors = np.triu(qr), np.tril(qr, -1) + np.eye(*qr.shape[1:])
    for k in reversed(range(tau.shape[1])):
        v = reflectors[:, k:, k : k + 1]
        a[:, k:, k:] -= tau[:, k : k + 1] * v * (_h(v) @ a[:, k:, k:])
    return a


def residual(case: Case, inputs: Arrays, outputs: Arrays) -> float:
    """The worst relative residual of a few problems, from NumPy arrays, in double precision."""
    wide = np.complex128 if case.is_complex else np.float64
    x, y = ({k: a.swapaxes(1, 2).astype(wide) for k, a in d.items()} for d in (inputs, outputs))
    f, a, k = case.function, x.get("A", np.empty(0)), min(case.m, case.n)
    errors = []
    if f in ("potrf", "posv") and "A" in y:
        errors.append(_distance(np.tril(y["A"]) @ _h(np.tril(y["A"])), a))
    if f in ("getrf", "gesv") and "ipiv" in y:
        errors.append(_distance(_undo_lu(y["A"], y["ipiv"]), a))
    if f in ("geqrf", "gels") and "tau" in y:
        errors.append(_distance(_undo_qr(y["A"], y["tau"]), a))
    if f in ("posv", "gesv", "trsm"):
        errors.append(_backward(a, y["B"], x["B"]))
    if f == "gels":
        errors.append(_backward(_h(a) @ a, y["B"][:, : case.n], _h(a) @ x["B"]))
    if f == "gtsv":
        errors.append(_backward(_band({-1: x["dl"], 0: x["d"], 1: x["du"]}), y["B"], x["B"]))
    if f in ("heev", "heev_v"):
        errors.append(_distance(y["W"], np.linalg.eigvalsh(a)[..., None]))
    if f == "heev_v":
        errors.append(_distance((y["A"] * _h(y["W"])) @ _h(y["A"]), a))
        errors.append(_from_unitary(y["A"]))
    if f in ("gesvd", "gesvd_v"):
        errors.append(_distance(y["S"], np.linalg.svd(a, compute_uv=False)[..., None]))
    if f == "gesvd_v":
        errors.append(_distance((y["U"][:, :, :k] * _h(y["S"])) @ y["VT"][:, :k], a))
        errors += [_from_unitary(y[q]) for q in ("U", "VT")]
    if f == "htev":
        values = np.linalg.eigvalsh(_band({0: x["d"], -1: x["e"]}))
        errors.append(_distance(y["d"], values[..., None]))
    if f == "bdsvd":
        values = np.linalg.svd(_band({0: x["d"], 1: x["e"]}), compute_uv=False)
        errors.append(_distance(y["d"], values[..., None]))
    return float(np.max(errors))
