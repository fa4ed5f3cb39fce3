"""Draws the kinds of chart that only a study has."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator

from scmm.pipeline.report.figures import FAINT, Legend, figure_of, fitted, frame, text_width
from scmm.pipeline.report.palette import colour_of
from scmm.pipeline.studies.charts import Differences, Points, ReliabilityLines
from scmm.pipeline.targets.charts import Lines

_MARKERS = "sD^voPX"  # so that the series differ in black and white too
_WIDTH, _LOG_SPAN = 270, 20


def _look(number: int) -> dict:
    return {"color": colour_of(number), "marker": _MARKERS[number % len(_MARKERS)], "linestyle": "none"}


@figure_of.register
def _differences(chart: Differences) -> Figure:
    names, count = [fitted(name, 110) for name in chart.names], len(chart.series)
    legend, left = Legend([one.name for one in chart.series] * (count > 1)), max(map(text_width, names)) + 12
    figure, axes = frame(chart, _WIDTH - left, max(40, (12 + 6 * count) * len(names)), left, below=legend.height)
    for order, one in enumerate(chart.series):
        places = np.array([chart.names.index(name) for name in one.rows]) + (order - (count - 1) / 2) / (count + 2)
        values, lows, highs = np.array(list(one.rows.values())).reshape(-1, 3).T
        axes.hlines(places, lows, highs, color=colour_of(one.number), linewidth=1.2)
        axes.plot(values, places, markersize=4, **_look(one.number))
    legend.draw(figure, list(axes.lines), 1)
    axes.axvline(0, color=FAINT, linewidth=0.8, linestyle="--")
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    axes.set_yticks(range(len(names)), names)
    axes.set_yticks(np.arange(len(names) - 1) + 0.5, minor=True)
    axes.tick_params(axis="y", which="both", length=0)
    axes.grid(axis="y", which="minor")
    axes.set_ylim(len(names) - 0.5, -0.5)
    return figure


@figure_of.register
def _points(chart: Points) -> Figure:
    legend, every = Legend([one.name for one in chart.series]), [x for one in chart.series for x in one.x]
    choices = list(dict.fromkeys(x for x in every if isinstance(x, str)))
    names = [fitted(name, 90) for name in choices]
    is_slanted = len(names) * max(map(text_width, names), default=0) > 200
    bottom = 0.72 * max(map(text_width, names)) + 32 if is_slanted else 34
    figure, axes = frame(chart, height=150, bottom=bottom, below=legend.height)
    for one in chart.series:
        x = list(map(choices.index, one.x)) if choices else one.x
        axes.plot(x, one.y, markersize=6, markeredgewidth=0, alpha=0.85, **_look(one.number))
    if choices:
        axes.set_xticks(range(len(names)), names, rotation=45 * is_slanted, ha="right" if is_slanted else "center")
        axes.set_xlim(-0.5, len(names) - 0.5)
    else:
        if min(every) > 0 and max(every) >= _LOG_SPAN * min(every):
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if max(every) < 300 * min(every) else (1,), numticks=6))
            axes.xaxis.set_minor_locator(NullLocator())
        plain = FuncFormatter(lambda value, _: f"{value:g}")
        axes.xaxis.set_major_formatter(EngFormatter(sep="") if max(every) >= 1e4 else plain)
    axes.grid(axis="y")
    legend.draw(figure, list(axes.lines), 1)
    return figure


@figure_of.register
def _reliability(chart: ReliabilityLines) -> Figure:
    figure = figure_of.dispatch(Lines)(chart)
    figure.axes[0].plot((0, 100), (0, 100), color=FAINT, linewidth=0.8, linestyle="--")
    return figure
