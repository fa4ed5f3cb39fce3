"""Crops frames to one face, found by OpenCV's YuNet (Wu et al. 2023)."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.download import fetch
from scmm.options import Options, option

CROP_VERSION = 1  # in the cache's keys: raise it when the detector or the crops change
_FILE = "opencv/face_detection_yunet/resolve/main/face_detection_yunet_2023mar.onnx"
_CHECKSUM = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
_LONGEST_SIDE = 640  # pixels that the detector sees; it was trained on faces of about 10 to 300
_CONFIDENCE = 0.8
_MARGIN = 1.3  # the crop's side, in sides of the face; networks trim the edges again
_REACH = 1.5  # how far a face may move between two frames, in sides of the face


class FaceOptions(Options):
    detector: Literal["none", "yunet"] = option("none", "yunet follows one face; the whole frame where there is none")
    weights: Path | None = option(None, "a local copy, used in place of the download")


def locate_detector(options: FaceOptions) -> Path:
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    return options.weights or fetch(f"{hub}/{_FILE}", _CHECKSUM, "video.faces.weights")


class FaceDetector:
    def __init__(self, options: FaceOptions) -> None:
        file = locate_detector(options)
        import cv2

        cv2.setNumThreads(0)  # there is a worker a core, and OpenCV's threads do not survive a fork
        try:
            self.network = cv2.FaceDetectorYN.create(str(file), "", (32, 32), _CONFIDENCE)
            self.find(np.zeros((32, 32, 3), np.uint8))
        except cv2.error as error:
            raise ScmmError(f"params.yaml, video.faces.weights: {file} is not YuNet's .onnx file.") from error

    def find(self, frame: np.ndarray) -> np.ndarray:
        """A row a face: its centre's x and y, and its longer side, in the frame's pixels."""
        import cv2

        scale = min(1, _LONGEST_SIDE / max(frame.shape[:2]))
        size = [max(1, round(side * scale)) for side in frame.shape[1::-1]]
        self.network.setInputSize(size)
        small = cv2.resize(frame, size, interpolation=cv2.INTER_AREA)
        _, found = self.network.detect(cv2.cvtColor(small, cv2.COLOR_RGB2BGR))
        boxes = np.empty((0, 4)) if found is None else found[:, :4] / scale
        return np.column_stack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:].max(1)])

    def follower(self) -> "Follower":
        return Follower(self.find)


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
        return _square(frame, *faces[chosen])


def _square(frame: np.ndarray, x: float, y: float, size: float) -> np.ndarray:
    """Moved, where it has to be, to lie inside the frame."""
    height, width = frame.shape[:2]
    side = max(1, min(round(size * _MARGIN), height, width))
    left, top = (min(max(0, round(centre - side / 2)), limit - side) for centre, limit in ((x, width), (y, height)))
    return np.ascontiguousarray(frame[top : top + side, left : left + side])
