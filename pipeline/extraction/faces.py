"""Reads clips as crops of the face that is talking: one pass to track the faces, and one to cut them out.

The tracks are cached apart from any features.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from scmm.extractors.faces.cepstra import RATE, cepstra
from scmm.extractors.faces.detection import FaceDetector
from scmm.extractors.faces.following import face_crop
from scmm.extractors.faces.options import FaceOptions
from scmm.extractors.faces.speaker import speaker_boxes
from scmm.extractors.faces.tracking import CONFIDENCE, FPS, TRACK_VERSION, Tracker, Tracks, locate_speaking_weights
from scmm.extractors.media.span import DECODER_VERSIONS, UnusableMedia, evenly
from scmm.extractors.memory import check_memory
from scmm.pipeline.artifacts.manifest import Problem
from scmm.pipeline.extraction.decoding import Decoded, frames_of
from scmm.pipeline.extraction.jobs import ClipInput, ClipJob, Outcome, Outcomes
from scmm.pipeline.storage.cache import BYTES, Failure, open_cache, tell_of_cache
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.hashing import digest, library_versions, path_digest

SPEAKER = "video speaker"  # a kind of problem of its own, which keeps it out of `max_unusable`
WITHOUT_SPEAKER = {
    "frame": "nobody on screen talks, so whole frames are used",
    "mask": "nobody on screen talks, so the video is masked",
}
BY_SIGHT = "the clip has no sound, so the speaker is chosen by sight alone"
_CLIPS_PER_JOB = 16  # tracking is slow, so a long recording is shared among the workers and cached as it goes
_STEPS_PER_FRAME = 4  # of the cepstra


def with_cached_tracks(faces: FaceOptions, jobs: list[ClipJob], run: Callable[[list[ClipJob]], Outcomes]) -> Outcomes:
    """What `run` gives. The jobs are handed the tracks that are cached, and those that come back are kept."""
    weights = {name: path_digest(path) for name, path in faces.files.items()}
    key = digest([TRACK_VERSION, weights, DECODER_VERSIONS, library_versions(["opencv-python-headless", "av", "soxr"])])
    with open_cache(use_entry("faces", key, "tracks of faces, and who talks"), BYTES) as cache:
        tracks = cache.get(keys := [key for job in jobs for key in job])
        tell_of_cache("face tracks", len(keys), len(keys) - len(tracks))
        parts = []
        for clips in (iter(job.items()) for job in jobs):
            while part := {key: replace(clip, tracks=tracks.get(key)) for key, clip in islice(clips, _CLIPS_PER_JOB)}:
                parts.append(part)
        with closing(run(parts)) as outcomes:
            for outcome in outcomes:
                if outcome and outcome.tracks:
                    cache.put(outcome.key, outcome.tracks)
                cache.commit(only_if_due=True)
                yield outcome


def speaker_caveats(problems: Iterable[Problem]) -> list[str]:
    causes = Counter(problem.cause for problem in problems if problem.modality == SPEAKER)
    return [f"In {count:,} of the utterances {cause}." for cause, count in causes.items()]


class SpeakerCrops:
    def __init__(self, options: FaceOptions, fps: float) -> None:
        from scmm.extractors.faces.lr_asd import LrAsd

        self.options, self.fps = options, fps
        self.detector, self.network = FaceDetector(options, CONFIDENCE), LrAsd(locate_speaking_weights(options))

    def read(self, job: ClipJob) -> Decoded:
        fresh: dict[str, bytes] = {}
        for key, found in self._track({key: clip for key, clip in job.items() if not clip.tracks}):
            if isinstance(found, Tracks):
                fresh[key] = found.to_bytes()
            yield key, None if isinstance(found, Tracks) else found
        ends, picks, boxes = {}, {}, {}
        for key, stored in ((key, fresh.get(key, clip.tracks)) for key, clip in job.items()):
            if not stored:
                continue
            speaker = speaker_boxes(tracks := Tracks.from_bytes(stored))
            if not speaker and self.options.without_speaker == "mask":
                yield key, Outcome(key, Failure(WITHOUT_SPEAKER["mask"]), WITHOUT_SPEAKER["mask"], fresh.get(key))
                continue
            frames = list(speaker) or range(tracks.frames)
            picks[key] = [frames[number] for number in evenly(len(frames), FPS, self.fps)]
            boxes[key] = map(speaker.get, picks[key])
            note = (None if tracks.has_sound else BY_SIGHT) if speaker else WITHOUT_SPEAKER["frame"]
            ends[key] = Outcome(key, None, note, fresh.get(key))
        for key, content in frames_of({key: job[key] for key in picks}, FPS, list(picks.values())):
            if isinstance(content, np.ndarray):
                yield key, face_crop(content, *box) if (box := next(boxes[key])) else content
            elif content:
                yield key, content if content.value else ends[key]

    def _track(self, job: ClipJob) -> Iterator[tuple[str, Tracks | Outcome | None]]:
        open_clips: dict[str, tuple[Tracker, bool]] = {}
        for key, content in frames_of(job, FPS):
            if isinstance(content, np.ndarray):
                if key not in open_clips:
                    sound = _sound(job[key])
                    open_clips[key] = Tracker(self.detector.find, partial(self._talking, sound)), sound is not None
                open_clips[key][0].add(content)
                yield key, None
            elif content and content.value:
                open_clips.pop(key, None)
                yield key, content
            else:
                tracker, has_sound = open_clips.pop(key)
                tracker.finish()
                yield key, Tracks(tracker.tracks, tracker.count, has_sound)

    def _talking(self, sound: np.ndarray | None, mouths: np.ndarray, first: int) -> np.ndarray:
        heard = None if sound is None else cepstra(sound, _STEPS_PER_FRAME * first, _STEPS_PER_FRAME * len(mouths))
        return self.network.talking(mouths, heard)


def _sound(clip: ClipInput) -> np.ndarray | None:
    from scmm.extractors.media.joining import joined_sound

    try:
        waveform = joined_sound(clip.sound, RATE)
    except UnusableMedia:
        check_memory()
        return None
    return waveform if waveform.any() else None
