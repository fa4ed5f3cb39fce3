"""Hidden states of any Hugging Face encoder or causal model: BERT, RoBERTa, GPT-2."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pydantic import field_validator

from scmm.errors import ScmmError
from scmm.extractors.batching import by_token_count
from scmm.extractors.contract import TokenCount, TokenExtractor
from scmm.extractors.hub import HubOptions
from scmm.extractors.inference import PrecisionOrInt8, inference
from scmm.extractors.pretrained import Layer, check_layer, load_pretrained, load_processor
from scmm.extractors.text.encoders import empty_encoder, load_tokenizer, position_count
from scmm.extractors.text.tokens import PretrainedText, TextLimit, TokenCounter, Vocabulary
from scmm.options import option, recorded

_USUAL_LENGTH = 512  # tokens, for a model that states no limit


class TransformerOptions(HubOptions):
    model: str = option("FacebookAI/roberta-base", "any Hugging Face encoder or causal model")
    layer: Layer = option(-1, "0: the embeddings; -1: the last; all: a learned mix")
    pooling: Literal["mean", "max", "first", "last"] = option("mean", "over tokens; first is BERT's [CLS]")
    precision: PrecisionOrInt8 = option("float32", "")
    truncate: bool = recorded(False, "cut a text at the model's limit")

    @field_validator("pooling", mode="before")
    @classmethod
    def _attention_is_the_sections(cls, given: Any) -> Any:
        if given == "attention":
            raise ValueError("attention is learned in training. Set text.pooling to attention, with text.steps.")
        return given


class Transformer(PretrainedText, TokenExtractor):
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
        from transformers import AutoModel, AutoTokenizer

        # The pooler is unused, and RoBERTa's weights have none.
        model = load_pretrained(AutoModel, folder, options.model, unused=("pooler.",))
        self.model = (model.get_encoder() if model.config.is_encoder_decoder else model).to(device)
        check_layer(options.layer, model.config.num_hidden_layers, "text.transformer")
        self.tokenizer = load_processor(AutoTokenizer, folder, options.model)
        limit = min(self.tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 10**9))
        # RoBERTa's positions start at 2.
        limit -= 2 * (limit != self.tokenizer.model_max_length and "roberta" in model.config.model_type)
        self.longest = limit if limit < 10**6 else _USUAL_LENGTH
        vectors, layers, _ = self._encode(["a"])
        self.width, self.layers_to_mix = vectors.shape[1], len(layers)
        if options.precision == "int8":
            from scmm.extractors.acceleration.text_int8 import use_int8

            use_int8(self.model, self.extract, options, device)

    @classmethod
    def token_counter(cls, options: TransformerOptions) -> TokenCounter:
        folder = cls.locate(options, with_weights=False)
        limit = _limit(empty_encoder(folder, options.model), load_tokenizer(folder, options.model))
        vocabulary = Vocabulary(limit.tokenizer)
        return lambda text, _: TokenCount(*vocabulary.count(text), limit.fits(text))

    def extract(self, batch: list[str]) -> np.ndarray:
        return np.stack(self._in_passes(lambda texts: self._encode(texts)[0], batch))

    def extract_with_tokens(self, batch: list[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        return self._in_passes(self._with_tokens, batch)

    def _in_passes(self, run: Callable[[list[str]], Any], batch: list[str]) -> Any:
        return by_token_count(run, batch, self.tokenizer) if self.options.precision == "int8" else run(batch)

    def _with_tokens(self, batch: list[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        vectors, layers, lengths = self._encode(batch)
        layers = [states.cpu().numpy() for states in layers]
        return [(vectors[row], np.hstack([one[row, :length] for one in layers])) for row, length in enumerate(lengths)]

    def _encode(self, batch: list[str]) -> tuple[np.ndarray, list[Any], list[int]]:
        """The pooled vectors, each wanted layer's padded states on the device, and the count of each text's tokens."""
        import torch

        tokens = self.tokenizer(batch, truncation=True, max_length=self.longest)["input_ids"]
        lengths = torch.tensor([len(one) for one in tokens], device=self.device)
        # Padded here, on the right, since GPT-2's tokenizer has no padding token.
        ids = torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(one) for one in tokens], batch_first=True, padding_value=self.tokenizer.pad_token_id or 0
        ).to(self.device)
        mask = torch.arange(ids.shape[1], device=self.device) < lengths[:, None]
        with inference(self.device, self.options.precision):
            output = self.model(input_ids=ids, attention_mask=mask.long(), output_hidden_states=True)
        wanted = output.hidden_states if self.options.layer == "all" else [output.hidden_states[self.options.layer]]
        layers = [states.float() for states in wanted]
        if len({states.shape for states in layers}) > 1:
            raise ScmmError(
                f"params.yaml, text.transformer.layer: the layers of {self.options.model} differ in shape, so they "
                "cannot be mixed. Give one layer's number."
            )

        def pooled(states: torch.Tensor) -> torch.Tensor:
            if self.options.pooling == "mean":
                return (states * mask[..., None]).sum(1) / lengths[:, None]
            if self.options.pooling == "max":
                return states.masked_fill(~mask[..., None], -torch.inf).amax(1)
            return states[torch.arange(len(batch)), 0 if self.options.pooling == "first" else lengths - 1]

        return torch.hstack(list(map(pooled, layers))).cpu().numpy(), layers, [len(one) for one in tokens]


def _limit(encoder: Any, tokenizer: Any) -> TextLimit:
    stated, positions = tokenizer.model_max_length, getattr(encoder.config, "max_position_embeddings", -1)
    if 0 < positions < stated:
        stated = positions - 2 * ("roberta" in encoder.config.model_type)  # two more than it was trained to read
    longest = min(stated if stated < 10**6 else _USUAL_LENGTH, position_count(encoder))
    return TextLimit(tokenizer, longest, lambda text: len(tokenizer(text, verbose=False)["input_ids"]))
