"""Hidden states of wav2vec 2.0 (Baevski et al. 2020), and of HuBERT and WavLM, which share its layout."""

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.hub import HubExtractor, HubOptions
from scmm.extractors.inference import Precision, inference
from scmm.extractors.pretrained import Layer, check_layer, load_pretrained, load_processor
from scmm.options import option

_MIN_SAMPLES = 400  # what the convolutions need for one step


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
    batch_size = 1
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
        self.front_end = load_processor(Wav2Vec2FeatureExtractor, folder, options.model)
        self.sample_rate, self.width = self.front_end.sampling_rate, config.hidden_size * self.layers_to_mix

    def preprocess(self, item: np.ndarray) -> np.ndarray:
        waveform = np.pad(item, (0, max(0, _MIN_SAMPLES - len(item))))
        return self.front_end(waveform, sampling_rate=self.sample_rate)["input_values"][0]

    def extract(self, batch: list[np.ndarray]) -> list[np.ndarray]:
        # One at a time: group norm spans the clip, so padding would change every step.
        return [self._encode(waveform) for waveform in batch]

    def _encode(self, waveform: np.ndarray) -> np.ndarray:
        import torch

        is_mixed = self.options.layer == "all"
        with inference(self.device, self.options.precision):
            output = self.model(torch.from_numpy(waveform)[None].to(self.device), output_hidden_states=is_mixed)
            below = output.hidden_states[:-1] if is_mixed else ()
            return torch.hstack([states[0].float() for states in (*below, output.last_hidden_state)]).cpu().numpy()
