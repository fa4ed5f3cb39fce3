"""The network of the `bilstm` extractor, and its training."""

import json
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.utils import rnn

from scmm.extractors.contract import TokenCount
from scmm.extractors.fitted import Examples
from scmm.extractors.trainable import EncoderTraining, LoopSettings, Sample, in_batches, row_samples

# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")
_UNKNOWN = 0
_PART = 512  # words at most, which bounds a batch's padding
_BATCH_SIZE = 64


def _words(text: str, truncate: bool) -> list[str]:
    return _WORD.findall(text.casefold())[: _PART if truncate else None]


def count_words(text: str) -> TokenCount:
    """Its vocabulary is the corpus's own, so none is unknown."""
    return TokenCount(count := len(_words(text, truncate=False)), 0, count <= _PART)


class WordLstm(nn.Module):
    """From texts to the maximum of the LSTM's states over their words."""

    def __init__(self, options: Any, words: list[str]) -> None:
        super().__init__()
        self.truncate = options.truncate
        self.vocabulary = {word: number for number, word in enumerate(words, 1)}
        self.embedding = nn.Embedding(len(words) + 1, options.embedding)
        self.dropout = nn.Dropout(options.dropout)
        self.lstm = nn.LSTM(options.embedding, options.hidden, batch_first=True, bidirectional=True)

    def forward(self, texts: list[str]) -> Tensor:
        return self.dropout(torch.stack([words.amax(0) for words in self.states(texts)]))

    def states(self, texts: list[str]) -> list[Tensor]:
        """Each text's words × width. A long one is read in equal parts."""
        by_text = [_words(text, self.truncate) or [""] for text in texts]
        ids = [torch.tensor([self.vocabulary.get(word, _UNKNOWN) for word in words]) for words in by_text]
        parts = [part for one in ids for part in one.tensor_split(math.ceil(len(one) / _PART))]
        lengths, device = torch.tensor([len(part) for part in parts]), self.embedding.weight.device
        embedded = self.dropout(self.embedding(rnn.pad_sequence(parts, True).to(device)))
        packed = rnn.pack_padded_sequence(embedded, lengths, True, enforce_sorted=False)
        states = rnn.pad_packed_sequence(self.lstm(packed)[0], True)[0]
        real = torch.arange(states.shape[1]) < lengths[:, None]
        return list(states[real.to(device)].split(list(map(len, ids))))


class WordLstmTraining(EncoderTraining):
    def __init__(self, options: Any, train: Examples, dev: Examples, device: str) -> None:
        self.settings = LoopSettings(section="text.bilstm", epochs=options.epochs, select_by="loss", patience=2)
        self.train, self.dev_batches = (
            row_samples(train.texts, train),
            in_batches(row_samples(dev.texts, dev), _BATCH_SIZE),
        )
        counts = Counter(word for text in train.texts for word in _words(text, options.truncate))
        self.words = sorted(word for word, count in counts.items() if count > 1)  # the rest teach it the unknown word
        torch.manual_seed(options.seed)
        self.add_heads(WordLstm(options, self.words), 2 * options.hidden, train, device)
        self.optimizer = torch.optim.Adam(self.module.parameters(), options.learning_rate)

    def batches(self, epoch: int) -> list[list[Sample]]:
        return in_batches([self.train[row] for row in torch.randperm(len(self.train)).tolist()], _BATCH_SIZE)

    def loss_terms(self, batch: list[Sample]) -> dict[str, Tensor]:
        return self.task_losses(batch, 1 / _BATCH_SIZE)

    def save(self, folder: Path, dev_scores: list[float]) -> None:
        (folder / "words.json").write_text(json.dumps(self.words, ensure_ascii=False), encoding="utf-8")
        (folder / "weights.safetensors").write_bytes(save(self.module.encoder.cpu().state_dict()))
