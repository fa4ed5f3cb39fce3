"""The kinds of values and blocks that several sections of params.yaml have."""

import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from scmm.options import Options, option


def normal_name(name: str) -> str:
    """How tasks, classes and columns are compared: letter case, spacing and how an accent is stored do not count."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def as_list(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    for value in values:
        if values.count(value) > 1:
            raise ValueError(f"{value} is listed twice.")
    return values


# YAML reads the classes 0 and 1 as numbers.
Name = Annotated[
    str, BeforeValidator(lambda name: normal_name(str(name)) if isinstance(name, str | int | float) else name)
]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list), AfterValidator(_distinct)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Seeds = Annotated[tuple[Seed, ...], BeforeValidator(as_list), AfterValidator(_distinct)]
Splits = Annotated[tuple[Literal["train", "dev", "test"], ...], BeforeValidator(as_list), AfterValidator(_distinct)]


class PluginOptions(Options):
    file: Path | None = option(None, "a Python file of your own")
    name: str | None = option(None, "its class, if it has several")
    options: dict[str, Any] = option({}, "checked against that class's Options")


class ChoiceSection(Options):
    """A section in which one key chooses among the blocks that follow it."""

    def block(self, name: str) -> Any:
        return getattr(self, name)
