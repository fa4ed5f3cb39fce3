"""The arithmetic that networks run in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

Precision = Literal["float32", "bfloat16"]


@contextmanager
def inference(device: str, precision: Precision = "float32") -> Iterator[None]:
    """No gradients, and the same arithmetic on every device, since the device is not in a vector's key."""
    import torch

    with (
        torch.inference_mode(),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
        torch.autocast(torch.device(device).type, torch.bfloat16, enabled=precision == "bfloat16"),
    ):
        yield
