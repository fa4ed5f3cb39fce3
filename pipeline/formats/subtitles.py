"""Reads .srt and .vtt. The subtitle libraries skip a mistyped cue in silence, or take its text for the last one's."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.formats.text import mended, read_text
from scmm.pipeline.formats.values import parse_time

SUFFIXES = (".srt", ".vtt")
LARGEST = 50 << 20  # bytes; a film's has 0.1 MB
# An odd arrow counts only after a clock's time, since "5 -> 10" is speech.
_TIMING = re.compile(r"(?=[\d.,]*(?::|\s*-->))(\d[\d:.,]*)\s*(?:[-–—]+ ?>|→)\s*(\S*)")
_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^<>]+)>")
_MARKUP = re.compile(r"</?(?:[bciusv]|font|lang|ruby|rt)(?:[\s.][^<>]*)?>|<\d[\d:.]*>|\{\\[^{}]*\}", re.IGNORECASE)
_LINE_BREAK = re.compile(r"<(?i:br) ?/?>|\\N")
# As `Ann: `, WhisperX's `[SPEAKER_00]: `, Zoom's `Ann Lee (she/her): ` or Teams's `Lee, Ann: `.
_NAMED = re.compile(r"(?:- ?)?\[?([^\W\d](?:[\w .'’-]|, (?=[A-Z])){0,29}(?:\([^()]{1,30}\))?)\]?(?:: |：)(.+)")
_NOT_A_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)\b")
_FLASH = 0.011  # seconds

Timed = tuple[float, float, list[str]]  # start, end and lines


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    text: str
    speaker: str = ""


def read_subtitles(path: Path) -> list[Cue]:
    """In order of time. A speaker comes from VTT's voice tag, or from `Name: ` where most cues start so."""
    if path.stat().st_size > LARGEST:
        raise ScmmError(f"{path} is larger than the limit of {LARGEST >> 20} MB for subtitles.")
    lines = [mended(line).strip(" \t\0\x1a") for line in re.split(r"\r*\n|\r", read_text(path))]
    is_vtt = path.suffix.lower() == ".vtt"
    timed: list[Timed] = []
    is_comment = False
    filled = [(number, line) for number, line in enumerate(lines, 1) if line]
    for (number, line), (next_number, after) in pairwise([*filled, (0, "")]):
        before = lines[number - 2] if number > 1 else ""
        # YouTube's cues start with a line of one space.
        is_first_text = is_vtt and timed and not timed[-1][2] and next_number > number + 1
        is_label = not before and (is_vtt or line.isdecimal()) and not is_first_text
        if _TIMING.match(line) or "-->" in line:
            timed.append((*_times(line, f"{path}, line {number}"), []))
            is_comment = False
        elif is_vtt and not before and _NOT_A_CUE.match(line):
            is_comment = True
        elif not before and line.isdecimal() and re.match(r"\d+:\d+", after) and not _TIMING.match(after):
            raise _bad_times(after, f"{path}, line {next_number}")
        elif _TIMING.match(after) and (next_number == number + 1 if line.isdecimal() and before else is_label):
            continue  # the next cue's number or name
        elif timed and not is_comment:
            timed[-1][2].append(line)
    cues = sorted((cue for one in _unrolled(timed) for cue in _cues(*one)), key=lambda cue: cue.start)
    if not cues:
        raise ScmmError(f"{path} has no cue with times such as 00:00:01,000 --> 00:00:03,500.")
    names = [_NAMED.fullmatch(cue.text) for cue in cues]
    if 2 * sum(map(bool, names)) > len(cues):
        pairs = zip(cues, names, strict=True)
        return [replace(cue, speaker=name[1], text=name[2]) if name and not cue.speaker else cue for cue, name in pairs]
    return cues


def _times(line: str, origin: str) -> tuple[float, float]:
    timing = _TIMING.match(line)
    start, end = map(parse_time, timing.groups()) if timing else (None, None)
    if start is None or end is None:
        raise _bad_times(line, origin)
    return start, end


def _bad_times(line: str, origin: str) -> ScmmError:
    return ScmmError(f'{origin}: "{line[:80]}" should be two times, as 00:00:01,000 --> 00:00:03,500.')


def _unrolled(timed: list[Timed]) -> Iterator[Timed]:
    """YouTube's automatic captions repeat each line: for 10 ms alone, and then above the next line."""
    shown: list[str] = []
    carried: list[str] = []
    for start, end, lines in timed:
        texts = [_plain(line) for line in lines]
        if 0 < end - start < _FLASH and shown and texts in (shown[-1:], []):
            carried = texts
            continue
        yield start, end, lines[len(carried) :] if texts[: len(carried)] == carried else lines
        shown, carried = texts, []


def _cues(start: float, end: float, lines: list[str]) -> Iterator[Cue]:
    """One for each voice. They share the times, since nothing says when the voice changes."""
    before, *parts = _VOICE.split(" ".join(lines))
    if not parts:
        yield Cue(start, end, _plain(before))
    for voice, spoken in groupby(zip(parts[::2], parts[1::2], strict=True), key=lambda part: _plain(part[0])):
        yield Cue(start, end, _plain(" ".join([before, *(text for _, text in spoken)])), voice)
        before = ""


def _plain(text: str) -> str:
    return " ".join(html.unescape(_MARKUP.sub("", _LINE_BREAK.sub(" ", text))).split())
