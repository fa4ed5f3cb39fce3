"""A BiLSTM over words, trained on the corpus: the CMMA paper's text baseline."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from scmm.extractors.fitted import Examples, FittedExtractor, FittedOptions, Fitting
from scmm.extractors.inference import inference
from scmm.options import option

# Chinese and Japanese have no spaces, so each of their characters is a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")
_UNKNOWN = 0
_LONGEST = 512  # words
_BATCH = 64
_PATIENCE = 2


class BiLstmOptions(FittedOptions):
    embedding: int = option(128, "width of a word's vector", ge=1, le=4096)
    hidden: int = option(128, "in each direction", ge=1, le=4096)
    dropout: float = option(0.5, "", ge=0, lt=1)
    learning_rate: float = option(2e-3, "", gt=0)
    epochs: int = option(20, "at most; the one with the lowest dev loss is kept", ge=1)


class BiLstm(FittedExtractor):
    name = "bilstm"
    summary = "a BiLSTM over words, trained on the train split"
    widths = "256"
    licence = "no pretrained weights"
    Options = BiLstmOptions
    batch_size = 256

    def __init__(self, options: BiLstmOptions, device: str, folder: Path) -> None:
        super().__init__(options, device, folder)
        from safetensors.torch import load_file

        self.reader = _Reader(options, json.loads((folder / "words.json").read_text(encoding="utf-8")), device)
        self.reader.layers.load_state_dict(load_file(folder / "weights.safetensors"))
        self.reader.layers.eval()
        self.width = 2 * options.hidden

    def extract(self, batch: list[str]) -> np.ndarray:
        with inference(self.device):
            return self.reader(batch).cpu().numpy()

    @classmethod
    def fit(cls, options: BiLstmOptions, fitting: Fitting) -> None:
        import torch
        from safetensors.torch import save

        torch.manual_seed(options.seed)
        counts = Counter(word for text in fitting.train.texts for word in _words(text))
        words = sorted(word for word, count in counts.items() if count > 1)  # the rest teach it the unknown word
        (fitting.folder / "words.json").write_text(json.dumps(words, ensure_ascii=False), encoding="utf-8")
        reader = _Reader(options, words, fitting.device)
        heads = [torch.nn.Linear(2 * options.hidden, len(names)) for names in fitting.train.classes.values()]
        trained = torch.nn.ModuleList([reader.layers, *heads]).to(fitting.device)
        optimizer = torch.optim.Adam(trained.parameters(), options.learning_rate)

        def losses(examples: Examples, order: Any) -> Any:
            """Each batch's, summed over its labels."""
            texts = examples.texts
            for rows in order.split(_BATCH):
                vectors = reader.layers["dropout"](reader([texts[row] for row in rows]))
                labels = (torch.tensor(all_rows[rows.numpy()]) for all_rows in examples.labels.values())
                yield sum(
                    torch.nn.functional.cross_entropy(head(vectors).cpu(), some, ignore_index=-1, reduction="sum")
                    for head, some in zip(heads, labels, strict=True)
                )

        history: list[float] = []
        while len(history) < min(options.epochs, int(np.argmin(history or [0])) + 1 + _PATIENCE):
            trained.train()
            for loss in losses(fitting.train, torch.randperm(len(fitting.train.texts))):
                optimizer.zero_grad()
                (loss / _BATCH).backward()
                optimizer.step()
            trained.eval()
            with torch.no_grad():
                count = len(fitting.dev.texts)
                history.append(float(sum(losses(fitting.dev, torch.arange(count)))) / count)
            if is_best := history[-1] == min(history):
                weights = {name: value.cpu().clone() for name, value in reader.layers.state_dict().items()}
                (fitting.folder / "weights.safetensors").write_bytes(save(weights))
            fitting.report(f"  epoch {len(history):>3}  dev loss {history[-1]:.4f}" + " *" * is_best)


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())[:_LONGEST]


class _Reader:
    """From texts to the maximum of the LSTM's states over their words."""

    def __init__(self, options: BiLstmOptions, words: list[str], device: str) -> None:
        from torch import nn

        self.numbers, self.device = {word: number for number, word in enumerate(words, 1)}, device
        layers = {
            "embedding": nn.Embedding(len(words) + 1, options.embedding),
            "dropout": nn.Dropout(options.dropout),
            "lstm": nn.LSTM(options.embedding, options.hidden, batch_first=True, bidirectional=True),
        }
        self.layers = nn.ModuleDict(layers).to(device)

    def __call__(self, texts: list[str]) -> Any:
        import torch
        from torch.nn.utils import rnn

        ids = [torch.tensor([self.numbers.get(word, _UNKNOWN) for word in _words(text) or [""]]) for text in texts]
        embedded = self.layers["embedding"](rnn.pad_sequence(ids, batch_first=True).to(self.device))
        packed = rnn.pack_padded_sequence(
            self.layers["dropout"](embedded), torch.tensor([len(one) for one in ids]), True, enforce_sorted=False
        )
        return rnn.pad_packed_sequence(self.layers["lstm"](packed)[0], True, padding_value=-1)[0].amax(1)
