"""What stands in an extractor's place for a model that reads raw input: it keeps what the decoder gives."""

from typing import Any

import numpy as np

from scmm.extractors.contract import Extractor
from scmm.options import Options as BaseOptions

RAW = "raw"


class Raw(Extractor):
    name, uses_device = RAW, False
    width, batch_size = 0, 1

    def extract(self, batch: list[Any]) -> list[Any]:
        return batch


class RawSound(Raw):
    class Options(BaseOptions):
        sample_rate: int

    def __init__(self, options: Options, device: str) -> None:
        super().__init__(options, device)
        self.sample_rate = options.sample_rate


class RawFrames(Raw):
    class Options(BaseOptions):
        frame_size: int

    libraries = ("opencv-python-headless",)
    fit = "whole"  # as `video.fit`

    def preprocess(self, item: np.ndarray) -> np.ndarray:
        """One frame, as 1 × size × size × 3. A whole one is squeezed, as it is for an image network."""
        import cv2

        cv2.setNumThreads(0)  # there is a worker a core, and OpenCV's threads do not survive a fork
        size, side = self.options.frame_size, min(item.shape[:2])
        if self.fit == "centre":
            top, left = ((length - side) // 2 for length in item.shape[:2])
            item = item[top : top + side, left : left + side]
        return cv2.resize(item, (size, size), interpolation=cv2.INTER_AREA if side >= size else cv2.INTER_LINEAR)[None]


RAW_KINDS: dict[str, type[Raw]] = {"text": Raw, "audio": RawSound, "video": RawFrames}
