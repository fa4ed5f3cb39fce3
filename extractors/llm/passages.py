"""Lays a dialogue out as trees: the turns are the trunk, and each turn's questions branch off after it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from scmm.errors import ScmmError
from scmm.extractors.fitted import Turn
from scmm.extractors.llm.prompt import Prompt, Tokens
from scmm.extractors.llm.tree import Tree


class Name(NamedTuple):
    tokens: Tokens  # of a class
    places: list[int]  # whose states predict each of them


class Asked(NamedTuple):
    """Where one turn lies in a tree."""

    line: range
    ends: list[int]  # of each task's question
    names: list[list[Name]]  # by task, if they are to be scored


@dataclass
class Passage:
    """The header, some turns that are only context, and those that get their vectors here. The trunk comes first."""

    tree: Tree = field(default_factory=Tree)
    asked: list[Asked] = field(default_factory=list)


class PassageCutter:
    def __init__(self, prompt: Prompt, window: int, positions: float, scores_names: bool) -> None:
        """A prompt has at most `window` tokens. A turn that is longer alone may take all of the model's `positions`."""
        self.prompt, self.positions = prompt, positions
        self.names = list(prompt.names.values()) if scores_names else [[] for _ in prompt.names]
        self.window = int(min(window, positions))
        self.name_room = max((len(name) - 1 for names in self.names for name in names), default=0)

    def passages(self, turns: list[Turn], first: int = 0) -> list[Passage]:
        """For the turns from `first` on. Branches take at most a window too, so that memory has a bound."""
        lines, questions = list(map(self.prompt.line, turns)), list(map(self.prompt.questions, turns))
        groups: list[tuple[int, list[int]]] = []
        name_tokens, spent = sum(len(name) - 1 for names in self.names for name in names), 0
        for number, start in list(enumerate(self._starts(turns, lines, questions)))[first:]:
            cost = sum(map(len, questions[number])) + name_tokens
            if not groups or groups[-1][0] != start or spent + cost > self.window:
                groups.append((start, []))
                spent = 0
            groups[-1][1].append(number)
            spent += cost
        return [self._passage(lines[start : own[-1] + 1], questions[own[0] : own[-1] + 1]) for start, own in groups]

    def first_seen(self, turns: list[Turn]) -> int:
        """The number of the earliest turn in the last one's prompt."""
        return self._starts(turns, list(map(self.prompt.line, turns)), list(map(self.prompt.questions, turns)))[-1]

    def _starts(self, turns: list[Turn], lines: list[Tokens], questions: list[list[Tokens]]) -> list[int]:
        """The first turn of each turn's prompt. It depends on no later turn, so a live dialogue is cut alike.

        A full window is emptied down to half, so that the next turns can share their context again.
        """
        room, starts, start, used = self.window - len(self.prompt.header), [], 0, 0
        extras = [max(map(len, own)) + self.name_room for own in questions]
        for number, line in enumerate(lines):
            if (alone := len(self.prompt.header) + len(line) + extras[number]) > self.positions:
                raise ScmmError(
                    f'The turn "{turns[number].text[:40]}…" has {alone:,} tokens with text.llm.prompt, and the model '
                    f"reads {self.positions:,}. Split the turn, or choose a model with a longer context."
                )
            if used + len(line) + extras[number] > room:
                while start < number and used > min(room / 2, room - len(line) - max(extras[start : number + 1])):
                    start, used = start + 1, used - len(lines[start])
            starts.append(start)
            used += len(line)
        return starts

    def _passage(self, lines: list[Tokens], questions: list[list[Tokens]]) -> Passage:
        """The last lines are those that have `questions`."""
        passage, spans = Passage(), []
        tree = passage.tree
        for part in (self.prompt.header, *lines):
            spans.append(range(len(tree), tree.grow(part, len(tree) - 1) + 1))
        for span, own in zip(spans[-len(questions) :], questions, strict=True):
            ends = [tree.grow(question, span[-1]) for question in own]
            names = [[_name(tree, name, end) for name in some] for some, end in zip(self.names, ends, strict=True)]
            passage.asked.append(Asked(span, ends, names))
        return passage


def _name(tree: Tree, tokens: Tokens, question_end: int) -> Name:
    """Its last token predicts nothing, so it is not read."""
    first = len(tree)
    tree.grow(tokens[:-1], question_end)
    return Name(tokens, [question_end, *range(first, len(tree))])
