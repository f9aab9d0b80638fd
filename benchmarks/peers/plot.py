"""Plot soldx, each peer and the floor against n: one file for each family. Needs matplotlib."""

import argparse
import itertools
from collections import defaultdict
from pathlib import Path
from typing import Any

from .problems import BANDED, DTYPES, Case
from .report import ceilings_of, floor, read
from .score import DEVICE, RIVALS

FAMILIES = {
    "cholesky": ("potrf", "posv", "trsm"),
    "lu": ("getrf", "gesv"),
    "qr": ("geqrf", "gels"),
    "eigen": ("heev", "heev_v"),
    "svd": ("gesvd", "gesvd_v"),
    "banded": BANDED,
}
VENDOR = "cuSOLVER, cuBLAS, cuSPARSE"
STYLES = {  # told apart without colour, too
    "PyTorch": {"color": "#999999", "marker": "v"},
    VENDOR: {"color": "#e69f00", "marker": "^"},
    "cuSolverDx": {"color": "#009e73", "marker": "s"},
    "soldx": {"color": "#0050c8", "marker": "o", "linewidth": 1.8},
    "floor": {"color": "black", "linestyle": "dotted"},
}

Curves = dict[tuple[str, str], dict[str, dict[int, float]]]  # function and precision, line, n


def _line(column: str, peer: str) -> str | None:
    if column == "host":
        return "PyTorch" if peer == "torch" else VENDOR
    return "cuSolverDx" if column in DEVICE else "soldx" if column == "soldx" else None


def curves(paths: list[Path]) -> Curves:
    """The best ns per problem, in the cases that soldx has met. Later files replace rows."""
    rows = {key: row for path in paths for key, row in read(path).items()}
    met = {case for case, column, _ in rows if column == "soldx"}
    ceilings, found = ceilings_of(paths[-1]), defaultdict(lambda: defaultdict(dict))
    for (case, column, peer), row in rows.items():
        if case.rows or case.problems or case not in met or not (line := _line(column, peer)):
            continue
        lines = found[case.function, case.precision]
        lines["floor"][case.n] = floor(case, ceilings)[0]
        if row["ns"] and not (column in RIVALS and row["note"]):
            lines[line][case.n] = min(float(row["ns"]), lines[line].get(case.n, float("inf")))
    return found


def _draw(axes: Any, function: str, precision: str, lines: dict[str, dict[int, float]]) -> None:
    """Time is divided by the size of the input, or its own growth would hide every difference."""
    for line, style in STYLES.items():
        if sizes := sorted(lines.get(line, ())):
            elements = (Case(function, precision, n).operands[0].count for n in sizes)
            times = [
                1000 * lines[line][n] / max(1, e) for n, e in zip(sizes, elements, strict=True)
            ]
            axes.plot(sizes, times, label=line, **{"linewidth": 1, "markersize": 3} | style)
    axes.set_title(f"{function.replace('_v', ' with vectors')}, {precision}", fontsize=10)
    axes.set_xscale("log", base=2)
    axes.set_yscale("log", subs=[2, 5])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("{x:g}")
    axes.grid(color="#e4e4e4")


def draw(found: Curves, functions: tuple[str, ...], path: Path) -> bool:
    """Returns whether there was anything to draw."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    across = [f for f in functions if any((f, p) in found for p in DTYPES)]
    down = [p for p in DTYPES if any((f, p) in found for f in functions)]
    if not across:
        return False
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "soldx", "font.size": 9}):
        figure = Figure(figsize=(9, 0.8 + 2.6 * len(down)), layout="constrained")
        panels, handles = figure.subplots(len(down), len(across), squeeze=False).flat, {}
        for axes, (precision, function) in zip(
            panels, itertools.product(down, across), strict=True
        ):
            if (function, precision) in found:
                _draw(axes, function, precision, found[function, precision])
                handles |= {line.get_label(): line for line in axes.lines}
            else:
                axes.set_visible(False)
        shown = [handles[line] for line in STYLES if line in handles]
        figure.legend(handles=shown, loc="outside upper center", ncols=len(shown), frameon=False)
        figure.supxlabel("n", fontsize=10)
        figure.supylabel("picoseconds per element of the first operand", fontsize=10)
        figure.savefig(
            path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else {}
        )
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="the last one sets the floor")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[2] / "docs/plots")
    parser.add_argument("--format", choices=("svg", "png"), default="svg")
    args = parser.parse_args()
    if not (found := curves(args.results)):
        parser.error("those results have no time for soldx")
    args.out.mkdir(parents=True, exist_ok=True)
    for family, functions in FAMILIES.items():
        if draw(found, functions, path := args.out / f"{family}.{args.format}"):
            print(path)


if __name__ == "__main__":
    main()
