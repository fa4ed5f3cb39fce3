"""`--speakers`: who speaks when, from the voices or from an RTTM file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.media.container import duration_of
from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.formats.captions import Cue
from scmm.pipeline.formats.rttm import read_rttm
from scmm.pipeline.formats.tables import is_table
from scmm.pipeline.runtime.console import say
from scmm.pipeline.speech.phrases import phrases_of, utterances_of
from scmm.pipeline.speech.speakers import speaker_numbers
from scmm.pipeline.speech.transcriber import Transcript
from scmm.pipeline.speech.voices import VoiceReader, locate_encoder
from scmm.pipeline.speech.words import Interval

MOST_SPEAKERS = 100
_FARTHEST = 3  # seconds


@dataclass(frozen=True)
class Diarizer:
    reader: VoiceReader
    count: int | None = None  # None: as many as there seem to be
    turns: Sequence[Cue] = ()  # in place of the voices

    @classmethod
    def of(cls, speakers: int | str | os.PathLike[str], media: Path, reader: VoiceReader) -> "Diarizer":
        given = str(speakers).strip() if isinstance(speakers, int | str) else os.fspath(speakers)
        if given.lower() == "auto" or (given.isdecimal() and len(given) < 9 and 1 <= int(given) <= MOST_SPEAKERS):
            locate_encoder()  # so that a failed download is met before the recognition
            return cls(reader, int(given) if given.isdecimal() else None)
        if not (path := Path(os.path.expanduser(given))).is_file():  # noqa: PTH111 - Path's own raises on an unknown user
            raise ScmmError(f'speakers is "{given}". Give auto, a number from 1 to {MOST_SPEAKERS}, or an RTTM file.')
        if media.is_dir() or is_table(media):
            raise ScmmError(
                "An RTTM file is of one recording. For a folder of clips or a table, give auto or a number."
            )
        turns, seconds = read_rttm(path, media), duration_of(media) if media.exists() else None
        if seconds and 2 * (late := sum(turn.start >= seconds for turn in turns)) >= len(turns):
            raise ScmmError(
                f"{late:,} of the {len(turns):,} turns in {path.name} start after {media.name} ends, at "
                f"{seconds:.1f} s. Check that they are this recording's, and in seconds."
            )
        return cls(reader, turns=turns)

    def utterances(self, transcript: Transcript, media: Path) -> list[Cue]:
        """Cut at sentences and at changes of speaker."""
        changes = sorted(time for turn in self.turns for time in (turn.start, turn.end))
        phrases = phrases_of(transcript.segments, transcript.speech, changes)
        if self.turns:
            return utterances_of(phrases, self._overlapping([(phrase.start, phrase.end) for phrase in phrases]))
        excerpts = [(media, Span(round(one.start, 3), round(max(one.end, one.start + 0.2), 3))) for one in phrases]
        voices = self.reader.voices(excerpts, transcript.speech)
        return utterances_of(phrases, self._named(voices, [phrase.sentence for phrase in phrases]))

    def name_speakers(self, rows: Sequence[Utterance], root: Path) -> None:
        """Of utterances that are already cut. One without sound stays without a speaker."""
        if any(row.speaker for row in rows):
            say("The transcript names speakers, and they are kept. Remove them to have them found.")
            return
        heard = [(row, row.clips["audio"]) for row in rows if "audio" in row.clips]
        if self.turns:
            names = self._overlapping(
                [(clip.span.start or 0, clip.span.end or np.inf) for _, clip in heard], are_turns=True
            )
        else:
            voices = self.reader.voices([(root / clip.file, clip.span) for _, clip in heard])
            named = self._named(voices, range(len(heard)))
            names = [name if seconds else "" for name, seconds in zip(named, voices["seconds"], strict=True)]
        for (row, _), name in zip(heard, names, strict=True):
            row.speaker = name

    def _named(self, voices: np.ndarray, sentences: Sequence[int]) -> list[str]:
        numbers = speaker_numbers(voices, self.count, sentences)
        found = len(set(numbers))
        say(
            f"Speakers told apart: {found}"
            + (f", of the {self.count} given." if self.count and found < self.count else ".")
        )
        return [f"Speaker {number + 1}" for number in numbers]

    def _overlapping(self, intervals: Sequence[Interval], are_turns: bool = False) -> list[str]:
        """For each, who speaks for most of it, or else near it.

        Where two do throughout, Whisper heard the one who holds the floor, but a given turn is the one that fits it.
        """
        names, owners = np.unique([turn.speaker for turn in self.turns], return_inverse=True)
        starts, ends = np.array([(turn.start, turn.end) for turn in self.turns]).T
        found = []
        for start, end in intervals:
            overlaps = np.minimum(end, ends) - np.maximum(start, starts)
            fits = overlaps / np.maximum(ends - starts, 1e-3) if are_turns else 1e-9 * (ends - starts)
            spoken = np.bincount(owners, overlaps.clip(0) * (1 + fits.clip(0) / 2))
            name = str(names[spoken.argmax() if spoken.any() else owners[overlaps.argmax()]])
            found.append(name if overlaps.max() > -_FARTHEST else "")
        if far := found.count(""):
            say(f"{far:,} stretches of speech are over {_FARTHEST} s from any RTTM turn, and get no speaker.")
        return found
