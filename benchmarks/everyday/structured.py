"""Time bands beside a copy of their operands, and problems within bounds beside SciPy's nnls."""

import argparse
import itertools

from .functions import HOST_CORES
from .rows import appending, attempt, seconds, steady

REACH = 2  # diagonals on each side of the main one
NNLS_ROWS = 32
# The size, the batch, and the yardstick if it has one of its own.
CASES = {
    "solve_banded": (1000, 1 << 15, "copy"),
    "solveh_banded": (1000, 1 << 15, "copy"),
    "nnls": (12, 1 << 18, "host"),
    "box_qp": (12, 1 << 18, None),
}


def inputs(name, dtype, batch, device):
    """Pivots are needed, and about half of the bounds hold."""
    import torch

    def normal(*shape):
        return torch.randn(batch, *shape, device=device, dtype=getattr(torch, dtype))

    torch.manual_seed(n := CASES[name][0])
    if name == "solve_banded":
        return normal(2 * REACH + 1, n), normal(n, 1)
    if name == "solveh_banded":
        ab = normal(REACH + 1, n).clamp(-1, 1)
        ab[:, -1] += 2 * REACH + 2
        return ab, normal(n, 1)
    a, b = normal(NNLS_ROWS, n), normal(NNLS_ROWS)
    if name == "nnls":
        return a, b
    limit = torch.full_like(b[:, :n], 0.15)
    return a.mT @ a, (a.mT @ b[..., None])[..., 0], -limit, limit


def solver(name):
    from soldx import linalg

    counts = [(REACH, REACH)] * (name == "solve_banded")
    return lambda *given: getattr(linalg, name)(*counts, *given, check=False)


def error(name, given, result):
    """The worst residual, or slope downhill, of the first and last few problems, in eps."""
    import torch

    x = result[0] if name == "nnls" else result
    a, b, *bounds, x = (torch.cat([t[:4], t[-4:]]).double() for t in (*given, x))
    if name.endswith("banded"):
        n, diagonals = a.shape[-1], enumerate(range(REACH, -REACH - 1, -1))
        a = sum(
            torch.diag_embed(a[:, row, max(above, 0) : n + min(above, 0)], above)
            for row, above in itertools.islice(diagonals, a.shape[1])
        )
        a = a + a.triu(1).mT * (name == "solveh_banded")
        wrong, x = (a @ x - b)[..., 0], x[..., 0]
        size = a.abs().amax((1, 2)) * x.abs().amax(1)
    else:
        if name == "nnls":
            a, b, bounds = a.mT @ a, -(a.mT @ b[..., None])[..., 0], (0, torch.inf)
        step = ((a @ x[..., None])[..., 0] + b) / a.abs().amax((1, 2))[:, None]
        wrong, size = (x - step).clamp(*bounds) - x, x.abs().amax(1) + step.abs().amax(1)
    return float((wrong.abs().amax(1) / size).max()) / torch.finfo(given[0].dtype).eps


def with_scipy(name, dtype, batch=2000):
    """One core's time, shared perfectly among the host's cores, with no transfer counted."""
    from scipy.optimize import nnls

    a, b = (t.double().numpy() for t in inputs(name, dtype, batch, "cpu"))
    took = min(seconds(lambda: list(map(nnls, a, b)))[0] for _ in range(3))
    return {"ns": f"{took * 1e9 / batch / HOST_CORES:.5g}", "batch": batch}


def measure(library, name, dtype):
    if library == "host":
        return with_scipy(name, dtype)
    given = inputs(name, dtype, batch := CASES[name][1], "cuda")
    call = solver(name) if library == "soldx" else lambda *x: [t.clone() for t in x]

    def work():
        return call(*given)

    first, result = seconds(work)
    row = {"ns": f"{steady(work, seconds(work)[0]) * 1e9 / batch:.5g}", "batch": batch}
    if library == "soldx":
        row |= {"error": f"{error(name, given, result):.2g}", "first_s": round(first, 2)}
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", required=True)
    parser.add_argument("--functions", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    args = parser.parse_args()
    with appending(args.out, "functions") as append:
        for name, dtype in itertools.product(args.functions, args.dtypes):
            n, _, yardstick = CASES[name]
            for library in filter(None, ("soldx", yardstick)):
                append(name, n, dtype, library, **attempt(measure, library, name, dtype))


if __name__ == "__main__":
    main()
