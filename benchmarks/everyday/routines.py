"""Time the auxiliary routines, which have no rival on this GPU, beside soldx's tuned relatives."""

import argparse
import concurrent.futures

import cupy as cp
import torch

from soldx import Function, Job, Precision, Size

from .rows import appending, attempt, seconds, steady


def routines(n, precision):
    """name: (descriptor, operands). g is general, s definite, l its factor, d and e diagonals."""

    def d(name, *more, k=1):
        return sum(more, Size(n, n, k) + Precision(precision) + Function(name))

    vectors = Job("all_vectors")
    return {
        "potrf": (d("potrf"), "s"),
        "getrf": (d("getrf_partial_pivot"), "g"),
        "geqrf": (d("geqrf"), "g"),
        "heev": (d("heev"), "s"),
        "heev_v": (d("heev", Job("overwrite_vectors")), "s"),
        "gesvd": (d("gesvd"), "g"),
        "gebrd": (d("gebrd"), "g"),
        "sytrd": (d("sytrd"), "s"),
        "sytrf": (d("sytrf"), "s"),
        "geqp3": (d("geqp3"), "g"),
        "getri": (d("getri"), "fp"),
        "potri": (d("potri"), "l"),
        "trtri": (d("trtri"), "l"),
        "lauum": (d("lauum"), "l"),
        "orgqr": (d("orgqr", k=n), "qt"),
        "ormqr": (d("ormqr", k=n), "qtg"),
        "sterf": (d("sterf"), "de"),
        "steqr_v": (d("steqr", vectors), "de"),
        "htev_v": (d("htev", vectors), "de"),
        "stedc_v": (d("stedc", vectors), "de"),
        "bdsvd_v": (d("bdsvd", vectors), "de"),
        "stebz": (d("stebz"), "de"),
        "hegv": (d("hegv"), "ss"),
        "gemm": (d("gemm", k=n), "ggg"),
    }


def operands(n, dtype, batch, table):
    g = torch.randn(batch, n, n, device="cuda", dtype=getattr(torch, dtype))
    s = g @ g.mT / n + torch.eye(n, device="cuda", dtype=g.dtype)
    x = {"g": cp.from_dlpack(g), "s": cp.from_dlpack(s)}
    x["d"], x["e"] = x["g"][:, 0].copy(), x["g"][:, 1, 1:].copy()
    x["l"] = table["potrf"][0](x["s"]).a
    x["f"], x["p"], _ = table["getrf"][0](x["g"])
    x["q"], x["t"] = table["geqrf"][0](x["g"])
    return x, g


def measure(work, batch):
    return {"ns": f"{steady(work, seconds(work)[0]) * 1e9 / batch:.4g}", "batch": batch}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", required=True)
    parser.add_argument("--sizes", nargs="+", type=int, default=[8, 32, 96])
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    args = parser.parse_args()
    with appending(args.out, "routines") as append:
        for n, dtype in ((n, dtype) for n in args.sizes for dtype in args.dtypes):
            table, batch = routines(n, f"f{dtype[-2:]}"), (1 << 26) // n**2
            x, g = operands(n, dtype, batch, table)
            works = {
                name: lambda solver=solver, given=[x[c] for c in letters]: solver(*given)
                for name, (solver, letters) in table.items()
            }
            with concurrent.futures.ThreadPoolExecutor(14) as pool:
                pool.map(lambda work: bool(work()), works.values())
            for name, work in works.items():
                append(name, n, dtype, "soldx", **attempt(measure, work, batch))
            for name, work in ("gemm", lambda g=g: g.baddbmm(g, g)), ("copy", g.clone):
                work()
                append(name, n, dtype, "torch", **measure(work, batch))


if __name__ == "__main__":
    main()
