"""Speed-up against size, as SVG."""

from collections import defaultdict
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .batch import show_size
from .suites import ELEMENTS
from .tables import OURS, Results

Curves = dict[str, dict[int, float]]
"""For each collective, its speed-up by size."""

MARKERS = "os^"
COLORS = 10


def draw_all(results: Results, folder: Path) -> None:
    """One chart for each job of each suite. The matrix also has one for each element type."""
    charts: dict[tuple[str, str], Curves] = defaultdict(lambda: defaultdict(dict))
    for suite, rows in results.items():
        for row in rows:
            batch, (op, size) = row.batch, row.case
            name = f"{suite}-{batch.transport}-{batch.ranks}-{batch.interface}"
            if suite == "matrix" and (element := op.rpartition("_")[2]) in ELEMENTS:
                name += f"-{element}"
            if speedup := row.speedup(OURS):
                charts[name, str(batch)][op][size] = speedup
    for (name, title), curves in charts.items():
        draw(title, curves, folder / f"{name}.svg")


def draw(title: str, curves: Curves, path: Path) -> None:
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel="Size of one rank's block")
    axes.set_ylabel("Speed-up over the fastest peer")
    axes.set_xscale("log", base=8)
    axes.xaxis.set_major_formatter(lambda size, _: show_size(round(size)))
    axes.minorticks_off()
    axes.axhline(1, color="black", linewidth=1)
    for index, (op, curve) in enumerate(curves.items()):
        color, marker = f"C{index % COLORS}", MARKERS[index // COLORS % len(MARKERS)]
        if 0 in curve:  # A barrier has no size.
            axes.axhline(curve[0], label=op, color=color, linestyle="--")
        else:
            axes.plot(list(curve), list(curve.values()), label=op, color=color, marker=marker)
    axes.set_ylim(0, 1.1 * max(1, *(max(curve.values()) for curve in curves.values())))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": OURS}):
        figure.savefig(path, metadata={"Date": None})
