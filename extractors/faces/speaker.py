"""Which face is the speaker's in each frame, from a clip's tracks."""

import numpy as np

from scmm.extractors.faces.tracking import FPS, Track, Tracks

SPEAKER_VERSION = 1  # in the vectors' keys: raise it when the same tracks give other crops
# A track talks if it does so for this many frames, or in half of a clip that is shorter than two such spells.
_SPELL = FPS // 5
_WEAKEST = 0.25  # of the talk of the track that talks most; one with less is a listener who laughs or nods
_MOST_OVERLAP = 0.25  # of a track's frames that may belong to one that talks more


def speaker_boxes(tracks: Tracks) -> dict[int, list[float]]:
    """By frame, in order. Frames of a shot without the speaker are absent, so it is empty if nobody talks."""
    boxes: dict[int, list[float]] = {}
    ranked = sorted(tracks.faces, key=_talk, reverse=True)
    for track in ranked:
        is_heard = np.greater(track.talking, 0.5).sum() >= min(_SPELL, tracks.frames / 2)
        is_alone = np.mean([frame in boxes for frame in track.frames]) <= _MOST_OVERLAP
        if is_heard and is_alone and _talk(track) >= _WEAKEST * _talk(ranked[0]):
            boxes = dict(zip(track.frames, track.boxes, strict=True)) | boxes
    return dict(sorted(boxes.items()))


def _talk(track: Track) -> float:
    return sum(track.talking)
