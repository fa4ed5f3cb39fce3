"""Checks what a plugin's `forward` returns, since a mistake there would only fail later, far from its cause."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from scmm.errors import ScmmError
from scmm.models.contract import Encoding


def checked_output(model: Any, arguments: tuple[Any, ...], encoding: Any) -> Any:
    """A forward hook. The vectors come back in float32, which the heads have and a pretrained encoder may not."""
    if len(arguments) != 1:  # a call of the model's own
        return encoding
    method = f"{type(model).__name__}.forward"
    if not (isinstance(encoding, Encoding) and isinstance(vectors := encoding.vectors, Tensor)):
        raise ScmmError(f"{method} must return scmm.Encoding(vectors), with the vectors in one tensor.")
    if vectors.shape != (expected := (*arguments[0].valid.shape, model.width)):
        raise ScmmError(
            f"{method} gave vectors of the shape {tuple(vectors.shape)}. "
            f"They must be dialogues × turns × self.width, which is {expected} for this batch."
        )
    for name, detail in encoding.details.items():
        if name.startswith("weight.") and not (isinstance(detail, Tensor) and detail.shape[:2] == expected[:2]):
            raise ScmmError(
                f'{method} gave the detail "{name}". The report draws those named weight.*, so make it a tensor of '
                "dialogues × turns, or give it another name."
            )
    return replace(encoding, vectors=vectors.float())
