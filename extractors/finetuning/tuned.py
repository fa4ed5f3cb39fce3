"""What the fine-tuned extractors of text and of sound have in common."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import field_validator
from safetensors import SafetensorError
from safetensors.numpy import load_file

from scmm.errors import ScmmError
from scmm.extractors.fitted import FittedExtractor, FittedOptions
from scmm.extractors.hub import HubExtractor, HubOptions
from scmm.extractors.inference import Precision
from scmm.options import option, recorded

HEADS_FILE = "heads.safetensors"


class TunedOptions(FittedOptions, HubOptions):
    epochs: int = option(5, "the best on dev is kept", ge=1)
    select_by: Literal["weighted_f1", "macro_f1", "accuracy"] = option("weighted_f1", "")
    batch_size: int = option(4, "windows", ge=1)
    learning_rate: float = option(4e-5, "at its peak, after a tenth of the steps", gt=0)
    layer_decay: float = option(1.0, "each layer learns this much slower than the one above", gt=0, le=1)
    frozen_layers: int = option(0, "the lowest so many stay as they are, which saves time", ge=0)
    lora_rank: int = option(0, "the other layers learn through LoRA adapters of this rank; 0: in full", ge=0, le=1024)
    class_weighting: float = option(0, "weigh a class by frequency^-this", ge=0, le=2)
    inner_folds: int = option(
        0, "give logits, for train rows from encoders that never saw them; 0: states", ge=0, le=20
    )
    precision: Precision = option("float32", "in training; bfloat16 is faster where the hardware has it")
    answers: bool = recorded(False, "give each task's logits in place of states, for model.name: passthrough")

    @field_validator("inner_folds")
    @classmethod
    def _leaves_rows_to_learn_from(cls, given: int) -> int:
        if given == 1:
            raise ValueError("one fold leaves nothing to learn from. Write 2 or more, or 0 for none.")
        return given

    @property
    def gives_logits(self) -> bool:
        return bool(self.inner_folds or self.answers)

    @property
    def cached_layers(self) -> int | None:
        """The depth of the states that are computed once and cached, or None if none are."""
        return self.frozen_layers


class TunedExtractor(FittedExtractor, HubExtractor):
    """Its options are TunedOptions."""

    heads: dict[str, np.ndarray] | None = None

    def set_output(self, folder: Path | None, state_width: int) -> None:
        """With inner folds it gives logits: unlike states, they mean the same whichever fold's encoder gave them."""
        self.width = state_width
        if folder and self.options.gives_logits:
            try:
                self.heads = load_file(folder / HEADS_FILE)
            except (OSError, SafetensorError) as error:
                raise ScmmError(f"{folder / HEADS_FILE} cannot be read ({error}). Copy it again.") from error
            self.width = len(self.heads["bias"])

    def output(self, states: Any) -> np.ndarray:
        """From a tensor whose last axis is the encoder's width."""
        found = states.float().cpu().numpy()
        return found @ self.heads["weight"] + self.heads["bias"] if self.heads else found
