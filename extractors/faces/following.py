"""Crops frames to the largest face, and stays with it."""

from collections.abc import Callable

import numpy as np

CROP_VERSION = 1  # in the cache's keys: raise it when the detector or the crops change
_MARGIN = 1.3  # the crop's side, in sides of the face; networks trim the edges again
_REACH = 1.5  # how far a face may move between two frames, in sides of the face


class Follower:
    """Takes one clip's frames in order. It starts on the largest face, and again when that is lost, as at a cut."""

    def __init__(self, find: Callable[[np.ndarray], np.ndarray]) -> None:
        self.find = find
        self.face: np.ndarray | None = None

    def crop(self, frame: np.ndarray) -> np.ndarray:
        faces = self.find(frame)
        if not len(faces):
            return frame
        chosen = faces[:, 2].argmax()
        if self.face is not None:
            distances = np.linalg.norm(faces - self.face, axis=1)  # a change of size counts too
            if distances.min() <= _REACH * self.face[2]:
                chosen = distances.argmin()
        self.face = faces[chosen]
        return face_crop(frame, *faces[chosen])


def face_crop(frame: np.ndarray, x: float, y: float, size: float) -> np.ndarray:
    """Moved, where it has to be, to lie inside the frame."""
    height, width = frame.shape[:2]
    side = max(1, min(round(size * _MARGIN), height, width))
    left, top = (min(max(0, round(centre - side / 2)), limit - side) for centre, limit in ((x, width), (y, height)))
    return np.ascontiguousarray(frame[top : top + side, left : left + side])
