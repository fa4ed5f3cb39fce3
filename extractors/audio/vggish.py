"""VGGish (Hershey et al. 2017), the CMMA paper's best audio features."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from scmm.extractors.contract import Extractor
from scmm.extractors.download import fetch
from scmm.extractors.inference import Precision, inference
from scmm.extractors.weights import load_weights
from scmm.options import Options, option

_URL = "https://github.com/harritaylor/torchvggish/releases/download/v0.1/vggish-10086976.pth"
_CHECKSUM = "10086976"
_WINDOW, _HOP, _FFT = 400, 160, 512  # samples
_FRAMES, _BANDS = 96, 64  # of a patch
_PATCH = (_FRAMES - 1) * _HOP + _WINDOW  # samples
_CHANNELS = ((64,), (128,), (256, 256), (512, 512))  # each group ends in a max pool
_DENSE = (4096, 4096, 128)
_BLOCK = 32  # patches in one forward pass


class VggishOptions(Options):
    weights: Path | None = option(None, "a local copy, used in place of the download")
    precision: Precision = option("float32", "")


class Vggish(Extractor):
    name = "vggish"
    summary = "VGGish, without its PCA"
    widths = "128"
    licence = "Apache-2.0"
    Options = VggishOptions
    width = _DENSE[-1]

    @classmethod
    def download(cls, options: Any) -> None:
        _locate(options)

    def __init__(self, options: VggishOptions, device: str) -> None:
        super().__init__(options, device)
        file = _locate(options)
        self.network = _network()
        load_weights(self.network, file, "VGGish")
        self.network.to(device)
        self.taper, self.filters = np.hanning(_WINDOW + 1)[:-1], _mel_filters(self.sample_rate)

    def preprocess(self, item: np.ndarray) -> np.ndarray:
        """Patches × frames × bands. The original drops what is left after its last patch; here one more covers it."""
        waveform = np.pad(item, (0, max(0, _PATCH - len(item))))
        last = (len(waveform) - _PATCH) // _HOP * _HOP
        starts = [*range(0, last, _FRAMES * _HOP), last]
        return np.array([self._log_mel(waveform[start : start + _PATCH]) for start in starts], np.float32)

    def _log_mel(self, waveform: np.ndarray) -> np.ndarray:
        frames = np.lib.stride_tricks.sliding_window_view(waveform, _WINDOW)[::_HOP]
        return np.log(np.abs(np.fft.rfft(frames * self.taper, _FFT)) @ self.filters + 0.01)

    def extract(self, batch: list[np.ndarray]) -> list[np.ndarray]:
        import torch

        steps = []
        with inference(self.device, self.options.precision):
            for block in torch.from_numpy(np.concatenate(batch)).split(_BLOCK):
                maps = self.network.features(block[:, None].to(self.device))
                # The weights come from TensorFlow, which flattens with the channels last.
                steps.append(self.network.embeddings(maps.permute(0, 2, 3, 1).flatten(1)).float().cpu().numpy())
        return np.split(np.concatenate(steps), np.cumsum([len(patches) for patches in batch[:-1]], dtype=int))


def _locate(options: VggishOptions) -> Path:
    return options.weights or fetch(_URL, _CHECKSUM, "audio.vggish.weights")


def _mel_filters(rate: int) -> np.ndarray:
    """Bins × bands: triangles on HTK's mel scale, whose constant factor cancels."""
    bins = np.log1p(np.fft.rfftfreq(_FFT, 1 / rate) / 700)
    edges, spacing = np.linspace(np.log1p(125 / 700), np.log1p(7_500 / 700), _BANDS + 2, retstep=True)
    return np.maximum(0, 1 - np.abs(bins[:, None] - edges[1:-1]) / spacing)


def _network() -> Any:
    from torch import nn

    features, embeddings, channels = nn.Sequential(), nn.Sequential(), 1
    for group in _CHANNELS:
        for before, after in pairwise((channels, *group)):
            features.append(nn.Conv2d(before, after, 3, padding=1)).append(nn.ReLU(inplace=True))
        features.append(nn.MaxPool2d(2))
        channels = group[-1]
    for before, after in pairwise((channels * _FRAMES * _BANDS // 4 ** len(_CHANNELS), *_DENSE)):
        embeddings.append(nn.Linear(before, after)).append(nn.ReLU(inplace=True))
    return nn.ModuleDict({"features": features, "embeddings": embeddings})
