"""`scmm cache`: what the cache holds, and pruning it."""

import time

from pydantic import ByteSize, TypeAdapter, ValidationError

from scmm.errors import ScmmError
from scmm.pipeline.cache.entries import Entry, list_entries, remove_entry
from scmm.pipeline.console import say
from scmm.pipeline.environment import cache_root

_MOST_LINES = 20


def show_cache() -> None:
    entries = [entry for entry in list_entries() if entry.kind != "locks"]
    by_size = sorted(entries, key=lambda entry: -entry.size)
    for entry in by_size[:_MOST_LINES]:
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used))
        say(f"{_spelt(entry.size):>9}  {used}  {entry.kind:<10} {entry.label}")
    if rest := by_size[_MOST_LINES:]:
        say(f"{_spelt(_total(rest)):>9}  in {len(rest):,} smaller entries")
    say(f"{_spelt(_total(entries)):>9}  in {cache_root()}")


def prune_cache(size: str) -> None:
    """Removes the entries that were used longest ago, until the rest fit in `size`."""
    try:
        limit = TypeAdapter(ByteSize).validate_python(size)
    except ValidationError as error:
        raise ScmmError(f'"{size}" is not a size. Write it as 500MB or 20GB, or 0 to empty the cache.') from error
    if limit and size.strip().replace(".", "").isdecimal():
        raise ScmmError(f'"{size}" has no unit. Write {size}MB or {size}GB.')
    entries = list_entries()
    before = left = _total(entries)
    for entry in entries:
        if left > limit and remove_entry(entry):
            left -= entry.size
    say(f"Freed {_spelt(before - left)}." + " The rest is in use by a run." * (left > limit))


def _total(entries: list[Entry]) -> int:
    return sum(entry.size for entry in entries)


def _spelt(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")
