"""A training's state in the cache: safetensors under a checksum."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import xxhash
from safetensors import SafetensorError, safe_open
from torch import Tensor

from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.files import replacing


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    # Copied, since safetensors refuses views of one buffer, as cuDNN's recurrent weights are.
    own = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.torch.save(own, metadata))  # so that a full disk is an OSError


def save_checkpoint(path: Path, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
    tensors = {name: tensor.cpu() for name, tensor in tensors.items()}
    text = json.dumps(state)
    save_tensors(path, tensors, {"state": text, "checksum": _checksum(tensors, text)})


def load_checkpoint(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
    """None if there is none, or if it is damaged."""
    if not path.exists():
        return None
    try:
        with safe_open(path, "pt") as file:
            about, tensors = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if about.get("checksum") == _checksum(tensors, about.get("state", "")):
            return tensors, json.loads(about["state"])
    except SafetensorError:
        pass
    say(f"{path} is damaged, so this training starts again.")
    return None


def _checksum(tensors: dict[str, Tensor], state: str) -> str:
    hasher = xxhash.xxh3_64(state.encode())
    for name in sorted(tensors):
        hasher.update(name.encode())
        hasher.update(tensors[name].detach().reshape(-1).view(torch.uint8).numpy().data)
    return hasher.hexdigest()
