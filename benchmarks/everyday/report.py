"""Print the manual's tables from a run, and plot its ratios against n. Needs matplotlib."""

import argparse
import math
import statistics
from pathlib import Path

from . import score

DTYPES = ("float32", "float64")
FUNCTIONS = {
    "direct": ("cholesky", "solve", "solve_many", "inv", "slogdet", "qr", "lstsq"),
    "spectral": ("eigvalsh", "eigh", "svdvals", "svd"),
    "general": ("eigvals", "eig", "sqrtm", "expm"),
}
HEADLINE = ("cholesky", "solve", "inv", "qr", "lstsq", "eigh", "svd", "eig", "expm")
RANGES = (score.SMALL[:2], score.SMALL[2:], score.LARGE)


def with_rivals_at_their_best(paths):
    """Some rivals wait on the host's CPU, so a run on a slow one would flatter soldx."""
    times = {}
    for path in paths:
        for key, time in score.read([path]).items():
            times[key] = min(time, times.get(key, time)) if key[-1] in score.RIVALS else time
    return times


def against_rivals(times, name, dtype):
    """By size: soldx's time, and the fastest rival's over it. A large SVD is set beside `eigh`."""
    found = {}
    for n in score.SMALL + score.LARGE:
        other = score.AS_EIGH[name][0] if name in score.AS_EIGH and n in score.LARGE else name
        best = min(times.get((other, n, dtype, library), math.inf) for library in score.RIVALS)
        ours = times.get((name, n, dtype, "soldx"), math.inf)
        if max(best, ours) < math.inf:
            found[n] = ours, best / ours
    return found


def rounded(value, digits=3):
    return f"{float(f'{value:.{digits}g}'):,.10g}"


def table(head, lines):
    return "\n".join(f"| {' | '.join(line)} |" for line in (head, ["---"] * len(head), *lines))


def groups_table(times):
    lines = []
    for name, group in score.GROUPS.items():
        found = score.ratios(times, group)
        (function, n, dtype), worst = min(found.items(), key=lambda item: item[1])
        mean = statistics.geometric_mean(found.values()) if worst else 0
        case = f"`{function}`" + f" {n} f{dtype[-2:]}" * bool(n)
        figures = [f"{rounded(mean)}x", f"{rounded(worst)}x, {case}"]
        lines.append([name, *figures, f"{group.mean}x, {group.worst}x"])
    return table(["Group", "Mean", "Worst", "Goals"], lines)


def sizes_table(times, sizes, unit):
    """`unit` is in nanoseconds."""
    lines = []
    for name in (name for names in FUNCTIONS.values() for name in names):
        for dtype in DTYPES:
            found = against_rivals(times, name, dtype)
            cells = {n: f"{rounded(t / unit)} ({rounded(r, 2)}x)" for n, (t, r) in found.items()}
            if cells.keys() & set(sizes):
                lines.append([f"`{name}` f{dtype[-2:]}", *(cells.get(n, "") for n in sizes)])
    return table(["n", *map(str, sizes)], lines)


def headline_table(times):
    """The README's: each function's mean over f32, f64 and a range of sizes."""

    def cell(name, sizes):
        found = [against_rivals(times, name, dtype) for dtype in DTYPES]
        ratios = [each[n][1] for each in found for n in sizes if n in each]
        return f"{rounded(statistics.geometric_mean(ratios), 2)}x" if ratios else ""

    lines = [[f"{r[0]} to {r[-1]}", *(cell(name, r) for name in HEADLINE)] for r in RANGES]
    return table(["n", *(f"`{name}`" for name in HEADLINE)], lines)


def draw(times, names, path):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "soldx", "font.size": 9}):
        figure = Figure(figsize=(9, 3.4), layout="constrained")
        for axes, dtype in zip(figure.subplots(1, 2, sharey=True), DTYPES, strict=True):
            for name, marker in zip(names, "osv^D<>", strict=False):
                found = against_rivals(times, name, dtype)
                ratios = [ratio for _, ratio in found.values()]
                axes.loglog(list(found), ratios, marker=marker, markersize=3, lw=1, label=name)
            axes.axhline(1, color="black", linestyle="dotted")
            axes.set(title=f"f{dtype[-2:]}", xlabel="n")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_major_formatter("{x:g}x")
            axes.grid(color="#e4e4e4")
        figure.legend(handles=axes.lines[:-1], loc="outside upper center", ncols=7, frameon=False)
        figure.supylabel("the fastest rival's time over soldx's", fontsize=10)
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="+")
    parser.add_argument("--plots", type=Path, default=Path(__file__).parents[2] / "docs/plots")
    args = parser.parse_args()
    times = with_rivals_at_their_best(args.results)
    sizes = sizes_table(times, score.SMALL, 1), sizes_table(times, score.LARGE, 1000)
    print(groups_table(times), *sizes, headline_table(times), sep="\n\n")
    for family, names in FUNCTIONS.items():
        draw(times, names, args.plots / f"linalg_{family}.svg")


if __name__ == "__main__":
    main()
