"""The timeline's tracks, from answers as `scmm predict` gives them: a class, a tuple of classes or a number."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from scmm.pipeline.report.palette import colour_of
from scmm.pipeline.targets.wording import worded


class Mark(NamedTuple):
    line: int
    colour: str
    level: float | None = None  # from 0 to 1, for a number


class Lane(NamedTuple):
    names: Sequence[str]  # beside it: none, a class, or the top and the bottom of a scale
    marks: list[Mark]


class Track(NamedTuple):
    lanes: list[Lane]
    legend: dict[str, str]  # colours by class
    bars: list[list[tuple[str, float, str]]]  # for each line, the title, share and colour of each part of its bar
    note: str = ""


def track_of(values: Sequence[Any], probabilities: Sequence[dict[str, float]]) -> Track:
    """From one task's answers, a line each."""
    colours = {name: colour_of(number) for number, name in enumerate(probabilities[0])}
    if isinstance(values[0], float):
        return _of_numbers(values)
    if isinstance(values[0], tuple):
        return _of_sets(values, colours)
    bars = [
        [(f"{name} {share:.1%}", share, colours[name]) for name, share in shares.items() if share >= 0.005]
        for shares in probabilities
    ]
    return Track([Lane((), [Mark(line, colours[name]) for line, name in enumerate(values)])], colours, bars)


def _of_numbers(values: Sequence[float]) -> Track:
    low, high, colour = min(values), max(values), "var(--accent)"
    levels = [(value - low) / (high - low) if high > low else 0.5 for value in values]
    lane = Lane((worded(high), worded(low)), [Mark(line, colour, level) for line, level in enumerate(levels)])
    return Track([lane], {}, [[] for _ in values])


def _of_sets(values: Sequence[tuple[str, ...]], colours: dict[str, str]) -> Track:
    """A lane a class. Their probabilities are not parts of a whole, so they make no bar."""
    marks: dict[str, list[Mark]] = {name: [] for name in colours}
    for line, names in enumerate(values):
        for name in names:
            marks[name].append(Mark(line, colours[name]))
    absent = ", ".join(name for name, some in marks.items() if not some)
    lanes = [Lane((name,), some) for name, some in marks.items() if some]
    return Track(lanes, {}, [[] for _ in values], absent and f"Never predicted: {absent}")
