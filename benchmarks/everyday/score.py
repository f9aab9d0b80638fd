"""Score soldx's rows against the fastest yardstick of each case, and name the missed targets."""

import argparse
import itertools
import math
import statistics
from dataclasses import dataclass, field

from . import rows

RIVALS, RELEASE = ("torch", "cupy", "jax", "cusolver", "host"), ("soldx 0.1",)
SMALL, LARGE = (3, 7, 20, 50, 100), (200, 384, 512, 1000, 2048)
MOST_ERROR = {"functions": 30, "jobs": 1e-3, "routines": 0}


@dataclass(frozen=True)
class Group:
    names: str
    sizes: tuple
    libraries: tuple  # the yardstick is the fastest of these
    mean: float  # the geometric mean of its time over soldx's must reach this
    worst: float  # and each case this
    instead: dict = field(default_factory=dict)  # name: (whose time is its yardstick, times what)

    def cases(self):
        dtypes = ["float32"] if self.sizes == (0,) else ["float32", "float64"]
        return itertools.product(self.names.split(), self.sizes, dtypes)


AS_EIGH = {"svdvals": ("eigvalsh", 1), "svd": ("eigh", 1)}
AS_FACTORS = {"sqrtm_her": ("eigh", 1), "polar": ("svd", 1)}
RELATIVES = {
    "sytrd": ("heev", 1.2), "gebrd": ("gesvd", 1.2), "sterf": ("heev", 1), "stebz": ("heev", 4),
    "steqr_v": ("htev_v", 1.3), "stedc_v": ("htev_v", 1.5), "bdsvd_v": ("htev_v", 3),
    "hegv": ("heev", 3), "sytrf": ("getrf", 2), "geqp3": ("geqrf", 4), "getri": ("getrf", 2),
    "potri": ("potrf", 2.5), "trtri": ("potrf", 1.5), "lauum": ("potrf", 1.2),
}  # fmt: skip
SOLVES = "cholesky solve solve_many inv slogdet"
GRADIENTS = "alignment_gradient kriging_gradient likelihood_gradient regulator_gradient"
GROUPS = {
    "large-eigen": Group("eigvalsh eigh", LARGE, RIVALS, 3.5, 1.5),
    "large-svd": Group("svdvals svd", LARGE, RIVALS, 1.3, 0.7, AS_EIGH),
    "large-direct": Group(SOLVES, LARGE, RIVALS, 3, 1.3),
    "large-qr": Group("qr", LARGE, RIVALS, 25, 3),
    "lstsq": Group("lstsq", SMALL + LARGE[:-1], RIVALS, 6, 1.5),
    "small-direct": Group(SOLVES + " qr", SMALL, RELEASE, 1.5, 0.9),
    "small-spectral": Group("eigvalsh eigh svdvals svd", SMALL, RELEASE, 1.5, 0.9),
    "auxiliaries": Group(" ".join(RELATIVES), (8, 32, 96), RELEASE, 1, 0.6, RELATIVES),
    "jobs": Group("alignment kriging likelihood track regulator curve_fit", (0,), RIVALS, 35, 7),
    "gradients": Group(GRADIENTS, (0,), RIVALS, 15, 4),
    "general": Group("eigvals eig sqrtm", SMALL, RIVALS, 80, 10),
    "expm": Group("expm", SMALL, RIVALS, 7, 2),
    "roots": Group("sqrtm_her polar", SMALL, RELEASE, 1.2, 0.7, AS_FACTORS),
    "bands": Group("solve_banded solveh_banded", (1000,), ("copy",), 0.25, 0.25),
    "bounded": Group("nnls box_qp", (12,), ("host",), 50, 50, {"box_qp": ("nnls", 1)}),
}


def read(paths):
    """Each case's time. A later row replaces an earlier one, and a wrong result has no time."""
    times = {}
    for row in itertools.chain.from_iterable(map(rows.read, paths)):
        is_right = row["ns"] and float(row["error"] or 0) <= MOST_ERROR[row["table"]]
        key = row["name"], int(row["n"]), row["dtype"], row["library"]
        times[key] = float(row["ns"]) if is_right else math.inf
    return times


def ratios(times, group):
    """The yardstick's time over soldx's, and 0 where soldx has none."""
    found = {}
    for name, n, dtype in group.cases():
        other, factor = group.instead.get(name, (name, 1))
        best = min(times.get((other, n, dtype, library), math.inf) for library in group.libraries)
        ours = times.get((name, n, dtype, "soldx"), math.inf)
        if best == math.inf and ours < math.inf:
            raise SystemExit(f"no yardstick for {name} {n} {dtype}")
        found[name, n, dtype] = factor * best / ours if ours < math.inf else 0
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+")
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--cases", action="store_true", help="print each case's ratio")
    args = parser.parse_args()
    times, missed = read(args.results), []
    for name in args.groups:
        group = GROUPS[name]
        found = ratios(times, group)
        timed = {case: ratio for case, ratio in found.items() if ratio}
        mean = statistics.geometric_mean(timed.values()) if timed else 0
        case, worst = min(timed.items(), key=lambda item: item[1], default=((), 0))
        absent = len(found) - len(timed)
        missed += [name] * bool(absent or mean < group.mean or worst < group.worst)
        print(
            f"{name:15}{mean:6.2f}x of {group.mean}x, worst {worst:.2f}x of {group.worst}x",
            *case,
            f"({absent} of {len(found)} have no time)" * bool(absent),
        )
        for case, ratio in found.items() if args.cases else ():
            print(f"{ratio:21.2f}x", *case)
    print("missed: " + ", ".join(missed) if missed else "every target is met")
    return bool(missed)


if __name__ == "__main__":
    raise SystemExit(main())
