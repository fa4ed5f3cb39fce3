"""Clips that cost a decoder about what a television series' do: 720p H.264 at 2.5 Mbit/s, with B-frames and sound."""

import struct
from pathlib import Path

import av
import numpy as np

from scmm.extractors.acceleration.leaves import dead_leaves

_WIDTH, _HEIGHT, _FPS, _RATE = 1_280, 720, 24, 48_000
_ENCODING = {"preset": "veryfast", "profile": "high", "bf": "3", "b": "2500k"}


def write_clip(path: Path, seconds: float, seed: int) -> None:
    """The camera pans over one grainy picture, and another moves across it."""
    random, count = np.random.default_rng(seed), round(seconds * _FPS)
    scene = _picture(2 * seed, _WIDTH + 3 * count, _HEIGHT + count)
    figure, grain = _picture(2 * seed + 1, 400, 500), random.integers(12, size=(_HEIGHT + 64, _WIDTH, 1), dtype="u1")
    times = np.arange(round(seconds * _RATE)) / _RATE
    voice = 0.2 * np.sin(2 * np.pi * (120 + 40 * seed) * times) + random.normal(0, 0.02, (2, len(times)))
    with av.open(path, "w") as container:
        picture = container.add_stream("libx264", _FPS, _ENCODING, width=_WIDTH, height=_HEIGHT, thread_type="FRAME")
        sound = container.add_stream("aac", _RATE, layout="stereo")
        for step in range(count):
            pixels, left = scene[step : step + _HEIGHT, 3 * step : 3 * step + _WIDTH].copy(), 7 * step % 800
            pixels[200:700, left : left + 400] = figure
            pixels += grain[random.integers(64) :][:_HEIGHT]
            container.mux(picture.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        samples = av.AudioFrame.from_ndarray(voice.astype(np.float32), "fltp", "stereo")
        samples.sample_rate = _RATE
        container.mux([*picture.encode(), *sound.encode(samples), *sound.encode()])


def write_copy(original: Path, path: Path, number: int) -> None:
    """It ends in a box that players skip, so that no cache by content can tell that it is a copy."""
    path.write_bytes(original.read_bytes() + struct.pack(">I4sQ", 16, b"free", number))


def _picture(seed: int, width: int, height: int) -> np.ndarray:
    """It leaves room for the grain."""
    frame = av.VideoFrame.from_ndarray(dead_leaves(seed), "rgb24")
    return frame.to_ndarray(width=width, height=height).clip(max=240)
