"""Loads a model with the transformers library, refusing to leave any of it random."""

from pathlib import Path
from typing import Any

from scmm.errors import ScmmError


def load_pretrained(kind: Any, folder: Path, model: str, unused: tuple[str, ...] = ()) -> Any:
    """In float32 and evaluation mode. Weights whose names contain one of `unused` may be absent."""
    import torch
    from safetensors import SafetensorError
    from transformers.utils import logging

    logging.set_verbosity_error()  # its report of spare weights looks like a failure
    logging.disable_progress_bar()
    try:
        loaded, report = kind.from_pretrained(
            folder, dtype=torch.float32, local_files_only=True, output_loading_info=True
        )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        reason = " ".join(str(error).split())[:300]
        raise ScmmError(f"{model} cannot be loaded from {folder}: {reason}") from error
    missing = sorted(name for name in report["missing_keys"] if not any(part in name for part in unused))
    if missing:
        raise ScmmError(f"{model} is not the kind of model that this extractor reads: it lacks {missing[0]}.")
    return loaded.eval()


def check_layer(layer: int, layers: int, key: str) -> None:
    if not -layers - 1 <= layer <= layers:
        raise ScmmError(f"params.yaml, {key}.layer: this is {layer}, and the model has the layers 0 to {layers}.")
