"""Draw the matrix and the stacked bars. `ChartProcess` runs this in a second process."""

import io
import json
import os
import sys
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure

from crackqa.report.fonts import bundled_font

_DPI = 130
_LONGEST_LABEL = 26
_MOST_LABELS = 180  # with more classes, their labels and counts would overlap
_RIGHT, _WRONG = "#2166ac", "#f4a23a"  # hatched too, these suit every kind of colour vision


def draw(spec: dict[str, Any]) -> dict[str, Any]:
    """Both charts as PNG, where the matrix's cells lie, and whether a font was lacking."""
    mpl.rcdefaults()
    words = spec["words"]
    families, undrawable = _fonts_for("".join([*spec["names"], *words.values()]))
    mpl.rcParams.update({"font.family": families, "font.size": 10, "text.parse_math": False})
    if undrawable & set("".join(words.values())):
        words = spec["plain_words"]
    labels = [
        _clipped(plain if undrawable & set(name) else name)
        for name, plain in zip(spec["names"], spec["plain_names"], strict=True)
    ]
    if len(set(labels)) < len(labels):
        labels = [f"{index} {label}" for index, label in enumerate(labels)]
    counts = np.array(spec["counts"])
    matrix, box = _matrix(counts, labels, words)
    bars = _bars(counts, labels, spec["thresholds"], words, matrix.get_figheight())
    pictures = []
    for figure in (matrix, bars):
        FigureCanvasAgg(figure).print_png(png := io.BytesIO(), pil_kwargs={"compress_level": 4})  # type: ignore[no-untyped-call]
        pictures.append(png.getvalue().hex())
    return {"pictures": pictures, "box": box, "lacks_font": bool(undrawable), "labels": labels}


def _fonts_for(text: str) -> tuple[list[str], set[str]]:
    """Font families that draw the text, and the characters that none can."""
    families, missing = ["DejaVu Sans"], set(text)
    missing -= _covered(str(font_manager.findfont("DejaVu Sans")), missing)
    if missing and (bundled := bundled_font()):
        font_manager.fontManager.addfont(bundled)
    upright = (f for f in reversed(font_manager.fontManager.ttflist) if f.style == "normal")
    for font in sorted(upright, key=lambda f: f.weight not in (400, "normal")):
        if not missing:
            break
        # "Last Resort" has a box for everything.
        if "lastresort" not in font.name.lower().replace(" ", "") and (
            drawn := _covered(font.fname, missing)
        ):
            families.append(font.name)
            missing -= drawn
    return families, missing


def _covered(file: str, characters: set[str]) -> set[str]:
    try:
        font = font_manager.get_font(file)
    except OSError, RuntimeError:  # matplotlib's list of fonts outlives the fonts
        return set()
    return {character for character in characters if font.get_char_index(ord(character))}


def _clipped(label: str) -> str:
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}"


def _labelled(classes: int) -> range:
    return range(0, classes, -(-classes // _MOST_LABELS))


def _inches(labels: list[str]) -> float:
    ruler: Any = RendererAgg(1, 1, _DPI)  # type: ignore[no-untyped-call]
    font = font_manager.FontProperties()
    widths = (ruler.get_text_width_height_descent(label, font, False)[0] for label in labels)
    return float(max(widths)) / _DPI


def _axes(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """Placed in inches. An automatic layout would draw everything twice."""
    across, up = figure.get_size_inches()
    return figure.add_axes((left / across, bottom / up, width / across, height / up))


def _matrix(counts: Any, labels: list[str], words: dict[str, str]) -> tuple[Figure, list[float]]:
    count, label_width = len(labels), _inches(labels)
    digits = len(str(counts.max()))
    font_size = 11 if count <= 12 else 8
    side = min(36, max(3.5, count * max(0.2, (digits + 0.8) * font_size * 0.0089)))
    slanted = label_width > 0.92 * side / count
    below = label_width * (0.72 if count <= 12 else 1) + 0.1 if slanted else 0.15
    left, bottom = label_width + 0.55, below + 0.5
    width, height = left + side + 1.05, bottom + side + 0.45
    figure = Figure((width, height), _DPI)
    axes = _axes(figure, left, bottom, side, side)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    edges = np.arange(count + 1) - 0.5
    cells = axes.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1)
    axes.invert_yaxis()
    for (true, predicted), images in np.ndenumerate(counts):
        if (images and count <= _MOST_LABELS) or count <= 12:
            colour = "white" if shares[true, predicted] > 0.62 else "black" if images else "#666"
            axes.text(predicted, true, images, ha="center", va="center", c=colour, size=font_size)
    slant: dict[str, Any] = {"ha": "right", "va": "center", "rotation_mode": "anchor"}
    slant["rotation"] = 45 if count <= 12 else 90
    named = _labelled(count)
    axes.set_xticks(named, labels[:: named.step], **slant if slanted else {})
    axes.set_yticks(named, labels[:: named.step])
    axes.set(xlabel=words["predicted"], ylabel=words["true"])
    axes.set_title(words["matrix"], y=1)
    key = figure.colorbar(cells, _axes(figure, left + side + 0.12, bottom + side - 3.5, 0.14, 3.5))
    key.set_ticks([0, 0.5, 1], labels=["0%", "50%", "100%"])
    key.set_label(words["share"], labelpad=0)
    return figure, [left / width, 0.45 / height, side / width, side / height]


def _bars(
    counts: Any, labels: list[str], thresholds: list[Any], words: dict[str, str], tallest: float
) -> Figure:
    count, sizes, right = len(labels), counts.sum(axis=1), counts.diagonal()
    pairs = zip(right, sizes, strict=True)
    tallies = [f"{hits:,} / {size:,}" if size else words["untested"] for hits, size in pairs]
    left, span = _inches(labels) + 0.25, 3.7 if count <= 12 else 6
    tall = tallest - 1.4 if count <= 12 else min(36, 0.22 * count)
    figure = Figure((left + span + _inches(tallies) + 0.3, tall + 1.4), _DPI)
    axes = _axes(figure, left, 0.6, span, tall)
    rows, share = np.arange(count), right / np.maximum(sizes, 1)
    axes.barh(rows, share, 0.62, color=_RIGHT, label=words["correct"])
    wrong = (1 - share) * (sizes > 0)
    hatching: dict[str, Any] = {"hatch": "///", "edgecolor": "#7a4700", "lw": 0}
    axes.barh(rows, wrong, 0.62, share, color=_WRONG, label=words["wrong"], **hatching)
    marks = [(limit, row) for row, limit in enumerate(thresholds) if limit is not None]
    across = [x for limit, _ in marks for x in (limit, limit, np.nan)]
    along = [y for _, row in marks for y in (row - 0.42, row + 0.42, np.nan)]
    levels = {limit for limit, _ in marks}
    level = f" {100 * levels.pop():g}%" if len(levels) == 1 else ""
    axes.plot(across, along, color="white", lw=2.2, solid_capstyle="butt")
    label = words["threshold"] + level
    axes.plot(across, along, color="black", lw=1.2, solid_capstyle="butt", label=label)
    named = _labelled(count)
    for row in named:
        axes.text(1.025, row, tallies[row], va="center")
    axes.set_yticks(named, labels[:: named.step])
    axes.set_xticks(np.linspace(0, 1, 6), [f"{step}%" for step in range(0, 101, 20)])
    axes.set(xlim=(0, 1), ylim=(count - 0.5, -0.5), xlabel=words["share"])
    axes.set_title(words["bars"], y=1 + 0.35 / tall)
    axes.spines[["top", "right"]].set_visible(False)
    tight: dict[str, Any] = {"frameon": False, "borderaxespad": 0, "handlelength": 1.4}
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, **tight)
    return figure


if __name__ == "__main__":
    if request := sys.stdin.readline():
        print(json.dumps(draw(json.loads(request))), flush=True)
    os._exit(0)  # the caller is waiting, and tearing matplotlib down takes a tenth of a second
