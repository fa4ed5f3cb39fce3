"""The kinds of target by name."""

from scmm.pipeline.targets.continuous import Continuous
from scmm.pipeline.targets.multi_label import MultiLabel
from scmm.pipeline.targets.sentiment import SCALES
from scmm.pipeline.targets.single_label import SingleLabel
from scmm.pipeline.targets.task import Task

KINDS: dict[str, type[Task]] = {"class": SingleLabel, "continuous": Continuous, "multilabel": MultiLabel}


def kind_of(task: str, kinds: dict[str, str]) -> type[Task]:
    """A continuous task on a known scale has that scale in place of its kind."""
    kind = kinds.get(task, "class")
    return SCALES.get(kind) or KINDS[kind]
