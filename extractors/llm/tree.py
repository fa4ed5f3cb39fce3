"""Many prompts in one sequence: tokens that they share stand once, and each token sees only its own prompt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Tree:
    tokens: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)  # the place of the token before each in its prompt, or -1
    positions: list[int] = field(default_factory=list)  # in its prompt

    def __len__(self) -> int:
        return len(self.tokens)

    def grow(self, tokens: Sequence[int], after: int) -> int:
        """Adds a branch after that place, and returns the place of its end."""
        for token in tokens:
            self.tokens.append(token)
            self.positions.append(self.positions[after] + 1 if after >= 0 else 0)
            self.parents.append(after)
            after = len(self.tokens) - 1
        return after

    def graft(self, other: "Tree", shared: int) -> None:
        """Adds another tree, whose first `shared` tokens are this one's too."""
        shift = len(self) - shared
        self.tokens += other.tokens[shared:]
        self.positions += other.positions[shared:]
        self.parents += [place + shift * (place >= shared) for place in other.parents[shared:]]

    def visible(self, first: int = 0) -> np.ndarray:
        """For each token from `first` on, which tokens it sees. Those before `first` must be one unbranched line."""
        seen = np.zeros((len(self) - first, len(self)), bool)
        for row, parent in enumerate(self.parents[first:]):
            if parent >= first:
                seen[row] = seen[parent - first]
            else:
                seen[row, : parent + 1] = True
            seen[row, first + row] = True
        return seen

    def prompts(self) -> Iterator[list[int]]:
        """The places of each whole prompt."""
        for end in sorted(set(range(len(self))) - set(self.parents)):
            path = [end]
            while (parent := self.parents[path[-1]]) >= 0:
                path.append(parent)
            yield path[::-1]
