"""The layers of a sound encoder that lie above its frozen ones."""

import warnings
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from transformers import AutoConfig, AutoModel

from scmm.errors import ScmmError
from scmm.extractors.batching import attention_bias
from scmm.extractors.pretrained import check_layer, load_pretrained, load_processor


class TopLayers(nn.Module):
    """From the frozen layers' states, B × steps × width, to the last."""

    def __init__(self, folder: Path, options: Any) -> None:
        super().__init__()
        config = load_processor(AutoConfig, folder, options.model)
        self.family, self.width, frozen = config.model_type, config.hidden_size, options.frozen_layers
        if self.family not in ("whisper", "wav2vec2", "hubert", "wavlm"):
            raise ScmmError(
                f"audio.finetuned.model is {options.model}, a {self.family} model. "
                "Choose Whisper, wav2vec 2.0, HuBERT or WavLM."
            )
        count = config.encoder_layers if self.family == "whisper" else config.num_hidden_layers
        check_layer(options.layer, count, "audio.finetuned")
        if frozen >= (depth := options.layer % (count + 1)):
            raise ScmmError(
                f"audio.finetuned.frozen_layers is {frozen}, which leaves none of the {depth} to learn. "
                "Lower it, or raise audio.finetuned.layer."
            )
        encoder = load_pretrained(AutoModel, folder, options.model, unused=("decoder.", "masked_spec_embed")).encoder
        self.layers = nn.ModuleList(encoder.layers[frozen:depth])
        ends_in_a_norm = self.family == "whisper" or config.do_stable_layer_norm
        self.norm = encoder.layer_norm if ends_in_a_norm else nn.Identity()
        # WavLM's first layer has the position biases of all.
        has_biases = self.family == "wavlm" and frozen
        self.first_attention = encoder.layers[0].attention.requires_grad_(False) if has_biases else None
        self.eval()

    def forward(self, states: Tensor, real: Tensor | None = None) -> Tensor:
        """`real`, B × steps, is False for padding."""
        (count, steps, _), first = states.shape, self.first_attention
        biases = first.compute_bias(steps, steps).repeat(count, 1, 1) if first else None
        mask = None if real is None else attention_bias(real, states.dtype)
        for layer in self.layers:
            if self.family == "wavlm":
                with warnings.catch_warnings(action="ignore"):  # of the two kinds of mask that it mixes
                    states, biases = layer(states, attention_mask=real, position_bias=biases)
            else:
                states = layer(states, mask)
        return self.norm(states)
