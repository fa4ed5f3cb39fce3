"""Extractors that learn from the corpus."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
from pydantic import field_validator

from scmm.extractors.contract import Extractor, TokenExtractor
from scmm.options import Options, option

if TYPE_CHECKING:
    from scmm.extractors.trainable import EncoderTraining


class Turn(NamedTuple):
    speaker: str
    text: str


class FrozenStates(Protocol):
    """The pipeline's cache of what an encoder's frozen layers give: by an input's key, each window's states."""

    def get(self, key: str) -> list[np.ndarray] | None: ...

    def put(self, key: str, windows: list[np.ndarray]) -> None: ...

    def fill(self, keys: Sequence[str], compute: Callable[[list[str]], list[np.ndarray]]) -> None:
        """For inputs of one window each. It computes those that are missing in batches, and shows its progress."""


@dataclass(frozen=True)
class Examples:
    """The dialogues of one split, without the turns that lack the modality."""

    dialogues: list[list[Any]]  # of Turns, or for sound of the clips' keys in `frozen`
    tasks: list[Any]  # the pipeline's, each of which makes its own head
    labels: list[np.ndarray]  # for each task, every turn's in order
    frozen: FrozenStates | None = None

    @property
    def texts(self) -> list[str]:
        return [turn.text for dialogue in self.dialogues for turn in dialogue]


class FittedOptions(Options):
    tasks: tuple[str, ...] | None = option(None, "the labels that it learns from; null: train.tasks", min_length=1)
    seed: int = option(0, "", ge=0, lt=2**32)

    @field_validator("tasks", mode="before")
    @classmethod
    def _as_train_tasks_are_read(cls, given: Any) -> Any:
        if given is None:
            return None
        names = given if isinstance(given, list | tuple) else [given]
        return list(dict.fromkeys(" ".join(str(name).split()).casefold() for name in names))

    @property
    def learns(self) -> bool:
        """False where these options leave it frozen."""
        return True

    def for_tasks(self, tasks: Sequence[Any]) -> Self:
        """With what it must know of the corpus's `tasks`, if that is more than it learns."""
        return self


class FittedExtractor(Extractor):
    """Its options are FittedOptions."""

    def __init__(self, options: Any, device: str, folder: Path) -> None:
        """Load what its training saved in `folder`."""
        super().__init__(options, device)

    @classmethod
    @abstractmethod
    def trainable(cls, options: Any, train: Examples, dev: Examples, device: str) -> "EncoderTraining":
        """Declares what is to be fitted. The pipeline fits it."""


class DialogueExtractor(FittedExtractor, TokenExtractor):
    """One input is a dialogue, as a list of turns, and its result is turns × width. Its tokens are a list by turn."""

    reads_ahead: ClassVar[bool] = True
    """False if no vector ever depends on a later turn."""

    def extract(self, batch: list[list[Turn]]) -> list[np.ndarray]:
        return [vectors for vectors, _ in self.extract_with_tokens(batch)]

    def extract_last(self, turns: list[Turn]) -> tuple[np.ndarray, list[np.ndarray]]:
        """As `extract_with_tokens`, for the last turn of a live dialogue alone."""
        ((vectors, tokens),) = self.extract_with_tokens([turns])
        return vectors[-1:], tokens[-1:]

    @abstractmethod
    def still_needed(self, turns: list[Turn]) -> list[Turn]:
        """The end of a dialogue so far that gives every later turn the same vector as the whole would."""
