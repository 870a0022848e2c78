"""The least that a hand-written evaluation draws: the matrix and the bars."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure


def save_charts(counts: np.ndarray, folder: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    heat, bars = Figure(), Figure()
    heat.colorbar(heat.add_subplot().matshow(counts))
    classes, correct = np.arange(len(counts)), np.diag(counts)
    axes = bars.add_subplot()
    axes.bar(classes, counts.sum(axis=1), label="wrong")
    axes.bar(classes, correct, label="correct")
    axes.legend()
    for name, figure in {"matrix": heat, "bars": bars}.items():
        figure.savefig(f"{folder}/{name}.png")
