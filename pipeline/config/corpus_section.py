"""The section `corpus` of params.yaml."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, field_validator, model_validator

from scmm.errors import list_choices
from scmm.options import Options, option
from scmm.pipeline.config.common import Name, Names, Seed, as_list

DEMO_ROOT = Path("data/demo")
MOST_FOLDS = 100
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")  # all that a pattern knows: a name in braces
_SPLITS = ("train", "dev", "test")


def _column_or_pattern(given: Any) -> str:
    if isinstance(given, dict):  # as YAML reads {id}
        raise ValueError('put a pattern in quotes, as in "{id}.mp4".')
    if not isinstance(given, str | int) or not (text := str(given).strip()):
        raise ValueError("give a column, a list of columns, a pattern, or null.")
    if re.search("[{}]", PLACEHOLDER.sub("", text)):
        raise ValueError(f'"{text}" has a brace that holds no column. A pattern reads "{{id}}.mp4".')
    return text


def _cells(given: Any) -> str | tuple[str, ...] | None:
    if given is None:
        return None
    parts = tuple(map(_column_or_pattern, as_list(given) or [None]))
    if len(parts) > 1 and any(map(PLACEHOLDER.search, parts)):
        raise ValueError("a list holds columns alone. Write it all as one pattern.")
    return parts if len(parts) > 1 else parts[0]


def _files(given: Any) -> Any:
    for split in given if isinstance(given, dict) else ():
        if split not in _SPLITS:
            raise ValueError(f'"{split}" is not a split. {list_choices(split, _SPLITS)}')
    names = given.values() if isinstance(given, dict) else [given]
    if given is not None and not all(name and isinstance(name, str) for name in names):
        raise ValueError("give one table's name, or one for each split: {train: a.csv, dev: b.csv, test: c.csv}.")
    return given or None


Columns = dict[Name, Annotated[str | tuple[str, ...] | None, BeforeValidator(_cells)]]


class SplitOptions(Options):
    by: Name = option("dialogue", "dialogue, speaker or any column: its groups stay whole")
    dev: float = option(0.1, "share of the groups for dev", gt=0, lt=1)
    test: float = option(0.2, "share of the groups for test, without folds", gt=0, lt=1)
    folds: int = option(0, "2 or more: cross-validate, ignoring the corpus's own split", ge=0, le=MOST_FOLDS)
    column: Name | None = option(None, "cross-validate over this column's folds; speaker leaves one speaker out")
    seed: Seed = option(0, "for drawing the split or the folds")
    names: dict[Name, Literal["train", "dev", "test"] | None] = option(
        {}, "what a table's splits mean, {Test1: test, Test2: null}; null leaves those rows out"
    )

    @property
    def cross_validates(self) -> bool:
        return bool(self.folds or self.column)

    @model_validator(mode="after")
    def _leaves_some_for_training(self) -> Self:
        if self.folds == 1:
            raise ValueError("folds is 1. Use 0 for one split, or 2 or more.")
        if self.folds and self.column:
            raise ValueError("folds draws folds at random, and column reads them. Set folds to 0, or column to null.")
        if not self.cross_validates and self.dev + self.test >= 1:
            raise ValueError("dev and test leave nothing for train.")
        return self


class CorpusSection(Options):
    format: Literal["meld", "cmma", "iemocap", "mosei", "table", "subtitles", "pickle"] = "meld"
    root: Path = option(DEMO_ROOT, "only read; the default is a synthetic demo, generated when absent")
    files: Annotated[str | dict[str, str] | None, BeforeValidator(_files)] = option(
        None, "a table in root, or {train: a.csv, dev: b.csv, test: c.csv}; null: found by name"
    )
    columns: Columns = option({}, 'a table\'s own headers, {text: Line, dialogue: [Show, Scene], media: "{id}.mp4"}')
    targets: dict[Name, Literal["class", "continuous", "multilabel"]] = option(
        {}, "a task's kind, {valence: continuous, emotions: multilabel}; default: as the labels show"
    )
    classes: dict[Name, Names] = option({}, "a table's classes, {emotion: [joy, anger]}; default: train's")
    relabel: dict[Name, dict[Name, Name | None]] = option(
        {}, "merge or drop classes, {emotion: {excited: happy, other: null}}"
    )
    corrections: Path | None = option(None, "a table that gives rows other media, as `scmm audit` or MELD-FAIR has it")
    split: SplitOptions = option({}, "the corpus's own split, one that is drawn, or folds", validate_default=True)

    @field_validator("columns")
    @classmethod
    def _parts_can_be_told_apart(cls, columns: Columns) -> Columns:
        for key, given in columns.items():
            if PLACEHOLDER.search(_column_or_pattern(key)) and ("}{" in key or not isinstance(given, str)):
                raise ValueError(f'"{key}" takes one column apart, and needs a mark between each two of its parts.')
        return columns

    @model_validator(mode="after")
    def _maps_only_tables(self) -> Self:
        given = {"files": self.files, "columns": self.columns, "split.names": self.split.names}
        if self.format not in ("table", "subtitles") and (keys := [key for key in given if given[key]]):
            raise ValueError(
                f"the format {self.format} has a layout of its own, and does not read {' or '.join(keys)}. "
                "Remove that, or set format to table."
            )
        return self
