"""Finds a row's text among heard words, in any script, and allows for a recogniser's small slips."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from anyascii import anyascii
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

# Scripts without spaces, in which each sign counts: Thai, Lao, Tibetan, Burmese, Khmer, kana and Han.
_UNSPACED = re.compile("([\u0e00-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f])")
# What a transcript has and Whisper never writes: marks such as [LAUGHTER], and the false starts of "I-I" or "wh-what".
_UNSPOKEN = re.compile(r"\[[^][]{0,40}]|<[^<>]{0,40}>|\b([^\W\d_]{1,12})-(?=\1)", re.IGNORECASE)
_SIGNS_PER_WORD = 1.5
_ALIKE = 0.7  # the least similarity of two spellings of one word
_SKIP = 0.3  # what a heard word costs between two that are found, as a share of a word's mean weight
_COMMONEST = 200  # a small corpus counts as having this many further words, so that none of its own looks common


@lru_cache(maxsize=2**16)
def tokens(text: str) -> tuple[str, ...]:
    """In Latin letters. Han signs become syllables, so that homophones and both scripts of Chinese are the same."""
    spaced = _UNSPACED.sub(r" \1 ", re.sub(r"[^\w\s'’`´]", _unless_a_mark, _UNSPOKEN.sub(" ", text)))
    return tuple(re.findall("[a-z0-9]+", re.sub("['`]", "", anyascii(spaced).lower())))


def _unless_a_mark(found: re.Match[str]) -> str:
    """Punctuation and emoji part words, and the vowel marks of Indic scripts do not."""
    return found[0] if unicodedata.category(found[0]).startswith("M") else " "


def length_in_words(text: str) -> float:
    text = _UNSPOKEN.sub("", text)
    return len(_UNSPACED.findall(text)) / _SIGNS_PER_WORD + sum(
        bool(tokens(one)) for one in _UNSPACED.sub(" ", text).split()
    )


@dataclass(frozen=True)
class Match:
    shares: dict[int, float] = field(default_factory=dict)  # by the number of a heard word: how much of the text it is
    unfound: tuple[int, int] = (0, 0)  # the text's tokens before the first that was found, and after the last

    @property
    def share(self) -> float:
        return min(1, sum(self.shares.values()))


class Comparer:
    """A word counts for more the rarer it is in the corpus, since "oh" and "you" are in any clip."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.counts = Counter(token for text in set(texts) for token in tokens(text))
        self.total = self.counts.total() + _COMMONEST

    def find(self, text: str, words: Sequence[str]) -> Match:
        """The run of `words` that has most of the text, in order (Smith and Waterman 1981)."""
        said = tokens(text)
        owners = [number for number, word in enumerate(words) for _ in tokens(word)]
        if not said or not owners:
            return Match()
        weights = np.array([math.log(self.total / (self.counts[token] or 1)) for token in said])
        heard = [token for word in words for token in tokens(word)]
        alike = cdist(said, heard, scorer=Indel.normalized_similarity, score_cutoff=_ALIKE)
        pairs = _aligned(gains := alike * (weights / weights.sum())[:, None], _SKIP / len(said))
        shares: dict[int, float] = {}
        for own, other in pairs:
            shares[owners[other]] = shares.get(owners[other], 0) + float(gains[own, other])
        return Match(shares, (pairs[0][0], len(said) - 1 - pairs[-1][0]) if pairs else (0, 0))


def _aligned(gains: np.ndarray, skip: float) -> list[tuple[int, int]]:
    """The pairs of a row and a column, in order, that gain most. A column passed over costs `skip`; a row is free."""
    best, costs = np.zeros(np.add(gains.shape, 1)), skip * np.arange(gains.shape[1] + 1)
    for row, gained in enumerate(gains, 1):
        best[row, 1:] = np.maximum(best[row - 1, 1:], np.where(gained > 0, best[row - 1, :-1] + gained, 0))
        best[row] = np.maximum.accumulate(best[row] + costs) - costs
    row, column, pairs = len(gains), int(best[-1].argmax()), []
    while row and column and (here := best[row, column]) > 1e-9:
        if abs(here - best[row - 1, column]) < 1e-9:
            row -= 1
        elif gains[row - 1, column - 1] and abs(here - best[row - 1, column - 1] - gains[row - 1, column - 1]) < 1e-9:
            row, column = row - 1, column - 1
            pairs.append((row, column))
        else:
            column -= 1
    return pairs[::-1]
