"""The kinds of target by name."""

from scmm.pipeline.targets.continuous import Continuous, SentimentScore
from scmm.pipeline.targets.multi_label import MultiLabel
from scmm.pipeline.targets.single_label import SingleLabel
from scmm.pipeline.targets.task import Task

KINDS: dict[str, type[Task]] = {"class": SingleLabel, "continuous": Continuous, "multilabel": MultiLabel}


def kind_of(task: str, kinds: dict[str, str]) -> type[Task]:
    kind = KINDS[kinds.get(task, "class")]
    return SentimentScore if (kind, task) == (Continuous, "sentiment_score") else kind
