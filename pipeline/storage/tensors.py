"""Weights and checkpoints, as safetensors."""

import json
from collections import Counter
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
    # safetensors refuses views of one buffer, as tied weights are, so those are copied.
    views = Counter(tensor.untyped_storage().data_ptr() for tensor in tensors.values())
    own = {
        name: tensor.detach().to("cpu", copy=views[tensor.untyped_storage().data_ptr()] > 1).contiguous()
        for name, tensor in tensors.items()
    }
    with replacing(path) as draft:
        draft.touch()
        mode = draft.stat().st_mode
        try:
            safetensors.torch.save_file(own, draft, metadata)
        except SafetensorError as error:
            raise OSError(f"Cannot write {path} ({error}). Free some space and run again.") from error
        draft.chmod(mode)  # safetensors ignores the umask


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """`state` is JSON, with tensors anywhere in it. A checksum covers it all."""
    tensors: dict[str, Tensor] = {}

    def set_aside(tensor: Tensor) -> dict[str, str]:
        tensors[name := str(len(tensors))] = tensor.cpu()
        return {"$tensor": name}

    text = json.dumps(state, default=set_aside)
    save_tensors(path, tensors, {"state": text, "checksum": _checksum(tensors, text)})


def load_checkpoint(path: Path) -> dict[str, Any] | None:
    """None if there is none, or if it is damaged."""
    if not path.exists():
        return None
    try:
        with safe_open(path, "pt") as file:
            about, tensors = file.metadata() or {}, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if about.get("checksum") == _checksum(tensors, about.get("state", "")):
            return json.loads(about["state"], object_hook=lambda one: tensors.get(one.get("$tensor", ""), one))
    except SafetensorError:
        pass
    say(f"{path} is damaged, so this training starts again.")
    return None


def tensor_digest(tensor: Tensor) -> str:
    hasher = xxhash.xxh3_128(f"{tensor.dtype}{list(tensor.shape)}".encode())
    hasher.update(_content(tensor))
    return hasher.hexdigest()


def _content(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data


def _checksum(tensors: dict[str, Tensor], state: str) -> str:
    hasher = xxhash.xxh3_64(state.encode())
    for name in sorted(tensors):
        hasher.update(name.encode())
        hasher.update(_content(tensors[name]))
    return hasher.hexdigest()
