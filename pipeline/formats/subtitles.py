"""Reads .srt and .vtt. The subtitle libraries skip a mistyped cue in silence, or take its text for the last one's."""

import re
from itertools import pairwise
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.formats.caption_repeats import without_repeats
from scmm.pipeline.formats.caption_speakers import with_speakers
from scmm.pipeline.formats.captions import INVISIBLE, Caption, Cue, screen_lines
from scmm.pipeline.formats.text import mended, read_text
from scmm.pipeline.formats.values import parse_time

SUFFIXES = (".srt", ".vtt")
LARGEST = 50 << 20  # bytes; a film's has 0.1 MB
# An odd arrow counts only after a clock's time, since "5 -> 10" is speech.
_TIMING = re.compile(r"(?=[\d.,]*(?::|\s*-->))(\d[\d:.,]*)\s*(?:[-–—]+ ?>|→)\s*(\S*)")
# What `scmm predict` puts first, as `[joy 82%]` or `[valence: 3.2, tags: none]`, and the name that may follow.
_VALUE = r"(?:[^\]:,]+: )?(?:none|-?\d[\d.]*(?:e[+-]\d+)?)"
DEMO_MARK = "[synthetic demo model]"  # before the answer
_ANSWER = re.compile(rf"(?:{re.escape(DEMO_MARK)} )?\[(?:[^\]%]*\d%[^\]]*|{_VALUE}(?:, {_VALUE})*)] ?")
_NAME = re.compile(r"([^:]{1,60}):(?: |$)")
_NOT_A_CUE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)\b")


def read_subtitles(path: Path, without_answers: bool = False) -> list[Cue]:
    """What is said, once each and in order of time. `without_answers` drops what `scmm predict` puts before it."""
    if path.stat().st_size > LARGEST:
        raise ScmmError(f"{path} is larger than the limit of {LARGEST >> 20} MB for subtitles.")
    if not (captions := sorted(_captions(path), key=lambda caption: caption.start)):
        raise ScmmError(f"{path} has no cue with times such as 00:00:01,000 --> 00:00:03,500.")
    if without_answers and 2 * sum(bool(_ANSWER.match(caption.text)) for caption in captions) > len(captions):
        return _as_written(captions)
    if not (cues := list(with_speakers(without_repeats(captions)))):
        raise ScmmError(f"{path} has no text in any cue. To give times alone, use a table with start and end.")
    return cues


def _as_written(captions: list[Caption]) -> list[Cue]:
    """In scmm's own subtitles each cue is an utterance, even one without words, and names its own speaker."""
    texts = [one.text[answer.end() :] if (answer := _ANSWER.match(one.text)) else one.text for one in captions]
    names = list(map(_NAME.match, texts))
    has_names = 2 * sum(map(bool, names)) > len(names)
    return [
        Cue(one.start, one.end, *((text[name.end() :], name[1]) if name and has_names else (text, "")))
        for one, text, name in zip(captions, texts, names, strict=True)
    ]


def _captions(path: Path) -> list[Caption]:
    lines = [INVISIBLE.sub("", mended(line)).strip() for line in re.split(r"(?<!\r)\r*\n|\r", read_text(path))]
    is_vtt = path.suffix.lower() == ".vtt"
    captions: list[Caption] = []
    is_comment, label = False, ""
    filled = [(number, line) for number, line in enumerate(lines, 1) if line]
    for (number, line), (next_number, after) in pairwise([*filled, (0, "")]):
        before = lines[number - 2] if number > 1 else ""
        # YouTube's cues start with a line of one space.
        is_first_text = is_vtt and captions and not captions[-1].lines and next_number > number + 1
        is_label = not before and (is_vtt or line.isdecimal()) and not is_first_text
        if _TIMING.match(line) or "-->" in line:
            own = int(label) if label.isdecimal() and len(label) < 16 else len(captions) + 1
            captions.append(Caption(*_times(line, f"{path}, line {number}"), [], (own,)))
            is_comment, label = False, ""
        elif is_vtt and not before and _NOT_A_CUE.match(line):
            is_comment = True
        elif not before and line.isdecimal() and re.match(r"\d+:\d+", after) and not _TIMING.match(after):
            raise _bad_times(after, f"{path}, line {next_number}")
        elif _TIMING.match(after) and (next_number == number + 1 if line.isdecimal() and before else is_label):
            label = line  # the next cue's number or name
        elif captions and not is_comment:
            captions[-1].lines.extend(screen_lines(line))
    return captions


def _times(line: str, origin: str) -> tuple[float, float]:
    timing = _TIMING.match(line)
    start, end = map(parse_time, timing.groups()) if timing else (None, None)
    if start is None or end is None:
        raise _bad_times(line, origin)
    return start, end


def _bad_times(line: str, origin: str) -> ScmmError:
    return ScmmError(f'{origin}: "{line[:80]}" should be two times, as 00:00:01,000 --> 00:00:03,500.')
