"""Makes a clip in which one face talks beside a larger one that is a still picture."""

from pathlib import Path

import numpy as np

from scmm.extractors.faces.detection import FaceDetector
from scmm.extractors.media.joining import joined_sound
from scmm.extractors.media.picture import decode_picture
from scmm.extractors.media.span import Span
from tests.media import write_media

SMALL, LARGE, PANEL = 90, 140, 320  # pixels: the sides of the two faces, and of the square that each is in
_SECONDS, _FPS = 2, 25


def write_side_by_side(path: Path, talker: Path, still: Path, detector: FaceDetector, talker_on_left: bool) -> bool:
    """From the first seconds of one clip, with its sound, and a frame of another. False unless each has one face."""
    moving, (photograph, *_) = (
        _panels(clip, side, detector) or [None] for clip, side in ((talker, SMALL), (still, LARGE))
    )
    if moving[0] is None or photograph is None:
        return False
    frames = [np.hstack([one, photograph][:: 1 if talker_on_left else -1]) for one in moving]
    sound = joined_sound([(talker, Span(0, _SECONDS))], 16_000)
    write_media(path, [(number / _FPS, frame) for number, frame in enumerate(frames)], sound, fps=_FPS)
    return True


def _panels(clip: Path, side: int, detector: FaceDetector) -> list[np.ndarray] | None:
    """The clip's frames, moved and scaled so that its lone face has this side."""
    import cv2

    frames = [frame for _, frame in decode_picture(clip, [Span(0, _SECONDS)], _FPS) if isinstance(frame, np.ndarray)]
    found = [detector.find(frame) for frame in frames[:: _FPS // 3]]
    if len(frames) < _SECONDS * _FPS or any(len(faces) != 1 for faces in found):
        return None
    x, y, size = np.median(boxes := np.vstack(found), 0)
    if np.abs(boxes - (x, y, size)).max() > size / 2:  # a cut, or someone walking
        return None
    scale = side / size
    move = np.array([[scale, 0, PANEL / 2 - scale * x], [0, scale, PANEL / 2 - scale * y]])
    return [cv2.warpAffine(frame, move, (PANEL, PANEL)) for frame in frames]
