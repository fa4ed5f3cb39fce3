"""Measures what the decoders give an extractor, and makes a small copy of it for the page. It runs in the workers."""

import io
import json
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scmm.extractors.contract import Extractor
from scmm.extractors.media.span import evenly
from scmm.pipeline.extraction.encoding import Encoder
from scmm.pipeline.speech.words import RATE

VERSION = 1  # in the cache's keys: raise it when a measure or a preview changes
_LOUDEST_STEP = RATE // 20  # samples
_BIT_RATE = 32_000
_PARTS, _BAND_EDGES = 16, np.geomspace(200, 4_000, 13)  # of a fingerprint: in time, and in Hz
_FRAMES_SHOWN, _FRAME_HEIGHT, _WIDEST_FRAME = 8, 96, 256


@dataclass(frozen=True)
class Inspection:
    """Of one clip's sound or picture."""

    problem: str | None = None
    note: str | None = None
    seconds: float = 0
    decibels: float = 0  # of the loudest twentieth of a second, against full scale
    fingerprint: list[int] = field(default_factory=list)  # alike for a sound and a copy of it in another codec
    frames: int = 0
    motion: int = 0  # the most that a pixel of a preview differs from the first frame's
    preview: str = ""  # its file's name
    content: bytes = b""  # of that file

    def to_bytes(self) -> bytes:
        about = {name: value for name, value in vars(self).items() if name != "content"}
        return json.dumps(about).encode() + b"\n" + self.content

    @classmethod
    def from_bytes(cls, stored: bytes) -> "Inspection":
        about, _, content = stored.partition(b"\n")
        return cls(**json.loads(about), content=content)


class _AsDecoded(Extractor):
    batch_size = 1

    def extract(self, batch: list[Any]) -> list[np.ndarray]:
        return batch


class Inspector(Encoder):
    """Takes the place of an extractor's network and pooling."""

    suffix: str

    def __init__(self) -> None:
        super().__init__(_AsDecoded(None, "cpu"))


class SoundInspector(Inspector):
    suffix = ".mp3"

    def add(self, so_far: None, item: np.ndarray) -> np.ndarray:
        return item  # an extractor without a window gets a clip whole

    def finish(self, found: np.ndarray, note: str | None) -> Inspection:
        steps = np.array_split(found, max(1, len(found) // _LOUDEST_STEP))
        decibels = round(20 * math.log10(max(1e-6, *(float(step.std()) for step in steps))), 1)
        return Inspection(None, note, len(found) / RATE, decibels, _fingerprint(found), content=_mp3(found))


def _fingerprint(waveform: np.ndarray) -> list[int]:
    """A coarse spectrogram in decibels, less each band's and each moment's mean."""
    if len(waveform) < RATE / 2:  # too little to tell two sounds apart
        return []
    bands = []
    for part in np.array_split(waveform, _PARTS):
        power = np.abs(np.fft.rfft(part * np.hanning(len(part)))) ** 2
        bands.append(np.add.reduceat(power, (_BAND_EDGES * len(part) / RATE).astype(int))[:-1])
    levels = 10 * np.log10(np.add(bands, 1e-5 * np.max(bands) + 1e-12))
    centred = levels - levels.mean(0) - levels.mean(1, keepdims=True) + levels.mean()
    return centred.round().astype(int).ravel().tolist()


def _mp3(waveform: np.ndarray) -> bytes:
    """Every browser plays it, which is not so of a corpus's own files."""
    import av

    with av.open(encoded := io.BytesIO(), "w", "mp3") as file:
        stream: Any = file.add_stream("libmp3lame", RATE, {"compression_level": "7"}, layout="mono", bit_rate=_BIT_RATE)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(waveform)[None], "flt", "mono")
        frame.sample_rate = RATE
        file.mux([*stream.encode(frame), *stream.encode()])
    return encoded.getvalue()


@dataclass
class _Reel:
    """Every `stride`th frame so far, so that it never holds many."""

    kept: list[np.ndarray] = field(default_factory=list)
    stride: int = 1
    count: int = 0
    motion: int = 0


class PictureInspector(Inspector):
    suffix = ".jpg"

    def add(self, so_far: _Reel | None, item: np.ndarray) -> _Reel:
        import cv2

        reel, width = so_far or _Reel(), max(1, round(item.shape[1] * _FRAME_HEIGHT / item.shape[0]))
        small = cv2.resize(item, (min(width, _WIDEST_FRAME), _FRAME_HEIGHT), interpolation=cv2.INTER_AREA)
        if reel.count % reel.stride == 0:
            reel.kept.append(small)
        if len(reel.kept) > 4 * _FRAMES_SHOWN:
            reel.kept, reel.stride = reel.kept[::2], 2 * reel.stride
        first, reel.count = reel.kept[0], reel.count + 1
        blurred = [cv2.blur(frame, (5, 5)) for frame in (first, small)]  # or a codec's noise would be motion
        reel.motion = max(reel.motion, int(cv2.absdiff(*blurred).max()) if first.shape == small.shape else 255)
        return reel

    def finish(self, found: _Reel, note: str | None) -> Inspection:
        import cv2

        count = len(found.kept)
        shown = [found.kept[number] for number in evenly(count, count, min(count, _FRAMES_SHOWN))]
        strip = np.hstack([np.pad(frame, ((0, 0), (0, 2), (0, 0))) for frame in shown])[:, :-2, ::-1]
        _, encoded = cv2.imencode(".jpg", strip, [cv2.IMWRITE_JPEG_QUALITY, 75])
        return Inspection(note=note, frames=found.count, motion=found.motion, content=encoded.tobytes())
