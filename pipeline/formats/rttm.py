"""RTTM, the usual file of who speaks when: `SPEAKER recording 1 start seconds <NA> <NA> name <NA> <NA>`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from scmm.errors import ScmmError
from scmm.pipeline.formats.captions import INVISIBLE, Cue
from scmm.pipeline.formats.subtitles import LARGEST
from scmm.pipeline.formats.text import composed, read_text
from scmm.pipeline.formats.values import parse_time
from scmm.pipeline.runtime.console import say, some

_FORM = "SPEAKER recording 1 START SECONDS <NA> <NA> NAME"
_OTHER_RECORD = re.compile(
    r"[;#]|(SPKR-INFO|SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-\w+|FILLER|EDIT|IP|SU|CB|A/P)$", re.I
)


def read_rttm(path: Path, recording: Path) -> list[Cue]:
    """The turns in order, without text. Where the file is of several recordings, those of this one."""
    if path.stat().st_size > LARGEST:
        raise ScmmError(f"{path} is larger than the limit of {LARGEST >> 20} MB for an RTTM file.")
    turns: dict[str, list[Cue]] = defaultdict(list)
    for number, line in enumerate(read_text(path).splitlines(), 1):
        fields = INVISIBLE.sub("", line).split()
        if fields and fields[0].upper() == "SPEAKER":
            name, turn = _turn(fields, f"{path}, line {number}")
            turns[name].append(turn)
        elif "<NA>" in line.upper() and not _OTHER_RECORD.match(fields[0]):  # a title or a comment has none
            raise ScmmError(f'{path}, line {number}: "{fields[0][:40]}" is no kind of record. A line reads `{_FORM}`.')
    ours = [name for name in turns if len(turns) == 1 or _is_named(recording, name)]
    if not turns:
        raise ScmmError(f"{path} has no line such as `{_FORM}`.")
    if len(ours) != 1:
        raise ScmmError(f"{path} is of several recordings ({some(turns)}). Keep only the lines of {recording.stem}.")
    if not _is_named(recording, ours[0]):
        say(f"{path.name} calls its recording {ours[0]}. It is taken to be {recording.name}.")
    return sorted(turns[ours[0]], key=lambda turn: turn.start)


def rttm_of(recording: Path, turns: Iterable[Cue]) -> str:
    name = _one_word(recording.stem)
    return "".join(
        f"SPEAKER {name} 1 {turn.start:.3f} {turn.end - turn.start:.3f} <NA> <NA> {_one_word(turn.speaker)} <NA> <NA>\n"
        for turn in turns
    )


def _turn(fields: list[str], origin: str) -> tuple[str, Cue]:
    """The recording's name and the speaker's may have spaces, so the others are found from the first <NA>."""
    blanks = [place for place, field in enumerate(fields) if field.upper() == "<NA>"]
    at = next((place for place in blanks if place >= 5), 5)
    name = fields[at + 2 : next((place for place in blanks if place >= at + 2), len(fields))]
    if len(name) > 1 and re.fullmatch(r"[01]\.\d+", name[-1]):  # a confidence
        name.pop()
    if not name:
        raise ScmmError(f"{origin}: this names no speaker. A line reads `{_FORM}`.")
    start, seconds = map(parse_time, fields[at - 2 : at])
    if start is None or seconds is None:
        raise ScmmError(f'{origin}: "{" ".join(fields[at - 2 : at])}" should be a start and a length, in seconds.')
    return " ".join(fields[1 : at - 3]), Cue(start, round(start + seconds, 6), "", composed(" ".join(name)))


def _is_named(recording: Path, name: str) -> bool:
    given = PureWindowsPath(composed(_one_word(name)).casefold())
    return composed(_one_word(recording.stem)).casefold() in (given.name, given.stem)


def _one_word(name: str) -> str:
    return "_".join(name.split())
