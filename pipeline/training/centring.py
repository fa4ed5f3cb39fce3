"""`train.centre_by: speaker`: takes each speaker's own mean from their features, within each split, without labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.artifacts.steps import Steps
from scmm.pipeline.training.steps import deviation_and_mean


class CentredSteps(Steps):
    def __init__(self, steps: Steps, groups: list[np.ndarray]) -> None:
        super().__init__(np.empty((0, steps.width), np.float32), steps.lengths)
        self.steps, self.group_of = steps, np.zeros(len(steps.lengths), np.int64)
        self.means = np.zeros((len(groups), steps.width), np.float32)
        for number, rows in enumerate(groups):
            self.group_of[rows] = number
            if steps.lengths[rows].any():
                self.means[number] = deviation_and_mean(steps, rows)[1].numpy()

    def read(self, rows: np.ndarray) -> np.ndarray:
        return self.steps.read(rows) - self.means[self.group_of[rows].repeat(self.lengths[rows])]


def centred(features: dict[str, Features], manifest: Manifest, fold: int) -> dict[str, Features]:
    groups = speaker_groups(manifest, fold)
    return {name: _centred(one, groups) for name, one in features.items()}


def _centred(features: Features, groups: list[np.ndarray]) -> Features:
    vectors, groups = features.vectors.copy(), [rows[features.present[rows]] for rows in groups]
    for rows in filter(len, groups):
        vectors[rows] -= vectors[rows].mean(0, np.float64)
    return replace(features, vectors=vectors, steps=features.steps and CentredSteps(features.steps, groups))


def speaker_groups(manifest: Manifest, fold: int) -> list[np.ndarray]:
    """The rows of each speaker in each split, so that no split's features depend on another's."""
    groups: dict[tuple[str, str], list[int]] = {}
    for number, (row, split) in enumerate(zip(manifest.utterances, manifest.splits(fold), strict=True)):
        groups.setdefault((row.speaker.casefold(), split), []).append(number)
    if nameless := [number for (speaker, _), rows in groups.items() if not speaker for number in rows]:
        raise ScmmError(
            f"train.centre_by is speaker, but {len(nameless):,} of the {len(manifest.utterances):,} rows have none, "
            f"such as {manifest.utterances[nameless[0]].id}. Name their speakers, or train with centre_by: null."
        )
    return list(map(np.array, groups.values()))


def centring_caveats(manifest: Manifest, splits: Sequence[str]) -> list[str]:
    caveats = [
        "Features are centred by speaker (train.centre_by), which reads each scored speaker's other utterances, "
        "without their labels. Do not compare these scores with uncentred ones."
    ]
    alone = set()
    for fold in range(manifest.fold_count):
        names = manifest.splits(fold)
        alone |= {rows[0] for rows in speaker_groups(manifest, fold) if len(rows) == 1 and names[rows[0]] in splits}
    if alone:
        caveats.append(
            f"{len(alone):,} rows are their speaker's only one, so centring leaves nothing of their features."
        )
    return caveats
