"""Finds faces with OpenCV's YuNet (Wu et al. 2023)."""

import os
from pathlib import Path

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.download import fetch
from scmm.extractors.faces.options import FaceOptions

_FILE = "opencv/face_detection_yunet/resolve/main/face_detection_yunet_2023mar.onnx"
_CHECKSUM = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
_LONGEST_SIDE = 640  # pixels that the detector sees; it was trained on faces of about 10 to 300
_SHORTEST_SIDE = 64  # OpenCV 4.10 makes up faces in a picture that is 32 pixels or less across
_CONFIDENCE = 0.8


def locate_detector(options: FaceOptions) -> Path:
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    return options.weights or fetch(f"{hub}/{_FILE}", _CHECKSUM, "video.faces.weights")


class FaceDetector:
    def __init__(self, options: FaceOptions, confidence: float = _CONFIDENCE) -> None:
        file = locate_detector(options)
        import cv2

        cv2.setNumThreads(0)  # there is a worker a core, and OpenCV's threads do not survive a fork
        try:
            self.network = cv2.FaceDetectorYN.create(str(file), "", (32, 32), confidence)
            self.find(np.zeros((32, 32, 3), np.uint8))
        except cv2.error as error:
            raise ScmmError(f"params.yaml, video.faces.weights: {file} is not YuNet's .onnx file.") from error

    def find(self, frame: np.ndarray) -> np.ndarray:
        """A row a face: its centre's x and y, and its longer side, in the frame's pixels."""
        import cv2

        scale = min(1, _LONGEST_SIDE / max(frame.shape[:2]))
        size = [max(1, round(side * scale)) for side in frame.shape[1::-1]]
        small = cv2.resize(frame, size, interpolation=cv2.INTER_AREA)
        small = np.pad(small, [(0, max(0, _SHORTEST_SIDE - side)) for side in small.shape[:2]] + [(0, 0)])
        self.network.setInputSize(small.shape[1::-1])
        _, found = self.network.detect(cv2.cvtColor(small, cv2.COLOR_RGB2BGR))
        boxes = np.empty((0, 4)) if found is None else found[:, :4] / scale
        return np.column_stack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:].max(1)])
