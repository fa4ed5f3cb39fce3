"""Temperature scaling on dev (Guo et al. 2017). It changes no prediction, only its probability."""

from collections.abc import Callable

import numpy as np

MAX_TEMPERATURE = 8
_TEMPERATURES = np.geomspace(1 / MAX_TEMPERATURE, MAX_TEMPERATURE, 241)


def best_temperature(rows: int, cross_entropy: Callable[[float, float], float]) -> float:
    """`cross_entropy` takes a temperature, and how far to smooth the labels.

    They are smoothed as by Platt, or a dev split without errors would give certainty.
    """
    return float(min(_TEMPERATURES, key=lambda temperature: cross_entropy(temperature, 1 / (rows + 2))))
