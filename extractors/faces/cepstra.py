"""The 13 MFCCs that LR-ASD was trained on. They are python_speech_features's, which librosa's options cannot give."""

import numpy as np
from scipy.fft import dct

RATE = 16_000
_FRAME, _HOP, _FFT, _BANDS, _COEFFICIENTS, _LIFTER = 400, 160, 512, 26, 13, 22
_PRE_EMPHASIS = 0.97


def cepstra(waveform: np.ndarray, first: int, count: int) -> np.ndarray:
    """`count` × 13, at 100 a second from step `first`. Past the waveform's end there is silence."""
    start, length = first * _HOP, (count - 1) * _HOP + _FRAME
    samples = 32_768 * waveform[max(0, start - 1) : start + length].astype(np.float64)
    samples = samples if start else np.insert(samples, 0, 0)
    emphasised = samples[1:] - _PRE_EMPHASIS * samples[:-1]
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(emphasised, (0, length - len(emphasised))), _FRAME)
    power = np.abs(np.fft.rfft(frames[::_HOP], _FFT)) ** 2 / _FFT
    found = dct(_logarithm(power @ _mel_filters().T), norm="ortho")[:, :_COEFFICIENTS]
    found *= 1 + _LIFTER / 2 * np.sin(np.pi * np.arange(_COEFFICIENTS) / _LIFTER)
    found[:, 0] = _logarithm(power.sum(1))
    return found.astype(np.float32)


def _logarithm(energy: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(energy, np.finfo(float).eps))


def _mel_filters() -> np.ndarray:
    """Triangles on the HTK scale, whose corners are rounded down to bins."""
    hertz = 700 * (np.geomspace(1, 1 + RATE / 2 / 700, _BANDS + 2) - 1)
    corners = np.lib.stride_tricks.sliding_window_view(np.floor((_FFT + 1) * hertz / RATE), 3)
    return np.array([np.interp(np.arange(_FFT // 2 + 1), three, (0, 1, 0)) for three in corners])
