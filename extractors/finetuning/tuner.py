"""The fine-tuning of a DialogueReader."""

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from scmm.errors import ScmmError
from scmm.extractors.finetuning.reader import DialogueReader
from scmm.extractors.fitted import Examples
from scmm.extractors.trainable import EncoderTraining, LoopSettings, Sample, in_batches, seed_epoch

_HEAD_LEARNING_RATE = 1e-3
_BATCHES_PER_BUCKET = 12  # windows are sorted by length within a bucket, for little padding


class _CpuDropout(nn.Dropout):
    def forward(self, states: Tensor) -> Tensor:
        if not self.training or not self.p:
            return states
        # Four draws from each random number, where PyTorch's own spends a fifth of a CPU's step on one each.
        draws = torch.empty(math.ceil(states.numel() / 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = draws[: states.numel()].view(states.shape).float().ge_((self.p - 0.5) * 2**16)
        return states * kept.div_(1 - self.p)


def speed_up_dropout(encoder: nn.Module, device: str) -> None:
    """On a CPU alone. There attention gets none, since it rules out the fused kernel and doubles a step's time."""
    for module in list(encoder.modules()) if device == "cpu" else ():
        if isinstance(dropout := getattr(module, "dropout", None), nn.Dropout):
            module.dropout = _CpuDropout(0 if type(module).__name__.endswith("Attention") else dropout.p)


def _layer_of(weight_name: str) -> int:
    """From 0, and -1 for the embeddings."""
    return int(match[1]) if (match := re.search(r"layers?\.(\d+)\.", weight_name)) else -1


def _freeze(encoder: Any, layers: int) -> None:
    if layers >= (depth := encoder.config.num_hidden_layers):
        raise ScmmError(f"text.finetuned.frozen_layers is {layers}, which leaves none of the {depth} to learn.")
    # Always the word vectors: a third of the weights, of which a corpus would touch few.
    encoder.get_input_embeddings().requires_grad_(False)
    for name, weight in encoder.named_parameters():
        if layers and _layer_of(name) < layers:
            weight.requires_grad_(False)


class FineTuning(EncoderTraining):
    head_dropout = 0.1

    def __init__(self, source: Path, options: Any, train: Examples, dev: Examples, device: str) -> None:
        self.options = options
        self.settings = LoopSettings(
            section="text.finetuned",
            epochs=options.epochs,
            select_by=options.select_by,
            warmup=0.1,
            clip_norm=1.0,
            mixed_precision=options.precision == "bfloat16",
        )
        torch.manual_seed(options.seed)
        self.reader = DialogueReader(source, options, device)
        speed_up_dropout(self.reader.encoder, device)
        _freeze(self.reader.encoder, options.frozen_layers)
        self.add_heads(self.reader, self.reader.width, train, device, options.class_weighting)
        self.optimizer = torch.optim.AdamW(self._parameter_groups(), fused=True)
        self.train, self.turn_count = self._samples(train), len(train.texts)
        self.dev_batches = self._by_length(self._samples(dev))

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

    def save(self, folder: Path, dev_scores: list[float]) -> None:
        try:
            self.reader.encoder.save_pretrained(folder)
        except SafetensorError as error:
            raise OSError(f"Cannot write to {folder} ({error}). Free some space and run again.") from error
        self.reader.tokenizer.save_pretrained(folder)
        measure = "/".join(dict.fromkeys(task.selection_measure(self.options.select_by) for task in self.tasks))
        (folder / "epochs.json").write_text(json.dumps({f"dev_{measure}": dev_scores}))

    def _by_length(self, samples: list[Sample]) -> list[list[Sample]]:
        return in_batches(sorted(samples, key=lambda sample: sample[0].length), self.options.batch_size)

    def _samples(self, examples: Examples) -> list[Sample]:
        windows = [window for dialogue in examples.dialogues for window in self.reader.windows(dialogue)]
        ends = np.cumsum([len(window.turns) - window.repeated for window in windows])
        labels = zip(*(np.split(some, ends[:-1]) for some in examples.labels), strict=True)
        if samples := [
            (window, list(by_task))
            for window, by_task in zip(windows, labels, strict=True)
            if any(task.labelled(some).any() for task, some in zip(examples.tasks, by_task, strict=True))
        ]:
            return samples
        raise ScmmError("Fine-tuning needs rows with both text and a label, in train and in dev.")

    def _parameter_groups(self) -> list[dict[str, Any]]:
        groups: dict[tuple[float, float], list[Tensor]] = {}
        depth = self.reader.encoder.config.num_hidden_layers
        for name, weight in self.module.named_parameters():
            rate = self.options.learning_rate * self.options.layer_decay ** (depth - 1 - _layer_of(name))
            if weight.requires_grad:
                key = _HEAD_LEARNING_RATE if name.startswith("heads.") else rate, 0.01 * (weight.ndim > 1)
                groups.setdefault(key, []).append(weight)
        return [{"params": some, "lr": rate, "weight_decay": decay} for (rate, decay), some in groups.items()]
