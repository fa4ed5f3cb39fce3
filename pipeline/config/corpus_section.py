"""The section `corpus` of params.yaml."""

from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from scmm.options import Options, option
from scmm.pipeline.config.common import Name, Names, Seed

DEMO_ROOT = Path("data/demo")
MOST_FOLDS = 100


class SplitOptions(Options):
    by: Name = option("dialogue", "dialogue, speaker or any column: its groups stay whole")
    dev: float = option(0.1, "share of the groups for dev", gt=0, lt=1)
    test: float = option(0.2, "share of the groups for test, without folds", gt=0, lt=1)
    folds: int = option(0, "2 or more: cross-validate, ignoring the corpus's own split", ge=0, le=MOST_FOLDS)
    column: Name | None = option(None, "cross-validate over this column's folds; speaker leaves one speaker out")
    seed: Seed = option(0, "for drawing the split or the folds")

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
    targets: dict[Name, Literal["class", "continuous", "multilabel"]] = option(
        {}, "a task's kind, {valence: continuous, emotions: multilabel}; default: as the labels show"
    )
    classes: dict[Name, Names] = option({}, "a table's classes, {emotion: [joy, anger]}; default: train's")
    relabel: dict[Name, dict[Name, Name | None]] = option(
        {}, "merge or drop classes, {emotion: {excited: happy, other: null}}"
    )
    corrections: Path | None = option(None, "a table that gives rows other media, as `scmm audit` or MELD-FAIR has it")
    split: SplitOptions = option({}, "for a corpus without a split, and for folds", validate_default=True)
