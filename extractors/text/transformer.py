"""Hidden states of any Hugging Face encoder or causal model: BERT, RoBERTa, GPT-2."""

from typing import Any, Literal

import numpy as np
from pydantic import field_validator

from scmm.errors import ScmmError
from scmm.extractors.batching import unpadded
from scmm.extractors.contract import TokenCount
from scmm.extractors.hub import HubOptions
from scmm.extractors.inference import PrecisionOrInt8, inference
from scmm.extractors.pretrained import Layer, check_layer
from scmm.extractors.text.encoders import empty_encoder, load_encoder, load_tokenizer, position_count, trying
from scmm.extractors.text.parts import PartsExtractor, Reading, TextLimit
from scmm.extractors.text.tokens import TokenCounter, Vocabulary
from scmm.options import option, recorded

_USUAL_LENGTH = 512  # tokens, for a model that states no limit


class TransformerOptions(HubOptions):
    model: str = option("FacebookAI/roberta-base", "any Hugging Face encoder or causal model")
    layer: Layer = option(-1, "0: the embeddings; -1: the last; all: a learned mix")
    pooling: Literal["mean", "max", "first", "last"] = option("mean", "over tokens; first is BERT's [CLS]")
    precision: PrecisionOrInt8 = option("float32", "")
    truncate: bool = recorded(False, "cut a text at the model's limit")
    always_pad: bool = recorded(False, "pad a batch even if the model mixes padding into its texts")

    @field_validator("pooling", mode="before")
    @classmethod
    def _attention_is_the_sections(cls, given: Any) -> Any:
        if given == "attention":
            raise ValueError("attention is learned in training. Set text.pooling to attention, with text.steps.")
        return given


class Transformer(PartsExtractor):
    name = "transformer"
    summary = "BERT, RoBERTa, GPT-2 and their kin"
    widths = "768 (base models)"
    licence = "MIT for the default; see each model's card"
    libraries = ("transformers", "tokenizers")
    Options = TransformerOptions
    batch_size = 48

    def __init__(self, options: TransformerOptions, device: str) -> None:
        super().__init__(options, device)
        folder = self.locate(options)
        self.model = load_encoder(folder, options.source).to(device)
        self.tokenizer = load_tokenizer(folder, options.source)
        self.limit = _limit(self.model, self.tokenizer)
        with trying(options.source):
            check_layer(options.layer, self.model.config.num_hidden_layers, "text.transformer")
            self.layers_to_mix = len(self._states(["a"], "float32")[0])
        self.get_ready()

    @classmethod
    def token_counter(cls, options: TransformerOptions) -> TokenCounter:
        folder = cls.locate(options, with_weights=False)
        limit = _limit(empty_encoder(folder, options.source), load_tokenizer(folder, options.source))
        vocabulary = Vocabulary(limit.tokenizer)
        return lambda text, _: TokenCount(*vocabulary.count(text), limit.fits(text))

    def read(self, texts: list[str], precision: PrecisionOrInt8, with_tokens: bool) -> list[Reading]:
        import torch

        layers, mask = self._states(texts, precision)
        lengths = mask.sum(1)

        def pooled(states: torch.Tensor) -> torch.Tensor:
            if self.options.pooling == "mean":
                return (states * mask[..., None]).sum(1) / lengths[:, None]
            if self.options.pooling == "max":
                return states.masked_fill(~mask[..., None], -torch.inf).amax(1)
            return states[torch.arange(len(texts)), 0 if self.options.pooling == "first" else lengths - 1]

        vectors = torch.hstack(list(map(pooled, layers))).cpu().numpy()
        return list(zip(vectors, unpadded(layers, mask) if with_tokens else [None] * len(texts), strict=True))

    def join(self, vectors: np.ndarray, lengths: list[int]) -> np.ndarray:
        return vectors.max(0) if self.options.pooling == "max" else super().join(vectors, lengths)

    def _states(self, texts: list[str], precision: PrecisionOrInt8) -> tuple[list[Any], Any]:
        """Each wanted layer's padded states on the device, and which of them are real."""
        import torch

        tokens = self.tokenizer(texts, truncation=True, max_length=self.limit.longest)["input_ids"]
        lengths = torch.tensor([len(one) for one in tokens], device=self.device)
        # Padded here, on the right, since GPT-2's tokenizer has no padding token.
        ids = torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(one) for one in tokens], batch_first=True, padding_value=self.tokenizer.pad_token_id or 0
        ).to(self.device)
        mask = torch.arange(ids.shape[1], device=self.device) < lengths[:, None]
        with inference(self.device, precision):
            output = self.model(input_ids=ids, attention_mask=mask.long(), output_hidden_states=True)
        wanted = output.hidden_states if self.options.layer == "all" else [output.hidden_states[self.options.layer]]
        if {states.shape for states in wanted} != {(*ids.shape, wanted[0].shape[-1])}:
            raise ScmmError(
                f"params.yaml, text.transformer.layer: the layers of {self.options.source} differ in shape, so they "
                "cannot be mixed, and not all have a state for each token. Give one layer's number, such as -1."
            )
        return [states.float() for states in wanted], mask


def _limit(encoder: Any, tokenizer: Any) -> TextLimit:
    stated, positions = tokenizer.model_max_length, getattr(encoder.config, "max_position_embeddings", -1)
    if 0 < positions < stated:
        stated = positions - 2 * ("roberta" in encoder.config.model_type)  # two more than it was trained to read
    longest = min(stated if stated < 10**6 else _USUAL_LENGTH, position_count(encoder))
    return TextLimit(tokenizer, longest, lambda text: len(tokenizer(text, verbose=False)["input_ids"]))
