"""Loads the part of a Hugging Face model that reads text, and finds how many tokens it can read."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.extractors.pretrained import LOCAL_ONLY, load_pretrained, load_processor, loading

_POSITION_COUNTS = ("max_position_embeddings", "max_encoder_position_embeddings", "max_seq_len")


def load_encoder(folder: Path, model: str) -> Any:
    import transformers

    # An encoder that was saved without its decoder, as T5's often is, names a class of its own.
    names = load_processor(transformers.AutoConfig, folder, model).architectures or []
    name = next((name for name in names if name.endswith("EncoderModel") and hasattr(transformers, name)), "AutoModel")
    # The pooler is unused, and RoBERTa's weights have none.
    return _text_part(load_pretrained(getattr(transformers, name), folder, model, unused=("pooler.",)))


def empty_encoder(folder: Path, model: str) -> Any:
    """Its modules and configuration, without weights."""
    import torch
    from transformers import AutoConfig, AutoModel

    with loading(folder, model), torch.device("meta"):
        config = AutoConfig.from_pretrained(folder, **LOCAL_ONLY)
        return _text_part(AutoModel.from_config(config, trust_remote_code=False))


def _text_part(model: Any) -> Any:
    if model.config.is_encoder_decoder:
        return model.get_encoder()
    return getattr(model, "language_model", None) or getattr(model, "text_model", model)


def load_tokenizer(folder: Path, model: str) -> Any:
    from transformers import AutoTokenizer

    check_vocabulary(tokenizer := load_processor(AutoTokenizer, folder, model), folder)
    return tokenizer


def check_vocabulary(tokenizer: Any, folder: Path) -> None:
    """Without its files, transformers makes up a tokenizer that knows no word."""
    if tokenizer is None or not tokenizer.get_vocab().keys() - {*tokenizer.all_special_tokens, "▁"}:
        raise ScmmError(f"{folder} lacks its tokenizer's vocabulary, such as tokenizer.json. Copy it again.")


@contextmanager
def trying(model: str) -> Iterator[None]:
    """Around a model's first use. One that needs more than tokens, such as a picture, fails in a way of its own."""
    import torch

    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except (AssertionError, AttributeError, ImportError, LookupError, RuntimeError, TypeError, ValueError) as error:
        reason = " ".join(str(error).split())[:300]
        raise ScmmError(
            f"{model} cannot read a plain text ({reason}). Choose another model, or load this one in a plugin."
        ) from error


def position_count(encoder: Any) -> float:
    """The most tokens that it has positions for. RoBERTa and its kin count them on from their padding index."""
    config = encoder.config.get_text_config()
    if not getattr(config, "position_biased_input", True):  # DeBERTa's positions are only relative
        return math.inf
    counts = [count for name in _POSITION_COUNTS if (count := getattr(config, name, None) or 0) > 0]  # XLNet's is -1
    tables = [module for name, module in encoder.named_modules() if name.endswith("position_embeddings")]
    skipped = [table.padding_idx + 1 for table in tables if getattr(table, "padding_idx", None) is not None]
    return min(counts, default=math.inf) - max(skipped, default=0)
