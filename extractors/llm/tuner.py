"""The fitting of an LlmReader's adapters."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor

from scmm.extractors.finetuning.tuner import FineTuning
from scmm.extractors.fitted import Examples
from scmm.extractors.llm.memory import Footprint, check_fits, free_memory
from scmm.extractors.llm.options import LlmOptions
from scmm.extractors.llm.reader import ADAPTERS_FILE, LlmReader
from scmm.extractors.trainable import Sample, labelled_samples, seed_epoch

_TURNS_TO_SCALE_BY = 256
_SAFE_SHARE = 0.75  # of the free memory, since the sum is an estimate
_VECTOR_LENGTH = 12  # about that of RoBERTa's, for which the heads' learning rate was chosen


class LlmTuning(FineTuning):
    def __init__(self, source: Path, options: LlmOptions, train: Examples, dev: Examples, device: str) -> None:
        super().__init__("text.llm", options)
        footprint, free = check_fits(source, options, device), free_memory(device)
        self.reader = LlmReader(source, options, device)
        self.add_heads_and_optimizer(self.reader, self.reader.network.depth, train, device)
        self.train, self.turn_count, held = self._samples(train), len(train.texts), self._samples(dev)
        self.dev_batches, self.batch_count = self._by_tokens(held), len(self._by_tokens(self.train))
        self._fit_in_memory(footprint, free)
        if train.frozen:
            self.reader.frozen = train.frozen
            passages = {self.reader.key_of(passage): passage for passage, _ in self.train + held}
            train.frozen.fill(list(passages), lambda keys: self.reader.run_frozen([passages[key] for key in keys]))
        self._fit_scaling()

    def batches(self, epoch: int) -> list[list[Sample]]:
        order = seed_epoch(self.options.seed, epoch - 1).permutation(len(self.train))
        return self._by_tokens([self.train[number] for number in order])

    def loss_terms(self, batch: list[Sample]) -> dict[str, Tensor]:
        """Divided by a batch's mean number of turns, so that one in a short dialogue counts as any other."""
        return self.task_losses(batch, self.batch_count / self.turn_count / len(self.tasks))

    def save_encoder(self, folder: Path) -> None:
        save_file(self.reader.learned().state_dict(), folder / ADAPTERS_FILE)

    def _fit_in_memory(self, footprint: Footprint, free: int) -> None:
        """Checkpoints cost a further pass and change no result, so they are used only where they are needed."""
        tokens = max(self.options.batch_size, *(len(passage.tree) for passage, _ in self.train))
        footprint.check(footprint.training(tokens, checkpoints=True), free, self.device)
        if footprint.training(tokens, checkpoints=False) > _SAFE_SHARE * free or not self.reader.network.branches:
            self.reader.network.checkpoint_activations()

    @torch.no_grad()
    def _fit_scaling(self) -> None:
        """To train's first batches, before any step."""
        vectors: list[Tensor] = []
        for batch in self.batches(1):
            if sum(map(len, vectors)) < _TURNS_TO_SCALE_BY:
                vectors.append(self.reader([passage for passage, _ in batch]))
        deviation, mean = torch.std_mean(torch.cat(vectors), dim=0, correction=0)
        floor = (0.1 * deviation.median()).clamp(min=1e-6)  # a value that has not varied yet may come to
        scale = _VECTOR_LENGTH / self.reader.width**0.5 / deviation.clamp(min=floor)
        self.reader.scaling.load_state_dict({"mean": mean, "scale": scale})

    def _by_tokens(self, samples: list[Sample]) -> list[list[Sample]]:
        """In order, with the header counted once. A passage longer than `batch_size` is a batch alone."""
        batches: list[list[Sample]] = []
        room = 0
        for sample in samples:
            if (own := len(sample[0].tree) - self.reader.header) > room:
                batches.append([])
                room = self.options.batch_size - self.reader.header
            batches[-1].append(sample)
            room -= own
        return batches

    def _samples(self, examples: Examples) -> list[Sample]:
        passages = [passage for dialogue in examples.dialogues for passage in self.reader.passages(dialogue)]
        ends = np.cumsum([len(passage.asked) for passage in passages])
        labels = zip(*(np.split(some, ends[:-1]) for some in examples.labels), strict=True)
        return labelled_samples(zip(passages, map(list, labels), strict=True), examples, "text")
