"""Searches each variant's ranges on dev, with trials side by side where none waits for another's score.

Under cross-validation each fold has a search of its own, since another fold's dev rows are its test rows.

No score is stored. The sampler is seeded and a finished training is in the cache, so a search that is run again
replays its trials at little cost and goes on from there, and whatever changes a training also changes its score.
"""

import io
import math
from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import optuna
import torch

from scmm.errors import DivergedError, ScmmError
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.config.model_choice import modalities_read
from scmm.pipeline.config.schema import Config
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.side_by_side import side_by_side
from scmm.pipeline.stages import run_stage
from scmm.pipeline.stages.train import trainings
from scmm.pipeline.storage.files import write_csv
from scmm.pipeline.studies.plan import Plan, Trial, spelt
from scmm.pipeline.studies.ranges import Range, at_point, feature_settings
from scmm.pipeline.studies.runs import keep_fold, runs_of
from scmm.pipeline.targets.measures import merit
from scmm.pipeline.targets.selection import selection_name

_RANDOM_TRIALS = 10  # before TPE takes over. It must not depend on the number of trials, which may be raised
Configured = TypeVar("Configured", Trial, "_Drawn")


@dataclass(frozen=True)
class Attempt:
    """One trial of a search."""

    variant: str
    fold: int | None
    number: int
    point: dict[str, Any]
    measure: str
    dev: float | None
    failure: str = ""

    @property
    def merit(self) -> float:
        """A failed trial counts as the worst, so that the sampler keeps away from it."""
        return -math.inf if self.dev is None else merit(self.measure, self.dev)


class Scorer:
    """Gives a configuration's dev score. It extracts again only for another fold or other features."""

    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self.extracted: tuple[Any, ...] = ()

    def score(self, config: Config) -> tuple[str, float | None, str]:
        """After `extract`: the measure, and the first seed's mean over tasks or else why there is none."""
        train = config.train.model_copy(update={"seeds": config.train.seeds[:1]})
        blueprint, trained = trainings(config.model_copy(update={"train": train}), self.folders)
        measure = selection_name(blueprint.tasks, train.select_by)
        try:
            scores = [run.dev_score for run, _ in trained]
        except DivergedError as error:
            return measure, None, str(error)
        score = float(np.mean(scores))
        return (measure, score, "") if math.isfinite(score) else (measure, None, "The dev score is not finite.")

    def extract(self, config: Config, fold: int | None) -> None:
        if (wanted := (fold, feature_settings(config))) != self.extracted:
            with redirect_stdout(io.StringIO()):
                run_stage("prepare", config, self.folders)
            keep_fold(config, self.folders, fold)
            for modality in modalities_read(config):
                run_stage(f"extract_{modality}", config, self.folders)
            self.extracted = wanted


def run_search(plan: Plan, folders: Folders, listing: Path) -> Plan:
    """The plan with each variant at its best trial. `folders` is scratch space, and `listing` gets every trial."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    scorer, winners, notes = Scorer(folders), [], list(plan.notes)
    attempts: dict[tuple[str, int | None], list[Attempt]] = {(trial.variant, trial.fold): [] for trial in plan.trials}
    for alike in _by_features(plan.trials):
        for attempt in _attempts(alike, plan, scorer):
            insort(attempts[attempt.variant, attempt.fold], attempt, key=lambda attempt: attempt.number)
            _write_trials(listing, list(chain(*attempts.values())))
    for variant, group in groupby(plan.trials, lambda trial: trial.variant):
        trials = list(group)
        searches = [attempts[variant, trial.fold] for trial in trials]
        bests = [max(own, key=lambda attempt: attempt.merit) for own in searches]
        if lost := next((best for best in bests if best.dev is None), None):
            if variant == plan.reference:
                raise ScmmError(
                    f'Every trial of the reference, "{variant}", diverged{_in(lost.fold)}. Change its ranges: {listing}'
                )
            notes.append(f'"{variant}" is left out, since all its trials diverged{_in(lost.fold)}.')
            continue
        for trial, best in zip(trials, bests, strict=True):
            say(f'"{variant}"{_in(trial.fold)} is best in trial {best.number}: {spelt(best.point)}')
            config = at_point(trial.config, best.point, plan.name)
            winners.append(replace(trial, point=spelt(best.point), config=config, probes=()))
        if failed := sum(attempt.dev is None for attempt in chain(*searches)):
            notes.append(f'"{variant}" diverged in {failed} of its trials.')
    torch.cuda.empty_cache()  # for the processes that train the winners
    return replace(plan, trials=winners, notes=notes)


def _in(fold: int | None) -> str:
    return "" if fold is None else f" in fold {fold}"


def _attempts(variants: list[Trial], plan: Plan, scorer: Scorer) -> Iterator[Attempt]:
    """In waves: all the random trials, and then one more of each variant at a time."""
    search = plan.study.search
    assert search
    samplers = (optuna.samplers.TPESampler(seed=search.seed, n_startup_trials=_RANDOM_TRIALS) for _ in variants)
    studies = [optuna.create_study(sampler=sampler, direction="maximize") for sampler in samplers]
    numbers = range(1, search.trials + 1)
    for wave in [numbers[:_RANDOM_TRIALS], *([number] for number in numbers[_RANDOM_TRIALS:])]:
        drawn = [_Drawn(trial, study, plan) for trial, study in zip(variants, studies, strict=True) for _ in wave]
        scored = []
        for alike in _by_features(drawn):
            with alike[0].blamed():
                scorer.extract(alike[0].config, alike[0].fold)
            for one, attempt in zip(alike, side_by_side([partial(one.attempt, scorer) for one in alike]), strict=True):
                scored.append((one, attempt))
                yield attempt
        for one, attempt in scored:
            one.study.tell(one.asked, attempt.merit)


class _Drawn:
    """A variant's next trial."""

    def __init__(self, trial: Trial, study: optuna.Study, plan: Plan) -> None:
        search = plan.study.search
        assert search
        self.variant, self.fold, self.study, self.asked = trial.variant, trial.fold, study, study.ask()
        self.point = {key: _draw(self.asked, key, one) for key, one in search.ranges_of(trial.variant).items()}
        self.name = f'"{trial.variant}"{_in(trial.fold)}, trial {self.asked.number + 1} of {search.trials}'
        with self.blamed():
            at_its_point = replace(trial, config=at_point(trial.config, self.point, "the search"))
            self.config = runs_of(at_its_point, plan.study)[0].config  # so a winner's first seed is in the cache

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except ScmmError as error:
            raise ScmmError(f"In {self.name} ({spelt(self.point)}): {error}") from error

    def attempt(self, scorer: Scorer) -> Attempt:
        say(f"{self.name}: {spelt(self.point)}")
        with self.blamed():
            attempt = Attempt(self.variant, self.fold, self.asked.number + 1, self.point, *scorer.score(self.config))
        say(f"  Failed. {attempt.failure}" if attempt.dev is None else f"  dev {attempt.measure} {attempt.dev:.4f}")
        return attempt


def _by_features(trials: Iterable[Configured]) -> list[list[Configured]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[trial.fold, feature_settings(trial.config)].append(trial)
    return list(groups.values())


def _draw(asked: optuna.Trial, key: str, within: Range) -> Any:
    if within.float:
        return within.rounded(asked.suggest_float(key, *within.float, log=within.log))
    if within.int:
        return asked.suggest_int(key, *within.int, step=within.step, log=within.log)
    assert within.choices
    return within.choices[asked.suggest_categorical(key, range(len(within.choices)))]  # Optuna takes no list as one


def _write_trials(path: Path, attempts: list[Attempt]) -> None:
    keys = dict.fromkeys(key for attempt in attempts for key in attempt.point)
    columns: dict[str, list[Any]] = {"variant": [one.variant for one in attempts]}
    if any(one.fold is not None for one in attempts):
        columns["fold"] = [one.fold for one in attempts]
    columns["trial"] = [one.number for one in attempts]
    columns |= {name: [getattr(one, name) for one in attempts] for name in ("measure", "dev", "failure")}
    columns |= {key: [one.point.get(key) for one in attempts] for key in keys}
    write_csv(path, list(columns), zip(*columns.values(), strict=True))
