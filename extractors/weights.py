"""Reads a file of weights into a network, whole or not at all."""

import pickle
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from scmm.errors import ScmmError

_OLD_FORMAT = bytes.fromhex("80028a0a6cfc9c46f9206aa85019")  # PyTorch's magic number, before version 1.6
_PARTS_OF_WEIGHTS = {
    "collections.OrderedDict",
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_tensor",
    "torch._utils._rebuild_tensor_v2",
}


def load_weights(
    network: Any, file: Path, model: str, rename: Callable[[str], str] = str, within: str = "state_dict"
) -> None:
    """Spare weights, such as a classifier's, are ignored. A missing one is an error, or it would stay random."""
    from safetensors.torch import load_file

    try:
        state: Any = load_file(file) if file.suffix == ".safetensors" else _unpickled(file)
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


class _WeightsUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _PARTS_OF_WEIGHTS:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return super().find_class(module, name)


def _unpickled(file: Path) -> Any:
    """No code in it is run. From 2.16, `weights_only` refuses the old format, which many published files have."""
    import torch

    with file.open("rb") as opened:
        is_old = opened.read(len(_OLD_FORMAT)) == _OLD_FORMAT
        opened.seek(0)
        if not is_old:
            return torch.load(opened, map_location="cpu", weights_only=True)
        restricted = SimpleNamespace(
            __name__=__name__, Unpickler=_WeightsUnpickler, load=lambda file, **_: _WeightsUnpickler(file).load()
        )
        return torch.load(opened, map_location="cpu", pickle_module=restricted, weights_only=False)
