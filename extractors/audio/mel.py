"""Log mel filter banks from librosa (McFee et al. 2015), the SCMM paper's audio features for MOSEI, and MFCCs."""

import math
from typing import Self

import numpy as np
from pydantic import model_validator

from scmm.extractors.contract import Extractor
from scmm.options import Options, option

_HOP = 160  # samples


class MelOptions(Options):
    bands: int = option(128, "the SCMM paper has 640 for MOSEI", ge=1, le=2048)


class Mel(Extractor):
    name = "mel"
    summary = "librosa's log mel filter banks"
    widths = "128 (its bands)"
    licence = "ISC"
    libraries = ("librosa",)
    uses_device = False
    Options = MelOptions
    batch_size = 1
    window = 30

    def __init__(self, options: MelOptions, device: str) -> None:
        super().__init__(options, device)
        from librosa.filters import mel

        # Below 2.7 samples a band, the lowest filters would fall between two bins and be empty.
        self.fft = max(512, 2 ** math.ceil(math.log2(3 * options.bands)))
        self.filters = mel(sr=self.sample_rate, n_fft=self.fft, n_mels=options.bands)
        # This also loads the rest of librosa before the workers fork.
        self.width = self.extract([np.zeros(self.fft, np.float32)])[0].shape[1]

    def preprocess(self, item: np.ndarray) -> np.ndarray:
        return np.pad(item, (0, max(0, self.fft - len(item))))

    def extract(self, batch: list[np.ndarray]) -> list[np.ndarray]:
        import librosa

        powers = (np.abs(librosa.stft(waveform, n_fft=self.fft, hop_length=_HOP)) ** 2 for waveform in batch)
        # No floor below the peak, which would make each step depend on the loudest.
        return [librosa.power_to_db(self.filters @ power, top_db=None).T for power in powers]


class MfccOptions(MelOptions):
    bands: int = option(128, "of the mel spectrum", ge=1, le=2048)
    coefficients: int = option(20, "", ge=1)

    @model_validator(mode="after")
    def _has_enough_bands(self) -> Self:
        if self.coefficients > self.bands:
            raise ValueError(f"coefficients is {self.coefficients}, and can be at most bands ({self.bands}).")
        return self


class Mfcc(Mel):
    name = "mfcc"
    summary = "librosa's mel-frequency cepstral coefficients"
    widths = "20 (its coefficients)"
    Options = MfccOptions

    def extract(self, batch: list[np.ndarray]) -> list[np.ndarray]:
        import librosa

        count = self.options.coefficients
        return [librosa.feature.mfcc(S=steps.T, n_mfcc=count).T for steps in super().extract(batch)]
