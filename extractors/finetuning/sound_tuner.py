"""The fine-tuning of a sound encoder's top layers, on the cached states of its frozen ones."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor, nn

from scmm.errors import ScmmError
from scmm.extractors.finetuning.top_layers import TopLayers
from scmm.extractors.finetuning.tuner import FineTuning, layer_of, speed_up_dropout
from scmm.extractors.fitted import Examples, FrozenStates
from scmm.extractors.trainable import Sample, in_batches, labelled_samples, row_samples, seed_epoch


class _Listener(nn.Module):
    """From clips' keys to the mean of each one's last states."""

    def __init__(self, top: TopLayers, frozen: FrozenStates, device: str) -> None:
        super().__init__()
        self.top, self.frozen, self.device, self.width = top, frozen, device, top.width

    def forward(self, keys: list[str]) -> Tensor:
        return torch.stack([self._mean(key) for key in keys])

    def _mean(self, key: str) -> Tensor:
        if (windows := self.frozen.get(key)) is None:
            raise ScmmError("A clip's states vanished from the cache during training. Check the disk and run again.")
        if self.training and len(windows) > 1:  # so that a long clip takes no more memory than a window
            windows = [windows[int(torch.randint(len(windows), ()))]]
        sums = [self.top(torch.from_numpy(states)[None].to(self.device))[0].float().sum(0) for states in windows]
        return torch.stack(sums).sum(0) / sum(map(len, windows))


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
        self.add_heads_and_optimizer(_Listener(top, train.frozen, device), len(top.layers), train, device)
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
