"""The fine-tuning of a DialogueReader."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from scmm.errors import ScmmError
from scmm.extractors.finetuning.reader import DialogueReader
from scmm.extractors.finetuning.tuner import FineTuning, layer_of, speed_up_dropout
from scmm.extractors.fitted import Examples
from scmm.extractors.trainable import Sample, in_batches, labelled_samples, seed_epoch

_BATCHES_PER_BUCKET = 12  # windows are sorted by length within a bucket, for little padding


def _check_layers_are_apart(encoder: Any, options: Any) -> None:
    """ALBERT's layers share their weights, and XLM's weights do not name their layer."""
    numbers = {layer_of(name) for name, _ in encoder.named_parameters()} - {-1}
    is_shared = hasattr(encoder.config, "num_hidden_groups") or len(numbers) != encoder.config.num_hidden_layers
    if is_shared and (options.frozen_layers or options.layer_decay < 1):
        raise ScmmError(
            f"The layers of {options.source} share their weights or cannot be told apart, so all must learn alike. "
            "Set text.finetuned.frozen_layers to 0 and text.finetuned.layer_decay to 1."
        )


def _freeze(encoder: Any, layers: int) -> None:
    # Always the word vectors: a third of the weights, of which a corpus would touch few.
    encoder.get_input_embeddings().requires_grad_(False)
    for name, weight in encoder.named_parameters():
        if layers and layer_of(name) < layers:
            weight.requires_grad_(False)


class TextTuning(FineTuning):
    def __init__(self, source: Path, options: Any, train: Examples, dev: Examples, device: str) -> None:
        super().__init__("text.finetuned", options)
        self.reader = DialogueReader(source, options, device)
        encoder = self.reader.encoder
        _check_layers_are_apart(encoder, options)
        speed_up_dropout(encoder, device)
        _freeze(encoder, options.frozen_layers)
        self.add_adapters(encoder, lambda name: layer_of(name) >= options.frozen_layers)
        self.add_heads_and_optimizer(self.reader, encoder.config.num_hidden_layers, train, device)
        self.train, self.turn_count, held = self._samples(train), len(train.texts), self._samples(dev)
        self.dev_batches = self._by_length(held)
        if train.frozen:
            self.reader.frozen = train.frozen
            windows = {self.reader.key_of(part): part for window, _ in self.train + held for part in window.read_as}
            longest_first = sorted(windows, key=lambda key: -windows[key].length)
            train.frozen.fill(longest_first, lambda keys: self.reader.run_frozen([windows[key] for key in keys]))

    def batches(self, epoch: int) -> list[list[Sample]]:
        random = seed_epoch(self.options.seed, epoch - 1)
        shuffled = [self.train[number] for number in random.permutation(len(self.train))]
        buckets = in_batches(shuffled, self.options.batch_size * _BATCHES_PER_BUCKET)
        batches = [batch for bucket in buckets for batch in self._by_length(bucket)]
        return [batches[number] for number in random.permutation(len(batches))]

    def loss_terms(self, batch: list[Sample]) -> dict[str, Tensor]:
        """Divided by a batch's mean number of turns, so that one in a short dialogue counts as any other."""
        batches = math.ceil(len(self.train) / self.options.batch_size)
        return self.task_losses(batch, batches / self.turn_count / len(self.tasks))

    def save_encoder(self, folder: Path) -> None:
        self.reader.encoder.save_pretrained(folder)
        self.reader.tokenizer.save_pretrained(folder)

    def _by_length(self, samples: list[Sample]) -> list[list[Sample]]:
        return in_batches(sorted(samples, key=lambda sample: sample[0].length), self.options.batch_size)

    def _samples(self, examples: Examples) -> list[Sample]:
        windows = [window for dialogue in examples.dialogues for window in self.reader.windows(dialogue)]
        ends = np.cumsum([len(window.turns) - window.repeated for window in windows])
        labels = zip(*(np.split(some, ends[:-1]) for some in examples.labels), strict=True)
        return labelled_samples(zip(windows, map(list, labels), strict=True), examples, "text")
