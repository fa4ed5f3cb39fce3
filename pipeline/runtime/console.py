"""What the stages show while they work."""

import sys
from collections.abc import Iterable

from tqdm import tqdm

tqdm.monitor_interval = 0  # its thread would be running when the workers fork


def say(message: str) -> None:
    print(message, flush=True)


def progress(label: str | None, total: int, unit: str) -> tqdm:
    """A bar that appears only if it has a label and the work lasts, and that is sparing in a log file."""
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(None, label, total, unit=unit, unit_scale=unit == "B", delay=2, mininterval=interval, disable=not label)


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
