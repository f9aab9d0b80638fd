"""Time the auxiliary routines, which have no rival on this GPU, beside soldx's tuned relatives."""

import argparse
import concurrent.futures
import functools

import cupy as cp
import torch

from soldx import Function, Job, Precision, Size

from .rows import appending, attempt, seconds, steady


@functools.cache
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


def operands(letters, n, dtype, batch, table):
    g = torch.randn(batch, n, n, device="cuda", dtype=getattr(torch, dtype))
    x = {"g": cp.from_dlpack(g)}
    x["s"] = cp.from_dlpack(g @ g.mT / n + torch.eye(n, device="cuda", dtype=g.dtype))
    x["d"], x["e"] = x["g"][:, 0].copy(), x["g"][:, 1, 1:].copy()
    if "l" in letters:
        x["l"] = table["potrf"][0](x["s"]).a
    if "f" in letters:
        x["f"], x["p"], _ = table["getrf"][0](x["g"])
    if "q" in letters:
        x["q"], x["t"] = table["geqrf"][0](x["g"])
    return [x[letter] for letter in letters]


def measure(name, n, dtype, library="soldx"):
    table, batch = routines(n, f"f{dtype[-2:]}"), (1 << 26) // n**2
    if library == "soldx":
        solver, letters = table[name]
        work = functools.partial(solver, *operands(letters, n, dtype, batch, table))
    else:
        g = torch.from_dlpack(*operands("g", n, dtype, batch, table))
        work = {"gemm": lambda: g.baddbmm(g, g), "copy": g.clone}[name]
    work()
    return {"ns": f"{steady(work, seconds(work)[0]) * 1e9 / batch:.4g}", "batch": batch}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", required=True)
    parser.add_argument("--sizes", nargs="+", type=int, default=[8, 32, 96])
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    args = parser.parse_args()
    with appending(args.out, "routines") as append:
        for n, dtype in ((n, dtype) for n in args.sizes for dtype in args.dtypes):
            cases = [(name, n, dtype, "soldx") for name in routines(n, f"f{dtype[-2:]}")]
            with concurrent.futures.ThreadPoolExecutor(14) as pool:  # for the compiler's sake
                pool.map(lambda case: measure(*case), cases)
            for case in [*cases, ("gemm", n, dtype, "torch"), ("copy", n, dtype, "torch")]:
                append(*case, **attempt(measure, *case))


if __name__ == "__main__":
    main()
