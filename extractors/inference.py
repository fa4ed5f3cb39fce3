"""The arithmetic that networks run in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from scmm.errors import ScmmError

Precision = Literal["float32", "bfloat16"]
PrecisionOrInt8 = Literal["float32", "bfloat16", "int8"]
INT8_VERSION = 1  # in the key of such vectors and exports: raise it when a network is rounded otherwise
_LEAST_COSINE = 0.985  # on made-up input, which leaves a margin for 0.98 on real input


@contextmanager
def inference(device: str, precision: PrecisionOrInt8 = "float32") -> Iterator[None]:
    """No gradients, and the same arithmetic on every device, since the device is not in a vector's key."""
    import torch

    with (
        torch.inference_mode(),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
        torch.autocast(torch.device(device).type, torch.bfloat16, enabled=precision == "bfloat16"),
    ):
        yield


@contextmanager
def denormals_as_zero() -> Iterator[None]:
    """In this thread. Weight decay leaves some networks with such tiny values, which slow an Intel CPU tenfold."""
    import torch

    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def int8_refusal(options: Any, reason: str) -> ScmmError:
    return ScmmError(f"{options.model} cannot run in int8, since {reason}. Set its precision to float32.")


def check_int8_device(options: Any, device: str) -> None:
    if options.precision == "int8" and device != "cpu":
        raise ScmmError(
            f"{options.model} has the precision int8, which runs only on a CPU. "
            "Set SCMM_DEVICE=cpu, or choose float32 or bfloat16 for the GPU."
        )


def check_int8_fidelity(options: Any, found: np.ndarray, in_float32: np.ndarray) -> None:
    """Some networks do not survive the rounding, and only a trial tells which."""
    lengths = np.linalg.norm(found, axis=1) * np.linalg.norm(in_float32, axis=1)
    if not (cosine := np.mean((found * in_float32).sum(1) / lengths)) >= _LEAST_COSINE:
        raise int8_refusal(options, f"its vectors would have a cosine of only {cosine:.3f} to the true ones")
