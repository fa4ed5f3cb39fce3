"""A Hugging Face encoder that reads whole dialogues, fine-tuned on the train split."""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from scmm.extractors.finetuning.tuned import TunedExtractor, TunedOptions
from scmm.extractors.fitted import DialogueExtractor, Examples, Turn
from scmm.extractors.inference import inference
from scmm.options import option


class FinetunedOptions(TunedOptions):
    model: str = option("FacebookAI/roberta-base", "BERT, RoBERTa or another encoder of their kind")
    context: Literal["all", "past", "none"] = option("all", "the other turns that a turn sees")
    speakers: bool = option(True, "write each speaker's name before the turn")
    window: int = option(512, "tokens read at once, at most the model's limit", ge=16)
    cache_frozen: bool = option(False, "run frozen_layers only once, without dropout, and keep their states on disk")

    @property
    def cached_layers(self) -> int | None:
        return self.frozen_layers if self.cache_frozen and self.frozen_layers else None


class Finetuned(DialogueExtractor, TunedExtractor):
    name = "finetuned"
    summary = "an encoder that reads the dialogue, fine-tuned on the train split"
    widths = "768 (base models)"
    licence = "MIT for the default; see each model's card"
    libraries = ("transformers", "tokenizers")
    Options = FinetunedOptions
    batch_size = 1

    def __init__(self, options: FinetunedOptions, device: str, folder: Path) -> None:
        super().__init__(options, device, folder)
        from scmm.extractors.finetuning.reader import DialogueReader

        self.reader = DialogueReader(folder, options, device)
        self.set_output(folder, self.reader.width)

    def extract(self, batch: list[list[Turn]]) -> list[np.ndarray]:
        """In float32 and a window at a time, so that no vector depends on what it was computed with."""
        with inference(self.device):
            return [
                np.concatenate([self.output(self.reader([window])) for window in self.reader.windows(turns)])
                for turns in batch
            ]

    def extract_with_tokens(self, batch: list[list[Turn]]) -> list[tuple[np.ndarray, list[np.ndarray]]]:
        results = []
        with inference(self.device):
            for turns in batch:
                vectors, tokens = zip(*map(self.reader.with_tokens, self.reader.windows(turns)), strict=True)
                by_turn = [self.output(turn) for window in tokens for turn in window]
                results.append((np.concatenate([self.output(window) for window in vectors]), by_turn))
        return results

    def still_needed(self, turns: list[Turn]) -> list[Turn]:
        return turns[len(turns) - len(self.reader.windows(turns)[-1].turns) :]

    @classmethod
    def trainable(cls, options: FinetunedOptions, train: Examples, dev: Examples, device: str) -> Any:
        source = cls.locate(options)
        from scmm.extractors.finetuning.text_tuner import TextTuning

        return TextTuning(source, options, train, dev, device)
