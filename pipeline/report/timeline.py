"""The timeline's data, from answers as `scmm predict` gives them: a class, a tuple of classes or a number."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from scmm.pipeline.artifacts.training_corpus import TRAINED_ON_DEMO
from scmm.pipeline.report.pages import write_page
from scmm.pipeline.report.palette import class_colours
from scmm.pipeline.targets.wording import worded

_MOST_SPEAKERS, _MOST_ROWS = 12, 4  # that have a lane of their own, and that a lane has for overlapping utterances
_RUNNERS_UP, _LEAST_SHARE = 2, 0.005


def write_timeline(output: Path, predictions: Sequence[Any], media: Path) -> None:
    """`media` is a recording, or the folder of the predictions' files."""
    root, first = (media if media.is_dir() else media.parent).absolute(), predictions[0]
    is_timed = not media.is_dir()
    # Clips have no place in time, so each gets the same room.
    spans = [(one.start or 0, one.end or 0) if is_timed else (n, n + 1) for n, one in enumerate(predictions)]
    lanes, places = speaker_lanes([one.speaker for one in predictions], spans)
    colours = class_colours([list(first.probabilities[task]) for task in first.labels])
    tasks = [
        _task(name, [one.labels[name] for one in predictions], own)
        for name, own in zip(first.labels, colours, strict=True)
    ]
    lines = [
        {
            **{name: getattr(one, name) for name in ("id", "file", "start", "end", "speaker", "text", "modalities")},
            # Relative, so that the page and the video can be moved together.
            "source": quote(os.path.relpath(root / one.file, output.absolute().parent)) if one.file else "",
            "span": span,
            "place": place,
            "answers": [_answer(label, one.probabilities[task]) for task, label in one.labels.items()],
        }
        for one, span, place in zip(predictions, spans, places, strict=True)
    ]
    data = {"isTimed": is_timed, "lanes": lanes, "tasks": tasks, "lines": lines}
    origin = {"trained_on": first.trained_on, "is_demo": first.trained_on == TRAINED_ON_DEMO}
    speakers = sorted({one.speaker for one in predictions if one.speaker}, key=lambda name: (name.casefold(), name))
    write_page(output, "timeline.html", name=media.absolute().name, speakers=speakers, data=data, **origin)


def speaker_lanes(
    speakers: Sequence[str], spans: Sequence[tuple[float, float]]
) -> tuple[list[tuple[str, int]], list[tuple[int, int]]]:
    """Each lane's name and count of rows, and each utterance's lane and row. Those that overlap get different rows."""
    counts = Counter(speakers)
    own = {name for name, _ in counts.most_common(_MOST_SPEAKERS - (len(counts) > _MOST_SPEAKERS))}
    names = [(name or "(unnamed)" * (len(counts) > 1)) if name in own else "(others)" for name in speakers]
    ends: dict[str, list[float]] = {name: [] for name in names}  # of each row so far
    numbers, places = {name: number for number, name in enumerate(ends)}, [(0, 0)] * len(names)
    for line in sorted(range(len(names)), key=spans.__getitem__):
        rows, (start, end) = ends[names[line]], spans[line]
        row = next((row for row, until in enumerate(rows) if until <= start + 0.05), min(len(rows), _MOST_ROWS - 1))
        rows[row : row + 1], places[line] = [end], (numbers[names[line]], row)
    return [(name, len(rows)) for name, rows in ends.items()], places


def _task(name: str, values: Sequence[Any], colours: dict[str, str]) -> dict[str, Any]:
    if isinstance(values[0], float):
        return {
            "name": name,
            "range": [min(values), max(values)],
            "scale": f"{worded(min(values))} to {worded(max(values))}",
        }
    counts = Counter(one for value in values for one in _classes(value))
    return {"name": name, "classes": [(one, colour, counts[one]) for one, colour in colours.items()]}


def _answer(value: Any, shares: dict[str, float]) -> dict[str, Any]:
    """Classes go by their numbers."""
    if isinstance(value, float):
        return {"said": worded(value), "value": value}
    chosen, ranked = _classes(value), sorted(shares, key=shares.__getitem__, reverse=True)
    others = [name for name in ranked if name not in chosen and shares[name] >= _LEAST_SHARE][:_RUNNERS_UP]
    return {
        "said": worded(value, shares),
        "classes": [number for number, name in enumerate(shares) if name in chosen],
        "others": ", ".join(worded(name, shares) for name in others),
    }


def _classes(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value
