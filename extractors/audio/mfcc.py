"""Mel-frequency cepstral coefficients from librosa."""

from typing import Self

import numpy as np
from pydantic import model_validator

from scmm.extractors.audio.mel import Mel, MelOptions
from scmm.options import option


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
