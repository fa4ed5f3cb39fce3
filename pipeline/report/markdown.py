"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

# An underscore inside a word is harmless. The last three would start a link that has no brackets.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@", re.IGNORECASE)
_STARTS_A_BLOCK = re.compile(r"^(\d*)([-+.)=])")


def plain(text: object) -> str:
    """On one line, and shown as it is written."""
    return _STARTS_A_BLOCK.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", " ".join(str(text).split())))


def bullets(sentences: Iterable[str]) -> str:
    return "\n".join(f"- {plain(one)}" for one in sentences)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Its cells are Markdown already."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
