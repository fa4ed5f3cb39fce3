"""A subtitle's text as a viewer reads it, without its markup."""

import html
import re
from dataclasses import dataclass, field
from functools import cached_property

VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]+)>")
MARKUP = re.compile(
    r"</?(?:[bcipsuv]|em|strong|span|font|lang|ruby|r[bpt]|rtc)(?:[\s.][^<>]*)?>|<\d[\d:.,]*>"
    r"|\{(?:\\[^{}]*|/?[biu]|y:[biu]+)\}",
    re.IGNORECASE,
)
# A terminal's colours, and marks of direction or of possible breaks. U+200C and U+200D are part of a word's spelling.
INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\0\x1a\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_LINE_BREAK = re.compile(r"<(?i:/?br) ?/?>|\\N|(?<!\b[C-Z]:)\\n")  # but not in C:\new
_HARD_SPACE = re.compile(r"(?<!\b[C-Z]:)\\h")
# A reading printed above a word. Its closing tag is optional.
_RUBY_TEXT = re.compile(r"<r[pt](?:[\s.][^<>]*)?>.*?(?=</?(?:r[bpt]|ruby)\b|$)", re.IGNORECASE)
_ENTITY = re.compile(r"&(?:#?\w{1,32};|(?:amp|lt|gt|nbsp|quot)\b)")  # html.unescape alone reads "&not" in "Q&notes"


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    text: str
    speaker: str = ""
    numbers: tuple[int, ...] = field(default=(), compare=False)  # of the captions that show it


@dataclass(frozen=True)
class Caption:
    """What is on the screen for a time. Its lines have their markup."""

    start: float
    end: float
    lines: list[str]
    numbers: tuple[int, ...] = ()  # as the file prints it, or else its place from 1; several once repeats are merged

    @cached_property
    def texts(self) -> list[str]:
        return [text for line in self.lines if (text := visible(line))]

    @cached_property
    def text(self) -> str:
        return " ".join(self.texts)

    @cached_property
    def voices(self) -> list[str]:
        return VOICE.findall(" ".join(self.lines))


def screen_lines(line: str) -> list[str]:
    return _LINE_BREAK.split(_HARD_SPACE.sub(" ", _RUBY_TEXT.sub("", line)))


def visible(line: str) -> str:
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), MARKUP.sub("", line))
    return " ".join(INVISIBLE.sub("", text).split())
