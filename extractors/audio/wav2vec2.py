"""Hidden states of wav2vec 2.0 (Baevski et al. 2020), and of HuBERT and WavLM, which share its layout."""

import warnings
from contextlib import ExitStack
from typing import Any

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.batching import by_length, padded, unpadded
from scmm.extractors.hub import HubExtractor, HubOptions
from scmm.extractors.inference import Precision, inference
from scmm.extractors.pretrained import Layer, check_layer, load_pretrained, load_processor
from scmm.options import option

_MIN_SAMPLES = 400  # what the convolutions need for one step
_SAMPLES_A_STEP = 320


class Wav2Vec2Options(HubOptions):
    model: str = option("facebook/wav2vec2-base-960h", "any wav2vec 2.0, HuBERT or WavLM model")
    layer: Layer = option(-1, "0: the input to the first layer; -1: the last; all: a learned mix")
    precision: Precision = option("float32", "")


class Wav2Vec2(HubExtractor):
    name = "wav2vec2"
    summary = "wav2vec 2.0, HuBERT and WavLM"
    widths = "768 (base), 1024 (large)"
    licence = "Apache-2.0 for the default; see each model's card"
    libraries = ("transformers",)
    owner = "facebook"
    Options = Wav2Vec2Options
    batch_size = 64
    window = 20

    def __init__(self, options: Wav2Vec2Options, device: str) -> None:
        super().__init__(options, device)
        folder = self.locate(options)
        from torch import nn
        from transformers import AutoModel, Wav2Vec2FeatureExtractor

        model = load_pretrained(AutoModel, folder, options.model, unused=("masked_spec_embed",))
        config, layers = model.config, model.config.num_hidden_layers
        if config.model_type not in ("wav2vec2", "hubert", "wavlm"):
            raise ScmmError(f"{options.model} is a {config.model_type} model, not wav2vec 2.0, HuBERT or WavLM.")
        check_layer(options.layer, layers, "audio.wav2vec2")
        depth = layers if options.layer == "all" else options.layer % (layers + 1)
        self.layers_to_mix = layers + 1 if options.layer == "all" else 1
        model.encoder.layers, model.adapter = model.encoder.layers[:depth], None
        if depth < layers and config.do_stable_layer_norm:  # there, this norm follows the last layer
            model.encoder.layer_norm = nn.Identity()
        self.model = model.to(device)
        if getattr(config, "conv_pos_batch_norm", False):  # it would turn the padding's zeros into values
            self.batch_size = 1
        self.front_end = load_processor(Wav2Vec2FeatureExtractor, folder, options.model)
        self.sample_rate, self.width = self.front_end.sampling_rate, config.hidden_size * self.layers_to_mix

    def preprocess(self, item: np.ndarray) -> np.ndarray:
        waveform = np.pad(item, (0, max(0, _MIN_SAMPLES - len(item))))
        return self.front_end(waveform, sampling_rate=self.sample_rate)["input_values"][0]

    def extract(self, batch: list[np.ndarray]) -> list[np.ndarray]:
        if self.batch_size == 1:
            return [self._encode([waveform])[0] for waveform in batch]
        return by_length(self._encode, batch, lambda waveform: len(waveform) // _SAMPLES_A_STEP, self.device)

    def _encode(self, waveforms: list[np.ndarray]) -> list[np.ndarray]:
        import torch

        model, below = self.model, list[Any]()
        with inference(self.device, self.options.precision), ExitStack() as stack:
            # The convolutions take one clip at a time: their group norm spans it, so padding would change every step.
            alone = (model.feature_extractor(torch.from_numpy(one)[None].to(self.device)) for one in waveforms)
            features, real = padded([one[0].T for one in alone], self.device)
            projected = model.feature_projection(features)
            for layer in model.encoder.layers if self.options.layer == "all" else ():
                stack.enter_context(layer.register_forward_pre_hook(lambda _, given: below.append(given[0])))
            stack.enter_context(warnings.catch_warnings(action="ignore"))  # of the two kinds of mask that WavLM mixes
            output = model.encoder(projected[0] if isinstance(projected, tuple) else projected, attention_mask=real)
            return unpadded([*below, output.last_hidden_state], real)
