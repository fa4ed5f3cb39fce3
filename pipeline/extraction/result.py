"""What a modality's extractors gave, joined. It is read a block of rows at a time."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scmm.models.layout import Layout, Stack
from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.manifest import Problem, Utterance
from scmm.pipeline.artifacts.raw import RawInput
from scmm.pipeline.artifacts.step_counts import joined
from scmm.pipeline.artifacts.steps import HalfSteps

ROWS_PER_BLOCK = 1_000


@dataclass(frozen=True, kw_only=True)
class Part:
    """One extractor's share. Its widths are 0 where no row has a vector that would tell them."""

    name: str
    present: np.ndarray
    problems: list[Problem]
    width: int
    appended: int  # as in Features
    blocks: Callable[[], Iterator[np.ndarray]]  # of ROWS_PER_BLOCK rows
    step_width: int
    steps: Callable[[np.ndarray], Iterator[HalfSteps]]  # of the rows with these numbers, which are all present
    step_counts: Sequence[int]  # of its distinct inputs
    probe: np.ndarray | None = None
    layers: int = 1  # that lie side by side in a step, and in the vector of the text and of each further column

    def stacks(self, width: int, each: int | None = None) -> list[Stack]:
        """`width` values, of which every `each` are a stack if there are layers."""
        each = each if each and self.layers > 1 else width
        return [Stack(self.name, self.layers, each // self.layers)] * (width // each) if width else []


@dataclass(frozen=True)
class RawPart:
    input: RawInput
    present: np.ndarray
    problems: list[Problem]


@dataclass(frozen=True)
class Extracted:
    parts: Sequence[Part]
    present: np.ndarray  # a row that one extractor failed on lacks the whole modality
    raw: RawPart | None = None

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def appended(self) -> int:
        return sum(part.appended for part in self.parts)

    @property
    def step_width(self) -> int:
        return sum(part.step_width for part in self.parts)

    @property
    def layout(self) -> Layout | None:
        """None where there are no layers to mix."""
        if all(part.layers == 1 for part in self.parts):
            return None
        return Layout(
            tuple(stack for part in self.parts for stack in part.stacks(part.width - part.appended)),
            tuple(stack for part in self.parts for stack in part.stacks(part.appended, part.width - part.appended)),
            tuple(stack for part in self.parts for stack in part.stacks(part.step_width)),
        )

    @property
    def problems(self) -> list[Problem]:
        """With the extractor's name, unless all had the same."""
        names = defaultdict(list)
        for part in self.parts:
            for problem in part.problems:
                names[problem].append(part.name)
        return [
            problem if len(own) == len(self.parts) else replace(problem, cause=f"{', '.join(own)}: {problem.cause}")
            for problem, own in names.items()
        ] + [problem for problem in (self.raw.problems if self.raw else ()) if problem not in names]

    def blocks(self) -> Iterator[np.ndarray]:
        """What `text.columns` appends comes last, after every extractor's vector of the text itself."""
        for number, blocks in enumerate(zip(*(part.blocks() for part in self.parts), strict=True)):
            cuts = [np.hsplit(one, [part.width - part.appended]) for part, one in zip(self.parts, blocks, strict=True)]
            block = np.hstack([own for own, _ in cuts] + [appended for _, appended in cuts])
            block[~self.present[number * ROWS_PER_BLOCK :][: len(block)]] = 0
            yield block

    def steps(self) -> Iterator[HalfSteps | None]:
        """Each row's."""
        rows = np.flatnonzero(self.present)
        found = map(joined, zip(*(part.steps(rows) for part in self.parts), strict=True))
        return (next(found) if is_present else None for is_present in self.present)

    def features(self, width: int) -> Features:
        """All rows' vectors at once. `width` is for when no row has a vector that would tell it."""
        raw = self.raw.input if self.raw else None
        if not (self.parts and self.present.any()):
            return Features(np.zeros((len(self.present), width), np.float32), self.present, raw=raw)
        return Features(np.concatenate(list(self.blocks())), self.present, appended=self.appended, raw=raw)


def splits_past_limit(
    rows: Sequence[Utterance], unusable: Container[str], tasks: Collection[str], limit: float
) -> Iterator[tuple[str, list[str], int]]:
    """The rule of `max_unusable`: each such split, the ids that it lost, and out of how many.

    Counted in each split, since a corpus that lacks all of its test clips has only lost a fifth. Unlabelled rows are
    mere context and do not count, unless the split has no others.
    """
    for split in dict.fromkeys(row.split for row in rows):
        every = [row for row in rows if row.split == split]
        counted = [row for row in every if any(task in row.labels for task in tasks)] or every
        lost = [row.id for row in counted if row.id in unusable]
        if len(lost) > limit * len(counted):
            yield split, lost, len(counted)
