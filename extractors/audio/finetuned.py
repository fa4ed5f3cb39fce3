"""Whisper's encoder or wav2vec 2.0, with its top layers fine-tuned on the train split."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scmm.extractors.audio import wav2vec2, whisper
from scmm.extractors.batching import by_length, padded
from scmm.extractors.finetuning.tuned import TunedExtractor, TunedOptions
from scmm.extractors.fitted import Examples
from scmm.extractors.inference import inference
from scmm.extractors.weights import load_weights
from scmm.options import option


class FinetunedSoundOptions(TunedOptions):
    model: str = option("openai/whisper-base", "any Whisper, wav2vec 2.0, HuBERT or WavLM model")
    batch_size: int = option(8, "clips", ge=1)
    learning_rate: float = option(2e-4, "at its peak, after a tenth of the steps", gt=0)
    frozen_layers: int = option(4, "the lowest so many stay as they are, and run only once", ge=0)
    layer: int = option(-1, "the layers above this one are dropped; -1: the last")
    step_dropout: float = option(0, "share of a clip's steps that each training step leaves out", ge=0, lt=1)


class Cached(NamedTuple):
    """An input that has been through the frozen layers already."""

    states: np.ndarray


class FinetunedSound(TunedExtractor):
    name = "finetuned"
    summary = "Whisper's encoder or wav2vec 2.0, fine-tuned on the train split"
    widths = "512 (whisper-base), 768 (wav2vec2-base)"
    licence = "Apache-2.0 for the default; see each model's card"
    libraries = ("transformers",)
    Options = FinetunedSoundOptions
    batch_size = 64

    def __init__(self, options: FinetunedSoundOptions, device: str, folder: Path | None = None) -> None:
        """`folder` has only the top layers. Without it they are the pretrained ones."""
        self.options, self.device, source = options, device, self.locate(options)
        from scmm.extractors.finetuning.top_layers import TopLayers

        self.top = TopLayers(source, options)
        if folder:
            load_weights(self.top, folder / "top_layers.safetensors", f"the top layers of {options.model}")
        self.top.to(device)
        kind: Any = whisper.Whisper if self.top.family == "whisper" else wav2vec2.Wav2Vec2
        self.lower = kind(kind.Options(model=options.model, weights=source, layer=options.frozen_layers), device)
        self.sample_rate, self.window = self.lower.sample_rate, self.lower.window
        self.set_output(folder, self.top.width)

    def preprocess(self, item: np.ndarray) -> np.ndarray:
        return self.lower.preprocess(item)

    def run_frozen(self, batch: list[Any]) -> list[np.ndarray]:
        import torch

        from scmm.extractors.finetuning.frozen import rounded

        return [rounded(torch.from_numpy(states)).numpy() for states in self.lower.extract(batch)]

    def extract(self, batch: list[np.ndarray | Cached]) -> list[np.ndarray]:
        computed = iter(self.run_frozen([item for item in batch if not isinstance(item, Cached)]))
        windows = [item.states if isinstance(item, Cached) else next(computed) for item in batch]
        return by_length(self._run_top, windows, len, self.device)

    def _run_top(self, windows: list[np.ndarray]) -> list[np.ndarray]:
        with inference(self.device):
            outputs = self.output(self.top(*padded(windows, self.device)))
        return [own[: len(window)] for own, window in zip(outputs, windows, strict=True)]

    @classmethod
    def trainable(cls, options: FinetunedSoundOptions, train: Examples, dev: Examples, device: str) -> Any:
        source = cls.locate(options)
        from scmm.extractors.finetuning.sound_tuner import SoundTuning

        return SoundTuning(source, options, train, dev, device)
