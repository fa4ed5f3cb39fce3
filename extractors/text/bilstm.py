"""A BiLSTM over words, trained on the corpus: the CMMA paper's text baseline."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scmm.extractors.contract import TokenCount, TokenExtractor
from scmm.extractors.fitted import Examples, FittedExtractor, FittedOptions
from scmm.extractors.inference import inference
from scmm.extractors.weights import load_weights
from scmm.options import option, recorded


class BiLstmOptions(FittedOptions):
    embedding: int = option(128, "width of a word's vector", ge=1, le=4096)
    hidden: int = option(128, "in each direction", ge=1, le=4096)
    dropout: float = option(0.5, "", ge=0, lt=1)
    learning_rate: float = option(2e-3, "", gt=0)
    epochs: int = option(20, "at most; the one with the lowest dev loss is kept", ge=1)
    truncate: bool = recorded(False, "cut a text at 512 words")


class BiLstm(FittedExtractor, TokenExtractor):
    name = "bilstm"
    summary = "a BiLSTM over words, trained on the train split"
    widths = "256"
    licence = "no pretrained weights"
    Options = BiLstmOptions
    batch_size = 256
    counts_tokens = True

    def __init__(self, options: BiLstmOptions, device: str, folder: Path) -> None:
        super().__init__(options, device, folder)
        from scmm.extractors.finetuning.word_lstm import WordLstm

        self.encoder = WordLstm(options, json.loads((folder / "words.json").read_text(encoding="utf-8")))
        load_weights(self.encoder, folder / "weights.safetensors", "a BiLSTM over words.json")
        self.encoder.to(device).eval()
        self.width = 2 * options.hidden

    def extract(self, batch: list[str]) -> np.ndarray:
        with inference(self.device):
            return self.encoder(batch).cpu().numpy()

    def extract_with_tokens(self, batch: list[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        with inference(self.device):
            words = [states.cpu().numpy() for states in self.encoder.states(batch)]
        return [(some.max(0), some) for some in words]

    @classmethod
    def count_tokens(cls, options: BiLstmOptions, texts: Sequence[str], speakers: Sequence[str]) -> list[TokenCount]:
        from scmm.extractors.finetuning.word_lstm import count_words

        return list(map(count_words, texts))

    @classmethod
    def trainable(cls, options: BiLstmOptions, train: Examples, dev: Examples, device: str) -> Any:
        from scmm.extractors.finetuning.word_lstm import WordLstmTraining

        return WordLstmTraining(options, train, dev, device)
