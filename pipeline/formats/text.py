"""Text files in any encoding, whole or a record a line."""

import io
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from scmm.errors import ScmmError

UNDECODED = re.compile("[\udc80-\udcff]")
MIXED_ENCODINGS = "this is not in the encoding of the rest of the file. Type it again, and save the file as UTF-8."


def read_text(path: Path) -> str:
    text = decoded(path)
    if found := UNDECODED.search(text):
        number = len(re.split(r"\r*\n|\r", text[: found.start()]))
        raise ScmmError(f"{path}, line {number}: {MIXED_ENCODINGS}")
    return text


def decoded(path: Path) -> str:
    """Bytes that do not fit the file's encoding are left for the caller to find with `UNDECODED`."""
    raw = path.read_bytes()
    try:
        if (encoding := _encoding_of(raw)).startswith("utf"):
            return raw.decode(encoding, "surrogateescape")
    except UnicodeError as error:
        raise ScmmError(f"{path} is not text in one encoding. Save it as UTF-8.") from error
    # One pasted line makes chardet misjudge a whole file, so lines that are UTF-8 are kept from it.
    lines = raw.splitlines(keepends=True)
    utf8 = {line for line in lines if not line.isascii() and line.decode(errors="ignore").encode() == line}
    if 2 * sum(line in utf8 for line in lines) > sum(not line.isascii() for line in lines):
        return raw.decode("utf-8", "surrogateescape")
    legacy = [line for line in lines if line not in utf8]
    if utf8:
        encoding = _encoding_of(b"".join(legacy))
    if len(raw.decode(encoding, "replace")) == len(raw):
        encoding = _multibyte_encoding_of(legacy) or encoding
    if not utf8:
        return raw.decode(encoding, "surrogateescape")
    pasted = {line for line in utf8 if not _is_utf8_by_chance(line, encoding)}
    return "".join(line.decode("utf-8" if line in pasted else encoding, "surrogateescape") for line in lines)


def _encoding_of(raw: bytes) -> str:
    import chardet

    # Nobody saves UTF-7, and ASCII such as "+Shipping" passes for it.
    return (chardet.detect(raw, max_bytes=max(1, len(raw)), exclude_encodings=["utf-7"])["encoding"] or "utf-8").lower()


def _multibyte_encoding_of(lines: list[bytes]) -> str | None:
    """If two thirds of the file have one. A single foreign byte rules it out for the whole."""
    lines = [line for line in lines if not line.isascii()]
    thirds = [b"".join(lines[third::3][:200]) for third in range(3)] if len(lines) > 5 else []
    found = [name for raw in thirds if len(raw.decode(name := _encoding_of(raw), "replace")) < len(raw)]
    return next((name for name in found if found.count(name) > 1), None)


def _is_utf8_by_chance(line: bytes, encoding: str) -> bool:
    """As are ß“ in Windows-1252, and 谢谢 in GB18030, which only ever passes for characters of two bytes."""
    import ftfy

    legacy, text = line.decode(encoding, "surrogateescape"), line.decode()
    if len(legacy) < len(line):
        return max(text) < "\u0800" and not UNDECODED.search(legacy)
    return ftfy.fix_encoding(western := line.decode("sloppy-windows-1252")) == western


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
