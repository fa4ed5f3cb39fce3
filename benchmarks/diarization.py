"""`scmm predict --speakers`: who speaks when, its cost, and what automatic utterances cost in weighted F1.

    python -m benchmarks.diarization MELD_FOLDER AMI_FOLDER MODEL_FOLDER [--only PART ...] [--whisper MODEL]

AMI's folder has pairs of a .flac and an .rttm. MELD's dev and test dialogues are joined end to end, as sound alone, so
the model should read only text and audio.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate
from sklearn.metrics import f1_score

import scmm
from benchmarks.measuring import measure
from scmm.extractors.media.container import duration_of
from scmm.extractors.media.joining import joined_sound
from scmm.extractors.media.span import Span
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.assembly import read_corpus
from scmm.pipeline.formats.captions import Cue
from scmm.pipeline.formats.rttm import read_rttm
from scmm.pipeline.prediction.diarization import Diarizer
from scmm.pipeline.speech.transcriber import Transcriber
from scmm.pipeline.speech.voices import VoiceReader
from scmm.pipeline.speech.whisper import DEFAULT_MODEL
from scmm.pipeline.storage.files import write_csv
from tests.media import write_media

RATE, HOUR = 16_000, 3_600


@dataclass(frozen=True)
class Recording:
    path: Path
    turns: list[Cue]
    emotions: list[str]

    @property
    def count(self) -> int:
        return len({turn.speaker for turn in self.turns})


def joined_dialogues(meld: Path, folder: Path) -> list[Recording]:
    dialogues, recordings = defaultdict(list), []
    for row in read_corpus(CorpusSection(), meld, ("emotion",)).utterances:
        if row.split != "train" and row.clips:
            dialogues[row.dialogue].append(row)
    for number, rows in enumerate(dialogues.values()):
        sounds = [joined_sound([(meld / row.clips["audio"].file, Span())], RATE) for row in rows]
        ends = np.cumsum([len(sound) / RATE for sound in sounds]).tolist()
        turns = [
            Cue(start, end, row.text, row.speaker) for start, end, row in zip([0, *ends], ends, rows, strict=False)
        ]
        path = write_media(folder / f"{number}.wav", sound=np.concatenate(sounds))
        recordings.append(Recording(path, turns, [row.labels["emotion"] for row in rows]))
    return recordings


def annotation(turns: list[Cue]) -> Annotation:
    found = Annotation()
    for number, turn in enumerate(turns):
        found[Segment(turn.start, turn.end), number] = turn.speaker
    return found.support()


def speakers(name: str, recordings: list[Recording], whisper: str) -> None:
    """With no collar, and with overlapping speech."""
    paths, reader = [one.path for one in recordings], VoiceReader()
    transcripts = Transcriber(whisper, None).transcribe(paths, lambda *_: None)
    for label in ("the number given", "auto", "one speaker for all"):
        metric, counts = DiarizationErrorRate(), []
        for one, transcript in zip(recordings, transcripts, strict=True):
            count = {"the number given": one.count, "auto": None}.get(label, 1)
            with redirect_stdout(sys.stderr):
                found = Diarizer(reader, count).utterances(transcript, one.path)
            metric(annotation(one.turns), annotation(found), uem=Timeline([Segment(0, duration_of(one.path) or 0)]))
            counts.append(len({turn.speaker for turn in found}))
        total, right, confused, missed, false = (
            metric["total"],
            *(metric[part] for part in ("correct", "confusion", "missed detection", "false alarm")),
        )
        print(
            f"{name}, {len(recordings)} recordings, {label}: {right / (right + confused):.1%} has the right speaker; "
            f"DER {abs(metric):.1%} (missed {missed / total:.1%}, false {false / total:.1%}, confused "
            f"{confused / total:.1%}); {sum(counts)} speakers of {sum(one.count for one in recordings)}.",
            flush=True,
        )


def emotions(recordings: list[Recording], model: Path, whisper: str) -> None:
    """A true utterance gets the mean of the answers that overlap it, weighted by time, or else the nearest one."""
    predictor, labels = scmm.Predictor(model), [name for one in recordings for name in one.emotions]
    for label in (
        "True utterances",
        "True utterances, without exclamation marks",
        "Whisper's segments",
        "--speakers N",
    ):
        answers, count = [], 0
        for one in recordings:
            given = {"speakers": one.count} if label == "--speakers N" else {}
            if label.startswith("True"):
                given = {"transcript": _true_transcript(one, exclaims="without" not in label)}
            found = predictor.predict(one.path, whisper=whisper, **given)
            starts, ends = np.array([(said.start, said.end) for said in found]).T
            shares, count = (
                np.array([list(said.probabilities["emotion"].values()) for said in found]),
                count + len(found),
            )
            for turn in one.turns:
                overlaps = np.minimum(turn.end, ends) - np.maximum(turn.start, starts)
                mean = overlaps.clip(0) @ shares if overlaps.max() > 0 else shares[overlaps.argmax()]
                answers.append(predictor.classes["emotion"][mean.argmax()])
        score = f1_score(labels, answers, average="weighted")
        print(f"{label}: {count} utterances, weighted F1 {score:.1%} on {len(labels)}.", flush=True)


def _true_transcript(recording: Recording, exclaims: bool) -> Path:
    def written(text: str) -> str:
        return text if exclaims else re.sub("!+", ".", re.sub(r"\?!+", "?", text))

    rows = ((turn.start, turn.end, turn.speaker, written(turn.text)) for turn in recording.turns)
    write_csv(path := recording.path.with_suffix(".csv"), ("start", "end", "speaker", "text"), rows)
    return path


def cost(recordings: list[Recording], whisper: str, folder: Path) -> None:
    """Of two minutes, from a cold cache, with Whisper loaded but the voice encoder not."""
    sound = joined_sound([(one.path, Span()) for one in recordings], RATE)[: 120 * RATE]
    path, transcriber = write_media(folder / "joined.wav", sound=sound), Transcriber(whisper, None)
    transcriber.recogniser._whisper, transcriber._detector  # noqa: B018 - which loads them
    with patch.dict(os.environ, SCMM_CACHE=str(folder / "cache")), redirect_stdout(sys.stderr):
        started = time.perf_counter()
        (transcript,) = transcriber.transcribe([path], lambda *_: None)
        heard = time.perf_counter()
        Diarizer(VoiceReader()).utterances(transcript, path)
    hearing, added = heard - started, time.perf_counter() - heard
    print(f"Speakers and sentences ÷ recognition: {added / hearing:.2f} ({added:.1f} s ÷ {hearing:.1f} s).")


def hour(recordings: list[Recording], model: Path, whisper: str, folder: Path) -> None:
    """The dialogues over and over, each time a little quieter so that nothing is cached."""
    lap = joined_sound([(one.path, Span()) for one in recordings], RATE)
    sound = np.concatenate([lap * 0.98**number for number in range(HOUR * RATE // len(lap) + 1)])[: HOUR * RATE]
    write_media(folder / "hour.wav", sound=sound)
    options = ["--model", str(model), "--whisper", whisper, "--speakers", "auto", "--output", "hour.html"]
    spent = measure([sys.executable, "-m", "scmm", "predict", "hour.wav", *options], folder)
    print(f"An hour with {whisper}: {spent.seconds:.0f} s, {spent.peak_bytes / 1e9:.2f} GB.")


def main() -> None:
    parts = ["speakers", "emotions", "cost", "hour"]
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("meld", "ami", "model"):
        parser.add_argument(name, type=lambda given: Path(given).absolute())
    parser.add_argument("--only", choices=parts, nargs="+", default=parts)
    parser.add_argument("--whisper", default=DEFAULT_MODEL)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        dialogues = joined_dialogues(options.meld, Path(folder))
        if "speakers" in options.only:
            paths = sorted(options.ami.glob("*.flac"))
            speakers(
                "AMI", [Recording(one, read_rttm(one.with_suffix(".rttm"), one), []) for one in paths], options.whisper
            )
            speakers("MELD", dialogues, options.whisper)
        if "emotions" in options.only:
            emotions(dialogues, options.model, options.whisper)
        if "cost" in options.only:
            cost(dialogues, options.whisper, Path(folder))
        if "hour" in options.only:
            hour(dialogues, options.model, options.whisper, Path(folder))


if __name__ == "__main__":
    main()
