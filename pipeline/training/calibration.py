"""What is chosen on dev once the epoch is: each task's temperature, and its thresholds."""

from collections.abc import Sequence

import torch

from scmm.models.network import Network
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.inference import infer


def calibrate(network: Network, dataset: Dataset, select_by: str | Sequence[str]) -> None:
    inference = infer(network, dataset, "dev")
    for number, (name, logits) in enumerate(inference.logits.items()):
        task, labels = dataset.tasks[name], dataset.host_labels[name][inference.rows]
        logits, labels = logits[task.labelled(labels)], labels[task.labelled(labels)]
        network.temperatures[number] = task.temperature(logits, labels)
        outputs = task.outputs(logits / network.temperatures[number].item())
        thresholds = task.thresholds(outputs, labels, task.selection_measure(select_by))
        network.heads.of(name).thresholds.copy_(torch.from_numpy(thresholds))
