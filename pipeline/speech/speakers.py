"""Groups voices into speakers."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

_CLEAR = 0.9  # seconds of speech. A shorter phrase says too little to found a speaker, and only joins one.
_MOST_CLUSTERED = 2_000
# Mean cosine distances. Two groups are one speaker below the first, or without a count of speakers below the second.
_SAME, _LIKELY_SAME = 0.3, 0.36
# What a change of speaker must gain, in distance × seconds: between two sentences, and within one.
_CHANGE, _INTERRUPTION = 0.03, 0.4
_MOST_EVIDENCE = 3  # seconds


def speaker_numbers(voices: np.ndarray, count: int | None, sentences: Sequence[int]) -> np.ndarray:
    """From 0, in the order that they first speak, for voices in order of time. There are at most `count`."""
    seconds, vectors = voices["seconds"], voices["vector"]
    if len(heard := np.sort(seconds[seconds > 0])) < 2:
        return np.zeros(len(voices), int)
    clear = np.flatnonzero(seconds >= min(_CLEAR, heard[-min(len(heard), (count or 1) + 1)]))
    clear = clear[np.linspace(0, len(clear) - 1, min(len(clear), _MOST_CLUSTERED)).round().astype(int)]
    groups = [clear[own] for own in _groups(vectors[clear], seconds[clear], count)]
    distances = 1 - vectors @ np.transpose([np.average(vectors[own], 0, seconds[own]) for own in groups])
    penalties = np.where(np.diff(sentences) == 0, _INTERRUPTION, _CHANGE)
    path = _cheapest_path(distances * np.minimum(seconds, _MOST_EVIDENCE)[:, None], penalties)
    order = {group: number for number, group in enumerate(dict.fromkeys(path))}
    return np.array([order[group] for group in path])


def _groups(vectors: np.ndarray, seconds: np.ndarray, count: int | None) -> list[np.ndarray]:
    """Each speaker's phrases, as a mask. A laugh or a shout is far from all others, so a small group is nobody."""
    tree, groups = linkage(vectors, "average", "cosine"), [np.ones(len(vectors), bool)]
    total = float(seconds.sum())
    least = max(min(3, 0.3 * total / (count or 2)), 0.05 * total / (count or 5))  # seconds
    for cut, height in enumerate(tree[::-1, 2], 2):
        # Told of speakers who hardly speak, it would otherwise divide the one who speaks most.
        if len(groups) == count or height < (_SAME if count else _LIKELY_SAME):
            break
        labels = fcluster(tree, cut, "maxclust")
        found = [labels == label for label in np.flatnonzero(np.bincount(labels, seconds) >= least)]
        groups = found[:count] if len(found) > len(groups) else groups
    return groups


def _cheapest_path(costs: np.ndarray, penalties: np.ndarray) -> list[int]:
    """A column for each row, where changing it between two rows costs their penalty (Viterbi)."""
    totals, origins = costs[0], []
    for row, penalty in zip(costs[1:], penalties, strict=True):
        origins.append(np.where(totals <= totals.min() + penalty, np.arange(len(row)), totals.argmin()))
        totals = np.minimum(totals, totals.min() + penalty) + row
    path = [int(totals.argmin())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return path[::-1]
