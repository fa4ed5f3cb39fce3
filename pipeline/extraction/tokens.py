"""What a text extractor's tokenizer makes of each text: whether it fits in one part, and how much of it is unknown."""

import json
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from scmm.errors import ScmmError
from scmm.extractors.contract import TokenCount
from scmm.extractors.fitted import Turn
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.storage.store import Store

UNKNOWN_TOKENS = "text tokens"  # a kind of problem of its own, since the row keeps its vector
_TEXTS_AT_ONCE = 1_000
_MULTILINGUAL = {"sbert": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"}


def token_counts(choice: Choice, turns: Iterable[Turn], uses_cache: bool) -> dict[Turn, TokenCount]:
    """Empty for an extractor without a fixed vocabulary."""
    if not choice.kind.counts_tokens:
        return {}
    keys = {turn: digest(turn) for turn in turns}
    with ExitStack() as stack:
        entry = use_entry("tokens", digest(choice.identity), choice.label)
        store = stack.enter_context(Store(stack.enter_context(entry) if uses_cache else None))
        found = store.get(keys.values())
        missing = [turn for turn, key in keys.items() if key not in found]
        for first in range(0, len(missing), _TEXTS_AT_ONCE):
            some = missing[first : first + _TEXTS_AT_ONCE]
            speakers, texts = zip(*some, strict=True)
            for turn, count in zip(some, choice.kind.count_tokens(choice.options, texts, speakers) or (), strict=True):
                store.put(keys[turn], found.setdefault(keys[turn], json.dumps(count).encode()))
    return {turn: TokenCount(*json.loads(found[key])) for turn, key in keys.items()}


def refuse_mostly_unknown(choice: Choice, texts: Sequence[tuple[str, TokenCount]], what: str) -> None:
    """By tokens or by texts, since some tokenizers make one unknown token of a whole sentence."""
    unknown, total = sum(count.unknown for _, count in texts), sum(count.total for _, count in texts)
    lost = [text for text, count in texts if 2 * count.unknown > count.total]
    if 2 * unknown > total or 2 * len(lost) > len(texts):
        model = _MULTILINGUAL.get(choice.name, "FacebookAI/xlm-roberta-base")
        raise ScmmError(
            f"The tokenizer of {choice.options.weights or choice.options.model} does not know the script of {what}: "
            f'{unknown:,} of {total:,} tokens are unknown, as in "{lost[0][:40]}". Different texts would get one '
            f"vector. Train with a multilingual model, such as text.{choice.name}.model: {model}."
        )
