"""Time soldx.linalg on C-order CUDA tensors, beside PyTorch, CuPy, JAX, cuSOLVER and a host.

Each call allocates its results, and failure checks are off where a library allows it.
"""

import argparse
import multiprocessing
import os
import time

from .rows import appending, attempt, seconds, steady

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

DIRECT = ["cholesky", "solve", "solve_many", "inv", "slogdet", "qr", "lstsq"]
SPECTRAL = ["eigvalsh", "eigh", "svdvals", "svd"]
GENERAL = ["eigvals", "eig", "expm", "sqrtm", "sqrtm_her", "polar"]
# A size, and a batch that people use with it.
BATCHES = {3: 1 << 22, 7: 1 << 20, 20: 1 << 17, 50: 1 << 14, 100: 4096}
BATCHES |= {200: 1024, 384: 300, 512: 256, 1000: 40, 2048: 8}
HOST_CORES = 16
MAX_ELEMENTS = 1 << 22


def batch_of(n):
    """A size that is not listed gets as much data as the next one that is."""
    listed = min(size for size in BATCHES if size >= n)
    return BATCHES[listed] * listed**2 // n**2


def is_case(function, n):
    return (n <= 100 or function not in GENERAL) and (
        1 + (function == "lstsq")
    ) * n * n <= MAX_ELEMENTS


def inputs(function, n, dtype, batch):
    import torch

    torch.manual_seed(n)

    def normal(*shape):
        return torch.randn(batch, *shape, device="cuda", dtype=getattr(torch, dtype))

    a = normal(2 * n if function == "lstsq" else n, n)
    eye = torch.eye(n, device="cuda", dtype=a.dtype)
    if function in ("cholesky", "sqrtm_her"):
        return [a @ a.mT / n + eye]
    if function in ("eigh", "eigvalsh"):
        return [a + a.mT]
    if function in ("expm", "sqrtm"):
        return [a / n**0.5 + (6 * eye if function == "sqrtm" else 0)]
    if function in ("solve", "solve_many", "lstsq"):
        return [a, normal(a.shape[1], n if function == "solve_many" else 1)]
    return [a]


def composed(linalg, name):
    """What users write where their library has no such function."""

    def root(a):
        w, v = linalg.eigh(a)
        return (v * w[..., None, :] ** 0.5) @ v.mT

    def polar(a):
        u, s, vt = linalg.svd(a)
        return u @ vt, (vt.mT * s[..., None, :]) @ vt

    return {"sqrtm_her": root, "polar": polar}.get(name)


def call_of(library, function):
    """The call, and how a CUDA tensor becomes its argument."""
    name = function.removesuffix("_many")
    if library == "soldx":
        import soldx

        ours = getattr(soldx.linalg, name.removesuffix("_her"))
        more = {"assume_a": "her"} if name.endswith("_her") else {}
        return (lambda *x: ours(*x, check=False, **more)), lambda t: t
    if library == "torch":
        import torch

        name = {"expm": "matrix_exp"}.get(name, name)
        theirs = composed(torch.linalg, name) or getattr(torch.linalg, f"{name}_ex", None)
        return theirs or getattr(torch.linalg, name), lambda t: t
    if library == "cupy":
        import cupy

        if name == "svdvals":
            return (lambda a: cupy.linalg.svd(a, compute_uv=False)), cupy.from_dlpack
        return composed(cupy.linalg, name) or getattr(cupy.linalg, name), cupy.from_dlpack
    import jax
    import jax.scipy.linalg

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    home = jax.scipy.linalg if name in ("expm", "sqrtm") else jax.numpy.linalg
    jitted = jax.jit(jax.vmap(composed(home, name) or getattr(home, name)))
    return (lambda *x: jax.block_until_ready(jitted(*x))), jax.numpy.from_dlpack


def error(function, given, result):
    """The worst residual of the first and last few problems, in units of n eps."""
    import torch

    def ends(t):
        return torch.cat([t[:4], t[-4:]]).to(torch.complex128 if t.is_complex() else torch.float64)

    x = [ends(t) for t in given]
    r = [ends(t) for t in (result if isinstance(result, tuple) else (result,))]
    a, norm = x[0], torch.linalg.matrix_norm
    n = a.shape[-1]

    def skew(q):
        return norm(q.mT @ q - torch.eye(n, device="cuda", dtype=q.dtype)) / n**0.5

    def power_sums(w):
        first = (w.sum(1) - a.diagonal(dim1=1, dim2=2).sum(1)).abs() / norm(a)
        return first + ((w * w).sum(1) - (a * a.mT).sum((1, 2))).abs() / norm(a) ** 2

    def gap(got, want):
        return (got - want.cuda()).norm(dim=1) / norm(a)

    def log_size():
        wrong = (r[1] - torch.linalg.slogdet(a.cpu())[1].cuda()).abs()
        return wrong / (torch.linalg.cond(a.cpu()).cuda() + r[1].abs())

    found = {
        "cholesky": lambda: norm(r[0] @ r[0].mT - a) / norm(a),
        "solve": lambda: norm(a @ r[0] - x[1]) / norm(a) / norm(r[0]),
        "inv": lambda: norm(a @ r[0] - torch.eye(n, device="cuda")) / norm(a) / norm(r[0]),
        "slogdet": log_size,
        "qr": lambda: norm(r[0] @ r[1] - a) / norm(a) + skew(r[0]),
        "lstsq": lambda: norm(a.mT @ (a @ r[0] - x[1])) / norm(a) / norm(x[1]),
        "eigvalsh": lambda: gap(r[0], torch.linalg.eigvalsh(a.cpu())),
        "svdvals": lambda: gap(r[0], torch.linalg.svdvals(a.cpu())),
        "eigh": lambda: norm((r[1] * r[0][:, None]) @ r[1].mT - a) / norm(a) + skew(r[1]),
        "svd": lambda: norm((r[0] * r[1][:, None]) @ r[2] - a) / norm(a) + skew(r[0]) + skew(r[2]),
        "eigvals": lambda: power_sums(r[0]),
        "eig": lambda: norm(a.to(r[1].dtype) @ r[1] - r[1] * r[0][:, None]) / norm(a) / norm(r[1]),
        "expm": lambda: norm(r[0] - torch.linalg.matrix_exp(a)) / norm(r[0]),
        "sqrtm": lambda: norm(r[0] @ r[0] - a) / norm(a),
        "polar": lambda: norm(r[0] @ r[1] - a) / norm(a) + skew(r[0]),
    }[function.removesuffix("_many").removesuffix("_her")]()
    return float(found.max()) / n / torch.finfo(given[0].dtype).eps


def on_host(function, n, dtype):
    """One core's time, shared perfectly among the host's cores, with no transfer counted."""
    import numpy
    import scipy.linalg

    call = getattr(scipy.linalg if function in ("expm", "sqrtm") else numpy.linalg, function)
    batch = max(2, 40_000 // n**2)
    a = inputs(function, n, dtype, batch)[0].cpu().numpy()
    took = min(seconds(lambda: call(a))[0] for _ in range(3))
    return {"ns": f"{took * 1e9 / batch / HOST_CORES:.5g}", "batch": batch}


def with_cusolver(function, n, dtype):
    """cusolverDnXsyevBatched, called directly and in place."""
    import cupy
    from peers import host, problems

    name = {"eigh": "heev_v", "eigvalsh": "heev"}[function]
    batch = batch_of(n)
    a = cupy.from_dlpack(inputs(function, n, dtype, batch)[0])
    x = {"A": a.copy(), "W": cupy.empty((batch, n), dtype), "info": cupy.empty(batch, "int32")}
    launch, times = host._xsyev(problems.Case(name, f"f{dtype[-2:]}", n), x), []
    for _ in range(2):
        cupy.copyto(x["A"], a)
        times.append(seconds(launch)[0])
    assert not x["info"].any()
    return {"ns": f"{min(times) * 1e9 / batch:.5g}", "batch": batch}


def measure(library, function, n, dtype, only_build=False, best_batch=None):
    """The first call is the one that is checked: that needs a core for long, and no quiet GPU."""
    if library in ("host", "cusolver"):
        return (on_host if library == "host" else with_cusolver)(function, n, dtype)
    full = batch_of(n)
    call, convert = call_of(library, function)
    # A rival that loops over its batch is timed on part of it, once more does not help.
    ramp = [full] if library == "soldx" else sorted({max(2, full >> s) for s in (15, 10, 5, 0)})
    row = {}
    for batch in [best_batch] if best_batch else ramp:
        given = inputs(function, n, dtype, batch)
        arrays = [convert(t) for t in given]

        def work(arrays=arrays):
            return call(*arrays)

        try:
            took, result = seconds(work)
        except Exception:
            if row:  # Some rivals refuse a large batch.
                return row
            raise
        if only_build:
            wrong = {"error": f"{error(function, given, result):.2g}"} if library == "soldx" else {}
            return {"first_s": round(took, 2)} | wrong
        if took < 1 or library != "soldx":
            took, result = seconds(work)
        before, ns = float(row.get("ns", "inf")), steady(work, took) * 1e9 / batch
        row = {"ns": f"{ns:.5g}", "batch": batch} if ns < before else row
        if took > 0.25 or (took > 0.005 and ns > 0.8 * before):
            break
    return row


def build(cases, batch, limit):
    """soldx's first calls, side by side, for at most `limit` seconds."""
    end, built = time.monotonic() + limit, {}
    with multiprocessing.get_context("spawn").Pool(14) as pool:
        jobs = {
            c: pool.apply_async(attempt, (measure, "soldx", *c, True, batch)) for c in cases[::-1]
        }
        for case, job in jobs.items():
            job.wait(max(0, end - time.monotonic()))
            built[case] = job.get() if job.ready() else {"note": "not built in time"}
    return built


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", required=True)
    parser.add_argument(
        "--libraries", nargs="+", default=["soldx"], help="torch cupy jax cusolver host"
    )
    parser.add_argument("--functions", nargs="+", default=DIRECT + SPECTRAL + GENERAL)
    parser.add_argument("--sizes", nargs="+", type=int, default=list(BATCHES))
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    parser.add_argument("--batch", type=int, help="in place of one that fills the GPU")
    parser.add_argument("--deadline", type=float, default=500)
    args = parser.parse_args()
    end = time.monotonic() + args.deadline
    cases = [(f, n, t) for n in args.sizes for f in args.functions for t in args.dtypes]
    cases = [(f, n, t) for f, n, t in cases if is_case(f, n)]
    built = build(cases, args.batch, args.deadline / 2) if "soldx" in args.libraries else {}
    with appending(args.out, "functions") as append:
        for case in cases:
            for library in args.libraries:
                if time.monotonic() > end:
                    return print("deadline reached at", case)
                row = built[case] if library == "soldx" else {}
                if "note" not in row:
                    row = row | attempt(measure, library, *case, False, args.batch)
                append(*case, library, **row)


if __name__ == "__main__":
    main()
