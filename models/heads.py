"""Task heads: from an utterance's vector to each task's logits, and the classification loss."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn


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
    """SCMM's Eq. 10 for each task."""

    def __init__(self, width: int, classes: Mapping[str, int]) -> None:
        super().__init__()
        self.tasks = list(classes)
        # A list, since a task's name may be anything, such as "type".
        self.classifiers = nn.ModuleList(nn.Linear(width, count) for count in classes.values())

    def forward(self, vectors: Tensor, annotated: Mapping[str, Tensor]) -> HeadOutput:
        return self.classify(dict.fromkeys(self.tasks, vectors))

    def classify(self, vectors: Mapping[str, Tensor]) -> HeadOutput:
        pairs = zip(self.tasks, self.classifiers, strict=True)
        return HeadOutput({task: classifier(vectors[task]).float() for task, classifier in pairs})


class RelevanceAwareHeads(LinearHeads):
    """RaM (CMMA supplement, F.4): a dense layer a task, and linked tasks add each other's features.

    At relevance r > 0 the target gets r/2 of the source's features; at r < 0 the source gets |r|/2 of the
    target's. Predicted relevance is a distribution over the five levels, and gives the expected shares.
    """

    levels: Tensor

    def __init__(self, width: int, classes: Mapping[str, int], links: Sequence[Relevance], predicted: bool) -> None:
        hidden = min(width, 256)
        super().__init__(hidden, classes)
        self.links, self.predicted = links, predicted
        self.dense = nn.ModuleList(nn.Sequential(nn.Linear(width, hidden), nn.ReLU()) for _ in classes)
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


def classification_loss(logits: Tensor, labels: Tensor, class_weights: Tensor) -> Tensor:
    """SCMM's Eq. 11: the weighted mean over labelled utterances, and 0 where there is none."""
    classes = torch.arange(logits.shape[-1], device=logits.device)
    return soft_cross_entropy(logits, (labels[..., None] == classes) * class_weights)


def soft_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return -(targets * logits.log_softmax(-1)).sum() / targets.sum().clamp(min=1e-8)
