"""Writes predictions as CSV, JSON, subtitles, RTTM or an HTML timeline."""

import html
import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.artifacts.training_corpus import TRAINED_ON_DEMO
from scmm.pipeline.formats.captions import Cue
from scmm.pipeline.formats.rttm import rttm_of
from scmm.pipeline.formats.subtitles import DEMO_MARK
from scmm.pipeline.formats.tables import is_table
from scmm.pipeline.storage.files import write_csv, write_json, write_text
from scmm.pipeline.targets.wording import worded

if TYPE_CHECKING:
    from scmm.pipeline.prediction.answers import Prediction

SUFFIXES = (".csv", ".json", ".srt", ".vtt", ".html", ".rttm")
_NO_SPEAKERS = (
    "An RTTM file needs speakers, and these utterances have none. Where there is speech, --speakers finds them."
)


def check_output(output: Path, media: Path, transcript: Path | None, speakers: str | None) -> None:
    """Before any work."""
    if output.suffix.lower() not in SUFFIXES:
        raise ScmmError(f"{output}: its extension chooses the format. {list_choices(output.suffix, SUFFIXES)}")
    if output.is_dir():
        raise ScmmError(f"{output} is a folder. Name a file.")
    folder = next(parent for parent in output.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ScmmError(f"{output} cannot be written, since {folder} is not a folder that you may write to.")
    inputs = (path for path in (media, transcript, speakers) if path and os.path.exists(path))  # noqa: PTH110
    if output.exists() and any(map(output.samefile, inputs)):
        raise ScmmError(f"{output} is also the input, and would be lost. Name another file.")
    if (media.is_dir() or is_table(media)) and output.suffix.lower() in (".srt", ".vtt", ".rttm"):
        kind = "An RTTM file needs" if output.suffix.lower() == ".rttm" else "Subtitles need"
        raise ScmmError(f"{kind} one recording. For a folder of clips or a table, write .csv, .json or .html.")
    if output.suffix.lower() == ".rttm" and not (speakers or transcript):
        raise ScmmError(_NO_SPEAKERS)


def write_output(output: Path, predictions: "list[Prediction]", media: Path) -> None:
    suffix = output.suffix.lower()
    if suffix == ".json":
        write_json(output, [asdict(one) for one in predictions])
    elif suffix == ".csv":
        rows = [dict(_cells(one)) for one in predictions]
        write_csv(output, list(rows[0]), (list(row.values()) for row in rows))
    elif suffix == ".rttm":
        turns = [Cue(one.start or 0, one.end, "", one.speaker) for one in predictions if one.speaker and one.end]
        if not turns:
            raise ScmmError(_NO_SPEAKERS)
        write_text(output, rttm_of(media, sorted(turns, key=lambda turn: turn.start)))
    elif suffix == ".html":
        from scmm.pipeline.report.timeline import write_timeline

        write_timeline(output, predictions, media)
    else:
        write_text(output, "".join(_subtitles(predictions, is_vtt=suffix == ".vtt")))


def summary(prediction: "Prediction") -> str:
    """As `joy 82%`, `joy 82% + fear 41%` or `3.25`, with the tasks' names where there are several."""
    named = ((f"{task}: " * (len(prediction.labels) > 1), task) for task in prediction.labels)
    return ", ".join(name + worded(prediction.labels[task], prediction.probabilities[task]) for name, task in named)


def screen_line(prediction: "Prediction") -> str:
    place = prediction.file or "" if prediction.start is None else _clock(prediction.start, ".")
    return " ".join(f"{place} {_answer_in_brackets(prediction)} {_spoken(prediction)}".split())


def _answer_in_brackets(prediction: "Prediction") -> str:
    return f"{DEMO_MARK} " * (prediction.trained_on == TRAINED_ON_DEMO) + f"[{summary(prediction)}]"


def _spoken(prediction: "Prediction") -> str:
    return " ".join((f"{prediction.speaker}: " * bool(prediction.speaker) + prediction.text).split())


def _cells(prediction: "Prediction") -> Iterator[tuple[str, object]]:
    yield from ((name, getattr(prediction, name)) for name in ("id", "file", "start", "end", "speaker", "text"))
    yield "modalities", " ".join(prediction.modalities)
    for task, label in prediction.labels.items():
        yield f"prediction.{task}", "; ".join(label) or "none" if isinstance(label, tuple) else label
    for task, shares in prediction.probabilities.items():
        yield from ((f"p.{task}.{name}", round(share, 7)) for name, share in shares.items())
    yield "trained_on", prediction.trained_on


def _clock(seconds: float, mark: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1_000), 1_000)
    return f"{whole // 3_600:02}:{whole // 60 % 60:02}:{whole % 60:02}{mark}{milliseconds:03}"


def _subtitles(predictions: "list[Prediction]", is_vtt: bool) -> Iterator[str]:
    note = " ".join(predictions[0].trained_on.replace("-->", "").split()) if predictions else ""
    yield f"WEBVTT\n\nNOTE {note}\n\n" * is_vtt
    timed = sorted(((one.start or 0, one.end, one) for one in predictions if one.end), key=lambda cue: cue[:2])
    for number, (start, end, one) in enumerate(timed, 1):
        text = f"{_answer_in_brackets(one)} {_spoken(one)}".strip()
        # SRT has no escapes, so what a player would take for markup becomes a look-alike.
        text = html.escape(text, quote=False) if is_vtt else text.translate(str.maketrans("<>{}", "‹›()"))
        yield f"{number}\n{' --> '.join(_clock(time, '.' if is_vtt else ',') for time in (start, end))}\n{text}\n\n"
