"""How loud and how high a voice is, which `text.llm.describe` can put into words."""

import numpy as np

from scmm.extractors.contract import Extractor
from scmm.options import Options

MEASURES = ("loudness", "pitch")
SILENCE = -100.0  # dB below full scale
_FRAME, _HOP = 1_024, 256  # samples
_PAUSE = 15  # dB below the loudest frame
_LOWEST, _HIGHEST = 60, 600  # Hz


class Prosody(Extractor):
    name = "prosody"
    summary = "the median loudness in dB and pitch in Hz, without the pauses"
    widths = "2"
    licence = "ISC"
    libraries = ("librosa",)
    uses_device = False
    batch_size = 1
    window = 30
    width = len(MEASURES)

    def __init__(self, options: Options, device: str) -> None:
        super().__init__(options, device)
        self.extract([np.zeros(_FRAME, np.float32)])  # loads the rest of librosa before the workers fork

    def extract(self, batch: list[np.ndarray]) -> list[np.ndarray]:
        return list(map(self._measure, batch))

    def _measure(self, waveform: np.ndarray) -> np.ndarray:
        import librosa

        levels = librosa.feature.rms(y=waveform, frame_length=_FRAME, hop_length=_HOP)[0].astype(float)
        loudness = (20 * np.log10(levels + 1e-12)).clip(SILENCE)
        pitch = librosa.yin(
            waveform, fmin=_LOWEST, fmax=_HIGHEST, sr=self.sample_rate, frame_length=_FRAME, hop_length=_HOP
        )
        return np.median(np.column_stack([loudness, pitch])[loudness >= loudness.max() - _PAUSE], axis=0)
