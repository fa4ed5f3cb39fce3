"""What each modality adds to the others, by a ridge regression that is cross-validated over train's dialogues."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scmm.models.layer_mix import LayerMix
from scmm.models.network import Standardiser
from scmm.pipeline.training.dataset import Dataset

_PARTS, _COMPONENTS, _MOST_ROWS, _MOST_TARGETS = 5, 192, 10_000, 64
_FEWEST_ROWS = 50
_PENALTIES = (10 ** np.arange(-2.5, 3.6, 0.5)).tolist()  # for each row


class Worth(NamedTuple):
    """As shares of what all modalities explain together."""

    modality: str
    added: float  # to those that follow it
    alone: float


def weakest_first(dataset: Dataset, tasks: Sequence[str]) -> Iterator[Worth]:
    """Every modality but the strongest. Nothing where train is too small, or tells a linear model nothing."""
    rows, parts = _sample(dataset, tasks)
    if len(rows) < _FEWEST_ROWS:
        return
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        blocks = {name: _components(dataset, name, rows) for name in dataset.host_features}
    ridge = _Ridge(blocks, _targets(dataset, tasks, rows), torch.from_numpy(parts))
    penalties = {name: min(_PENALTIES, key=lambda one: ridge.error({name: one})) for name in blocks}
    alone = {name: ridge.total - ridge.error({name: penalty}) for name, penalty in penalties.items()}
    for name in penalties:  # beside the others, a modality may need a higher one than alone
        penalties[name] = min(_PENALTIES, key=lambda one: ridge.error(penalties | {name: one}))
    if (explained := ridge.total - ridge.error(penalties)) <= ridge.total * 5 / len(rows):  # within chance
        return
    while len(penalties) > 1:
        errors = {name: ridge.error({one: penalties[one] for one in penalties if one != name}) for name in penalties}
        weakest = min(errors, key=errors.__getitem__)
        yield Worth(weakest, max(0, errors[weakest] - ridge.error(penalties)) / explained, alone[weakest] / explained)
        del penalties[weakest]


class _Ridge:
    def __init__(self, blocks: dict[str, Tensor], targets: Tensor, parts: Tensor) -> None:
        inputs, self.rows, self.total = (
            torch.cat(list(blocks.values()), 1).double(),
            len(targets),
            float(targets.square().sum()),
        )
        self.owners = np.repeat(list(blocks), [block.shape[1] for block in blocks.values()])
        held = [(inputs[parts == part], targets[parts == part]) for part in range(_PARTS)]
        self.grams, self.products = torch.stack([x.T @ x for x, _ in held]), torch.stack([x.T @ y for x, y in held])

    def error(self, penalties: dict[str, float]) -> float:
        """Squared, on held-out rows, with these modalities alone."""
        used = np.flatnonzero(np.isin(self.owners, list(penalties)))
        grams, products = self.grams[:, used][:, :, used], self.products[:, used]
        diagonal = torch.tensor([self.rows * penalties[name] for name in self.owners[used]]).diag()
        weights = torch.cholesky_solve(
            products.sum(0) - products, torch.linalg.cholesky(grams.sum(0) - grams + diagonal)
        )
        return float(self.total + (weights * (grams @ weights - 2 * products)).sum())


def _sample(dataset: Dataset, tasks: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Labelled rows of train, and the part of each. A dialogue is in one part, unless there are too few for that."""
    labelled = dataset.labelled(tasks)
    dialogues = [np.array(dialogue)[labelled[dialogue]] for dialogue in dataset.labelled_dialogues("train", tasks)]
    shuffled = [dialogues[number] for number in np.random.default_rng(0).permutation(len(dialogues))]
    rows = np.concatenate(shuffled)[:_MOST_ROWS]
    parts = np.repeat(np.arange(len(shuffled)) % _PARTS, list(map(len, shuffled)))[:_MOST_ROWS]
    return rows, parts if len(set(parts)) == _PARTS else np.arange(len(rows)) * _PARTS // len(rows)


def _components(dataset: Dataset, modality: str, rows: np.ndarray) -> Tensor:
    """The standardised features, or their first principal components if they are wide."""
    features = dataset.host_features[modality]
    vectors, present = torch.from_numpy(features.vectors[rows]), torch.from_numpy(features.present[rows])
    standardiser = Standardiser(vectors.shape[1])
    if present.any():
        standardiser.fit(vectors[present])
    vectors = standardiser(vectors, present)
    if features.layout:  # as the network starts: every layer counts the same
        vectors = LayerMix(features.layout)(lambda columns: vectors[:, columns].clone(), False).detach()
    if min(vectors.shape) <= _COMPONENTS:
        return vectors if vectors.shape[1] <= len(vectors) else vectors @ torch.linalg.qr(vectors.T).Q
    return vectors @ torch.svd_lowrank(vectors, _COMPONENTS)[2]


def _targets(dataset: Dataset, tasks: Sequence[str], rows: np.ndarray) -> Tensor:
    """Each task's classes, one-hot and centred, with the same variance for every task. Zeros where unlabelled."""
    columns = []
    for groups in (dataset.groups(task)[rows] for task in tasks):
        if (known := groups >= 0).any():
            one_hot = groups[:, None] == np.argsort(-np.bincount(groups[known]), kind="stable")[:_MOST_TARGETS]
            centred = (one_hot - one_hot[known].mean(0)) * known[:, None]
            columns.append(centred / (np.linalg.norm(centred) or 1))
    return torch.from_numpy(np.hstack(columns))
