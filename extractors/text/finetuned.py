"""A Hugging Face encoder that reads whole dialogues, fine-tuned on the train split."""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from scmm.extractors.fitted import DialogueExtractor, Examples, FittedOptions, Turn
from scmm.extractors.hub import HubExtractor, HubOptions
from scmm.extractors.inference import Precision, inference
from scmm.options import option


class FinetunedOptions(FittedOptions, HubOptions):
    model: str = option("FacebookAI/roberta-base", "BERT, RoBERTa or another encoder of their kind")
    context: Literal["all", "past", "none"] = option("all", "the other turns that a turn sees")
    speakers: bool = option(True, "write each speaker's name before the turn")
    window: int = option(512, "tokens read at once, at most the model's limit", ge=16)
    epochs: int = option(5, "the best on dev is kept", ge=1)
    select_by: Literal["weighted_f1", "macro_f1", "accuracy"] = option("weighted_f1", "")
    batch_size: int = option(4, "windows", ge=1)
    learning_rate: float = option(4e-5, "at its peak, after a tenth of the steps", gt=0)
    layer_decay: float = option(1.0, "each layer learns this much slower than the one above", gt=0, le=1)
    frozen_layers: int = option(0, "the lowest so many stay as they are, which saves time", ge=0)
    class_weighting: float = option(0, "weigh a class by frequency^-this", ge=0, le=2)
    precision: Precision = option("float32", "in training; bfloat16 is faster where the hardware has it")


class Finetuned(DialogueExtractor, HubExtractor):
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
        self.width = self.reader.width

    def extract(self, batch: list[list[Turn]]) -> list[np.ndarray]:
        """In float32 and a window at a time, so that no vector depends on what it was computed with."""
        with inference(self.device):
            return [
                np.concatenate([self.reader([window]).cpu().numpy() for window in self.reader.windows(turns)])
                for turns in batch
            ]

    def extract_with_tokens(self, batch: list[list[Turn]]) -> list[tuple[np.ndarray, list[np.ndarray]]]:
        results = []
        with inference(self.device):
            for turns in batch:
                vectors, tokens = zip(*map(self.reader.with_tokens, self.reader.windows(turns)), strict=True)
                by_turn = [turn.cpu().numpy() for window in tokens for turn in window]
                results.append((np.concatenate([window.cpu().numpy() for window in vectors]), by_turn))
        return results

    def still_needed(self, turns: list[Turn]) -> list[Turn]:
        return turns[len(turns) - len(self.reader.windows(turns)[-1].turns) :]

    @classmethod
    def trainable(cls, options: FinetunedOptions, train: Examples, dev: Examples, device: str) -> Any:
        source = cls.locate(options)
        from scmm.extractors.finetuning.tuner import FineTuning

        return FineTuning(source, options, train, dev, device)
