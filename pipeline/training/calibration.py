"""Temperature scaling on dev (Guo et al. 2017). It changes no prediction, only its probability."""

import numpy as np

from scmm.models.network import MAX_TEMPERATURE, Network
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.inference import infer

_TEMPERATURES = np.geomspace(1 / MAX_TEMPERATURE, MAX_TEMPERATURE, 241)


def calibrate(network: Network, dataset: Dataset) -> None:
    network.temperatures.fill_(1)
    inference = infer(network, dataset, "dev")
    for number, (task, probabilities) in enumerate(inference.probabilities.items()):
        labels = dataset.host_labels[task][inference.rows]
        network.temperatures[number] = best_temperature(probabilities[labels >= 0], labels[labels >= 0])


def best_temperature(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The lowest cross-entropy. Labels are smoothed as by Platt, or a dev split without errors would give certainty."""
    logits = np.log(probabilities.astype(np.float64).clip(1e-40))
    smoothing = 1 / (len(labels) + 2)
    expected = (1 - smoothing) * logits[np.arange(len(labels)), labels] + smoothing * logits.mean(1)
    losses = [(np.logaddexp.reduce(logits / one, axis=1) - expected / one).mean() for one in _TEMPERATURES]
    return float(_TEMPERATURES[np.argmin(losses)])
