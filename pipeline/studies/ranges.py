"""The `search` of a study's file: its ranges, and the checks that they pass before any work."""

import builtins
import math
import random
from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from scmm.errors import ScmmError
from scmm.extractors.catalog import MODALITIES, built_in
from scmm.models.catalog import CATALOG
from scmm.options import Options
from scmm.pipeline.config.common import Seed
from scmm.pipeline.config.loading import make_config, merged
from scmm.pipeline.config.loss_choice import choose_loss
from scmm.pipeline.config.model_choice import choose_model
from scmm.pipeline.config.schema import Config

MAX_SEARCH_TRIALS = 1_000
VariantName = Annotated[str, BeforeValidator(str)]  # YAML reads the name 0.5 as a number
_FORMS = "Write {float: [LOW, HIGH]}, {int: [LOW, HIGH]} or a list of choices."
# They say what is scored and how, so two trials that differ in them cannot be ranked.
_FIXED = ("corpus.", "evaluate.", "train.seeds.", "train.tasks.", "train.select_by.")
_PROBED_POINTS = 60


class Range(Options):
    float: tuple[builtins.float, builtins.float] | None = None
    int: tuple[builtins.int, builtins.int] | None = None
    choices: Annotated[list[Any], Field(min_length=1)] | None = None
    log: bool = False
    step: builtins.int = Field(1, ge=1)

    @model_validator(mode="before")
    @classmethod
    def _has_one_form(cls, given: Any) -> Any:
        given = {"choices": given} if isinstance(given, list) else given
        forms = [
            form for form in ("float", "int", "choices") if isinstance(given, dict) and given.get(form) is not None
        ]
        if len(forms) != 1 or not isinstance(values := given[forms[0]], list):
            raise ValueError(f"this is {given!r}, which is no range. {_FORMS}")
        if forms != ["choices"] and len(values) != 2:
            raise ValueError(f"{forms[0]} is {values}, but takes the two ends. {_FORMS}")
        return given

    @model_validator(mode="after")
    def _can_be_drawn_from(self) -> Self:
        if self.step > 1 and (self.log or not self.int):
            raise ValueError("step goes with int alone, and without log.")
        if not (ends := self.float or self.int):
            if self.log:
                raise ValueError("log goes with float or int, and not with choices.")
        elif ends[0] >= ends[1]:
            raise ValueError(f"the low end ({ends[0]:g}) must come first, and be less than the high ({ends[1]:g}).")
        elif self.log and ends[0] <= 0:
            raise ValueError(f"a log range must start above 0, and this starts at {ends[0]:g}.")
        elif self.int and (ends[1] - ends[0]) % self.step:
            raise ValueError(f"steps of {self.step} from {ends[0]} do not end at {ends[1]}.")
        return self

    def rounded(self, value: builtins.float) -> builtins.float:
        """To three digits, or more in a narrow range, so that the listed settings are short and yet exact."""
        assert self.float
        low, high = self.float
        digits = 3 + max(0, math.floor(math.log10(max(-low, high) / (high - low))))
        return min(max(float(f"{value:.{digits}g}"), low), high)

    @property
    def probes(self) -> list[Any]:
        """The values that show a mistake, if there is one."""
        if self.float:
            return [*self.float, self.float[0] + (self.float[1] - self.float[0]) / math.pi]  # no whole number
        if self.int:
            return [*range(self.int[0], self.int[1], self.step)[:3], self.int[1]]
        return self.choices or []


Ranges = Annotated[dict[str, Range], BeforeValidator(lambda ranges: ranges or {})]


class Search(Options):
    trials: int = Field(ge=1, le=MAX_SEARCH_TRIALS)
    seed: Seed = 0
    ranges: Ranges = Field({})
    variants: dict[VariantName, Ranges] = Field({})

    @model_validator(mode="after")
    def _has_something_to_search(self) -> Self:
        keys = [key for ranges in (self.ranges, *self.variants.values()) for key in ranges]
        if not keys:
            raise ValueError("there is nothing to search. Give it ranges.")
        for key in keys:
            if any(f"{key}.".startswith(fixed) or fixed.startswith(f"{key}.") for fixed in _FIXED):
                raise ValueError(f"{key} cannot be searched, since every trial must be scored in the same way.")
        return self

    def ranges_of(self, variant: str) -> dict[str, Range]:
        """Sorted, so that their order in the file does not change what is drawn."""
        return dict(sorted((self.ranges | self.variants.get(variant, {})).items()))


def at_point(config: Config, point: dict[str, Any], source: str) -> Config:
    return make_config(merged(config.model_dump(mode="json"), point), source)


def checked_probes(config: Config, ranges: dict[str, Range], source: str) -> tuple[Config, ...]:
    """The settings at the ranges' ends and choices, in many combinations."""
    probes = tuple(at_point(config, point, source) for point in _probed_points(ranges))
    try:
        for probe in probes if any(".plugin." in key for key in ranges) else ():  # only its class knows its options
            choose_model(probe.model), choose_loss(probe.train)
    except ScmmError as error:
        raise ScmmError(f"{source}, {str(error).removeprefix('params.yaml, ')}") from error
    for key in (key for key in ranges if not any(_is_read(key, probe) for probe in probes)):
        raise ScmmError(
            f"{source}: {key} is in a block that this variant does not use. "
            "Put its range in search.variants, under the variants that do."
        )
    return probes


def feature_settings(config: Config) -> tuple[str, ...]:
    """Where these are the same, so are the manifest and the features."""
    return tuple(map(repr, (config.corpus, *map(config.section, MODALITIES), choose_model(config.model).raw)))


def _probed_points(ranges: dict[str, Range]) -> Iterator[dict[str, Any]]:
    """Every combination if there are few, and otherwise a sample that has each probe."""
    probes, draw = {key: one.probes for key, one in ranges.items()}, random.Random(0).choice
    if math.prod(map(len, probes.values())) <= _PROBED_POINTS:
        yield from (dict(zip(probes, values, strict=True)) for values in product(*probes.values()))
        return
    pinned = [{key: value} for key, values in probes.items() for value in values]
    for pin in pinned + [{}] * (_PROBED_POINTS - len(pinned)):
        yield {key: draw(values) for key, values in probes.items()} | pin


def _is_read(key: str, config: Config) -> bool:
    section, block, *_ = *key.split("."), ""
    if section == "model" and block in (*CATALOG, "plugin"):
        return block == config.model.name or (block, config.model.name) == ("scmm", "plugin")  # a subclass inherits it
    if section in MODALITIES and block in (*built_in(section), "precomputed", "plugin"):
        return block in config.section(section).extractors
    return section != "train" or block not in {"focal", "plugin"} - {config.train.loss}
