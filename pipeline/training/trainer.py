"""Trains one network, an epoch at a time. It reads the train and dev splits alone."""

import copy
import math
from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from scmm.errors import ScmmError
from scmm.models.heads import classification_loss, level_shares, soft_cross_entropy
from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.training.dataset import Dataset, Step
from scmm.pipeline.training.inference import infer
from scmm.pipeline.training.reliance import drop_modalities, swap_texts
from scmm.pipeline.training.scores import confusion_matrix, overall_scores


class Trainer:
    def __init__(
        self, blueprint: Blueprint, dataset: Dataset, tasks: tuple[str, ...], seed: int, text_swap: float = 0
    ) -> None:
        self.settings, self.dataset, self.tasks, self.seed = blueprint.settings, dataset, tasks, seed
        settings, device = self.settings, dataset.device
        torch.manual_seed(seed)
        network = blueprint.build(tasks)
        rows = dataset.rows("train")
        for name, features in dataset.host_features.items():
            if not features.present[rows].any():
                raise ScmmError(f"No train utterance has {name}. Set {name}.extractor to none.")
            network.standardisers[name].fit(torch.from_numpy(features.vectors[rows[features.present[rows]]]))  # type: ignore[operator]
        # The network that is scored and saved: a moving average of the one that learns.
        self.scored = copy.deepcopy(network).to(device) if settings.averaging else network
        self.network = network.to(device)
        self.weight_pairs = [list(each.parameters()) for each in (self.scored, self.network)]
        kind = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
        self.optimizer = kind(
            network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        self.dialogues = dataset.labelled_dialogues("train", tasks)
        self.class_weights = {
            task: self._class_weights(dataset.host_labels[task][rows], len(blueprint.classes[task])) for task in tasks
        }
        mixed = device != "cpu" and settings.mixed_precision
        # GPUs before Ampere have only float16, whose gradients need scaling.
        half = mixed and not torch.cuda.is_bf16_supported(including_emulation=False)
        self.autocast = torch.autocast(torch.device(device).type, torch.float16 if half else torch.bfloat16, mixed)
        self.scaler = torch.GradScaler(enabled=half)
        self.step_count, self.text_swap = 0, text_swap
        if text_swap:
            self.donors = torch.from_numpy(rows[dataset.host_features["text"].present[rows]]).to(device)

    def train_epoch(self, epoch: int) -> float:
        """The mean loss. Its randomness depends on the seed and epoch alone, so a resumed run is the same."""
        random = np.random.default_rng([self.seed, epoch])
        torch.manual_seed(int(random.integers(2**63)))
        self.network.train()
        losses = [
            self.train_step(step) for step in self.dataset.steps(self.dialogues, self.settings.batch_size, random)
        ]
        loss = torch.stack(losses).mean().item()
        if not math.isfinite(loss):
            raise ScmmError(f"The loss is not finite in epoch {epoch}. Lower train.learning_rate.")
        return loss

    def train_step(self, step: Step) -> Tensor:
        """Never waits for the device."""
        with self.autocast:
            loss = self.loss(step)
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        if self.settings.clip_norm:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.weight_pairs[1], self.settings.clip_norm, foreach=True)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.step_count += 1
        if self.settings.averaging:
            # Shorter at first, or the random start would linger on a small corpus.
            decay = min(self.settings.averaging, self.step_count / (self.step_count + 9))
            with torch.no_grad():
                torch._foreach_lerp_(*self.weight_pairs, 1 - decay)  # type: ignore[call-overload]
        return loss.detach()

    def loss(self, step: Step) -> Tensor:
        """SCMM's Eq. 15, with the CMMA supplement's Eq. 1 for the classification part."""
        batch = step.batch
        if self.text_swap:
            batch = swap_texts(batch, self.dataset.vectors["text"], self.donors, self.text_swap)
        if self.settings.modality_dropout and len(batch.features) > 1:
            batch = drop_modalities(batch, self.settings.modality_dropout)
        output, encoding, batch = self.network(batch, step.relevance)
        terms = [
            self.settings.task_weights.get(task, 1)
            * classification_loss(logits, step.labels[task], self.class_weights[task])
            for task, logits in output.logits.items()
        ]
        for column, logits in output.relevance_logits.items():
            terms.append(soft_cross_entropy(logits, level_shares(step.relevance[column])))
        return torch.stack(terms).sum() + self.network.model.auxiliary_loss(batch, encoding, step.labels[self.tasks[0]])

    def score_dev(self) -> tuple[float, float]:
        """The selection measure and the cross-entropy, each as the mean over tasks."""
        for averaged, current in zip(self.scored.buffers(), self.network.buffers(), strict=True):
            averaged.copy_(current)
        inference = infer(self.scored, self.dataset, "dev")
        scores, losses = [], []
        for task, probabilities in inference.probabilities.items():
            labels = self.dataset.host_labels[task][inference.rows]
            confusion = confusion_matrix(labels, probabilities.argmax(1), probabilities.shape[1])
            scores.append(overall_scores(confusion)[self.settings.select_by])
            losses.append(-np.log(probabilities[labels >= 0, labels[labels >= 0]].clip(1e-30)).mean())
        return float(np.mean(scores)), float(np.mean(losses))

    def state(self) -> dict[str, Tensor]:
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        tensors |= {f"scored/{name}": value for name, value in self.scored.state_dict().items()}
        for number, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{number}/{name}": value for name, value in moments.items()}
        for name, value in self.scaler.state_dict().items():
            tensors[f"scaler/{name}"] = torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None)
        return tensors | {"step_count": torch.tensor(self.step_count)}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.network.load_state_dict(part_of(tensors, "network"))
        self.scored.load_state_dict(part_of(tensors, "scored"))
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in part_of(tensors, "optimizer").items():
            number, name = key.split("/")
            moments[int(number)][name] = value
        self.optimizer.load_state_dict({**self.optimizer.state_dict(), "state": moments})
        self.scaler.load_state_dict({name: value.item() for name, value in part_of(tensors, "scaler").items()})
        self.step_count = int(tensors["step_count"])

    def _class_weights(self, labels: np.ndarray, classes: int) -> Tensor:
        counts = np.bincount(labels[labels >= 0], minlength=classes).clip(min=1)
        weights = (counts.sum() / counts) ** self.settings.class_weighting
        return torch.tensor(weights, dtype=torch.float32, device=self.dataset.device)


def part_of(tensors: dict[str, Tensor], part: str) -> dict[str, Tensor]:
    return {name.removeprefix(f"{part}/"): value for name, value in tensors.items() if name.startswith(f"{part}/")}
