"""Deals a train split into inner folds, so that each row can be read by an encoder that never saw it."""

from collections.abc import Sequence

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.manifest import Utterance

Dialogues = list[list[int]]  # each one's row numbers


def deal(rows: Sequence[Utterance], train: Dialogues, dev: Dialogues, count: int, key: str) -> list[Dialogues]:
    """Whole dialogues, in folds of like size. Where dev has only new speakers, so has each fold if it can."""
    if len(train) < count:
        raise ScmmError(f"params.yaml, {key}: this is {count}, and train has {len(train)} dialogues. Lower it.")
    speakers = [{rows[row].speaker for row in dialogue} - {""} for dialogue in train]
    groups = [[number] for number in range(len(train))]
    if set().union(*speakers).isdisjoint(rows[row].speaker for dialogue in dev for row in dialogue):
        apart = _linked_by_speakers(speakers)
        # One large group, as of a series' main cast, would leave its fold's encoder little to learn from.
        if len(apart) >= count and max(map(len, apart)) <= 1.5 * len(train) / count:
            groups = apart
    folds: list[list[int]] = [[] for _ in range(count)]
    sizes = [0] * count
    for size, group in sorted(((sum(len(train[one]) for one in group), group) for group in groups), reverse=True):
        smallest = sizes.index(min(sizes))
        folds[smallest] += group
        sizes[smallest] += size
    return [[train[number] for number in sorted(fold)] for fold in folds]


def _linked_by_speakers(speakers: list[set[str]]) -> list[list[int]]:
    from scipy.cluster.hierarchy import DisjointSet

    linked = DisjointSet(range(len(speakers)))
    first: dict[str, int] = {}
    for number, names in enumerate(speakers):
        for name in names:
            linked.merge(number, first.setdefault(name, number))
    return [sorted(group) for group in linked.subsets()]
