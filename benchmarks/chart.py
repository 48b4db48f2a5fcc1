"""Draws the speed-ups of `benchmarks.run`."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np


def draw(ratios: dict[str, list[float]], path: Path) -> None:
    """Each workload has its speed-up with `jit` and without."""
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, axes = plt.subplots(figsize=(7, 0.9 + 0.32 * len(ratios)), layout="constrained")
    rows = np.arange(len(ratios))
    series = zip(
        np.array(list(ratios.values())).T, (-0.2, 0.2), ("with jit", "without"), ("#1f5fa8", "#a9c4e4")
    )
    for values, shift, label, colour in series:
        bars = axes.barh(rows + shift, values - 1, 0.38, left=1, label=label, color=colour)
        axes.bar_label(bars, [f"{value:.2g}" for value in values], padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(yticks=rows, yticklabels=list(ratios), xlabel="speed-up over the fastest peer (1 is a tie)")
    axes.use_sticky_edges = False
    axes.margins(0.08, 0.02)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
