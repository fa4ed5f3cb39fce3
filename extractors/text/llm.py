"""A causal language model that reads a dialogue once, and is asked a question after each turn."""

from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from scmm.extractors.finetuning.tuned import TunedExtractor
from scmm.extractors.fitted import DialogueExtractor, Examples, Turn
from scmm.extractors.inference import inference
from scmm.extractors.llm.options import LlmOptions
from scmm.extractors.weights import load_weights

Read = tuple[np.ndarray, list[np.ndarray]]  # some turns' vectors, and each one's tokens


class Llm(DialogueExtractor, TunedExtractor):
    name = "llm"
    summary = "a causal language model that reads the dialogue, frozen or with LoRA"
    widths = "twice the model's"
    licence = "Apache-2.0 for the default; see each model's card"
    libraries = ("transformers", "tokenizers")
    Options = LlmOptions
    batch_size = 32  # dialogues
    reads_ahead = False
    copies_weights = False

    def __init__(self, options: LlmOptions, device: str, folder: Path | None = None) -> None:
        self.options, self.device, source = options, device, self._fetched(options, device)
        from scmm.extractors.llm.network import Past
        from scmm.extractors.llm.reader import ADAPTERS_FILE, LlmReader

        self.reader, self.past = LlmReader(source, options, device), Past()
        if not self.reader.network.branches:
            self.caveat = "cannot share a dialogue between its turns, so each gets a prompt of its own, which is slower"
        if folder:
            load_weights(self.reader.learned(), folder / ADAPTERS_FILE, f"adapters for {options.source}")
        self.set_output(folder, sum(map(len, options.classes.values())) if options.is_zero_shot else self.reader.width)

    @classmethod
    def pin(cls, options: Any) -> Any:
        """Frozen, it forgets the keys of training, which then do not count for the cache."""
        options = options.model_copy(update={"prompt": options.template})
        return super().pin(options if options.learns else options.without_training())

    def extract_with_tokens(self, batch: list[list[Turn]]) -> list[Read]:
        passages = list(map(self.reader.passages, batch))
        read, results = iter(self._read(list(chain(*passages)))), []
        for own in passages:
            vectors, tokens = zip(*islice(read, len(own)), strict=True)
            results.append((np.concatenate(vectors), list(chain(*tokens))))
        return results

    def extract_last(self, turns: list[Turn]) -> Read:
        """The keys and values of the earlier turns are kept from the last call."""
        from scmm.extractors.llm.network import Past

        (passage,) = self.reader.passages(turns, first=len(turns) - 1)
        tokens, line = passage.tree.tokens, passage.asked[0].line
        kept, self.past = self.past, Past()  # so that an interruption leaves none that is half written
        (found,) = self._read([passage], past := kept.before(tokens[: line.start]))
        self.past = Past(tokens[: line.stop], past.cache) if self.reader.network.branches else Past()
        return found

    def still_needed(self, turns: list[Turn]) -> list[Turn]:
        return turns[self.reader.cutter.first_seen(turns) :]

    @classmethod
    def trainable(cls, options: LlmOptions, train: Examples, dev: Examples, device: str) -> Any:
        source = cls._fetched(options, device)
        from scmm.extractors.llm.tuner import LlmTuning

        return LlmTuning(source, options, train, dev, device)

    @classmethod
    def _fetched(cls, options: LlmOptions, device: str) -> Path:
        """No weight is downloaded for a model that cannot fit."""
        described = cls.locate(options, with_weights=False)
        from scmm.extractors.llm.memory import check_fits

        check_fits(described, options, device)
        return cls.locate(options)

    def _read(self, passages: list[Any], past: Any = None) -> list[Read]:
        with inference(self.device):
            if self.options.is_zero_shot:
                return [_as_answers(self.reader.answers(one, past)) for one in passages]
            read = self.reader.with_tokens(passages, past)
        if self.heads:
            return [_as_answers(self.output(vectors)) for vectors, _ in read]
        return [(self.output(vectors), [states.cpu().numpy() for states in tokens]) for vectors, tokens in read]


def _as_answers(logits: np.ndarray) -> Read:
    """They are also a turn's one step, since the states of inner folds' adapters would not line up."""
    return logits, list(logits[:, None])
