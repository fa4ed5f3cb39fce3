"""The dialogue model's network, batches and loss. It reads the train and dev splits alone."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scmm.errors import ScmmError
from scmm.extractors.trainable import LoopSettings, Trainable, label_tensor, seed_epoch
from scmm.models.heads import level_shares, soft_cross_entropy
from scmm.models.network import Network
from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.artifacts.model_folder import set_epoch
from scmm.pipeline.training.accumulation import row_weights, split_batch
from scmm.pipeline.training.dataset import BatchRows, Dataset, at_rows
from scmm.pipeline.training.inference import dev_logits
from scmm.pipeline.training.losses import TaskLosses
from scmm.pipeline.training.parameter_groups import parameter_groups
from scmm.pipeline.training.random_state import seed_all
from scmm.pipeline.training.regularisation import drop_modalities, swap_vectors
from scmm.pipeline.training.speaker_bias import speaker_biases
from scmm.pipeline.training.transfer import Transfer

_OF_THE_LOOP = {"epochs", "select_by", "select_from_epoch", "patience", "schedule", "warmup", "clip_norm", "averaging"}


class DialogueTraining(Trainable):
    def __init__(
        self,
        blueprint: Blueprint,
        dataset: Dataset,
        tasks: tuple[str, ...],
        seed: int,
        swaps: Mapping[str, float] | None = None,
        left_out: tuple[str, ...] = (),
        transfer: Transfer | None = None,
    ) -> None:
        self.dataset, self.tasks, self.seed = dataset, tasks, seed
        self.swaps = {name: share for name, share in (swaps or {}).items() if share and name not in left_out}
        self.options = options = blueprint.settings
        self.settings = LoopSettings(
            section="train",
            tie_margin=0.01,  # a small dev split often ties
            mixed_precision=options.mixed_precision and dataset.device != "cpu",
            **options.model_dump(include=_OF_THE_LOOP),
        )
        self.rebuild = partial(_build, blueprint, dataset, tasks, seed, left_out, transfer)
        self.module, rows = self.rebuild().to(dataset.device), dataset.rows("train")
        kind = torch.optim.AdamW if options.optimizer == "adamw" else torch.optim.Adam
        groups = parameter_groups(self.module)
        self.optimizer = kind(groups, options.learning_rate, weight_decay=options.weight_decay, fused=True)
        self.biases = {
            task: speaker_biases(dataset, task, self.module.heads.of(task)).to(dataset.device)
            for task in tasks
            if options.speaker_bias
        }
        self.dialogues = dataset.labelled_dialogues("train", tasks)
        self.groups = torch.from_numpy(dataset.groups(tasks[0])).to(dataset.device)
        self.row_weights = row_weights(self.module, dataset) if options.accumulate > 1 else {}
        self.donors = {
            name: torch.from_numpy(rows[dataset.host_features[name].present[rows]]).to(dataset.device)
            for name in self.swaps
        }

    def set_epoch(self, module: Network, epoch: int) -> None:
        set_epoch(module, epoch)

    def batches(self, epoch: int) -> list[BatchRows]:
        size = self.options.batch_size * self.options.accumulate
        return self.dataset.batches(self.dialogues, size, seed_epoch(self.seed, epoch))

    def parts(self, rows: BatchRows) -> list[tuple[BatchRows, Mapping[str, float] | None]]:
        if self.options.accumulate == 1:
            return [(rows, None)]
        return list(split_batch(rows, self.options.accumulate, self.row_weights))

    def loss_terms(self, rows: BatchRows) -> dict[str, Tensor]:
        """SCMM's Eq. 15, with the CMMA supplement's Eq. 1 for the classification part."""
        batch, labels, relevance = self.dataset.gather(rows)
        batch = self.module.screened(batch)  # first, or modality dropout could leave a dialogue nothing
        for name, share in self.swaps.items():
            batch = swap_vectors(batch, rows, self.dataset, name, self.donors[name], share)
        if self.options.modality_dropout and len(batch.present) > 1:
            batch = drop_modalities(batch, self.options.modality_dropout)
        output, encoding, batch = self.module(batch, relevance)
        terms = {}
        for task, logits in output.logits.items():
            biased = logits + self.biases[task][rows.device.clamp(min=0)] if self.biases else logits
            terms[task] = self.module.losses(task, self.module.heads.of(task), biased, labels[task])
        for column, logits in output.relevance_logits.items():
            terms[column] = soft_cross_entropy(logits, level_shares(relevance[column]))
        own = self.module.model.loss_terms(replace(batch, labels=labels), encoding, at_rows(self.groups, rows))
        return terms | self._checked(own, terms)

    def dev_logits(self, module: Network) -> list[tuple[Any, np.ndarray, np.ndarray]]:
        return dev_logits(module, self.dataset)

    def _checked(self, terms: Any, taken: dict[str, Tensor]) -> dict[str, Tensor]:
        method = f"{type(self.module.model).__name__}.loss_terms"
        if not isinstance(terms, dict):
            raise ScmmError(f'{method} must return a dict, such as `super().loss_terms(...) | {{"mine": term}}`.')
        for name, term in terms.items():
            if name in taken:
                raise ScmmError(f'{method} has the term "{name}", which is a task\'s name. Give it another.')
            if not isinstance(term, Tensor) and not (isinstance(term, int | float) and term == 0):
                raise ScmmError(f'{method}: "{name}" is no tensor, so it trains nothing. Leave out any item().')
            if isinstance(term, Tensor) and term.numel() != 1:
                raise ScmmError(f'{method}: "{name}" has the shape {tuple(term.shape)}. Reduce it to one number.')
        return {str(name): term.reshape(()) for name, term in terms.items() if isinstance(term, Tensor)}


def _build(
    blueprint: Blueprint,
    dataset: Dataset,
    tasks: tuple[str, ...],
    seed: int,
    left_out: tuple[str, ...],
    transfer: Transfer | None,
) -> Network:
    seed_all(seed)
    network, options = blueprint.build(tasks, left_out), blueprint.settings
    dataset.fit_standardisers(network.standardisers, network.step_standardisers)
    train_labels = {dataset.tasks[task]: label_tensor(dataset.train_labels(task)) for task in tasks}
    for task, labels in train_labels.items():
        network.heads.of(task.name).fit(labels, options.class_weighting)
        if options.start_at_prior:
            network.heads.of(task.name).start_at_prior(labels)
    if transfer:
        transfer.load_into(network)
    # Inside the network while it trains, so that a loss's own parameters are trained and checkpointed.
    network.losses = TaskLosses(
        options, blueprint.loss, {task: some.to(dataset.device) for task, some in train_labels.items()}
    )
    return network
