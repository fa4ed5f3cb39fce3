"""Writes predictions as CSV, JSON, subtitles or an HTML timeline."""

import html
import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.formats.tables import is_table
from scmm.pipeline.storage.files import write_csv, write_json, write_text
from scmm.pipeline.targets.wording import worded

if TYPE_CHECKING:
    from scmm.pipeline.prediction.answers import Prediction

SUFFIXES = (".csv", ".json", ".srt", ".vtt", ".html")


def check_output(output: Path, media: Path, transcript: Path | None) -> None:
    """Before any work."""
    if output.suffix.lower() not in SUFFIXES:
        raise ScmmError(f"{output}: its extension chooses the format. {list_choices(output.suffix, SUFFIXES)}")
    if output.is_dir():
        raise ScmmError(f"{output} is a folder. Name a file.")
    folder = next(parent for parent in output.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ScmmError(f"{output} cannot be written, since {folder} is not a folder that you may write to.")
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in (media, transcript)):
        raise ScmmError(f"{output} is also the input, and would be lost. Name another file.")
    if (media.is_dir() or is_table(media)) and output.suffix.lower() in (".srt", ".vtt"):
        raise ScmmError("Subtitles need one recording. For a folder of clips or a table, write .csv, .json or .html.")


def write_output(output: Path, predictions: "list[Prediction]", media: Path) -> None:
    suffix = output.suffix.lower()
    if suffix == ".json":
        write_json(output, [asdict(one) for one in predictions])
    elif suffix == ".csv":
        rows = [dict(_cells(one)) for one in predictions]
        write_csv(output, list(rows[0]), (list(row.values()) for row in rows))
    elif suffix == ".html":
        _write_timeline(output, predictions, media)
    else:
        write_text(output, "".join(_subtitles(predictions, is_vtt=suffix == ".vtt")))


def summary(prediction: "Prediction") -> str:
    """As `joy 82%`, `joy 82% + fear 41%` or `3.25`, with the tasks' names where there are several."""
    named = ((f"{task}: " * (len(prediction.labels) > 1), task) for task in prediction.labels)
    return ", ".join(name + worded(prediction.labels[task], prediction.probabilities[task]) for name, task in named)


def screen_line(prediction: "Prediction") -> str:
    place = prediction.file or "" if prediction.start is None else _clock(prediction.start, ".")
    return " ".join(f"{place} [{summary(prediction)}] {_spoken(prediction)}".split())


def _spoken(prediction: "Prediction") -> str:
    return " ".join((f"{prediction.speaker}: " * bool(prediction.speaker) + prediction.text).split())


def _cells(prediction: "Prediction") -> Iterator[tuple[str, object]]:
    yield from ((name, getattr(prediction, name)) for name in ("id", "file", "start", "end", "speaker", "text"))
    yield "modalities", " ".join(prediction.modalities)
    for task, label in prediction.labels.items():
        yield f"prediction.{task}", "; ".join(label) or "none" if isinstance(label, tuple) else label
    for task, shares in prediction.probabilities.items():
        yield from ((f"p.{task}.{name}", round(share, 7)) for name, share in shares.items())


def _clock(seconds: float, mark: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1_000), 1_000)
    return f"{whole // 3_600:02}:{whole // 60 % 60:02}:{whole % 60:02}{mark}{milliseconds:03}"


def _subtitles(predictions: "list[Prediction]", is_vtt: bool) -> Iterator[str]:
    yield "WEBVTT\n\n" * is_vtt
    timed = sorted(((one.start or 0, one.end, one) for one in predictions if one.end), key=lambda cue: cue[:2])
    for number, (start, end, one) in enumerate(timed, 1):
        text = f"[{summary(one)}] {_spoken(one)}".strip()
        # SRT has no escapes, so what a player would take for markup becomes a look-alike.
        text = html.escape(text, quote=False) if is_vtt else text.translate(str.maketrans("<>{}", "‹›()"))
        yield f"{number}\n{' --> '.join(_clock(time, '.' if is_vtt else ',') for time in (start, end))}\n{text}\n\n"


def _write_timeline(output: Path, predictions: "list[Prediction]", media: Path) -> None:
    from scmm.pipeline.report.pages import write_page
    from scmm.pipeline.report.timeline import track_of

    root = (media if media.is_dir() else media.parent).absolute()
    lines = [
        {
            **asdict(one),
            "answers": {task: worded(label, one.probabilities[task]) for task, label in one.labels.items()},
            # Relative, so that the page and the video can be moved together.
            "source": quote(os.path.relpath(root / one.file, output.absolute().parent)) if one.file else "",
            "place": one.file or "" if one.start is None else _clock(one.start, ".")[:-4].removeprefix("00:"),
        }
        for one in predictions
    ]
    if media.is_dir():  # clips have no place in time, so each gets the same room
        spans = [(number / len(lines), 1 / len(lines)) for number in range(len(lines))]
    else:
        length = max(one.end or 0 for one in predictions) or 1
        spans = [((one.start or 0) / length, ((one.end or 0) - (one.start or 0)) / length) for one in predictions]
    tracks = {
        task: track_of([one.labels[task] for one in predictions], [one.probabilities[task] for one in predictions])
        for task in predictions[0].labels
    }
    write_page(output, "timeline.html", name=media.absolute().name, lines=lines, spans=spans, tracks=tracks)
