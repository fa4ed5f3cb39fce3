"""A head for each kind of target: from an utterance's vector to its logits, and their loss."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, one_hot

_EPSILON = 1e-12  # keeps the focal factor's gradient finite where a probability is 1
_PRIOR_ROWS = 10  # ordinary ones that are added to each group, so that a few labels make no large bias


class TaskHead(nn.Linear, ABC):
    thresholds: Tensor  # chosen on dev, by the kinds that have any
    class_weights: Tensor
    mean_weight = 1.0  # of a train row

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__(width, outputs)
        self.register_buffer("class_weights", torch.ones(outputs), persistent=False)
        self.register_buffer("thresholds", torch.zeros(0), persistent=False)

    def forward(self, vectors: Tensor) -> Tensor:
        return super().forward(vectors).float()

    @abstractmethod
    def fit(self, labels: Tensor, class_weighting: float) -> None:
        """From train's labelled rows, before training."""

    def labelled(self, labels: Tensor) -> Tensor:
        return ~labels.isnan()

    def start_at_prior(self, labels: Tensor) -> None:
        """After `fit`. It then answers as is best without any features."""
        self.weight.data.zero_()

    @abstractmethod
    def group_biases(self, labels: Tensor, groups: Tensor) -> Tensor:
        """Groups × outputs: what each adds to the logits, by its labels alone. `groups` numbers the labelled rows'."""

    def other_scale(self, labels: Tensor) -> str | None:
        """How another corpus's labelled rows differ from train's, if they seem to be on another scale."""
        return None

    @abstractmethod
    def losses(self, logits: Tensor, labels: Tensor, smoothing: float = 0, gamma: float = 0) -> tuple[Tensor, Tensor]:
        """Each row's weighted loss, and its weight; both are 0 where it is unlabelled. A `gamma` makes it focal."""

    def loss(self, logits: Tensor, labels: Tensor, smoothing: float = 0, gamma: float = 0) -> Tensor:
        """The weighted mean over labelled rows, and 0 where there is none. It never waits for the device."""
        losses, weights = self.losses(logits, labels, smoothing, gamma)
        return losses.sum() / weights.sum().clamp(min=1e-8)


class ClassHead(TaskHead):
    """SCMM's Eq. 10 and 11."""

    def fit(self, labels: Tensor, class_weighting: float) -> None:
        counts = torch.bincount(labels, minlength=self.out_features).clamp(min=1).double()
        weights = (counts.sum() / counts) ** class_weighting
        self.class_weights.copy_(weights)
        self.mean_weight = float(weights @ counts / counts.sum())

    def labelled(self, labels: Tensor) -> Tensor:
        return labels >= 0

    def start_at_prior(self, labels: Tensor) -> None:
        super().start_at_prior(labels)
        logarithms = (torch.bincount(labels, minlength=self.out_features).clamp(min=1) * self.class_weights).log()
        self.bias.data.copy_(logarithms - logarithms.mean())

    def group_biases(self, labels: Tensor, groups: Tensor) -> Tensor:
        own, common = _group_means(one_hot(labels, self.out_features).float(), groups)
        return own.clamp(min=_EPSILON).log() - common.clamp(min=_EPSILON).log()

    def losses(self, logits: Tensor, labels: Tensor, smoothing: float = 0, gamma: float = 0) -> tuple[Tensor, Tensor]:
        targets = (labels[..., None] == torch.arange(self.out_features, device=labels.device)) * self.class_weights
        weights = targets.sum(-1)
        if smoothing:
            targets = torch.lerp(targets, (labels[..., None] >= 0) * self.class_weights / self.out_features, smoothing)
        return -(targets * _focused(logits.log_softmax(-1), gamma)).sum(-1), weights


class MultiLabelHead(TaskHead):
    """A binary cross-entropy for each class, averaged. Class weights are those of the positive rows."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__(width, outputs)
        self.register_buffer("thresholds", torch.full((outputs,), 0.5))

    def fit(self, labels: Tensor, class_weighting: float) -> None:
        odds = labels.sum(0).clamp(min=1) / (1 - labels).sum(0).clamp(min=1)
        self.class_weights.copy_(odds**-class_weighting)
        self.bias.data.copy_((1 - class_weighting) * odds.log())  # or the first epochs go on learning how rare each is

    def labelled(self, labels: Tensor) -> Tensor:
        return ~labels[..., 0].isnan()

    def group_biases(self, labels: Tensor, groups: Tensor) -> Tensor:
        own, common = _group_means(labels, groups)
        return own.logit(1e-6) - common.logit(1e-6)

    def losses(self, logits: Tensor, labels: Tensor, smoothing: float = 0, gamma: float = 0) -> tuple[Tensor, Tensor]:
        known, targets = self.labelled(labels).float(), labels.nan_to_num(0) * (1 - smoothing) + smoothing / 2
        positive, negative = _focused(logsigmoid(logits), gamma), _focused(logsigmoid(-logits), gamma)
        return -(self.class_weights * targets * positive + (1 - targets) * negative).mean(-1) * known, known


class ContinuousHead(TaskHead):
    """It answers in the label's unit, and its squared error is in train's variance, so that no scale matters."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width, 1)
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("deviation", torch.ones(()))

    def forward(self, vectors: Tensor) -> Tensor:
        return self.mean + self.deviation * super().forward(vectors)

    def fit(self, labels: Tensor, class_weighting: float) -> None:
        self.mean.copy_(labels.mean())
        self.deviation.fill_(float(labels.std(correction=0)) or 1)

    def start_at_prior(self, labels: Tensor) -> None:
        super().start_at_prior(labels)
        self.bias.data.zero_()

    def group_biases(self, labels: Tensor, groups: Tensor) -> Tensor:
        own, common = _group_means(labels[:, None], groups)
        return own - common

    def other_scale(self, labels: Tensor) -> str | None:
        deviation, mean = torch.std_mean(labels, correction=0)
        if abs(mean - self.mean) <= self.deviation and 0.5 <= deviation / self.deviation <= 2:
            return None
        return f"{mean:.3g} ± {deviation:.3g} here, and was {self.mean:.3g} ± {self.deviation:.3g} in training"

    def losses(self, logits: Tensor, labels: Tensor, smoothing: float = 0, gamma: float = 0) -> tuple[Tensor, Tensor]:
        known = self.labelled(labels).float()
        return (known * (logits[..., 0] - labels.nan_to_num(0)) / self.deviation).square(), known


def _group_means(values: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """Each group's mean, drawn towards the mean of all rows, and that mean."""
    sums = torch.zeros(int(groups.max()) + 1, values.shape[1]).index_add_(0, groups, values)
    common = values.mean(0)
    return (sums + _PRIOR_ROWS * common) / (groups.bincount()[:, None] + _PRIOR_ROWS), common


def _focused(log_probabilities: Tensor, gamma: float) -> Tensor:
    """(1 - p)^γ log p (Lin et al. 2017)."""
    return log_probabilities * (_EPSILON - log_probabilities.expm1()) ** gamma if gamma else log_probabilities
