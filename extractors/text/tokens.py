"""Counts a text's tokens, and cuts a text that is too long for its model into parts."""

import json
import math
import unicodedata
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

from scmm.extractors.contract import TokenCount
from scmm.extractors.hub import HubExtractor

_WORD_START = "▁"  # SentencePiece's, which stands alone before what it does not know


class TextLimit:
    """How much of a text a model reads at once. `length` counts all that it is given: special tokens and prompt too."""

    def __init__(self, tokenizer: Any, longest: float, length: Callable[[str], int]) -> None:
        self.tokenizer, self.longest, self.length = tokenizer, longest, length

    def fits(self, text: str) -> bool:
        return self.length(text) <= self.longest

    def parts(self, text: str) -> list[str]:
        """The fewest that fit, with about equally many tokens. Joined, they are the text."""
        if (length := self.length(text)) <= self.longest:
            return [text]
        ends, added = self._token_ends(text), self.length("")
        count = math.ceil((length - added) / (self.longest - added))
        while count < len(ends):
            cuts = [0, *(ends[len(ends) * number // count - 1] for number in range(1, count)), len(text)]
            parts = [text[start:end] for start, end in pairwise(cuts) if start < end]
            if all(map(self.fits, parts)):
                return parts
            count += math.ceil(count / 10)  # a word that is cut in two may take more tokens than it did whole
        return list(text)

    def _token_ends(self, text: str) -> Sequence[int]:
        if not self.tokenizer.is_fast:  # it does not tell where its tokens lie
            return range(1, len(text) + 1)
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        return [end for _, end in encoded["offset_mapping"]]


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


@lru_cache(maxsize=4)
def _loaded_counter(kind: Any, options: Any, edited: tuple[int, ...]) -> TokenCounter:
    """`edited` is only in the key, so that a local copy that has changed is loaded again."""
    return kind.token_counter(options)
