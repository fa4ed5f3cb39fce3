"""A PyTorch DataLoader of dialogues, for a training loop of the user's own."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from scmm.models.contract import Batch
from scmm.models.network import Standardiser
from scmm.models.steps import step_mask
from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.training.dataset import BatchRows, Dataset, Dialogues, padded_rows


@dataclass(frozen=True)
class LoadedBatch(Batch):
    def to(self, *where: Any, **how: Any) -> Self:
        """As `Tensor.to`, for a device."""
        return self._with(lambda tensor: tensor.to(*where, **how))

    def pin_memory(self) -> Self:
        return self._with(Tensor.pin_memory)

    def _with(self, change: Callable[[Tensor], Tensor]) -> Self:
        def changed(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: change(tensor) for name, tensor in value.items()}
            if isinstance(value, list):
                return list(map(changed, value))
            return change(value) if isinstance(value, Tensor) else value

        return replace(self, **{name: changed(value) for name, value in vars(self).items()})


class _Collator:
    """From dialogues to a batch, standardised as by a network. It is a class so that a worker can unpickle it."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.standardisers = {name: Standardiser(one.shape[1]) for name, one in dataset.vectors.items()}
        self.step_standardisers = {name: Standardiser(steps.width) for name, steps in dataset.steps.items()}
        dataset.fit_standardisers(self.standardisers, self.step_standardisers)

    def __call__(self, dialogues: Dialogues) -> LoadedBatch:
        rows = torch.from_numpy(padded_rows(dialogues))
        raw, labels, _ = self.dataset.gather(BatchRows(rows.numpy(), rows))
        features = {name: self.standardisers[name](one, raw.present[name]) for name, one in raw.features.items()}
        steps = {
            name: self.step_standardisers[name](one, step_mask(raw.lengths[name], one.shape[2]))
            for name, one in raw.steps.items()
        }
        return LoadedBatch(**vars(replace(raw, features=features, steps=steps, labels=labels)))


def dialogue_loader(
    manifest: Manifest, features: dict[str, Features], split: str, fold: int, steps: bool, **options: Any
) -> DataLoader:
    if not steps:
        features = {name: replace(one, steps=None) for name, one in features.items()}
    dataset = Dataset(manifest, features, list(manifest.classes), (), fold, "cpu")
    dialogues: Any = dataset.dialogues[split]  # a list will do for a map-style data set
    return DataLoader(dialogues, collate_fn=_Collator(dataset), **options)
