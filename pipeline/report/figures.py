"""Draws a chart's description as a matplotlib Figure.

Lengths are in points. Margins come from the lengths of names, since a layout engine costs more than the drawing.
"""

import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import singledispatch
from math import ceil
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from scmm.pipeline.report.palette import COLOURS, class_colours, colour_of
from scmm.pipeline.targets.charts import (
    Agreement,
    Chart,
    Confusion,
    Curves,
    Embedding,
    Groups,
    Histogram,
    Lines,
    Reliability,
    Shares,
)

INK, FAINT, LINE, ACCENT, PAPER = "#1d2430", "#5d6878", "#dfe3ea", "#0071b2", "#ffffff"
HEADING = "heading"  # starts the ids of its lines in an SVG
_GREY, _SMALL_FONT = "#9a9a9a", 7.5
_STRONGEST = 0.6  # of a cell's shades, so that its number can be read
_FONT, _WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM, _LEGEND_ROW = 9, 282, 52, 12, 14, 34, 13.5
_MAX_CURVE_POINTS, _MAX_NAME_WIDTH = 200, 130
_STYLE = {
    "font.size": _FONT,
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "scmm",  # or else ids are random
    "axes.titley": 1,  # or else every tick is measured to place a title
    "axes.formatter.limits": (-3, 5),
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "grid.color": LINE,
    "figure.facecolor": PAPER,
    "axes.facecolor": "none",
    "pdf.fonttype": 42,  # publishers refuse Type 3
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("axes.edgecolor", "xtick.color", "ytick.color"), FAINT),
}


@contextmanager
def house_style() -> Iterator[None]:
    """Draw and save inside it. A user's matplotlibrc has no say, and is back afterwards."""
    defaults: Any = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        # Text stays text, so the reader's fonts draw it; matplotlib's only measure it.
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield


@singledispatch
def figure_of(chart: Chart) -> Figure:
    raise TypeError(f"{type(chart).__name__} has no drawing")


@figure_of.register
def _curves(chart: Curves) -> Figure:
    legend = Legend([curve.name for curve in chart.curves] * chart.has_legend)
    figure, axes = frame(chart, height=125, below=legend.height)
    for curve in chart.curves:
        spaced = np.linspace(1, len(curve.values), _MAX_CURVE_POINTS).round().astype(int)
        epochs = np.union1d(spaced, [curve.kept_epoch])
        dot: Any = {"marker": "o", "markersize": 5, "markevery": (epochs == curve.kept_epoch).tolist()}
        look: Any = _look(curve.number) | ({"linestyle": ":"} if curve.is_dotted else {})
        axes.plot(epochs, np.array(curve.values)[epochs - 1], **look, **dot)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.grid(axis="y")
    legend.draw(figure, list(axes.lines))
    return figure


@figure_of.register
def _lines(chart: Lines) -> Figure:
    legend = Legend([line.name for line in chart.lines] * (len(chart.lines) > 1))
    figure, axes = frame(chart, height=150, below=legend.height)
    for line in chart.lines:
        axes.plot(line.x, line.y, marker="o", markersize=3.5, **_look(line.number))
        if len(line.lows):
            axes.fill_between(line.x, line.lows, line.highs, color=colour_of(line.number), alpha=0.15, linewidth=0)
    axes.grid(axis="y")
    legend.draw(figure, list(axes.lines))
    return figure


def _look(number: int) -> dict[str, Any]:
    return {"color": colour_of(number), "linestyle": "-" if number < len(COLOURS) else "--", "linewidth": 1.2}


@figure_of.register
def _confusion(chart: Confusion) -> Figure:
    names, count, counts = [fitted(name) for name in chart.names], len(chart.names), chart.counts
    cell = max(17, min(36, 190 / count), text_width(str(counts.max())) + 4)
    longest, side = max(map(text_width, names)), cell * count
    is_slanted = longest > cell
    left, bottom = longest + 26, 0.72 * longest + 32 if is_slanted else _BOTTOM
    legend = Legend([f"{kind}: up to {most:,}" for kind, most in zip(("right", "wrong"), chart.largest, strict=True)])
    figure, axes = frame(chart, side, side, left, bottom, legend.height, max(_RIGHT, _WIDTH - left - side))
    (rows, columns), right, wrong = np.nonzero(counts), colour_of(4), colour_of(0)
    corners = np.column_stack([columns, rows])[:, None] + np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
    opacities = _STRONGEST * chart.shades[rows, columns]
    shades = list(zip(np.where(rows == columns, right, wrong).tolist(), opacities.tolist(), strict=True))
    axes.add_collection(PolyCollection(list(corners), facecolors=shades, linewidths=0, clip_on=False), autolim=False)
    for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
        axes.text(column, row + 3 / cell, str(counts[row, column]), fontsize=_FONT - 1, ha="center")
    legend.draw(figure, [Patch(color=colour, alpha=_STRONGEST, linewidth=0) for colour in (right, wrong)])
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
    axes.set_xticks(range(count), names, **slant)
    axes.set_yticks(range(count), names)
    axes.set(xlim=(-0.5, count - 0.5), ylim=(count - 0.5, -0.5))
    axes.spines[:].set(visible=True, color=LINE)
    return figure


@figure_of.register
def _agreement(chart: Agreement) -> Figure:
    figure, axes = frame(chart, height=_WIDTH - _LEFT - _RIGHT)
    ends = [min(chart.labels.min(), chart.predicted.min()), max(chart.labels.max(), chart.predicted.max())]
    axes.plot(ends, ends, color=FAINT, linewidth=0.8, linestyle="--")  # which also gives both axes one range
    _dots(axes, chart.labels, chart.predicted, ACCENT, 0.5)
    return figure


@figure_of.register
def _histogram(chart: Histogram) -> Figure:
    figure, axes = frame(chart, height=_WIDTH - _LEFT - _RIGHT)
    axes.stairs(chart.counts, chart.edges, fill=True, color=ACCENT, alpha=0.8)
    axes.axvline(0, color=FAINT, linewidth=0.8, linestyle="--")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    return figure


@figure_of.register
def _reliability(chart: Reliability) -> Figure:
    figure, axes = frame(chart, height=170)
    starts, ends, counts, confidence, accuracy = 100 * chart.bins.T
    axes.bar(starts, 100 * counts / counts.sum(), ends - starts, align="edge", color=LINE)
    axes.plot([0, 100], [0, 100], color=FAINT, linewidth=0.8, linestyle="--")
    axes.plot(confidence, accuracy, color=ACCENT, linewidth=1.2, marker="o", markersize=3.5, clip_on=False)
    axes.set(xlim=(0, 100), ylim=(0, 100))
    return figure


@figure_of.register
def _shares(chart: Shares) -> Figure:
    names, places = [fitted(name) for name in chart.names], np.arange(len(chart.names))
    left = max(map(text_width, names)) + 12
    figure, axes = frame(chart, _WIDTH - left - 42, 20 * len(names), left, right=42)
    axes.barh(places, chart.means, 0.6, color=ACCENT, alpha=0.6)
    axes.hlines(places, chart.lows, chart.highs, color=INK, linewidth=1.2)
    for place, mean in enumerate(chart.means):
        axes.text(103, place, f"{mean:.1f}", va="center")
    axes.set_yticks(places, names)
    axes.set(xlim=(0, 100), ylim=(len(names) - 0.5, -0.5))
    return figure


@figure_of.register
def _embedding(chart: Embedding) -> Figure:
    (x, y), side = chart.points.T, _WIDTH - 2 * _RIGHT
    if isinstance(chart.colouring, Groups):
        groups = _coloured_groups(chart.colouring)
        legend = Legend([name for name, _, _ in groups])
        figure, axes = frame(chart, side, side, _RIGHT, 6, legend.height)
        # The first group is drawn last, so that grey stays behind.
        legend.draw(figure, [_dots(axes, x[rows], y[rows], colour) for _, colour, rows in groups[::-1]][::-1], 1.8)
    else:
        figure, axes = frame(chart, side, side, _RIGHT, 6, 40)
        known = ~np.isnan(chart.colouring)
        _dots(axes, x[~known], y[~known], _GREY)
        scale = ListedColormap(matplotlib.colormaps["viridis"](np.linspace(0.2, 0.95, 16)))  # its ends would vanish
        dots = axes.scatter(x[known], y[known], 16, chart.colouring[known], cmap=scale, linewidths=0, clip_on=False)
        if known.any():
            bar = axes.inset_axes((0.1, -16 / side, 0.8, 7 / side))
            figure.colorbar(dots, bar, orientation="horizontal", ticks=MaxNLocator(5))
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set(visible=True, color=LINE)
    return figure


def _coloured_groups(groups: Groups) -> list[tuple[str, str, np.ndarray]]:
    """Each one's name, colour and points. The commonest get the colours."""
    names, numbers = groups
    counts = np.bincount(numbers[numbers >= 0], minlength=len(names))
    kept = np.sort(np.argsort(-counts, kind="stable")[: len(COLOURS)])
    (colours,) = class_colours([[names[number] for number in kept]])
    found = [(names[number], colours[names[number]], numbers == number) for number in kept]
    greys = {"others": (numbers >= 0) & ~np.isin(numbers, kept), "unlabelled": numbers < 0}
    grey_name = " or ".join(name for name, rows in greys.items() if rows.any())
    return [group for group in (*found, (f"({grey_name})", _GREY, ~np.isin(numbers, kept))) if group[2].any()]


def frame(
    chart: Chart,
    width: float = _WIDTH - _LEFT - _RIGHT,
    height: float = 0,
    left: float = _LEFT,
    bottom: float = _BOTTOM,
    below: float = 0,
    right: float = _RIGHT,
) -> tuple[Figure, Axes]:
    """Axes of this size inside these margins, with room `below` for a legend."""
    whole = np.array([left + width + right, below + bottom + height + _TOP])
    figure = Figure(figsize=tuple(whole / 72))
    axes = figure.add_axes(tuple(np.array([left, below + bottom, width, height]) / np.tile(whole, 2)))
    axes.set_xlabel(fitted(chart.x_label, _WIDTH), va="baseline")
    axes.set_ylabel(fitted(chart.y_label, max(height, 60)), va="baseline")
    axes.xaxis.set_label_coords(0.5, (5 - bottom) / height)
    axes.yaxis.set_label_coords((_FONT + 1 - left) / width, 0.5)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    return figure, axes


def add_heading(figure: Figure, chart: Chart) -> float:
    """Writes the title and the note above the figure's top edge, and returns the room that they take."""
    width, height = figure.get_size_inches() * 72
    lines = [*_wrapped(chart.title, width - 8, _FONT), *_wrapped(chart.note, width - 8, _SMALL_FONT)]
    room = above = 2 + 1.35 * sum(size for _, size in lines)
    for text, size in lines:
        above, colour = above - 1.35 * size, INK if size == _FONT else FAINT
        figure.text(4 / width, 1 + above / height, text, fontsize=size, color=colour, gid=f"{HEADING}{above:.0f}")
    return room


def _wrapped(text: str, width: float, size: float) -> list[tuple[str, float]]:
    lines: list[str] = []
    width *= _FONT / size
    for word in (fitted(word, width) for word in text.split()):
        if lines and text_width(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return [(line, size) for line in lines]


def _dots(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str, opacity: float = 0.8) -> Line2D:
    """Points without a colour are crosses, since neutral is grey too."""
    marker, edge = ("x", 0.7) if colour == _GREY else ("o", 0)
    return axes.plot(x, y, marker, color=colour, alpha=opacity, markersize=4, markeredgewidth=edge)[0]


class Legend:
    """Under the axes, in as many columns as fit."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = [fitted(name, _WIDTH - 50) for name in names]
        self.columns = max(1, int((_WIDTH - 8) // (max(map(text_width, self.names), default=0) + 28)))
        self.height = _LEGEND_ROW * ceil(len(names) / self.columns) + 6 * bool(names)

    def draw(self, figure: Figure, handles: Sequence[Artist], marker_scale: float = 0) -> None:
        if self.names:
            spacing: Any = {"handlelength": 1.6, "handletextpad": 0.4, "columnspacing": 1, "borderaxespad": 0}
            figure.legend(
                handles, self.names, loc="lower center", ncols=self.columns, markerscale=marker_scale, **spacing
            )


def text_width(text: str) -> float:
    """A generous guess."""
    wide = sum(unicodedata.east_asian_width(one) in "WF" or one in "mwMW" for one in text)
    return _FONT * (0.6 * len(text) + 0.45 * wide + 0.12 * sum(map(str.isupper, text)))


def fitted(name: str, width: float = _MAX_NAME_WIDTH) -> str:
    """On one line, without the characters that XML forbids. It keeps both ends, as names often share one."""
    is_unwritable = (unicodedata.category(one) in ("Cc", "Cs") or one in "\ufffe\uffff" for one in name)
    text = name = "".join(" " if unwritable else one for one, unwritable in zip(name, is_unwritable, strict=True))
    kept = min(len(name) // 2, 40)
    while text_width(text) > width and kept:
        text, kept = f"{name[:kept]}…{name[-kept:]}", kept - 1
    return text
