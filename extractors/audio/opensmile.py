"""openSMILE functionals (Eyben et al. 2010), the SCMM paper's audio features for MELD."""

from typing import Literal

import numpy as np

from scmm.extractors.contract import Extractor
from scmm.options import Options, option

_FEATURE_SETS = {"IS10": "IS10", "eGeMAPS": "eGeMAPSv02", "ComParE": "ComParE_2016"}
# openSMILE returns NaN for less than about 1,400 samples.
_MIN_SAMPLES = 2_400
# It converts to 16 bits without saturating, so +1.0 would wrap around to -1.0.
_LOUDEST = 32_767 / 32_768


class OpenSmileOptions(Options):
    feature_set: Literal["IS10", "eGeMAPS", "ComParE"] = option("IS10", "")


class OpenSmile(Extractor):
    name = "opensmile"
    summary = "openSMILE functionals, one vector an utterance"
    widths = "1582 (IS10), 88 (eGeMAPS), 6373 (ComParE)"
    licence = "audEERING research licence: non-commercial, and it covers the features"
    libraries = ("opensmile",)
    uses_device = False
    Options = OpenSmileOptions
    batch_size = 1
    window = 120  # it takes some 4 MB for each second of sound

    def __init__(self, options: OpenSmileOptions, device: str) -> None:
        super().__init__(options, device)
        import opensmile

        self.smile = opensmile.Smile(opensmile.FeatureSet[_FEATURE_SETS[options.feature_set]])
        self.width = self.smile.num_features

    def preprocess(self, item: np.ndarray) -> np.ndarray:
        return np.pad(item, (0, max(0, _MIN_SAMPLES - len(item)))).clip(-1, _LOUDEST)

    def extract(self, batch: list[np.ndarray]) -> list[np.ndarray]:
        return [self.smile(waveform, self.sample_rate).reshape(-1) for waveform in batch]
