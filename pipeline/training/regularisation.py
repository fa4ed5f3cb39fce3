"""Keeps a network from leaning on one modality alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from scmm.models.contract import Batch
from scmm.models.steps import OnDemand
from scmm.pipeline.training.dataset import BatchRows, Dataset


def drop_modalities(batch: Batch, chance: float) -> Batch:
    """For whole dialogues, as a recording lacks its sound. One that would lose all that it has loses nothing."""
    present = torch.stack(list(batch.present.values()))
    kept = present & (torch.rand(*present.shape[:2], 1, device=present.device) >= chance)
    kept = torch.where(kept.any(0).any(1, keepdim=True), kept, present)
    return replace(batch, present=dict(zip(batch.present, kept, strict=True)))


def swap_vectors(batch: Batch, rows: BatchRows, dataset: Dataset, modality: str, donors: Tensor, share: float) -> Batch:
    """Gives `share` of the rows this modality, with its steps, of a random one of the rows `donors`."""
    shape, device = batch.valid.shape, batch.valid.device
    others = donors[torch.randint(len(donors), shape, device=device)]
    sources = torch.where((torch.rand(shape, device=device) < share) & batch.valid, others, rows.device)

    def steps_of(name: str) -> Tensor:
        return dataset.read_steps(name, sources.cpu().numpy()) if name == modality else batch.steps[name]

    return replace(
        batch,
        features=batch.features | {modality: torch.embedding(dataset.vectors[modality], sources.clamp(min=0))},
        steps=OnDemand(batch.steps, steps_of),
        lengths={
            name: dataset.lengths[name][sources] if name == modality else own for name, own in batch.lengths.items()
        },
    )


def overconfidence(dataset: Dataset, modality: str, tasks: Sequence[str]) -> float:
    """The share of train's vectors to swap, so that they tell the label no better than dev's do.

    How well they tell it is the accuracy of the nearest class mean, less what it would be by chance.
    """
    features, shares = dataset.host_features[modality], []
    for labels in map(dataset.groups, tasks):
        train, dev = (
            rows[features.present[rows] & (labels[rows] >= 0)] for rows in map(dataset.rows, ("train", "dev"))
        )
        if not len(train) or not len(dev):
            continue
        classes = np.unique(labels[train])
        means = np.array([features.vectors[train[labels[train] == one]].mean(0) for one in classes])
        skills = []
        for rows in (train, dev):
            guesses = classes[(features.vectors[rows] @ means.T - (means**2).sum(1) / 2).argmax(1)]
            chance = sum((guesses == one).mean() * (labels[rows] == one).mean() for one in classes)
            skills.append((guesses == labels[rows]).mean() - chance)
        shares.append(np.clip(1 - skills[1] / skills[0], 0, 0.9) if skills[0] > 0 else 0)
    return round(float(np.mean(shares)), 2) if shares else 0.0
