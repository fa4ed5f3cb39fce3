"""What the stages show while they work."""

import codecs
import os
import re
import sys
from collections.abc import Iterable
from typing import TextIO

from tqdm import tqdm

tqdm.monitor_interval = 0  # its thread would be running when the workers fork
_OVERWRITTEN = re.compile(r"\r[^\r\n]*(?=\r[^\n])")


def say(message: str) -> None:
    print(message, flush=True)


def progress(label: str | None, total: int, unit: str) -> tqdm:
    """A bar that appears only if it has a label and the work lasts, and that is sparing in a log file."""
    interval = float(os.environ.get("TQDM_MININTERVAL") or _bar_seconds(sys.stderr))
    return tqdm(None, label, total, unit=unit, unit_scale=unit == "B", delay=2, mininterval=interval, disable=not label)


def _bar_seconds(screen: TextIO) -> float:
    """Between two drawings of a bar. A notebook draws over the last, as a terminal does, but each is a message."""
    return 0.2 if screen.isatty() else 1 if "ipykernel" in sys.modules else 10


class Relay:
    """Prints what another process wrote, since a notebook shows only what goes through `sys.stdout`."""

    def __init__(self, hidden: str) -> None:
        """The text `hidden` is left out."""
        self.hidden, self.bar_seconds = hidden, _bar_seconds(sys.stdout)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def show(self, written: bytes) -> None:
        text = _OVERWRITTEN.sub("", self._decoder.decode(written)).replace(self.hidden, "")
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
