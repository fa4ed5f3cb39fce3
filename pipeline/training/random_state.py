"""The random generators that a model may draw from: torch's, and for a plugin also Python's and NumPy's."""

import random
from typing import Any

import numpy as np
import torch


def seed_all(seed: int) -> None:
    torch.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed)


def random_state(device: torch.device) -> dict[str, Any]:
    name, words, *rest = np.random.get_state()
    return {
        "cpu_rng": torch.get_rng_state(),
        "cuda_rng": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        "python_rng": random.getstate(),
        "numpy_rng": [name, np.asarray(words).tolist(), *rest],
    }


def set_random_state(state: dict[str, Any], device: torch.device) -> None:
    """It may have been through JSON, and come from another device."""
    torch.set_rng_state(state["cpu_rng"])
    if device.type == "cuda" and state["cuda_rng"] is not None:
        torch.cuda.set_rng_state(state["cuda_rng"], device)
    if "python_rng" in state:
        version, words, gaussian = state["python_rng"]
        random.setstate((version, tuple(words), gaussian))
        np.random.set_state(tuple(state["numpy_rng"]))
