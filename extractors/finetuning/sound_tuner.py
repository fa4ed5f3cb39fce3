"""The fine-tuning of a sound encoder's top layers, on the cached states of its frozen ones."""

import math
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

from scmm.errors import ScmmError
from scmm.extractors.batching import by_length, padded
from scmm.extractors.finetuning.top_layers import TopLayers
from scmm.extractors.finetuning.tuner import FineTuning, layer_of, speed_up_dropout
from scmm.extractors.fitted import Examples, FrozenStates
from scmm.extractors.trainable import Sample, in_batches, labelled_samples, row_samples, seed_epoch


class _Listener(nn.Module):
    """From clips' keys to the mean of each one's last states."""

    def __init__(self, top: TopLayers, frozen: FrozenStates, step_dropout: float, device: str) -> None:
        super().__init__()
        self.top, self.frozen, self.step_dropout, self.device, self.width = top, frozen, step_dropout, device, top.width

    def forward(self, keys: list[str]) -> Tensor:
        clips = list(map(self._windows, keys))
        sums = iter(by_length(self._sums, list(chain(*clips)), len, self.device))
        return torch.stack([torch.stack([next(sums) for _ in clip]).sum(0) / sum(map(len, clip)) for clip in clips])

    def _windows(self, key: str) -> list[np.ndarray]:
        if (windows := self.frozen.get(key)) is None:
            raise ScmmError("A clip's states vanished from the cache during training. Check the disk and run again.")
        if not self.training:
            return windows
        # One window, so that a long clip takes no more memory.
        states = windows[int(torch.randint(len(windows), ())) if len(windows) > 1 else 0]
        if self.step_dropout:  # as Patchout (Koutini et al. 2022): the frozen layers have given each step its place
            kept = torch.randperm(len(states))[: math.ceil(len(states) * (1 - self.step_dropout))]
            states = states[kept.sort().values.numpy()]
        return [states]

    def _sums(self, windows: list[np.ndarray]) -> Tensor:
        states, real = padded(windows, self.device)
        return (self.top(states, real).float() * real[..., None]).sum(1)


class SoundTuning(FineTuning):
    def __init__(self, source: Path, options: Any, train: Examples, dev: Examples, device: str) -> None:
        super().__init__("audio.finetuned", options)
        assert train.frozen
        self.top = top = TopLayers(source, options)
        speed_up_dropout(top, device)
        for module in top.modules() if device == "cpu" else ():
            if type(module).__name__.endswith("Attention"):  # theirs is a plain number
                module.dropout = 0.0  # type: ignore[assignment]
        # WavLM's attention reads the weights of its maps without calling them, so it would skip their adapters.
        self.add_adapters(top, lambda name: layer_of(name) >= 0 and (top.family != "wavlm" or "attention" not in name))
        listener = _Listener(top, train.frozen, options.step_dropout, device)
        self.add_heads_and_optimizer(listener, len(top.layers), train, device)
        self.train, self.dev_batches = _samples(train), in_batches(_samples(dev), options.batch_size)

    def batches(self, epoch: int) -> list[list[Sample]]:
        order = seed_epoch(self.options.seed, epoch).permutation(len(self.train))
        return in_batches([self.train[number] for number in order], self.options.batch_size)

    def loss_terms(self, batch: list[Sample]) -> dict[str, Tensor]:
        return self.task_losses(batch, 1 / self.options.batch_size / len(self.tasks))

    def save_encoder(self, folder: Path) -> None:
        (folder / "top_layers.safetensors").write_bytes(save(self.top.cpu().state_dict()))


def _samples(examples: Examples) -> list[Sample]:
    keys = (key for dialogue in examples.dialogues for key in dialogue)
    return labelled_samples(row_samples(keys, examples), examples, "usable sound")
