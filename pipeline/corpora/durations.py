"""The lengths of media files, each opened once for as long as its content stays the same."""

import json
import multiprocessing
from collections.abc import Iterable, Iterator
from pathlib import Path

from scmm.extractors.media.span import DECODER_VERSIONS
from scmm.pipeline.runtime.console import progress, say
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.hashing import digest, file_digests, file_stamp, library_versions
from scmm.pipeline.storage.store import Store

_TIMEOUT_SECONDS = 30


def durations(paths: Iterable[Path]) -> dict[Path, float | None]:
    """In seconds; None for a file that does not tell."""
    return durations_by_hash(file_digests(paths))


def durations_by_hash(hashes: dict[Path, str]) -> dict[Path, float | None]:
    if not hashes:
        return {}
    key = digest([DECODER_VERSIONS, library_versions(["av"])])
    with use_entry("durations", key, "lengths of media files") as folder, Store(folder) as store:
        known = store.get(set(hashes.values()))
        fresh = {content: path for path, content in hashes.items() if content not in known}
        stamps = {path: file_stamp(path) for path in fresh.values()}
        current = file_digests(stamps)
        for path, seconds in _measured(sorted(stamps)):
            if current[path] == hashes[path] and file_stamp(path) == stamps[path]:  # not overwritten meanwhile
                known[hashes[path]] = json.dumps(seconds).encode()
                store.put(hashes[path], known[hashes[path]])
    return {path: json.loads(known.get(content, b"null")) for path, content in hashes.items()}


def _measured(paths: list[Path]) -> Iterator[tuple[Path, float | None]]:
    """In a worker, since a damaged file can hang or crash FFmpeg. A file whose fault may pass is left out."""
    if not paths:
        return
    from scmm.extractors.media.container import duration_of

    waiting = paths[::-1]
    with progress("measuring", len(paths), "file") as bar:
        while waiting:
            with multiprocessing.get_context("fork").Pool(1) as pool:
                try:
                    while waiting:
                        path = waiting.pop()
                        bar.update()
                        yield path, pool.apply_async(duration_of, (path,)).get(_TIMEOUT_SECONDS)
                except Exception as error:
                    say(f"The length of {path} is not checked: {str(error) or 'it took too long to read'}.")
