"""`train.speaker_bias`: what a train speaker's own labels add to the logits, in the loss alone.

The network then gains nothing from knowing who speaks, and has to learn what tells one speaker's utterances apart.
"""

import numpy as np
import torch
from torch import Tensor

from scmm.errors import ScmmError
from scmm.extractors.trainable import label_tensor
from scmm.models.task_heads import TaskHead
from scmm.pipeline.training.dataset import Dataset


def speaker_biases(dataset: Dataset, task: str, head: TaskHead) -> Tensor:
    """Rows × outputs. Zeros outside train's labelled rows, and for rows without a speaker."""
    rows, labels = dataset.rows("train"), dataset.host_labels[task]
    rows = rows[dataset.tasks[task].labelled(labels[rows])]
    names, groups = np.unique(dataset.speaker_names[rows], return_inverse=True)
    if not any(names):
        raise ScmmError(f"train.speaker_bias needs speakers, and no train row with a label for {task} has one.")
    biases = torch.zeros(len(labels), head.out_features)
    biases[rows] = head.group_biases(label_tensor(labels[rows]), torch.from_numpy(groups))[groups]
    biases[dataset.speaker_names == ""] = 0
    return biases
