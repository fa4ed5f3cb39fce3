"""A study's file, and the configurations that it stands for."""

import re
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import as_file, files
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from scmm.errors import ScmmError, list_choices
from scmm.extractors.catalog import MODALITIES
from scmm.models.catalog import CATALOG
from scmm.options import Options
from scmm.pipeline.config.loading import make_config, merged, read_yaml, validated
from scmm.pipeline.config.model_choice import choose_model
from scmm.pipeline.config.schema import Config
from scmm.pipeline.runtime.environment import in_workspace
from scmm.pipeline.studies.ranges import MAX_SEARCH_TRIALS, Range, Search, VariantName, checked_probes

MAX_TRIALS = 1_000
_Changes = Annotated[dict[str, Any], BeforeValidator(lambda changes: changes or {})]


class Study(Options):
    summary: str = ""
    settings: _Changes = Field({})
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field({})
    search: Search | None = None
    variants: dict[VariantName, _Changes] = Field(min_length=1)
    reference: VariantName | None = None
    share_encoder: bool = False
    case: VariantName | None = None  # the dialogue of the case study

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if self.reference is not None and self.reference not in self.variants:
            raise ValueError(
                f'the reference "{self.reference}" is no variant. {list_choices(self.reference, self.variants)}'
            )
        if (count := len(self.variants) * prod(map(len, self.grid.values()))) > MAX_TRIALS:
            raise ValueError(f"the variants and the grid make {count:,} runs, and the limit is {MAX_TRIALS:,}.")
        if self.search and self.grid:
            raise ValueError("it has both a grid and a search. Put the grid's lists in search.ranges, as choices.")
        for name in (name for name in (self.search.variants if self.search else ()) if name not in self.variants):
            raise ValueError(f'search.variants has "{name}", which is no variant. {list_choices(name, self.variants)}')
        for name, changes in self.outside.items():
            if (
                len(changes) > 1
                or not isinstance(changes["predictions"], str)
                or (self.search and name in self.search.variants)
            ):
                raise ValueError(f'"{name}" is another system\'s answers, so it takes `predictions: FILE` and no more.')
        return self

    @property
    def outside(self) -> dict[str, dict[str, Any]]:
        return {name: changes for name, changes in self.variants.items() if "predictions" in changes}

    def ranges_of(self, variant: str) -> dict[str, Range]:
        return self.search.ranges_of(variant) if self.search else {}


@dataclass(frozen=True)
class Trial:
    """A variant at one point of the grid, or at the best point of its search."""

    variant: str
    point: str
    config: Config
    folder_name: str
    probes: tuple[Config, ...] = ()  # before a search: settings from all over its ranges, to be checked
    fold: int | None = None  # the one fold that it is for, where each has a search of its own
    values: dict[str, Any] = field(default_factory=dict)  # of the grid's keys


@dataclass(frozen=True)
class OutsideFile:
    """A variant that is another system's answers."""

    variant: str
    file: Path
    folder_name: str


@dataclass(frozen=True)
class Plan:
    name: str
    study: Study
    config: Config  # it has the variants' tasks and measure, and the corpus that outside answers are held against
    trials: list[Trial]
    outside: list[OutsideFile]
    reference: str
    notes: list[str]


@cache
def shipped_studies() -> dict[str, Study]:
    with as_file(files(__package__) / "studies.yaml") as path:
        return {name: Study(**study) for name, study in read_yaml(path).items()}


def plan_study(name: str, base: Config, search_trials: int | None = None) -> Plan:
    """`name` is a shipped study or a YAML file. Every trial's settings are checked here, before any work."""
    if name in shipped_studies():
        study = shipped_studies()[name]
    elif Path(name).is_file():
        study = validated(Study, read_yaml(Path(name)), source=name)
    else:
        raise ScmmError(f'"{name}" is neither a file nor a study. {list_choices(name, shipped_studies())}')
    if search_trials is not None:
        study = _with_trials(study, search_trials, name)
    seeds = base.train.seeds if len(base.train.seeds) > 1 else [(base.train.seeds[0] + n) % 2**32 for n in range(3)]
    common = merged(merged(base.model_dump(mode="json"), {"train.seeds": seeds}), study.settings)
    points = [dict(zip(study.grid, values, strict=True)) for values in product(*study.grid.values())]
    trials: list[Trial] = []
    notes, reference = [], study.reference or next(iter(study.variants))
    outside = _outside_files(study, name)
    trained = (variant for variant in study.variants if variant not in study.outside)
    for variant in sorted(trained, key=lambda variant: variant != reference):
        own = merged({}, study.variants[variant])
        if any(merged(own, point) != merged(merged({}, point), own) for point in points):
            raise ScmmError(f'{name}: the variant "{variant}" sets a key of the grid. Keep it in one of the two.')
        ranges = study.ranges_of(variant)
        for key in (key for key in ranges if merged(own, {key: ...}) != merged(merged({}, {key: ...}), own)):
            raise ScmmError(f'{name}: the variant "{variant}" sets {key}, which it also searches. Keep one of the two.')
        settings = merged(common, study.variants[variant])
        if _lacks_input(merged(settings, points[0]), f'{name}, variant "{variant}"'):
            notes.append(f'"{variant}" is left out, since it has no modality here.')
            continue
        if name in shipped_studies() and _lacks_steps(settings):
            notes.append(f'"{variant}" is left out, since it needs steps. Set audio.steps, say, to 50.')
            continue
        configs = [_checked(merged(settings, point), f'{name}, variant "{variant}"') for point in points]
        names_input = name in shipped_studies() and any("extractor" in own.get(one, ()) for one in MODALITIES)
        if names_input and (raw := choose_model(configs[0].model).raw):
            raise ScmmError(
                f'{name}: the model reads {" and ".join(raw)} raw, so "{variant}" would have more input than its name '
                "says. Set model.name to a model of features, such as scmm."
            )
        if len({(config.train.seeds, config.evaluate.splits) for config in configs}) > 1:
            raise ScmmError(
                f"{name}: the grid changes train.seeds or evaluate.splits, but its points must be scored in the same "
                "way. Put that key in settings."
            )
        alike = (trial.variant for trial in trials if trial.config == configs[0])
        if twin := next((other for other in alike if study.ranges_of(other) == ranges), None):
            notes.append(f'"{variant}" is left out, since it is the same as "{twin}" here.')
            continue
        probes = checked_probes(configs[0], ranges, f'{name}, the search of "{variant}"') if ranges else ()
        for point, config in zip(points, configs, strict=True):
            folder = folder_name([variant, *point.values()], {trial.folder_name for trial in trials})
            trials.append(Trial(variant, spelt(point), config, folder, probes, values=point))
    if reference not in (*study.outside, *(trial.variant for trial in trials)):
        raise ScmmError(f"{name}: the reference has no modality here. Choose an extractor in params.yaml.")
    scored_by = [_checked(common, name)] if outside else []
    scored_by += (trial.config for trial in trials)
    if len({(config.train.tasks, config.train.select_by, _kinds(config)) for config in scored_by}) > 1:
        raise ScmmError(
            f"{name}: the variants differ in train.tasks, train.select_by or corpus.targets, so they cannot be ranked."
        )
    return Plan(folder_name([Path(name).stem], set()), study, scored_by[0], trials, outside, reference, notes)


def _outside_files(study: Study, source: str) -> list[OutsideFile]:
    """Their folders are never a run's, whose predictions.csv may be the very file."""
    found, taken = [], set[str]()
    for variant, changes in study.outside.items():
        if not (file := in_workspace(Path(changes["predictions"]))).is_file():
            raise ScmmError(
                f'{source}, variant "{variant}": there is no file {file}. Give its path from the workspace.'
            )
        taken.add(name := folder_name([variant], taken))
        found.append(OutsideFile(variant, file, f"{name}_outside"))
    return found


def spelt(point: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in point.items())


def _with_trials(study: Study, trials: int, name: str) -> Study:
    if not study.search:
        raise ScmmError(f"--trials is for a study with a search, and {name} has none.")
    if not 1 <= trials <= MAX_SEARCH_TRIALS:
        raise ScmmError(f"--trials is {trials}. Give a number from 1 to {MAX_SEARCH_TRIALS:,}.")
    return study.model_copy(update={"search": study.search.model_copy(update={"trials": trials})})


def _kinds(config: Config) -> tuple[str, ...]:
    return tuple(config.corpus.targets.get(task, "class") for task in config.train.tasks)


def _lacks_input(settings: dict[str, Any], source: str) -> bool:
    if any(settings[modality]["extractor"] not in ("none", None, ["none"]) for modality in MODALITIES):
        return False
    return settings["model"]["name"] != "plugin" or not choose_model(make_config(settings, source).model).raw


def _lacks_steps(settings: dict[str, Any]) -> bool:
    entry = CATALOG.get(settings["model"]["name"])
    in_use = (settings[modality] for modality in MODALITIES if settings[modality]["extractor"] != "none")
    return bool(entry and entry.needs_steps) and not any(section["steps"] for section in in_use)


def _checked(settings: dict[str, Any], source: str) -> Config:
    splits = ["dev", *(["test"] if "test" in make_config(settings, source).evaluate.splits else [])]
    return make_config(merged(settings, {"evaluate.splits": splits}), source)


def folder_name(parts: list[Any], taken: set[str]) -> str:
    """It has no underscore before a letter, so it is never the name of a run for one fold or seed."""
    name = re.sub(r"(?:[^\w.]|_)+", "-", " ".join(map(str, parts)).lower())[:80].strip("-.") or "variant"
    while name in taken:
        name += "_"
    return name
