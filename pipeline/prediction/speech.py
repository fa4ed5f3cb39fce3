"""Finds the utterances of a recording with Whisper, holding a minute of its sound at most."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.audio.whisper import Whisper, WhisperOptions
from scmm.extractors.inference import inference
from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import Span, UnusableMedia
from scmm.extractors.pretrained import load_pretrained, load_processor
from scmm.pipeline.formats.captions import Cue
from scmm.pipeline.prediction.voice_activity import RATE, VoiceDetector
from scmm.pipeline.runtime.environment import choose_device

LONGEST_RECORDING = 24 * 3_600  # seconds
# In seconds: the most that Whisper hears at once, what it hears around speech, and how much of that a cue may keep.
_WINDOW, _CONTEXT, _MARGIN = 30, 1.0, 0.5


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
        self.processor = load_processor(WhisperProcessor, folder, model)
        self.detector = VoiceDetector()

    def cues(self, path: Path) -> Iterator[Cue]:
        """None for a file without usable sound."""
        offset, held = 0.0, np.zeros(0, np.float32)
        for block in _blocks(path):
            held = np.concatenate([held, block])
            while len(held) > _WINDOW * RATE:
                cues = self._hear(held[: _WINDOW * RATE], offset)
                # The last one may be cut by the window's end, so it is heard again at the start of the next.
                again = cues.pop().start - offset if cues and cues[-1].start - offset >= _WINDOW / 3 else _WINDOW
                yield from cues
                offset, held = offset + again, held[round(again * RATE) :]
        yield from self._hear(held, offset)

    def _hear(self, waveform: np.ndarray, offset: float) -> list[Cue]:
        """Whisper is given only speech, since it invents words for hum, noise and silence."""
        cues = []
        for first, last in self.detector.stretches(waveform):
            lead = max(0, first - _CONTEXT)
            for start, end, text in self._segments(waveform[round(lead * RATE) : round((last + _CONTEXT) * RATE)]):
                start, end = max(lead + start, first - _MARGIN), min(lead + end, last + _MARGIN)
                if text and start < min(end, last) and end > first:
                    cues.append(Cue(round(offset + start, 2), round(offset + end, 2), text))
        return cues

    def _segments(self, waveform: np.ndarray) -> Iterator[tuple[float, float, str]]:
        heard = self.processor(waveform, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True)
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
        for segment in output["segments"][0]:
            text = self.processor.tokenizer.decode(segment["tokens"], skip_special_tokens=True).strip()
            yield float(segment["start"]), min(float(segment["end"]), len(waveform) / RATE), text


def _download(model: str) -> Path:
    try:
        return Whisper.locate(WhisperOptions(model=model))
    except ScmmError as error:
        advice = str(error).replace("set whisper.weights in params.yaml to it", "give it as --whisper")
        raise ScmmError(advice) from error


def _blocks(path: Path) -> Iterator[np.ndarray]:
    spans = [Span(start, start + _WINDOW) for start in range(0, LONGEST_RECORDING, _WINDOW)]
    try:
        yield from (content for _, content in decode_sound(path, spans, RATE) if isinstance(content, np.ndarray))
    except UnusableMedia:  # the audio extractor reports why
        return
