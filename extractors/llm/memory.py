"""The memory that a language model will need, worked out from its configuration before any weight is read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from scmm.errors import ScmmError
from scmm.extractors.finetuning.frozen import LayerCut
from scmm.extractors.llm.options import LlmOptions
from scmm.extractors.pretrained import LOCAL_ONLY, loading
from scmm.extractors.text.encoders import trying

_MARGIN = 1.1  # for what an allocator wastes
_BYTES_AN_ADAPTER_WEIGHT = 16  # in float32: itself, its gradient, and AdamW's two moments
_TOKENS_A_LOGIT = 4  # only a question's last token and those of the names get logits
_FLOAT32_STATES_A_LAYER = 6  # the norms work in float32 at any precision


@dataclass(frozen=True)
class Footprint:
    """In bytes, on the device."""

    options: LlmOptions
    weights: int
    converted: int  # on the host, while a file in another precision loads; one in the same is only mapped
    adapters: int
    tuned_layers: int
    state: int  # of one token
    layer_work: int  # for one token, all that a layer computes
    logits: int  # for one token, on average; 0 unless it is zero-shot

    @classmethod
    def of(cls, config: Any, options: LlmOptions) -> "Footprint":
        if getattr(config, "quantization_config", None):
            raise ScmmError(f"{options.source} is quantised, which text.llm does not support. Choose its original.")
        stored = config.dtype
        with trying(options.source), torch.device("meta"):
            model = AutoModelForCausalLM.from_config(config, trust_remote_code=False)
            layers, text = LayerCut(model.get_decoder(), 0).layers, config.get_text_config()
        depth, size = options.depth(len(layers)), getattr(torch, options.precision).itemsize
        _check_depth(options, depth, len(layers))
        kept = model if options.is_zero_shot else model.get_decoder()
        weights = sum(one.numel() for one in kept.parameters()) - sum(
            one.numel() for one in layers[depth + 1 :].parameters()
        )
        sides = max(sum(sum(one.shape) for one in layer.parameters() if one.ndim == 2) for layer in layers)
        tuned = (depth - options.frozen_layers) * options.learns
        return cls(
            options,
            weights=size * weights,
            converted=size * model.num_parameters() * (stored != getattr(torch, options.precision)),
            adapters=_BYTES_AN_ADAPTER_WEIGHT * options.lora_rank * sides * tuned,
            tuned_layers=tuned,
            state=size * text.hidden_size,
            layer_work=size * sides + 4 * _FLOAT32_STATES_A_LAYER * text.hidden_size,
            logits=(size + 4) * text.vocab_size * options.is_zero_shot // _TOKENS_A_LOGIT,
        )

    def reading(self, tokens: int) -> float:
        """For a pass of so many tokens. Its mask has a number and a flag for each pair."""
        return _MARGIN * (self.weights + tokens * (self.layer_work + self.logits + 5 * tokens))

    def training(self, tokens: int, checkpoints: bool) -> float:
        kept = self.tuned_layers * (self.state if checkpoints else self.layer_work) + self.layer_work * checkpoints
        return self.reading(tokens) + _MARGIN * (self.adapters + tokens * kept)

    def check(self, needed: float, free: int, device: str) -> None:
        if needed <= free:
            return
        options = self.options
        remedies = [
            *["set text.llm.precision to bfloat16"] * (options.precision == "float32"),
            "lower text.llm.window" + " and text.llm.batch_size" * options.learns,
        ]
        raise ScmmError(
            f"{options.source} needs about {needed / 1e9:.1f} GB on {device}, "
            f"and {free / 1e9:.1f} GB are free. Free some, {', '.join(remedies)}, or choose a smaller model."
        )


def check_fits(folder: Path, options: LlmOptions, device: str) -> Footprint:
    """That the model can be loaded, and can read a full window with its branches. `folder` needs no weights."""
    with loading(folder, options.source):
        config = AutoConfig.from_pretrained(folder, **LOCAL_ONLY)
    footprint = Footprint.of(config, options)
    footprint.check(footprint.converted, free_memory("cpu"), "cpu")
    footprint.check(footprint.reading(2 * options.window), free_memory(device), device)
    return footprint


def free_memory(device: str) -> int:
    if torch.device(device).type != "cuda":
        return psutil.virtual_memory().available
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def _check_depth(options: LlmOptions, depth: int, layers: int) -> None:
    if depth > layers:
        raise ScmmError(f"text.llm.layer is {depth}, and {options.source} has {layers} layers. Lower it.")
    if options.learns and options.frozen_layers >= depth:
        raise ScmmError(
            f"text.llm.frozen_layers is {options.frozen_layers}, which leaves none of the {depth} layers that are read "
            "to learn. Lower it."
        )
