"""The rule of `max_unusable`, for media and for precomputed vectors."""

from collections.abc import Collection, Container, Iterator, Sequence

from scmm.pipeline.artifacts.manifest import Utterance


def splits_past_limit(
    rows: Sequence[Utterance], unusable: Container[str], tasks: Collection[str], limit: float
) -> Iterator[tuple[str, list[str], int]]:
    """Each such split, the ids that it lost, and out of how many.

    Counted in each split, since a corpus that lacks all of its test clips has only lost a fifth. Unlabelled rows are
    mere context and do not count, unless the split has no others.
    """
    for split in dict.fromkeys(row.split for row in rows):
        every = [row for row in rows if row.split == split]
        counted = [row for row in every if any(task in row.labels for task in tasks)] or every
        lost = [row.id for row in counted if row.id in unusable]
        if len(lost) > limit * len(counted):
            yield split, lost, len(counted)
