"""`scmm cache`: what the cache holds, and pruning it."""

import time
from argparse import Namespace

from pydantic import ByteSize, TypeAdapter, ValidationError

from scmm.errors import ScmmError
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import cache_root
from scmm.pipeline.storage.entries import Entry, list_entries, remove_entry

_MAX_LISTED = 20


def run(options: Namespace) -> None:
    if options.prune_to is not None:
        _prune(options.prune_to)
    entries = [entry for entry in list_entries() if entry.kind != "locks"]
    by_size = sorted(entries, key=lambda entry: -entry.size)
    for entry in by_size[:_MAX_LISTED]:
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used))
        say(f"{_readable(entry.size):>9}  {used}  {entry.kind:<10} {entry.label}")
    if rest := by_size[_MAX_LISTED:]:
        say(f"{_readable(_total(rest)):>9}  in {len(rest):,} smaller entries")
    say(f"{_readable(_total(entries)):>9}  in {cache_root()}")


def _prune(size: str) -> None:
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
    say(f"Freed {_readable(before - left)}." + " The rest is in use by a run." * (left > limit))


def _total(entries: list[Entry]) -> int:
    return sum(entry.size for entry in entries)


def _readable(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True, separator=" ")
