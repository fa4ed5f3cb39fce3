"""Hidden states of Whisper's encoder (Radford et al. 2023)."""

import numpy as np

from scmm.extractors.batching import attention_bias, by_length, padded, unpadded
from scmm.extractors.hub import HubExtractor, HubOptions
from scmm.extractors.inference import Precision, inference
from scmm.extractors.pretrained import Layer, check_layer, load_pretrained, load_processor
from scmm.options import option


class WhisperOptions(HubOptions):
    model: str = option("openai/whisper-base", "any Whisper model")
    layer: Layer = option(-1, "0: the input to the first layer; -1: the last; all: a learned mix")
    precision: Precision = option("float32", "")


class Whisper(HubExtractor):
    """Runs on the clip as it is: the library's forward pass would pad a clip of 3 s to 30."""

    name = "whisper"
    summary = "Whisper's encoder"
    widths = "384 (tiny), 512 (base), 768 (small), 1024 (medium)"
    licence = "Apache-2.0 for the default; see each model's card"
    libraries = ("transformers",)
    owner = "openai"
    Options = WhisperOptions
    batch_size = 64
    window = 30

    def __init__(self, options: WhisperOptions, device: str) -> None:
        super().__init__(options, device)
        folder = self.locate(options)
        from torch import nn
        from transformers import WhisperFeatureExtractor, WhisperModel

        encoder = load_pretrained(WhisperModel, folder, options.model, unused=("decoder.",)).encoder
        check_layer(options.layer, len(encoder.layers), "audio.whisper")
        if options.layer == "all":
            self.layers_to_mix = len(encoder.layers) + 1
        elif (depth := options.layer % (len(encoder.layers) + 1)) < len(encoder.layers):
            encoder.layers, encoder.layer_norm = encoder.layers[:depth], nn.Identity()
        self.encoder = encoder.to(device)
        self.front_end = load_processor(WhisperFeatureExtractor, folder, options.model)
        self.width = encoder.config.d_model * self.layers_to_mix

    def preprocess(self, item: np.ndarray) -> np.ndarray:
        waveform = np.pad(item, (0, max(0, self.front_end.n_fft - len(item))))
        return self.front_end(waveform, sampling_rate=self.sample_rate, padding="longest")["input_features"][0]

    def extract(self, batch: list[np.ndarray]) -> list[np.ndarray]:
        return by_length(self._encode, batch, lambda spectrogram: spectrogram.shape[1] // 2, self.device)

    def _encode(self, spectrograms: list[np.ndarray]) -> list[np.ndarray]:
        from torch.nn.functional import gelu

        encoder, (bands, real) = self.encoder, padded([one.T for one in spectrograms], self.device)
        with inference(self.device, self.options.precision):
            # The second convolution must find zeros after a clip's end, and has a stride of 2.
            states, real = gelu(encoder.conv2(gelu(encoder.conv1(bands.mT)) * real[:, None])).mT, real[:, ::2]
            states = states + encoder.embed_positions.weight[: states.shape[1]]
            below, mask = [], attention_bias(real, states.dtype)
            for layer in encoder.layers:
                if self.options.layer == "all":
                    below.append(states)
                states = layer(states, mask)
            return unpadded([*below, encoder.layer_norm(states)], real)
