"""Mixes channels, and tracks, down to one."""

from collections.abc import Sequence
from functools import cache

import numpy as np

# The mean of ITU-R BS.775's stereo downmix, so that speech is as loud from 5.1 as from stereo.
_CHANNEL_GAINS = {"FL": 0.5, "FR": 0.5, "FC": 0.7071, "LFE": 0.0}
_SURROUND_GAIN = 0.3536
_UNDECLARED_SIX = ("FL", "FR", "FC", "LFE", "BL", "BR")
_CANCELLED = 0.25  # a mix's energy, as a share of what unrelated channels would give


class Downmix:
    """Mixes one stretch of sound after another, inverting channels for as long as they would cancel."""

    def __init__(self) -> None:
        self.is_inverting = False

    def __call__(self, channels: np.ndarray, layout: tuple[str, ...]) -> np.ndarray:
        cancelled = 1.0 if self.is_inverting else _CANCELLED
        mix, self.is_inverting = _mix(channels, _gains(layout), cancelled)
        return mix


def sum_of_tracks(waveforms: Sequence[np.ndarray]) -> np.ndarray:
    """Each keeps its loudness, as when a player plays them together."""
    if len(waveforms) == 1:
        return waveforms[0]
    length = max(map(len, waveforms))
    tracks = np.stack([np.pad(waveform, (0, length - len(waveform))) for waveform in waveforms])
    return _mix(tracks, np.ones(len(tracks), np.float32), _CANCELLED)[0]


@cache
def _gains(layout: tuple[str, ...]) -> np.ndarray:
    if layout == ("NONE",) * 6:
        layout = _UNDECLARED_SIX
    if len(layout) > 2 and "FC" in layout:
        return np.array([_CHANNEL_GAINS.get(name, _SURROUND_GAIN) for name in layout], np.float32)
    return np.full(len(layout), 1 / len(layout), np.float32)


@np.errstate(all="ignore")  # samples that are not numbers are reported later
def _mix(channels: np.ndarray, gains: np.ndarray, cancelled: float) -> tuple[np.ndarray, bool]:
    """The mix, and whether it would cancel: then the channels that oppose the first loud one are inverted."""
    mix = gains @ channels
    energy = mix @ mix - mix.sum() ** 2 / len(mix)  # an offset is no sound
    if len(gains) > 1 and energy < cancelled * (np.vecdot(channels, channels) @ gains**2):  # a quick upper bound
        centred = (channels - channels.mean(axis=1, keepdims=True)) * gains[:, None]
        energies = np.vecdot(centred, centred)
        if energy < cancelled * energies.sum():
            reference = centred[np.argmax(energies >= 0.1 * energies.max())]
            return np.where(centred @ reference < 0, -gains, gains) @ channels, True
    return mix, False
