"""Loads the part of a Hugging Face model that reads text, and finds how many tokens it can read."""

import math
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.extractors.pretrained import LOCAL_ONLY, load_pretrained, load_processor, loading

_POSITION_COUNTS = ("max_position_embeddings", "max_encoder_position_embeddings", "max_seq_len")


def load_encoder(folder: Path, model: str) -> Any:
    # The pooler is unused, and RoBERTa's weights have none.
    return _text_part(load_pretrained(_auto_class(folder, model), folder, model, unused=("pooler.",)))


def empty_encoder(folder: Path, model: str) -> Any:
    """Its modules and configuration, without weights."""
    import torch
    from transformers import AutoConfig

    with loading(folder, model), torch.device("meta"):
        config = AutoConfig.from_pretrained(folder, **LOCAL_ONLY)
        return _text_part(_auto_class(folder, model).from_config(config, trust_remote_code=False))


def _auto_class(folder: Path, model: str) -> Any:
    """T5's encoder is often published alone, and AutoModel would miss the decoder."""
    from transformers import AutoConfig, AutoModel, AutoModelForTextEncoding

    is_t5 = load_processor(AutoConfig, folder, model).model_type in ("t5", "mt5", "umt5")
    return AutoModelForTextEncoding if is_t5 else AutoModel


def _text_part(model: Any) -> Any:
    if model.config.is_encoder_decoder:
        return model.get_encoder()
    return getattr(model, "language_model", None) or getattr(model, "text_model", model)


def load_tokenizer(folder: Path, model: str) -> Any:
    from transformers import AutoTokenizer

    return checked_tokenizer(load_processor(AutoTokenizer, folder, model), folder)


def checked_tokenizer(tokenizer: Any, folder: Path) -> Any:
    """Without its files, transformers makes up one that knows no word."""
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise ScmmError(f"{folder} lacks its tokenizer's vocabulary, such as tokenizer.json. Copy it again.")
    return tokenizer


def position_count(encoder: Any) -> float:
    """The most tokens that it has positions for. RoBERTa and its kin count them on from their padding index."""
    config = encoder.config.get_text_config()
    counts = [count for name in _POSITION_COUNTS if (count := getattr(config, name, None) or 0) > 0]  # XLNet's is -1
    tables = [module for name, module in encoder.named_modules() if name.endswith("position_embeddings")]
    skipped = [table.padding_idx + 1 for table in tables if getattr(table, "padding_idx", None) is not None]
    return min(counts, default=math.inf) - max(skipped, default=0)
