"""Deals a train split into inner folds, so that each row can be read by an encoder that never saw it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.artifacts.steps import HalfSteps
from scmm.pipeline.extraction.featurizer import Featurizer, Root
from scmm.pipeline.extraction.result import Part

Dialogues = list[list[int]]  # each one's row numbers


@dataclass(frozen=True)
class HeldOut:
    """A source of features: each inner fold's encoder reads the rows that it never saw, and `whole` reads the rest."""

    whole: Featurizer
    inner: list[tuple[Featurizer, set[int]]]

    @contextmanager
    def featurize(self, manifest: Manifest, root: Root) -> Iterator[Part]:
        rest = set(range(len(manifest.utterances))).difference(*(rows for _, rows in self.inner))
        with ExitStack() as stack:
            shares = [(self.whole, rest), *self.inner]
            yield _interleaved([stack.enter_context(one.featurize(manifest, root, rows)) for one, rows in shares])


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


def _interleaved(parts: Sequence[Part]) -> Part:
    """No row is present in two of them. The first is that of the encoder that is saved."""
    owners, filled = np.argmax([part.present for part in parts], axis=0), [one for one in parts if one.present.any()]

    def steps(rows: np.ndarray) -> Iterator[HalfSteps]:
        own = [part.steps(rows[owners[rows] == number]) for number, part in enumerate(parts)]
        return (next(own[owners[row]]) for row in rows)

    return replace(
        (filled or parts)[0],
        present=np.any([part.present for part in parts], axis=0),
        problems=list(dict.fromkeys(problem for part in parts for problem in part.problems)),
        blocks=lambda: (np.sum(blocks, axis=0) for blocks in zip(*(part.blocks() for part in filled), strict=True)),
        steps=steps,
        step_counts=[count for part in parts for count in part.step_counts],
        probe=parts[0].probe,
    )
