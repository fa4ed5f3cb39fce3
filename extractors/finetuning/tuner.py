"""The fine-tuning of a pretrained encoder of any modality: in full, in its top layers, or through LoRA."""

import json
import re
from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import save
from torch import Tensor, nn

from scmm.dropout import Dropout
from scmm.errors import ScmmError
from scmm.extractors.finetuning.tuned import HEADS_FILE
from scmm.extractors.fitted import Examples
from scmm.extractors.trainable import EncoderTraining, LoopSettings

_HEAD_LEARNING_RATE = 1e-3


def speed_up_dropout(encoder: nn.Module, device: str) -> None:
    """On a CPU alone. There attention gets none, since it rules out the fused kernel and doubles a step's time."""
    for module in list(encoder.modules()) if device == "cpu" else ():
        if isinstance(dropout := getattr(module, "dropout", None), nn.Dropout):
            module.dropout = Dropout(0 if type(module).__name__.endswith("Attention") else dropout.p)


def layer_of(weight_name: str) -> int:
    """From 0, and -1 for the embeddings."""
    return int(match[1]) if (match := re.search(r"(?:layers?|\bh)\.(\d+)\.", weight_name)) else -1


def with_adapters(encoder: Any, rank: int, maps: list[str]) -> Any:
    """Adds LoRA to the linear maps of these names, in place. The adapters are always in float32."""
    from peft import LoraConfig, get_peft_model

    is_transposed = not isinstance(encoder.get_submodule(maps[0]), nn.Linear)  # GPT-2's
    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=maps, fan_in_fan_out=is_transposed)
    return get_peft_model(encoder, config)


class FineTuning(EncoderTraining):
    head_dropout = 0.1

    def __init__(self, section: str, options: Any) -> None:
        self.options = options
        self.adapted: Any = None
        self.settings = LoopSettings(
            section=section,
            epochs=options.epochs,
            select_by=options.select_by,
            schedule="linear",
            clip_norm=1.0,
            mixed_precision=options.precision == "bfloat16",
        )
        torch.manual_seed(options.seed)

    def add_adapters(self, encoder: Any, is_adapted: Callable[[str], bool]) -> None:
        """With `lora_rank`, to the linear maps of these names. All else in the encoder is then frozen."""
        if not (rank := self.options.lora_rank):
            return
        maps = [name for name, module in encoder.named_modules() if isinstance(module, nn.Linear) and is_adapted(name)]
        if not maps:
            raise ScmmError(f"{self.options.model} has no layer to adapt. Set {self.settings.section}.lora_rank to 0.")
        self.adapted = with_adapters(encoder, rank, maps)

    def add_heads_and_optimizer(self, encoder: Any, depth: int, train: Examples, device: str) -> None:
        """`depth` is the number of layers that the names of its weights count."""
        self.add_heads(encoder, encoder.width, train, device, self.options.class_weighting)
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, weight in self.module.named_parameters():
            rate = self.options.learning_rate * self.options.layer_decay ** (depth - 1 - layer_of(name))
            if weight.requires_grad:
                key = _HEAD_LEARNING_RATE if name.startswith("heads.") else rate, 0.01 * (weight.ndim > 1)
                groups.setdefault(key, []).append(weight)
        self.optimizer = torch.optim.AdamW(
            [{"params": some, "lr": rate, "weight_decay": decay} for (rate, decay), some in groups.items()], fused=True
        )

    def save(self, folder: Path, dev_scores: list[float]) -> None:
        if self.adapted:
            self.adapted.merge_and_unload()  # in place, so that the saved encoder is a plain one
        try:
            self.save_encoder(folder)
        except SafetensorError as error:
            raise OSError(f"Cannot write to {folder} ({error}). Free some space and run again.") from error
        (folder / HEADS_FILE).write_bytes(save(self._joined_heads()))
        measure = "/".join(dict.fromkeys(task.selection_measure(self.options.select_by) for task in self.tasks))
        (folder / "epochs.json").write_text(json.dumps({f"dev_{measure}": dev_scores}))

    @abstractmethod
    def save_encoder(self, folder: Path) -> None: ...

    @torch.no_grad()
    def _joined_heads(self) -> dict[str, np.ndarray]:
        """All heads as one affine map, which is read off their logits at the origin and at the unit vectors."""
        width, maps = self.module.encoder.width, []
        points = torch.cat([torch.zeros(1, width), torch.eye(width)]).to(self.device)
        for task, head in zip(self.tasks, self.module.heads, strict=True):
            logits = head(points).cpu().numpy()
            # A softmax ignores the mean of its logits, which is then noise that differs between encoders.
            ignores_mean = np.array_equal(*(task.outputs(np.full_like(logits[:1], level)) for level in (0, 1)))
            maps.append(logits - logits.mean(1, keepdims=True) if ignores_mean else logits)
        joined = np.hstack(maps)
        return {"weight": joined[1:] - joined[0], "bias": joined[0]}
