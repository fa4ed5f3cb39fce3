"""Cuts a dialogue into windows of tokens."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.extractors.fitted import Turn
from scmm.extractors.text.encoders import load_tokenizer, position_count

_OVERLAP = 1 / 3  # of a window, at most, repeats the turns before it


@dataclass
class Window:
    turns: list[list[int]]  # each one's tokens
    repeated: int = 0  # the first so many are only context here, and got their vectors in an earlier window
    parts: list["Window"] = field(default_factory=list)  # of its one turn, if that is too long

    @property
    def length(self) -> int:
        return 1 + sum(map(len, self.turns))

    @property
    def read_as(self) -> list["Window"]:
        return self.parts or [self]


def cut_into_windows(turns: list[list[int]], limit: int) -> list[Window]:
    """Where a turn falls depends on no later one, so a live dialogue is cut as a finished one is."""
    windows = [Window([])]
    for tokens in turns:
        if windows[-1].turns and windows[-1].length + len(tokens) > limit:
            kept = Window(list(windows[-1].turns))
            while kept.turns and kept.length > min(limit * _OVERLAP, limit - len(tokens)):
                del kept.turns[0]
            windows.append(Window(kept.turns, len(kept.turns)))
        windows[-1].turns.append(tokens)
    return windows


def load_encoder_tokenizer(folder: Path, model: str) -> Any:
    tokenizer = load_tokenizer(folder, model)
    if None in (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.mask_token_id):
        raise ScmmError(f"text.finetuned.model is {model}, but must be an encoder such as BERT or RoBERTa.")
    return tokenizer


class WindowCutter:
    """A window reads `[CLS] Ann: Hello. [SEP] Bob: Hi. [SEP]`."""

    def __init__(self, encoder: Any, tokenizer: Any, options: Any) -> None:
        self.tokenizer, self.options = tokenizer, options
        self.limit = int(min(options.window, tokenizer.model_max_length, position_count(encoder)))
        if (positions := getattr(encoder.config, "max_position_embeddings", -1)) > 0:
            # A window is padded to a multiple of 8. RoBERTa has two more positions than it was trained to read.
            self.limit = min(self.limit, (positions - 2 * ("roberta" in encoder.config.model_type)) // 8 * 8)
        self.room = self.limit - 2  # between [CLS] and [SEP]

    def fits(self, turn: Turn) -> bool:
        return len(self._tokens([self._name(turn) + f" {turn.text}"])[0]) <= self.room

    def windows(self, turns: list[Turn]) -> list[Window]:
        lines = self._tokens([self._name(turn) + f" {turn.text}" for turn in turns])
        lines = [[*line, self.tokenizer.sep_token_id] for line in lines]
        alone = self.options.context == "none"
        windows = [Window([line]) for line in lines] if alone else cut_into_windows(lines, self.limit)
        done = 0
        for window in windows:
            done += len(window.turns) - window.repeated
            if window.length > self.limit:
                window.parts = self._parts(turns[done - 1], window.turns[0][:-1])
        return windows

    def _parts(self, turn: Turn, line: list[int]) -> list[Window]:
        """Equal ones, each after the speaker's name."""
        if self.options.truncate:
            kept = line[: self.room] if self.tokenizer.truncation_side == "right" else line[-self.room :]
            return [Window([[*kept, self.tokenizer.sep_token_id]])]
        start = min(len(self._tokens([self._name(turn)])[0]), self.room // 2)
        name, text = line[:start], line[start:]
        count = math.ceil(len(text) / (self.room - start))
        cuts = [len(text) * number // count for number in range(count + 1)]
        return [Window([[*name, *text[first:end], self.tokenizer.sep_token_id]]) for first, end in pairwise(cuts)]

    def _name(self, turn: Turn) -> str:
        return f" {turn.speaker}:" if turn.speaker and self.options.speakers else ""

    def _tokens(self, lines: list[str]) -> list[list[int]]:
        return self.tokenizer(lines, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]
