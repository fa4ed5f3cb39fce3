"""`train.accumulate`: a step's dialogues in parts, weighted so that their losses add up to that of one batch."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import torch

from scmm.models.network import Network
from scmm.pipeline.training.dataset import BatchRows, Dataset


def row_weights(network: Network, dataset: Dataset) -> dict[str, np.ndarray]:
    """By term of the loss, how much each row of the manifest counts in its mean."""
    weights = {column: np.isfinite(values) * 1.0 for column, values in dataset.host_relevance.items()}
    for task in network.heads.tasks:
        head, labels = network.heads.of(task), dataset.labels[task]
        if task in network.get_submodule("losses").own_tasks:  # type: ignore[operator]
            weights[task] = head.labelled(labels).float().cpu().numpy()
        else:
            logits = torch.zeros(len(labels), head.out_features, device=labels.device)
            weights[task] = head.losses(logits, labels)[1].cpu().numpy()
    return weights


def split_batch(
    rows: BatchRows, count: int, weights: Mapping[str, np.ndarray]
) -> Iterator[tuple[BatchRows, Mapping[str, float]]]:
    """Each part with its share of each term. For a model's own terms, that is its share of the turns."""
    turns = rows.host[rows.host >= 0]
    for lines in np.array_split(np.arange(len(rows.host)), min(count, len(rows.host))):
        place = np.s_[lines[0] : lines[-1] + 1, : (rows.host[lines] >= 0).sum(1).max()]
        own = rows.host[place][rows.host[place] >= 0]
        shares = {name: float(one[own].sum() / (one[turns].sum() or 1)) for name, one in weights.items()}
        part = BatchRows(rows.host[place], rows.device[place].contiguous())
        yield part, defaultdict(partial(float, len(own) / len(turns)), shares)
