"""Sentence embeddings (Reimers and Gurevych 2019), the SCMM paper's text features."""

import math
from functools import partial
from typing import Any

import numpy as np

from scmm.extractors.batching import by_token_count
from scmm.extractors.contract import TokenCount, TokenExtractor
from scmm.extractors.hub import HubOptions
from scmm.extractors.inference import PrecisionOrInt8, inference
from scmm.extractors.pretrained import LOCAL_ONLY, loading, refuse_missing
from scmm.extractors.text.encoders import position_count
from scmm.extractors.text.tokens import PretrainedText, TextLimit, TokenCounter, Vocabulary
from scmm.options import option, recorded


class SbertOptions(HubOptions):
    model: str = option("sentence-transformers/all-MiniLM-L6-v2", "any sentence-transformers model")
    prompt: str | None = option(None, "put before each text, as E5's 'query: '; null: the model's default, if any")
    precision: PrecisionOrInt8 = option("float32", "")
    truncate: bool = recorded(False, "cut a text at the model's limit")


class Sbert(PretrainedText, TokenExtractor):
    name = "sbert"
    summary = "sentence-transformers"
    widths = "384 (MiniLM), 768 (mpnet)"
    licence = "Apache-2.0 for the default; see each model's card"
    libraries = ("sentence-transformers", "transformers", "tokenizers")
    owner = "sentence-transformers"
    Options = SbertOptions
    batch_size = 64

    def __init__(self, options: SbertOptions, device: str) -> None:
        super().__init__(options, device)
        self.model = self.load(options, device, "float32").float()  # `dtype` does not reach static embeddings
        self.width = self.model.get_embedding_dimension()
        if options.precision == "int8":
            from scmm.extractors.acceleration.text_int8 import use_int8

            use_int8(self.model, self.extract, options, device)

    @classmethod
    def load(cls, options: SbertOptions, device: str, dtype: str) -> Any:
        folder = cls.locate(options)
        from sentence_transformers import SentenceTransformer
        from transformers import PreTrainedModel

        name = str(options.weights or options.model)
        with loading(folder, name):
            model = SentenceTransformer(str(folder), device="cpu", model_kwargs={"dtype": dtype}, **LOCAL_ONLY)
        # sentence-transformers drops the report of missing weights, but transformers marks each one that it has read.
        encoders = [module for module in model.modules() if isinstance(module, PreTrainedModel)]
        weights = (pair for encoder in encoders for pair in encoder.named_parameters())
        refuse_missing((key for key, one in weights if not hasattr(one, "_is_hf_initialized")), name, ("pooler.",))
        return model.to(device)

    @classmethod
    def token_counter(cls, options: SbertOptions) -> TokenCounter:
        # Only the library knows what a model puts around a text. The weights' file is mapped as it is, and let go.
        limit = _limit(cls.load(options, "meta", "auto"), options)
        vocabulary = Vocabulary(limit.tokenizer)
        return lambda text, _: TokenCount(*vocabulary.count(text), limit.fits(text))

    def extract(self, batch: list[str]) -> np.ndarray:
        import torch

        return torch.stack(list(self._encode(batch, "sentence_embedding"))).float().cpu().numpy()

    def extract_with_tokens(self, batch: list[str]) -> list[tuple[np.ndarray, np.ndarray]]:
        results = []
        for output in self._encode(batch, None):
            vector = output["sentence_embedding"]
            has_tokens = "token_embeddings" in output  # static embeddings give only their mean
            tokens = output["token_embeddings"][output["attention_mask"].bool()] if has_tokens else vector[None]
            results.append((vector.float().cpu().numpy(), tokens.float().cpu().numpy()))
        return results

    def _encode(self, batch: list[str], output: str | None) -> Any:
        settings = {"batch_size": 32, "convert_to_tensor": True, "show_progress_bar": False}
        encode = partial(self.model.encode, prompt=self.options.prompt, output_value=output, **settings)
        with inference(self.device, self.options.precision):
            if self.options.precision == "int8" and callable(self.model.tokenizer):
                return by_token_count(encode, batch, self.model.tokenizer)
            return encode(batch)


def _limit(model: Any, options: SbertOptions) -> TextLimit:
    from transformers import PreTrainedTokenizerFast

    prompt = model.prompts.get(model.default_prompt_name) if options.prompt is None else options.prompt
    if model.transformers_model is None:
        longest = (model.tokenizer.truncation or {}).get("max_length", math.inf)
        model.tokenizer.no_truncation()
        tokenizer = PreTrainedTokenizerFast(tokenizer_object=model.tokenizer)
    else:
        tokenizer, longest = model.tokenizer, min(model.max_seq_length, position_count(model.transformers_model))
    whole = {"text": {"truncation": False, "padding": False}}
    return TextLimit(
        tokenizer, longest, lambda text: model.preprocess([text], prompt, processing_kwargs=whole)["input_ids"].numel()
    )
