"""Searches each variant's ranges on dev, in this process.

No score is stored. The sampler is seeded and a finished training is in the cache, so a search that is run again
replays its trials at little cost and goes on from there, and whatever changes a training also changes its score.
"""

import io
import math
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import torch

from scmm.errors import DivergedError, ScmmError
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.config.schema import Config
from scmm.pipeline.runtime.console import say
from scmm.pipeline.stages import run_stage
from scmm.pipeline.stages.train import trainings
from scmm.pipeline.storage.files import write_csv
from scmm.pipeline.studies.plan import Plan, Trial, spelt
from scmm.pipeline.studies.ranges import Range, Search, at_point, feature_settings
from scmm.pipeline.targets.measures import merit
from scmm.pipeline.targets.selection import selection_name

_RANDOM_TRIALS = 10  # before TPE takes over. It must not depend on the number of trials, which may be raised


@dataclass(frozen=True)
class Attempt:
    """One trial of a search."""

    variant: str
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
    """Gives a configuration's dev score. It extracts again only when the settings of the features change."""

    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self.extracted: tuple[str, ...] = ()

    def score(self, config: Config) -> tuple[str, float | None, str]:
        """The measure, and the first seed's mean over folds and tasks or else why there is none."""
        self._extract(config)
        train = config.train.model_copy(update={"seeds": config.train.seeds[:1]})
        blueprint, trained = trainings(config.model_copy(update={"train": train}), self.folders)
        measure = selection_name(blueprint.tasks, train.select_by)
        try:
            scores = [run.dev_score for run, _ in trained]
        except DivergedError as error:
            return measure, None, str(error)
        score = float(np.mean(scores))
        return (measure, score, "") if math.isfinite(score) else (measure, None, "The dev score is not finite.")

    def _extract(self, config: Config) -> None:
        if (wanted := feature_settings(config)) != self.extracted:
            with redirect_stdout(io.StringIO()):
                run_stage("prepare", config, self.folders)
            for modality in config.modalities:
                run_stage(f"extract_{modality}", config, self.folders)
            self.extracted = wanted


def run_search(plan: Plan, folders: Folders, listing: Path) -> Plan:
    """The plan with each variant at its best trial. `folders` is scratch space, and `listing` gets every trial."""
    search = plan.study.search
    assert search
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    scorer, attempts, winners, notes = Scorer(folders), [], [], list(plan.notes)
    for trial in plan.trials:
        for attempt in _attempts(trial, search, scorer):
            attempts.append(attempt)
            _write_trials(listing, attempts)
        own = attempts[-search.trials :]
        best, failed = max(own, key=lambda attempt: attempt.merit), sum(one.dev is None for one in own)
        if best.dev is not None:
            say(f'"{trial.variant}" is best in trial {best.number}: {spelt(best.point)}')
            winners.append(
                replace(trial, point=spelt(best.point), config=at_point(trial.config, best.point, plan.name), probes=())
            )
            notes += [f'"{trial.variant}" diverged in {failed} of its trials.'] * bool(failed)
        elif trial.variant == plan.reference:
            raise ScmmError(f'Every trial of the reference, "{trial.variant}", diverged. Change its ranges: {listing}')
        else:
            notes.append(f'"{trial.variant}" is left out, since all its trials diverged.')
    torch.cuda.empty_cache()  # for the processes that train the winners
    return replace(plan, trials=winners, notes=notes)


def _attempts(trial: Trial, search: Search, scorer: Scorer) -> Iterator[Attempt]:
    sampler = optuna.samplers.TPESampler(seed=search.seed, n_startup_trials=_RANDOM_TRIALS)
    study, ranges = optuna.create_study(sampler=sampler, direction="maximize"), search.ranges_of(trial.variant)
    for number in range(1, search.trials + 1):
        asked, name = study.ask(), f'"{trial.variant}", trial {number} of {search.trials}'
        point = {key: _draw(asked, key, one) for key, one in ranges.items()}
        say(f"{name}: {spelt(point)}")
        try:
            attempt = Attempt(trial.variant, number, point, *scorer.score(at_point(trial.config, point, "the search")))
        except ScmmError as error:
            raise ScmmError(f"In {name} ({spelt(point)}): {error}") from error
        say(f"  Failed. {attempt.failure}" if attempt.dev is None else f"  dev {attempt.measure} {attempt.dev:.4f}")
        study.tell(asked, attempt.merit)
        yield attempt


def _draw(asked: optuna.Trial, key: str, within: Range) -> Any:
    if within.float:
        return within.rounded(asked.suggest_float(key, *within.float, log=within.log))
    if within.int:
        return asked.suggest_int(key, *within.int, step=within.step, log=within.log)
    assert within.choices
    return within.choices[asked.suggest_categorical(key, range(len(within.choices)))]  # Optuna takes no list as one


def _write_trials(path: Path, attempts: list[Attempt]) -> None:
    keys = dict.fromkeys(key for attempt in attempts for key in attempt.point)
    rows = (
        [one.variant, one.number, one.measure, one.dev, one.failure, *(one.point.get(key) for key in keys)]
        for one in attempts
    )
    write_csv(path, ("variant", "trial", "measure", "dev", "failure", *keys), rows)
