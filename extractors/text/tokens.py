"""Counts a text's tokens, and those that its tokenizer does not know."""

import json
import unicodedata
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from scmm.extractors.contract import TokenCount
from scmm.extractors.hub import HubExtractor

_WORD_START = "▁"  # SentencePiece's, which stands alone before what it does not know


class Vocabulary:
    """Tells how much of a text one of transformers' tokenizers does not know."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer, self._drops = tokenizer, cache(self._gives_no_token)
        self.word_start = tokenizer.get_vocab().get(_WORD_START)
        self.unknown, self.joins_unknown = tokenizer.unk_token_id, False
        if tokenizer.is_fast:  # a byte-level one names a token for the unknown, but its model has none
            model = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
            self.unknown = model.get("unk_id") if "unk_id" in model else model["vocab"].get(model.get("unk_token"))
            self.joins_unknown = model["type"] == "Unigram" or bool(model.get("fuse_unk"))

    def count(self, text: str) -> tuple[int, int]:
        """All of its tokens, and the unknown ones. A character that is dropped counts as one of those."""
        encoded = self._encode(text)
        unknown = [place for place, token in enumerate(encoded["input_ids"]) if token == self.unknown]
        known = sum(token not in (self.unknown, self.word_start) for token in encoded["input_ids"])
        lost = sum(map(self._drops, text))
        if self.joins_unknown:  # or a whole Chinese sentence would weigh no more than its full stop
            lost += sum(max(1, len(text[slice(*encoded["offset_mapping"][place])].strip())) for place in unknown)
        else:
            lost += len(unknown)
        return known + lost, lost

    def _encode(self, text: str) -> Any:
        return self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=self.joins_unknown, verbose=False)

    def _gives_no_token(self, character: str) -> bool:
        """Spaces, control characters and accents are dropped on purpose."""
        if unicodedata.category(character)[0] in "ZCM" or character == _WORD_START:
            return False
        return set(self._encode(character)["input_ids"]) <= {self.word_start}


TokenCounter = Callable[[str, str], TokenCount]  # from a text and its speaker


class PretrainedText(HubExtractor):
    """A text extractor with a pretrained tokenizer."""

    counts_tokens = True

    @classmethod
    def count_tokens(cls, options: Any, texts: Sequence[str], speakers: Sequence[str]) -> list[TokenCount]:
        files = sorted(options.weights.rglob("*.json")) if options.weights else []
        count = _loaded_counter(cls, options, tuple(file.stat().st_mtime_ns for file in files))
        return [count(text, speaker) for text, speaker in zip(texts, speakers, strict=True)]

    @classmethod
    @abstractmethod
    def token_counter(cls, options: Any) -> TokenCounter:
        """Loads the tokenizer and the configuration, and no weights."""


@cache
def _loaded_counter(kind: Any, options: Any, edited: tuple[int, ...]) -> TokenCounter:
    """`edited` is only in the key, so that a local copy that has changed is loaded again."""
    return kind.token_counter(options)
