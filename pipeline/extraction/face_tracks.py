"""Face tracks in the cache, apart from any features, and the count of the rows in which nobody is seen to talk."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from itertools import islice

from scmm.extractors.faces.options import FaceOptions
from scmm.extractors.faces.tracking import TRACK_VERSION
from scmm.extractors.media.span import DECODER_VERSIONS
from scmm.pipeline.artifacts.manifest import Problem
from scmm.pipeline.extraction.filling import tell_of_cache
from scmm.pipeline.extraction.messages import Job, Outcomes
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.hashing import digest, library_versions, path_digest
from scmm.pipeline.storage.store import Store

SPEAKER = "video speaker"  # a kind of problem of its own, which keeps it out of `max_unusable`
WITHOUT_SPEAKER = {
    "frame": "nobody on screen talks, so whole frames are used",
    "mask": "nobody on screen talks, so the video is masked",
}
BY_SIGHT = "the clip has no sound, so the speaker is chosen by sight alone"
_CLIPS_PER_JOB = 16  # tracking is slow, so a long recording is shared among the workers and cached as it goes


def with_cached_tracks(faces: FaceOptions | None, jobs: list[Job], run: Callable[[list[Job]], Outcomes]) -> Outcomes:
    """What `run` gives. The jobs are handed the tracks that are cached, and those that come back are kept."""
    if not (faces and faces.finds_speaker):
        yield from run(jobs)
        return
    weights = {name: path_digest(path) for name, path in faces.files.items()}
    libraries = library_versions(["opencv-python-headless", "av", "soxr"])
    key = digest([TRACK_VERSION, weights, DECODER_VERSIONS, libraries])
    with use_entry("faces", key, "tracks of faces, and who talks") as folder, Store(folder) as store:
        jobs = [replace(part, tracks=store.get(part.spans)) for job in jobs for part in _divided(job)]
        total = sum(len(job.spans) for job in jobs)
        tell_of_cache("face tracks", total, total - sum(len(job.tracks) for job in jobs))
        with closing(run(jobs)) as results:
            for outcomes in results:
                for outcome in outcomes:
                    if outcome.tracks:
                        store.put(outcome.key, outcome.tracks)
                store.commit_if_due()
                yield outcomes


def speaker_caveats(problems: Iterable[Problem]) -> list[str]:
    causes = Counter(problem.cause for problem in problems if problem.modality == SPEAKER)
    return [f"In {count:,} of the utterances {cause}." for cause, count in causes.items()]


def _divided(job: Job) -> Iterator[Job]:
    keys = iter(job.spans)
    while some := set(islice(keys, _CLIPS_PER_JOB)):
        yield job.only(some)
