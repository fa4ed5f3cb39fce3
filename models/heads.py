"""The tasks' heads together: side by side, or sharing features by relevance."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from scmm.models.task_heads import TaskHead

HeadMakers = Mapping[str, Callable[[int], TaskHead]]  # by task: from the width of the vectors to its head


@dataclass(frozen=True)
class Relevance:
    """An annotated link between two tasks, from -2 to 2. Positive: `source` contributes to `target`."""

    column: str
    source: str
    target: str


@dataclass(frozen=True)
class HeadOutput:
    logits: dict[str, Tensor]  # by task, B × T × classes
    relevance_logits: dict[str, Tensor] = field(default_factory=dict)  # by column, B × T × 5


class LinearHeads(nn.Module):
    def __init__(self, width: int, makers: HeadMakers) -> None:
        super().__init__()
        self.tasks = list(makers)
        # A list, since a task's name may be anything, such as "type".
        self.classifiers = nn.ModuleList(make(width) for make in makers.values())

    def of(self, task: str) -> Any:
        return self.classifiers[self.tasks.index(task)]

    def forward(self, vectors: Tensor, annotated: Mapping[str, Tensor]) -> HeadOutput:
        return self.classify(dict.fromkeys(self.tasks, vectors))

    def classify(self, vectors: Mapping[str, Tensor]) -> HeadOutput:
        pairs = zip(self.tasks, self.classifiers, strict=True)
        return HeadOutput({task: classifier(vectors[task]) for task, classifier in pairs})


class RelevanceAwareHeads(LinearHeads):
    """RaM (CMMA supplement, F.4): a dense layer a task, and linked tasks add each other's features.

    At relevance r > 0 the target gets r/2 of the source's features; at r < 0 the source gets |r|/2 of the
    target's. Predicted relevance is a distribution over the five levels, and gives the expected shares.
    """

    levels: Tensor

    def __init__(self, width: int, makers: HeadMakers, links: Sequence[Relevance], predicted: bool) -> None:
        hidden = min(width, 256)
        super().__init__(hidden, makers)
        self.links, self.predicted = links, predicted
        self.dense = nn.ModuleList(nn.Sequential(nn.Linear(width, hidden), nn.ReLU()) for _ in makers)
        self.predictors = nn.ModuleList(nn.Linear(2 * hidden, 5) for _ in links if predicted)
        self.register_buffer("levels", torch.arange(-2.0, 3.0), persistent=False)

    def forward(self, vectors: Tensor, annotated: Mapping[str, Tensor]) -> HeadOutput:
        """`annotated` has each link's B × T values, NaN where there is none. It is unread if `predicted`."""
        own = {task: dense(vectors) for task, dense in zip(self.tasks, self.dense, strict=True)}
        mixed, relevance_logits = dict(own), {}
        for number, link in enumerate(self.links):
            if self.predicted:
                logits = self.predictors[number](torch.cat([own[link.source], own[link.target]], dim=-1)).float()
                relevance_logits[link.column], belief = logits, logits.softmax(-1)
            else:
                belief = level_shares(annotated[link.column])
            for giver, taker, sign in ((link.source, link.target, 1), (link.target, link.source, -1)):
                share = (belief * (sign * self.levels).clamp(min=0) / 2).sum(-1, keepdim=True)
                mixed[taker] = mixed[taker] + share * own[giver]
        return HeadOutput(self.classify(mixed).logits, relevance_logits)


def level_shares(relevance: Tensor) -> Tensor:
    """... to ... × 5: one-hot over -2..2, with 0.5 shared between 0 and 1, and all zeros for NaN."""
    levels = torch.arange(-2, 3, device=relevance.device)
    return (1 - (relevance[..., None] - levels).abs()).clamp(min=0).nan_to_num(0)


def soft_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return -(targets * logits.log_softmax(-1)).sum() / targets.sum().clamp(min=1e-8)
