"""Runs a network over a split."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch

from scmm.models.network import Network
from scmm.pipeline.targets.task import Task
from scmm.pipeline.training.dataset import Dataset

_BATCH_SIZE = 32  # dialogues


@dataclass(frozen=True)
class Inference:
    """Each array has an entry for each of `rows`."""

    rows: np.ndarray  # of the manifest, ascending
    logits: dict[str, np.ndarray]  # by task
    vectors: np.ndarray
    path_weights: dict[str, np.ndarray]


@torch.no_grad()
def infer(network: Network, dataset: Dataset, split: str) -> Inference:
    """In float32 on every device, so that a saved model gives the same scores anywhere."""
    network.eval()
    rows, vectors = [], []
    logits, weights = defaultdict(list), defaultdict(list)
    with (
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
        torch.autocast(torch.device(dataset.device).type, enabled=False),
    ):
        for where in dataset.batches(dataset.dialogues[split], network.batch_size or _BATCH_SIZE):
            batch, _, relevance = dataset.gather(where)
            output, encoding, _ = network(batch, relevance)
            rows.append(where.host.ravel())
            vectors.append(encoding.vectors)
            for task, some in output.logits.items():
                logits[task].append(some)
            for name, detail in encoding.details.items():
                if name.startswith("weight."):
                    weights[name.removeprefix("weight.")].append(detail)
    flat = np.concatenate(rows)
    order = np.argsort(flat)[(flat < 0).sum() :]

    def gathered(parts: list[torch.Tensor]) -> np.ndarray:
        return torch.cat([part.flatten(0, 1) for part in parts]).cpu().numpy()[order]

    return Inference(
        flat[order],
        {task: gathered(parts) for task, parts in logits.items()},
        gathered(vectors),
        {name: gathered(parts) for name, parts in weights.items()},
    )


def dev_logits(network: Network, dataset: Dataset) -> list[tuple[Task, np.ndarray, np.ndarray]]:
    """Each task, with its logits and its labels."""
    inference = infer(network, dataset, "dev")
    return [
        (dataset.tasks[task], logits, dataset.host_labels[task][inference.rows])
        for task, logits in inference.logits.items()
    ]
