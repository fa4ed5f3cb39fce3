"""Finds the utterances of a recording with Whisper, holding a minute of its sound at most."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.audio.whisper import Whisper, WhisperOptions
from scmm.extractors.inference import inference
from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import Span, UnusableMedia
from scmm.extractors.pretrained import load_pretrained
from scmm.pipeline.formats.subtitles import Cue
from scmm.pipeline.runtime.environment import choose_device

LONGEST_RECORDING = 24 * 3_600  # seconds
_RATE, _WINDOW = 16_000, 30
_SILENCE = 1e-3  # Whisper invents words for a window that never gets louder


class Transcriber:
    def __init__(self, model: str, language: str | None) -> None:
        """`model` is a name on Hugging Face or a folder."""
        folder = Path(model) if Path(model).is_dir() else _download(model)
        from transformers import WhisperForConditionalGeneration, WhisperProcessor
        from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

        self.language = language and language.lower()
        if self.language and self.language not in (*LANGUAGES, *TO_LANGUAGE_CODE):
            raise ScmmError(f'Whisper has no language "{language}". Give a code such as en or zh.')
        self.device = choose_device()
        self.model = load_pretrained(WhisperForConditionalGeneration, folder, model).to(self.device)
        self.processor = WhisperProcessor.from_pretrained(folder, local_files_only=True)

    def cues(self, path: Path) -> Iterator[Cue]:
        """None for a file without usable sound."""
        offset, held = 0.0, np.zeros(0, np.float32)
        for block in _blocks(path):
            held = np.concatenate([held, block])
            while len(held) > _WINDOW * _RATE:
                cues = self._hear(held[: _WINDOW * _RATE], offset)
                # The last one may be cut by the window's end, so it is heard again at the start of the next.
                again = cues.pop().start - offset if cues and cues[-1].start - offset >= _WINDOW / 3 else _WINDOW
                yield from cues
                offset, held = offset + again, held[round(again * _RATE) :]
        yield from self._hear(held, offset)

    def _hear(self, waveform: np.ndarray, offset: float) -> list[Cue]:
        if np.abs(waveform).max(initial=0) < _SILENCE:
            return []
        heard = self.processor(waveform, sampling_rate=_RATE, return_tensors="pt", return_attention_mask=True)
        spoken = {"task": "transcribe", "language": self.language}
        with inference(self.device):
            output = self.model.generate(
                **heard.to(self.device),
                **(spoken if getattr(self.model.generation_config, "is_multilingual", False) else {}),
                return_timestamps=True,
                return_segments=True,
                # Whisper's own test for a window without speech.
                no_speech_threshold=0.6,
                logprob_threshold=-1.0,
                temperature=0.0,
            )
        cues = []
        for segment in output["segments"][0]:
            start, end = float(segment["start"]), min(float(segment["end"]), len(waveform) / _RATE)
            text = self.processor.tokenizer.decode(segment["tokens"], skip_special_tokens=True).strip()
            if text and end > start:
                cues.append(Cue(round(offset + start, 2), round(offset + end, 2), text))
        return cues


def _download(model: str) -> Path:
    try:
        return Whisper.locate(WhisperOptions(model=model))
    except ScmmError as error:
        advice = str(error).replace("set whisper.weights in params.yaml to it", "give it as --whisper")
        raise ScmmError(advice) from error


def _blocks(path: Path) -> Iterator[np.ndarray]:
    spans = [Span(start, start + _WINDOW) for start in range(0, LONGEST_RECORDING, _WINDOW)]
    try:
        yield from (content for _, content in decode_sound(path, spans, _RATE) if isinstance(content, np.ndarray))
    except UnusableMedia:  # the audio extractor reports why
        return
