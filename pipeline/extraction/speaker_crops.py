"""Reads a job's clips as crops of the face that is talking: one pass to track the faces, and one to cut them out."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from scmm.extractors.faces.cepstra import RATE, cepstra
from scmm.extractors.faces.detection import FaceDetector
from scmm.extractors.faces.following import face_crop
from scmm.extractors.faces.options import FaceOptions
from scmm.extractors.faces.speaker import speaker_boxes
from scmm.extractors.faces.tracking import CONFIDENCE, FPS, Tracker, Tracks, locate_speaking_weights
from scmm.extractors.media.joining import joined_sound
from scmm.extractors.media.span import SpanEnd, UnusableMedia, evenly
from scmm.extractors.memory import check_memory
from scmm.pipeline.extraction.face_tracks import BY_SIGHT, WITHOUT_SPEAKER
from scmm.pipeline.extraction.messages import Job, Outcome
from scmm.pipeline.extraction.reading import frames_of

_STEPS_PER_FRAME = 4  # of the cepstra


class SpeakerCrops:
    def __init__(self, options: FaceOptions, fps: float) -> None:
        from scmm.extractors.faces.lr_asd import LrAsd

        self.options, self.fps = options, fps
        self.detector, self.network = FaceDetector(options, CONFIDENCE), LrAsd(locate_speaking_weights(options))

    def read(self, job: Job) -> Iterator[tuple[str, np.ndarray | Outcome | None]]:
        """Each clip's crops, and then its outcome. None only shows that the work goes on."""
        fresh: dict[str, bytes] = {}
        for key, found in self._track(job.only(job.spans.keys() - job.tracks.keys())):
            if isinstance(found, Tracks):
                fresh[key] = found.to_bytes()
            yield key, None if isinstance(found, Tracks) else found
        ends, picks, boxes = {}, {}, {}
        for key, stored in (job.tracks | fresh).items():
            tracks = Tracks.from_bytes(stored)
            speaker = speaker_boxes(tracks)
            note = (
                (None if tracks.has_sound else BY_SIGHT) if speaker else WITHOUT_SPEAKER[self.options.without_speaker]
            )
            if not speaker and self.options.without_speaker == "mask":
                yield key, Outcome(key, problem=note, tracks=fresh.get(key), note=note)
                continue
            frames = list(speaker) or range(tracks.frames)
            picks[key] = [frames[number] for number in evenly(len(frames), FPS, self.fps)]
            boxes[key] = map(speaker.get, picks[key])
            ends[key] = Outcome(key, tracks=fresh.get(key), note=note)
        shown = job.only(picks)
        for key, content in frames_of(shown, FPS, [picks[key] for key in shown.spans]):
            if isinstance(content, SpanEnd):
                yield key, Outcome(key, problem=content.problem) if content.problem else ends[key]
            else:
                yield key, face_crop(content, *box) if (box := next(boxes[key])) else content

    def _track(self, job: Job) -> Iterator[tuple[str, Tracks | Outcome | None]]:
        open_clips: dict[str, tuple[Tracker, bool]] = {}
        for key, content in frames_of(job, FPS):
            if not isinstance(content, SpanEnd):
                if key not in open_clips:
                    sound = _sound(job, key)
                    open_clips[key] = Tracker(self.detector.find, partial(self._talking, sound)), sound is not None
                open_clips[key][0].add(content)
                yield key, None
            elif content.problem:
                open_clips.pop(key, None)
                yield key, Outcome(key, problem=content.problem)
            else:
                tracker, has_sound = open_clips.pop(key)
                tracker.finish()
                yield key, Tracks(tracker.tracks, tracker.count, has_sound)

    def _talking(self, sound: np.ndarray | None, mouths: np.ndarray, first: int) -> np.ndarray:
        heard = None if sound is None else cepstra(sound, _STEPS_PER_FRAME * first, _STEPS_PER_FRAME * len(mouths))
        return self.network.talking(mouths, heard)


def _sound(job: Job, key: str) -> np.ndarray | None:
    try:
        waveform = joined_sound(job.sounds[key], RATE)
    except UnusableMedia:
        check_memory()
        return None
    return waveform if waveform.any() else None
