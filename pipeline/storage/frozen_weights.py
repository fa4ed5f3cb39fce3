"""The weights that trainings left unchanged, such as a frozen encoder's. The cache has each once, by its content."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.storage.tensors import save_tensors, tensor_digest


def keep_frozen(model: str, weights: Mapping[str, Tensor]) -> dict[str, str]:
    """By name, the digest that each is then found under. `model` is the name of their class."""
    digests = {name: tensor_digest(weight) for name, weight in weights.items()}
    with _entry(model, exclusive=True) as folder:
        for name, key in digests.items():
            if _read(folder, key) is None:
                save_tensors(folder / f"{key}.safetensors", {key: weights[name]}, {})
    return digests


def find_frozen(model: str, digests: Iterable[str]) -> dict[str, Tensor] | None:
    """By digest. None if any is missing or damaged."""
    found = {}
    with _entry(model, exclusive=False) as folder:
        for key in dict.fromkeys(digests):
            if (weight := _read(folder, key)) is None:
                return None
            found[key] = weight
    return found


def _entry(model: str, exclusive: bool) -> AbstractContextManager[Path]:
    return use_entry("frozen", digest(model), f"the frozen weights of {model}", exclusive=exclusive)


def _read(folder: Path, key: str) -> Tensor | None:
    with suppress(FileNotFoundError, SafetensorError, KeyError):
        if tensor_digest(weight := load_file(folder / f"{key}.safetensors")[key]) == key:
            return weight
    return None
