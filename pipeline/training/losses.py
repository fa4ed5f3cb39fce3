"""Each task's loss: its head's, or the user's own."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from scmm.errors import ScmmError
from scmm.models.task_heads import TaskHead
from scmm.pipeline.config.loss_choice import LossChoice
from scmm.pipeline.config.train_section import TrainSection
from scmm.pipeline.targets.task import Task


class TaskLosses(nn.Module):
    def __init__(self, settings: TrainSection, choice: LossChoice | None, train_labels: Mapping[Task, Tensor]) -> None:
        super().__init__()
        self.settings, self.gamma = settings, settings.focal.gamma * (settings.loss == "focal")
        self.own_tasks: list[str] = []
        self.own = nn.ModuleList()
        for task, labels in train_labels.items():
            if choice and task.kind in choice.kind.kinds:
                self.own_tasks.append(task.name)
                self.own.append(choice.kind(choice.options, labels))

    def forward(self, task: str, head: TaskHead, logits: Tensor, labels: Tensor) -> Tensor:
        if task in self.own_tasks:
            loss = self._own(self.own[self.own_tasks.index(task)], head.labelled(labels), logits, labels)
        else:
            loss = head.loss(logits, labels, self.settings.label_smoothing, self.gamma)
        return self.settings.task_weights.get(task, 1) * loss

    def _own(self, own: nn.Module, known: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
        if not len(labels := labels[known]):
            return 0 * logits.sum()
        with torch.autocast(logits.device.type, enabled=False):
            loss = own(logits[known].view_as(labels) if labels.is_floating_point() else logits[known], labels)
        if not (isinstance(loss, Tensor) and loss.requires_grad):
            raise ScmmError(f"{type(own).__name__}.forward must return a tensor that is computed from the outputs.")
        return loss.mean()
