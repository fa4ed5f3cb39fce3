"""Text files in any encoding, whole or a record a line."""

import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from scmm.errors import ScmmError

_SAMPLED_LINES = 50
UNDECODED = re.compile("[\udc80-\udcff]")
MIXED_ENCODINGS = "this is not in the encoding of the rest of the file. Type it again, and save the file as UTF-8."


def read_text(path: Path) -> str:
    text = decoded(path)
    if found := UNDECODED.search(text):
        number = len(re.split(r"\r*\n|\r", text[: found.start()]))
        raise ScmmError(f"{path}, line {number}: {MIXED_ENCODINGS}")
    return text


def decoded(path: Path) -> str:
    """In the encoding that chardet finds. Bytes that do not fit it are left for the caller to find with `UNDECODED`."""
    encoding = _encoding_of(raw := path.read_bytes())
    try:
        if not raw.isascii() and not encoding.startswith("utf"):
            # For chardet, one foreign byte rules out UTF-8 or GB18030, so it is asked about single lines too.
            lines = [line for line in raw.splitlines() if not line.isascii()]
            sample = lines[:: len(lines) // _SAMPLED_LINES + 1]
            ((usual, count),) = Counter(map(_encoding_of, sample)).most_common(1)
            is_ruled_out = len(raw.decode(usual, "replace")) < len(raw) == len(raw.decode(encoding, "replace"))
            # Short lines of GB18030 can be valid UTF-8 by chance.
            is_utf8 = usual == "utf-8" and 3 * count >= 2 * len(sample)
            if is_utf8 or (is_ruled_out and 2 * count >= len(sample)):
                encoding = usual
        return raw.decode(encoding, "surrogateescape")
    except UnicodeError as error:
        raise ScmmError(f"{path} is not text in one encoding. Save it as UTF-8.") from error


def _encoding_of(raw: bytes) -> str:
    import chardet

    # Nobody saves UTF-7, and ASCII such as "+Shipping" passes for it.
    found = chardet.detect(raw, max_bytes=max(1, len(raw)), exclude_encodings=["utf-7"])
    return (found["encoding"] or "utf-8").lower()


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Where each line that is not blank stands, for messages, and the line."""
    for number, line in enumerate(io.StringIO(read_text(path), newline=None), 1):
        if line := mended(line).strip():
            yield f"{path}, line {number}", line


def mended(text: str) -> str:
    """Text that once went through the wrong encoding, as it was meant, and with its accents composed."""
    import ftfy

    if text.isascii():
        return text
    text = ftfy.fix_encoding(text).replace("\xa0", " ").replace("\ufeff", "")
    # NFC also swaps a few whole characters for others, which would move the vectors of text that has no loose accent.
    return min(text, composed(text), key=len)


def composed(name: str) -> str:
    """One spelling of each accent: macOS writes é as e and a combining mark."""
    return unicodedata.normalize("NFC", name)
