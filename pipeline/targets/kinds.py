"""The kinds of target by name, and the signs that a task is of another kind than it is read as."""

from collections.abc import Iterable

from scmm.pipeline.formats.values import parse_number
from scmm.pipeline.targets.continuous import Continuous, SentimentScore
from scmm.pipeline.targets.multi_label import MultiLabel, split_cell
from scmm.pipeline.targets.single_label import SingleLabel
from scmm.pipeline.targets.task import Task

KINDS: dict[str, type[Task]] = {"class": SingleLabel, "continuous": Continuous, "multilabel": MultiLabel}
_MOST_NUMERIC_CLASSES = 20


def kind_of(task: str, kinds: dict[str, str]) -> type[Task]:
    kind = KINDS[kinds.get(task, "class")]
    return SentimentScore if (kind, task) == (Continuous, "sentiment_score") else kind


def doubt_about_classes(task: str, cells: Iterable[str]) -> str | None:
    """For a task whose kind nobody has declared."""
    numbers = {cell: parse_number(cell) for cell in set(cells)}
    lists = {cell: split_cell(cell.casefold()) for cell, number in sorted(numbers.items()) if number is None}
    listed = (cell for cell, names in lists.items() if len(names) > 1 or (names and cell.startswith("[")))
    if (count := len(set(numbers.values()) - {None})) > _MOST_NUMERIC_CLASSES:
        sign, kind = f"has {count:,} different numbers, and each", "continuous"
    elif example := next(listed, None):
        sign, kind = f'has lists such as "{example[:60]}", and each list', "multilabel"
    else:
        return None
    return (
        f"{task} {sign} is read as a class of its own. Set corpus.targets to {{{task}: {kind}}}, "
        f"or to {{{task}: class}} if that is meant."
    )
