"""Krippendorff's alpha: 1 - the disagreement within utterances / the disagreement among all their votes.

Each function takes the votes for each utterance. Alpha is None where no votes can be paired, or all are the same.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from statistics import fmean
from typing import Any


def nominal_alpha(utterances: Sequence[Sequence[Hashable]]) -> float | None:
    return _alpha(utterances, lambda votes: len(votes) ** 2 - sum(count**2 for count in Counter(votes).values()))


def interval_alpha(utterances: Sequence[Sequence[float]]) -> float | None:
    def squared_differences(votes: Sequence[float]) -> float:
        shifted = [vote - votes[0] for vote in votes]  # so that equal votes give exactly 0
        mean = fmean(shifted)
        return 2 * len(votes) * sum((vote - mean) ** 2 for vote in shifted)

    return _alpha(utterances, squared_differences)


def multi_label_alpha(utterances: Sequence[Sequence[Collection[str]]]) -> float | None:
    """The mean over classes of the nominal alpha for yes or no."""
    observed: dict[str, float] = {}
    chosen: Counter[str] = Counter()
    total = 0
    for votes in (votes for votes in utterances if len(votes) > 1):
        total += len(votes)
        for name, count in Counter(name for vote in votes for name in vote).items():
            chosen[name] += count
            observed[name] = observed.get(name, 0) + count * (len(votes) - count) / (len(votes) - 1)
    alphas = [1 - observed[name] * (total - 1) / (yes * (total - yes)) for name, yes in chosen.items() if yes < total]
    return fmean(alphas) if alphas else None


def _alpha(utterances: Sequence[Sequence[Any]], distances: Callable[[Sequence[Any]], float]) -> float | None:
    """`distances` sums over all ordered pairs of the votes."""
    paired = [votes for votes in utterances if len(votes) > 1]
    pooled = [vote for votes in paired for vote in votes]
    if not pooled or not (expected := distances(pooled) / (len(pooled) - 1)):
        return None
    return 1 - sum(distances(votes) / (len(votes) - 1) for votes in paired) / expected
