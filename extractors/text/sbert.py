"""Sentence embeddings (Reimers and Gurevych 2019), the SCMM paper's text features."""

import math
import string
from typing import Any

import numpy as np

from scmm.extractors.contract import TokenCount
from scmm.extractors.hub import HubOptions
from scmm.extractors.inference import PrecisionOrInt8, inference
from scmm.extractors.pretrained import LOCAL_ONLY, OWN_KERNELS, loading, refuse_missing
from scmm.extractors.text.encoders import check_vocabulary, position_count, trying
from scmm.extractors.text.parts import PartsExtractor, Reading, TextLimit
from scmm.extractors.text.tokens import TokenCounter, Vocabulary
from scmm.options import option, recorded


class SbertOptions(HubOptions):
    model: str = option("sentence-transformers/all-MiniLM-L6-v2", "any sentence-transformers model")
    prompt: str | None = option(None, "put before each text, as E5's 'query: '; null: the model's default, if any")
    precision: PrecisionOrInt8 = option("float32", "")
    truncate: bool = recorded(False, "cut a text at the model's limit")
    always_pad: bool = recorded(False, "pad a batch even if the model mixes padding into its texts")


class Sbert(PartsExtractor):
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
        if _is_static(reader := _reader(self.model)) and not options.truncate:
            reader.tokenizer.no_truncation()  # it only averages its tokens, so it needs no parts
        self.limit = _limit(self.model, options)
        self.get_ready()

    @classmethod
    def load(cls, options: SbertOptions, device: str, dtype: str) -> Any:
        folder, name = cls.locate(options), options.source
        from sentence_transformers import SentenceTransformer
        from transformers import PreTrainedModel

        with trying(name), loading(folder, name):
            settings = {"dtype": dtype} | OWN_KERNELS
            model = SentenceTransformer(str(folder), device="cpu", model_kwargs=settings, **LOCAL_ONLY)
            reader = _reader(model)
        # sentence-transformers drops the report of missing weights, but transformers marks each one that it has read.
        encoders = [module for module in model.modules() if isinstance(module, PreTrainedModel)]
        weights = (pair for encoder in encoders for pair in encoder.named_parameters())
        refuse_missing((key for key, one in weights if not hasattr(one, "_is_hf_initialized")), name, ("pooler.",))
        if _is_transformer(reader):
            check_vocabulary(tokenizer := reader.tokenizer, folder)
            reader.max_seq_length = min(reader.max_seq_length, position_count(reader.auto_model))
            if tokenizer.pad_token is None:  # as in GPT-2. Padding is masked, so any token serves.
                tokenizer.pad_token = tokenizer.eos_token or tokenizer.convert_ids_to_tokens(0)
        return model.to(device)

    @classmethod
    def token_counter(cls, options: SbertOptions) -> TokenCounter:
        # Only the library knows what a model puts around a text. The weights' file is mapped as it is, and let go.
        limit = _limit(cls.load(options, "meta", "auto"), options)
        tokenizer = getattr(limit.tokenizer, "tokenizer", limit.tokenizer)  # word vectors may wrap one of transformers'
        count = Vocabulary(tokenizer).count if callable(tokenizer) else lambda text: _count_words(tokenizer, text)
        with trying(options.source):
            limit.fits("a")
        return lambda text, _: TokenCount(*count(text), limit.fits(text))

    def read(self, texts: list[str], precision: PrecisionOrInt8, with_tokens: bool) -> list[Reading]:
        settings = {"prompt": self.options.prompt, "batch_size": 32, "show_progress_bar": False}
        with inference(self.device, precision):
            if not with_tokens:
                vectors = self.model.encode(texts, convert_to_tensor=True, **settings)
                return [(vector, None) for vector in vectors.float().cpu().numpy()]
            outputs = self.model.encode(texts, output_value=None, **settings)
        readings = []
        for output in outputs:
            vector = output["sentence_embedding"][: self.model.truncate_dim]
            has_tokens = "token_embeddings" in output  # static embeddings give only their mean
            tokens = output["token_embeddings"][output["attention_mask"].bool()] if has_tokens else vector[None]
            readings.append((vector.float().cpu().numpy(), tokens.float().cpu().numpy()))
        return readings

    def join(self, vectors: np.ndarray, lengths: list[int]) -> np.ndarray:
        mean = super().join(vectors, lengths)
        is_normalised = np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=0.01)
        return mean / np.linalg.norm(mean) if is_normalised else mean


def _reader(model: Any) -> Any:
    """The module that is given the text."""
    module = model[0]
    while hasattr(module, "sub_modules"):  # a router
        module = module.sub_modules[module._resolve_route(modality="text")][0]
    return module


def _is_transformer(reader: Any) -> bool:
    return hasattr(reader, "auto_model")


def _is_static(reader: Any) -> bool:
    return hasattr(reader.tokenizer, "no_truncation")


def _limit(model: Any, options: SbertOptions) -> TextLimit:
    from transformers import PreTrainedTokenizerFast

    reader = _reader(model)
    prompt = (model.prompts.get(model.default_prompt_name) if options.prompt is None else options.prompt) or ""
    if _is_transformer(reader):
        stated = [block["max_length"] for block in reader.processing_kwargs.values() if block.get("max_length")]
        whole = {"truncation": False, "padding": False, "max_length": None}
        uncut = {name: whole for name, block in reader.processing_kwargs.items() if block.keys() & whole.keys()}

        def length(text: str) -> int:
            return reader.preprocess([text], prompt, {"text": whole, **uncut})["input_ids"].numel()

        return TextLimit(reader.tokenizer, min(stated, default=reader.max_seq_length), length)
    tokenizer, longest = reader.tokenizer, getattr(reader, "max_seq_length", math.inf)
    if _is_static(reader):
        longest = (tokenizer.truncation or {}).get("max_length", math.inf)
        tokenizer = PreTrainedTokenizerFast(tokenizer_object=tokenizer)  # a copy, which does not truncate
    return TextLimit(tokenizer, longest, lambda text: len(tokenizer.tokenize(prompt + text)))


def _count_words(tokenizer: Any, text: str) -> tuple[int, int]:
    """For word vectors such as GloVe's, which drop stop words on purpose and unknown words in silence."""
    words = [word for word in text.split() if word.strip(string.punctuation).lower() not in {"", *tokenizer.stop_words}]
    return len(words), sum(not tokenizer.tokenize(word) for word in words)
