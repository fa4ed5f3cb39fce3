"""The lengths of media files, each opened once for as long as its content stays the same."""

import signal
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from scmm.extractors.media.span import DECODER_VERSIONS
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.pool import Fault, Pool, Worker
from scmm.pipeline.runtime.resources import worker_count
from scmm.pipeline.storage.cache import JSON, Results, open_cache
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.hashing import digest, file_digests, file_stamp, library_versions

_TIMEOUT_SECONDS = 30


def durations(paths: Iterable[Path]) -> dict[Path, float | None]:
    """In seconds; None for a file that does not tell."""
    return durations_by_hash(file_digests(paths))


def durations_by_hash(hashes: dict[Path, str]) -> dict[Path, float | None]:
    if not hashes:
        return {}
    paths = {content: path for path, content in hashes.items()}

    def measure(missing: list[str]) -> Results[float | None]:
        stamps = {paths[content]: file_stamp(paths[content]) for content in missing}
        current = file_digests(stamps)
        for path, seconds in _measured(sorted(stamps)):
            if current[path] == hashes[path] and file_stamp(path) == stamps[path]:  # not overwritten meanwhile
                yield hashes[path], seconds

    entry = use_entry("durations", digest([DECODER_VERSIONS, library_versions(["av"])]), "lengths of media files")
    with open_cache(entry, JSON) as cache:
        known = cache.fetch(paths, measure, "measuring")
    return {path: known.get(content) for path, content in hashes.items()}


def _measured(paths: list[Path]) -> Iterator[tuple[Path, float | None]]:
    """In the pool, since a damaged file can hang or crash FFmpeg. A file whose fault may pass is left out."""
    from scmm.extractors.media.container import duration_of

    def work(worker: Worker) -> None:
        for (key,) in worker.jobs():
            with worker.watching(key, _TIMEOUT_SECONDS):
                try:
                    seconds: float | Fault | None = duration_of(paths[int(key)])
                except Exception as error:
                    seconds = Fault(f"failed ({error})")
            worker.finish(key, seconds)

    jobs = ({str(number): path} for number, path in enumerate(paths))
    pool = Pool(work, str, worker_count())
    pool.crashes += (signal.SIGKILL,)  # a length is only a check, so a file that uses up the memory stops nothing
    with closing(pool.run(jobs)) as messages:
        for key, seconds, _ in filter(None, messages):
            if isinstance(seconds, Fault):
                say(f"The length of {paths[int(key)]} is not checked: the decoder {seconds.cause}.")
            else:
                yield paths[int(key)], seconds
