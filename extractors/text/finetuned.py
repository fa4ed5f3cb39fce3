"""A Hugging Face encoder that reads whole dialogues, fine-tuned on the train split."""

from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from scmm.extractors.contract import TokenCount
from scmm.extractors.finetuning.tuned import TunedExtractor, TunedOptions
from scmm.extractors.fitted import DialogueExtractor, Examples, Turn
from scmm.extractors.inference import inference
from scmm.extractors.text.encoders import empty_encoder
from scmm.extractors.text.tokens import PretrainedText, TokenCounter, Vocabulary
from scmm.options import option, recorded


class FinetunedOptions(TunedOptions):
    model: str = option("FacebookAI/roberta-base", "BERT, RoBERTa or another encoder of their kind")
    context: Literal["all", "past", "none"] = option("all", "the other turns that a turn sees")
    speakers: bool = option(True, "write each speaker's name before the turn")
    window: int = option(512, "tokens read at once, at most the model's limit", ge=16)
    cache_frozen: bool = option(False, "run frozen_layers only once, without dropout, and keep their states on disk")
    truncate: bool = recorded(False, "cut a turn at the window's end")
    always_pad: bool = recorded(False, "pad a batch even if the model mixes padding into its texts")
    sliding_window: bool = recorded(True, "with context: past, sliding layers keep their window")

    @property
    def cached_layers(self) -> int | None:
        return self.frozen_layers if self.cache_frozen and self.frozen_layers else None


class Finetuned(DialogueExtractor, TunedExtractor, PretrainedText):
    name = "finetuned"
    summary = "an encoder that reads the dialogue, fine-tuned on the train split"
    widths = "768 (base models)"
    licence = "MIT for the default; see each model's card"
    libraries = ("transformers", "tokenizers")
    Options = FinetunedOptions
    batch_size = 16  # dialogues

    def __init__(self, options: FinetunedOptions, device: str, folder: Path) -> None:
        super().__init__(options, device, folder)
        from scmm.extractors.finetuning.reader import DialogueReader

        self.reader = DialogueReader(folder, options, device)
        self.set_output(folder, self.reader.width)

    def extract_with_tokens(self, batch: list[list[Turn]]) -> list[tuple[np.ndarray, list[np.ndarray]]]:
        """Always in float32."""
        windows, results = list(map(self.reader.windows, batch)), []
        with inference(self.device):
            read = iter(self.reader.with_tokens(list(chain(*windows))))
        for own in windows:
            vectors, tokens = zip(*islice(read, len(own)), strict=True)
            results.append((np.concatenate(list(map(self.output, vectors))), list(map(self.output, chain(*tokens)))))
        return results

    def still_needed(self, turns: list[Turn]) -> list[Turn]:
        return turns[len(turns) - len(self.reader.windows(turns)[-1].turns) :]

    @classmethod
    def token_counter(cls, options: FinetunedOptions) -> TokenCounter:
        folder = cls.locate(options, with_weights=False)
        from scmm.extractors.finetuning.windows import WindowCutter, load_encoder_tokenizer

        tokenizer = load_encoder_tokenizer(folder, options.source)
        cutter, vocabulary = (
            WindowCutter(empty_encoder(folder, options.source), tokenizer, options),
            Vocabulary(tokenizer),
        )
        return lambda text, speaker: TokenCount(*vocabulary.count(text), cutter.fits(Turn(speaker, text)))

    @classmethod
    def trainable(cls, options: FinetunedOptions, train: Examples, dev: Examples, device: str) -> Any:
        source = cls.locate(options)
        from scmm.extractors.finetuning.text_tuner import TextTuning

        return TextTuning(source, options, train, dev, device)
