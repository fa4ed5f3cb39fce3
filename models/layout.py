"""Where each extractor's layers lie in a modality's vectors and steps."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Stack:
    """`layers` × `width` values in a row, the lowest layer first. An extractor with nothing to mix has one layer."""

    extractor: str
    layers: int
    width: int


@dataclass(frozen=True)
class Layout:
    """A vector is `vectors` and then `appended`, which comes from `text.columns`. A step is `steps`."""

    vectors: tuple[Stack, ...]
    appended: tuple[Stack, ...] = ()
    steps: tuple[Stack, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        return cls(**{part: tuple(Stack(**stack) for stack in stacks) for part, stacks in content.items()})


def mixed_width(stacks: Iterable[Stack]) -> int:
    return sum(stack.width for stack in stacks)
