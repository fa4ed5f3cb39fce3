"""A vector for the voice in a stretch of speech, by Resemblyzer's encoder."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from importlib.metadata import PackageNotFoundError, files
from pathlib import Path
from typing import Any

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.download import fetch
from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import DECODER_VERSIONS, Span, UnusableMedia
from scmm.extractors.memory import check_memory
from scmm.extractors.weights import load_weights
from scmm.pipeline.speech.phrases import speech_within
from scmm.pipeline.speech.voice_activity import VoiceDetector
from scmm.pipeline.speech.words import RATE, Interval
from scmm.pipeline.storage.cache import BYTES, Results, open_cache
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.hashing import digest, file_digests, library_versions

VERSION = 1  # in the cache's keys: raise it when the same sound gives another voice
VOICE = np.dtype([("seconds", "<f4"), ("vector", "<f4", 256)])
_WEIGHTS = (
    "https://raw.githubusercontent.com/resemble-ai/Resemblyzer/15d828edebe06bc72b9cabc8ef8ca5ab2cb457ce"
    "/resemblyzer/pretrained.pt"
)
_CHECKSUM = "39373b86598fa3da9fcddee6142382efe09777e8d37dc9c0561f41f0070f134e"
_LEVEL = 10 ** (-24 / 20)  # the encoder reads no logarithm, so loudness would pass for a voice
_HOP, _PART, _PART_HOP = 160, 160, 60  # samples in a step; steps that the encoder reads at once, and between two reads
_SHORTEST, _LONGEST = 0.2, 20  # seconds that are listened to


def locate_encoder() -> Path:
    """The package that holds the weights needs a compiler, so it is used only if it is there."""
    with suppress(PackageNotFoundError):
        for file in (file for file in files("resemblyzer") or () if file.name == "pretrained.pt"):
            return Path(file.locate())
    try:
        return fetch(_WEIGHTS, _CHECKSUM, None)
    except ScmmError as error:
        raise ScmmError(f"{error} Or run `pip install --no-deps resemblyzer`, which has the same file.") from error


class VoiceReader:
    """It loads its networks when a voice is first missing from the cache, and keeps them."""

    @cached_property
    def _detector(self) -> VoiceDetector:
        return VoiceDetector()

    @cached_property
    def _encoder(self) -> Any:
        """GE2E (Wan et al. 2018)."""
        from torch import nn

        network = nn.ModuleDict({"lstm": nn.LSTM(40, 256, 3, batch_first=True), "linear": nn.Linear(256, 256)})
        load_weights(network, locate_encoder(), "Resemblyzer's voice encoder", within="model_state")
        return network.requires_grad_(False)

    def voices(self, excerpts: Sequence[tuple[Path, Span]], speech: Sequence[Interval] | None = None) -> np.ndarray:
        """One of VOICE for each, with 0 seconds where it has no sound. `speech` is that of their one file, if known."""
        contents = file_digests(path for path, _ in excerpts)
        keys = [digest([contents[path], span.start, span.end, span.channel, speech is None]) for path, span in excerpts]
        entry = digest([VERSION, DECODER_VERSIONS["audio"], library_versions(["av", "soxr", "librosa", "silero-vad"])])
        by_key = dict(zip(keys, excerpts, strict=True))

        def compute(missing: list[str]) -> Results[bytes]:
            by_file: dict[Path, dict[str, Span]] = defaultdict(dict)
            for key in missing:
                path, span = by_key[key]
                by_file[path][key] = span
            for path, spans in by_file.items():
                for key, waveform in _waveforms(path, spans):
                    yield key, self._voice(self._voiced(waveform, spans[key].start or 0, speech)).tobytes()

        with open_cache(use_entry("voices", entry, "voices of speakers"), BYTES) as cache:
            found = cache.fetch(keys, compute, "voices")
        return np.frombuffer(b"".join(found.get(key, bytes(VOICE.itemsize)) for key in keys), VOICE)

    def _voiced(self, waveform: np.ndarray, start: float, speech: Sequence[Interval] | None) -> np.ndarray:
        waveform = waveform[: _LONGEST * RATE]
        if speech is None:
            start, speech = 0, self._detector.speech(waveform)
        found = speech_within(start, start + len(waveform) / RATE, speech)
        parts = [waveform[round((first - start) * RATE) : round((last - start) * RATE)] for first, last in found]
        return np.concatenate(parts) if sum(map(len, parts)) >= _SHORTEST * RATE else waveform

    def _voice(self, waveform: np.ndarray) -> np.ndarray:
        import librosa
        import torch

        if not (level := float(np.sqrt(np.square(waveform).mean()))):
            return np.zeros(1, VOICE)
        even = np.pad(waveform * (_LEVEL / level), (0, max(0, round(_SHORTEST * RATE) - len(waveform))))
        mel = librosa.feature.melspectrogram(y=even, sr=RATE, n_fft=400, hop_length=_HOP, n_mels=40).T
        spare = max(0, len(mel) - _PART)
        starts = np.linspace(0, spare, 1 - -spare // _PART_HOP).round().astype(int)
        states, _ = self._encoder.lstm(torch.from_numpy(np.stack([mel[first : first + _PART] for first in starts])))
        vectors = torch.nn.functional.normalize(self._encoder.linear(states[:, -1]).relu())
        vector = torch.nn.functional.normalize(vectors.mean(0), dim=0).numpy()
        return np.array([(len(waveform) / RATE, vector)], VOICE)


def _waveforms(path: Path, spans: dict[str, Span]) -> Iterator[tuple[str, np.ndarray]]:
    keys = list(spans)
    with suppress(UnusableMedia):  # the audio extractor reports why
        for number, content in decode_sound(path, list(spans.values()), RATE):
            if isinstance(content, np.ndarray):
                yield keys[number], content
    check_memory()
