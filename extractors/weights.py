"""Reads a file of weights into a network, whole or not at all."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError


def load_weights(
    network: Any, file: Path, model: str, rename: Callable[[str], str] = str, within: str = "state_dict"
) -> None:
    """Spare weights, such as a classifier's, are ignored. A missing one is an error, or it would stay random."""
    import torch
    from safetensors.torch import load_file

    try:
        is_safetensors = file.suffix == ".safetensors"
        state: Any = load_file(file) if is_safetensors else torch.load(file, map_location="cpu", weights_only=True)
        state = state.get(within, state)  # as training scripts save it
        renamed = {rename(name.removeprefix("module.")): value for name, value in state.items()}
        missing = network.load_state_dict(renamed, strict=False).missing_keys
    except (MemoryError, PermissionError, FileNotFoundError):
        raise
    except Exception as error:  # torch, safetensors and pickle each have their own
        reason = " ".join(str(error).split())[:200]
        raise ScmmError(f"{file} does not hold the weights of {model}: {reason}") from error
    if missing:
        raise ScmmError(f"{file} does not hold the weights of {model}: it lacks {len(missing)}, such as {missing[0]}.")
