"""Reads a text that is too long for its model in equal parts, and pools them."""

import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.batching import by_token_count, is_same_but_for_rounding
from scmm.extractors.contract import TokenExtractor
from scmm.extractors.inference import PrecisionOrInt8
from scmm.extractors.text.encoders import trying
from scmm.extractors.text.tokens import PretrainedText

Reading = tuple[np.ndarray, Any]  # a vector, and its tokens × width if they were asked for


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
        count = math.ceil((length - added) / max(1, self.longest - added))
        while added < self.longest and count <= len(ends):
            cuts = [0, *(ends[len(ends) * number // count - 1] for number in range(1, count)), len(text)]
            parts = [text[start:end] for start, end in pairwise(cuts) if start < end]
            if all(map(self.fits, parts)):
                return parts
            count += math.ceil(count / 10)  # a word that is cut in two may take more tokens than it did whole
        raise ScmmError(
            f"The text model reads {self.longest} tokens at once, and its prompt and special tokens take {added}. "
            "That leaves no room for the text. Shorten the prompt, or choose another model."
        )

    def _token_ends(self, text: str) -> Sequence[int]:
        if not getattr(self.tokenizer, "is_fast", False):  # it does not tell where its tokens lie
            return [word.end() for word in re.finditer(r"\S{1,12}", text)]
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        return [end for _, end in encoded["offset_mapping"]]


class PartsExtractor(PretrainedText, TokenExtractor):
    """Its options have `precision`, `truncate` and `always_pad`."""

    model: Any
    limit: TextLimit
    pads: bool

    @abstractmethod
    def read(self, texts: list[str], precision: PrecisionOrInt8, with_tokens: bool) -> list[Reading]:
        """In one padded batch. What does not fit is cut."""

    def join(self, vectors: np.ndarray, lengths: list[int]) -> np.ndarray:
        """From the vectors of a text's parts to its own."""
        return np.average(vectors, axis=0, weights=lengths).astype(np.float32)

    def get_ready(self) -> None:
        """Sets `width`, `pads` and the precision. Some models, such as ConvBERT, mix padding into a text."""
        with trying(self.options.source):
            ((vector, alone),) = self.read(["a"], "float32", with_tokens=True)
            (_, padded), _ = self.read(["a", "no, not a word of it"], "float32", with_tokens=True)
        is_masked = self.options.always_pad or is_same_but_for_rounding(padded, alone)
        self.pads = is_masked and self.options.precision != "int8"  # which would magnify a sum's last digit
        self.width = len(vector)
        if self.options.precision == "int8":
            from scmm.extractors.acceleration.text_int8 import use_int8

            use_int8(self.model, self.extract, self.options, self.device)

    def extract(self, batch: list[str]) -> np.ndarray:
        return np.stack([vector for vector, _ in self._read_whole(batch, with_tokens=False)])

    def extract_with_tokens(self, batch: list[str]) -> list[Reading]:
        return list(self._read_whole(batch, with_tokens=True))

    def _read_whole(self, batch: list[str], with_tokens: bool) -> Iterator[Reading]:
        def read(texts: list[str]) -> list[Reading]:
            return self.read(texts, self.options.precision, with_tokens)

        by_text = [[text] if self.options.truncate else self.limit.parts(text) for text in batch]
        remaining = chain(*by_text)
        passes = iter(lambda: list(islice(remaining, self.batch_size)), [])
        readings = chain.from_iterable(
            read(some) if self.pads else by_token_count(read, some, self.limit.length) for some in passes
        )
        for parts in by_text:
            if len(parts) == 1:
                yield next(readings)
                continue
            vectors, tokens = zip(*islice(readings, len(parts)), strict=True)
            vector = self.join(np.stack(vectors), list(map(self.limit.length, parts)))
            yield vector, np.concatenate(tokens) if with_tokens else None
