"""Text files in any encoding, whole or a record a line."""

import io
from collections.abc import Iterator
from pathlib import Path

from scmm.errors import ScmmError


def read_text(path: Path) -> str:
    import chardet

    raw = path.read_bytes()
    try:
        # Nobody saves UTF-7, and ASCII such as "+Shipping" passes for it.
        found = chardet.detect(raw, max_bytes=max(1, len(raw)), exclude_encodings=["utf-7"])
        return raw.decode(found["encoding"] or "utf-8")
    except UnicodeError as error:
        raise ScmmError(f"{path} is not text in one encoding. Save it as UTF-8.") from error


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Where each line that is not blank stands, for messages, and the line."""
    for number, line in enumerate(io.StringIO(read_text(path), newline=None), 1):
        if line := mended(line).strip():
            yield f"{path}, line {number}", line


def mended(text: str) -> str:
    """Text that once went through the wrong encoding, as it was meant."""
    import ftfy

    return text if text.isascii() else ftfy.fix_encoding(text).replace("\xa0", " ").replace("\ufeff", "")
