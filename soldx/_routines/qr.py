"""QR factorisations and least squares."""

from dataclasses import replace

from .record import ANY, UNTRANSPOSED, ClusterSupport, Operand, Problem, Routine, taus


def _factor_flops(problem: Problem) -> float:
    short, long = sorted((problem.m, problem.n))
    return 2 * short**2 * (long - short / 3)


def _matrix(result: str) -> Operand:
    return Operand("a", "io", lambda p: (p.m, p.n), f"m x n; replaced by {result}")


_TAU = taus("tau", "out", lambda p: (min(p.m, p.n),), "min(m, n) factors of the reflectors")

GEQRF = Routine(
    name="geqrf",
    any_size="sizes/any_size.cuh",
    summary="QR factorisation: A = Q R, with Q = H(1) ... H(r) for r = min(m, n), and "
    "H(i) = I - tau(i) v v'. Each v has a 1 in place i, which is not stored, and zeros before it.",
    sizes="Size(m, n)",
    header="qr/qr.cuh",
    entry="geqrf",
    operands=(_matrix("R on and above the diagonal, and the reflectors below it"), _TAU),
    flops=_factor_flops,
    options=UNTRANSPOSED,
    method="qr",
    driver="qr",
    cluster=ClusterSupport("load_global_to_dsmem", "store_dsmem_to_global"),
)

GELQF = replace(
    GEQRF,
    name="gelqf",
    summary="LQ factorisation: A = L Q, with Q = H(r)' ... H(1)' for r = min(m, n).",
    entry="gelqf",
    operands=(
        replace(
            _matrix("L on and below the diagonal, and the conjugated reflectors to its right"),
            mirrored=lambda p: True,
        ),
        _TAU,
    ),
    cluster=None,
)

GEQLF = replace(
    GEQRF,
    name="geqlf",
    summary="QL factorisation: A = Q L, with Q = H(r) ... H(1) for r = min(m, n). Reflector i "
    "lies in column n - r + i, and its unstored 1 in row m - r + i.",
    entry="geqlf",
    driver=None,
    operands=(
        _matrix("L on and below the diagonal that ends in the last corner, and reflectors above"),
        _TAU,
    ),
    cluster=None,
)

GELS = Routine(
    name="gels",
    any_size="sizes/gels.cuh",
    summary="Solves op(A) X = B for an A of full rank: by least squares if op(A) is tall or "
    "square, and with the least norm if it is wide. Rank deficiency is not reported: it gives a "
    "huge X, Inf or NaN.",
    sizes="Size(m, n, k): A is m x n, and there are k right-hand sides",
    header="qr/least_squares.cuh",
    entry="gels",
    operands=(
        replace(
            _matrix("its factors, as from geqrf if m >= n and from gelqf if not"),
            mirrored=lambda p: p.m < p.n,
        ),
        _TAU,
        Operand(
            "b",
            "io",
            lambda p: (max(p.m, p.n), p.k),
            "max(m, n) x k, with B in its first rows; replaced by X in its first rows. In each "
            "column, any entries after X have the norm of the residual",
            may_be_vector=True,
        ),
    ),
    flops=lambda p: _factor_flops(p) + p.k * (4 * p.m * p.n - min(p.m, p.n) ** 2),
    options={"transpose": ANY},
    uses_k=True,
    method="qr",
    driver="least_squares",
)

ROUTINES = (GEQRF, GELQF, GEQLF, GELS)
