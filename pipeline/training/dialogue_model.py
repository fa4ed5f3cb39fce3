"""The dialogue model's network, batches and loss. It reads the train and dev splits alone."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from scmm.errors import ScmmError
from scmm.extractors.trainable import LoopSettings, Trainable, seed_epoch
from scmm.models.heads import classification_loss, level_shares, soft_cross_entropy
from scmm.models.network import Network
from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.training.dataset import BatchRows, Dataset
from scmm.pipeline.training.inference import infer
from scmm.pipeline.training.reliance import drop_modalities, swap_texts


class DialogueTraining(Trainable):
    def __init__(
        self, blueprint: Blueprint, dataset: Dataset, tasks: tuple[str, ...], seed: int, text_swap: float = 0
    ) -> None:
        self.dataset, self.tasks, self.seed, self.text_swap = dataset, tasks, seed, text_swap
        self.options = options = blueprint.settings
        self.settings = LoopSettings(
            section="train",
            tie_margin=0.01,  # a small dev split often ties
            mixed_precision=options.mixed_precision and dataset.device != "cpu",
            **options.model_dump(include={"epochs", "select_by", "patience", "clip_norm", "averaging"}),
        )
        torch.manual_seed(seed)
        self.module, rows = blueprint.build(tasks), dataset.rows("train")
        for name, features in dataset.host_features.items():
            if not features.present[rows].any():
                raise ScmmError(f"No train utterance has {name}. Set {name}.extractor to none.")
            self.module.standardisers[name].fit(torch.from_numpy(features.vectors[rows[features.present[rows]]]))
        for name, statistics in dataset.step_statistics.items():
            self.module.step_standardisers[name].set(*statistics)
        weights = self.module.to(dataset.device).parameters()
        kind = torch.optim.AdamW if options.optimizer == "adamw" else torch.optim.Adam
        self.optimizer = kind(weights, options.learning_rate, weight_decay=options.weight_decay, fused=True)
        self.dialogues = dataset.labelled_dialogues("train", tasks)
        self.class_weights = {
            task: self._class_weights(dataset.host_labels[task][rows], len(blueprint.classes[task])) for task in tasks
        }
        if text_swap:
            self.donors = torch.from_numpy(rows[dataset.host_features["text"].present[rows]]).to(dataset.device)

    def batches(self, epoch: int) -> list[BatchRows]:
        return self.dataset.batches(self.dialogues, self.options.batch_size, seed_epoch(self.seed, epoch))

    def loss(self, rows: BatchRows) -> Tensor:
        """SCMM's Eq. 15, with the CMMA supplement's Eq. 1 for the classification part."""
        batch, labels, relevance = self.dataset.gather(rows)
        if self.text_swap:
            batch = swap_texts(batch, self.dataset.vectors["text"], self.donors, self.text_swap)
        if self.options.modality_dropout and len(batch.features) > 1:
            batch = drop_modalities(batch, self.options.modality_dropout)
        output, encoding, batch = self.module(batch, relevance)
        terms = [
            self.options.task_weights.get(task, 1) * classification_loss(logits, labels[task], self.class_weights[task])
            for task, logits in output.logits.items()
        ]
        for column, logits in output.relevance_logits.items():
            terms.append(soft_cross_entropy(logits, level_shares(relevance[column])))
        terms += self.module.model.loss_terms(replace(batch, labels=labels), encoding, labels[self.tasks[0]]).values()
        return torch.stack(terms).sum()

    def dev_logits(self, module: Network) -> list[tuple[np.ndarray, np.ndarray]]:
        inference = infer(module, self.dataset, "dev")
        return [
            (np.log(probabilities.clip(1e-30), dtype=np.float64), self.dataset.host_labels[task][inference.rows])
            for task, probabilities in inference.probabilities.items()
        ]

    def _class_weights(self, labels: np.ndarray, classes: int) -> Tensor:
        counts = np.bincount(labels[labels >= 0], minlength=classes).clip(min=1)
        weights = (counts.sum() / counts) ** self.options.class_weighting
        return torch.tensor(weights, dtype=torch.float32, device=self.dataset.device)
