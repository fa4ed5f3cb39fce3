"""Searches each variant's ranges on dev, with trials side by side where none waits for another's score.

Under cross-validation each fold has a search of its own, since another fold's dev rows are its test rows.

No score is stored. The sampler is seeded and a finished training is in the cache, so a search that is run again
replays its trials at little cost and goes on from there, and whatever changes a training also changes its score.
"""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import optuna

from scmm.errors import DivergedError, ScmmError
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.side_by_side import Workers
from scmm.pipeline.stages import run_stage
from scmm.pipeline.stages.train import open_trainings
from scmm.pipeline.storage.files import remove, write_csv
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.studies.features import extract_all
from scmm.pipeline.studies.plan import Plan, Trial, spelt
from scmm.pipeline.studies.ranges import Range, at_point, feature_settings
from scmm.pipeline.studies.runs import Label, keep_fold, runs_of
from scmm.pipeline.targets.measures import merit
from scmm.pipeline.targets.selection import selection_name
from scmm.pipeline.training.jobs import Trainings, forget_dataset
from scmm.pipeline.training.runs import recalling_divergence

_Outcome = tuple[str, float | None, str]  # a trial's measure, and its mean over tasks on dev or else why it has none
_RANDOM_TRIALS = 10  # before TPE takes over. It must not depend on the number of trials, which may be raised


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


class _Features:
    """Scratch folders with the features of the trials under way."""

    def __init__(self, scratch: Path, workers: Workers) -> None:
        self.scratch, self.workers = scratch, workers
        self.folders: dict[str, Folders] = {}

    def of(self, drawn: list["_Drawn"]) -> list[Folders]:
        """It extracts only for another fold or other features, and removes those that these trials do not read."""
        keys, new = [digest([one.fold, feature_settings(one.config)]) for one in drawn], []
        for key in self.folders.keys() - set(keys):
            remove(self.folders.pop(key).data)
        for key, one in zip(keys, drawn, strict=True):
            if key not in self.folders:
                self.folders[key] = folders = Folders.under(self.scratch / key)
                with one.label.applied(), redirect_stdout(io.StringIO()):
                    for stage in ("configure", "prepare"):
                        run_stage(stage, one.config, folders)
                    keep_fold(one.config, folders, one.fold)
                new.append((one.config, folders, one.label))
        extract_all(new, self.workers)
        return [self.folders[key] for key in keys]


def run_search(plan: Plan, workers: Workers, scratch: Path, listing: Path | None) -> Plan:
    """The plan with each variant at its best trial. `listing` gets every trial."""
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    winners, notes = [], list(plan.notes)
    attempts: dict[tuple[str, int | None], list[Attempt]] = {(trial.variant, trial.fold): [] for trial in plan.trials}
    try:
        for attempt in _attempts(plan, _Features(scratch, workers), workers):
            attempts[attempt.variant, attempt.fold].append(attempt)
            if listing:
                _write_trials(listing, list(chain(*attempts.values())))
    finally:
        forget_dataset()
        remove(scratch)
    for variant, group in groupby(plan.trials, lambda trial: trial.variant):
        trials = list(group)
        searches = [attempts[variant, trial.fold] for trial in trials]
        bests = [max(own, key=lambda attempt: attempt.merit) for own in searches]
        if lost := next((best for best in bests if best.dev is None), None):
            if variant == plan.reference:
                raise ScmmError(
                    f'Every trial of the reference, "{variant}", diverged{_in(lost.fold)}. Change its ranges'
                    + (f": {listing}" if listing else ".")
                )
            notes.append(f'"{variant}" is left out, since all its trials diverged{_in(lost.fold)}.')
            continue
        for trial, best in zip(trials, bests, strict=True):
            say(f'"{variant}"{_in(trial.fold)} is best in trial {best.number}: {spelt(best.point)}')
            config = at_point(trial.config, best.point, plan.name)
            winners.append(replace(trial, point=spelt(best.point), config=config, probes=()))
        if failed := sum(attempt.dev is None for attempt in chain(*searches)):
            notes.append(f'"{variant}" diverged in {failed} of its trials.')
    return replace(plan, trials=winners, notes=notes)


def _in(fold: int | None) -> str:
    return "" if fold is None else f" in fold {fold}"


def _attempts(plan: Plan, features: _Features, workers: Workers) -> Iterator[Attempt]:
    """In waves: all the random trials, and then one more of each search at a time."""
    search = plan.study.search
    assert search
    samplers = (optuna.samplers.TPESampler(seed=search.seed, n_startup_trials=_RANDOM_TRIALS) for _ in plan.trials)
    studies = [optuna.create_study(sampler=sampler, direction="maximize") for sampler in samplers]
    numbers = range(1, search.trials + 1)
    for wave in [numbers[:_RANDOM_TRIALS], *([number] for number in numbers[_RANDOM_TRIALS:])]:
        drawn = [_Drawn(trial, study, plan) for trial, study in zip(plan.trials, studies, strict=True) for _ in wave]
        with ExitStack() as stack:
            calls = [one.job(folders, stack) for one, folders in zip(drawn, features.of(drawn), strict=True)]
            for one, outcome in zip(drawn, workers.run(calls), strict=True):
                attempt = Attempt(one.variant, one.fold, one.asked.number + 1, one.point, *outcome)
                one.study.tell(one.asked, attempt.merit)
                yield attempt


class _Drawn:
    """A variant's next trial."""

    def __init__(self, trial: Trial, study: optuna.Study, plan: Plan) -> None:
        search = plan.study.search
        assert search
        self.variant, self.fold, self.study, self.asked = trial.variant, trial.fold, study, study.ask()
        self.point = {key: _draw(self.asked, key, one) for key, one in search.ranges_of(trial.variant).items()}
        name = f'"{trial.variant}"{_in(trial.fold)}, trial {self.asked.number + 1} of {search.trials}'
        self.label = Label(f"{name} ({spelt(self.point)})", (plan.name, trial.folder_name))
        with self.label.applied():
            at_its_point = replace(trial, config=at_point(trial.config, self.point, "the search"))
            self.config = runs_of(at_its_point, plan.study)[0].config  # so a winner's first seed is in the cache

    def job(self, folders: Folders, stack: ExitStack) -> Callable[[], _Outcome]:
        train = self.config.train.model_copy(update={"seeds": self.config.train.seeds[:1]})
        with self.label.applied():
            trainings = stack.enter_context(open_trainings(self.config.model_copy(update={"train": train}), folders))
        return partial(self.label.call, partial(_score, trainings))


def _score(trainings: Trainings) -> _Outcome:
    measure = selection_name(trainings.blueprint.tasks, trainings.blueprint.settings.select_by)
    try:
        with recalling_divergence():
            score, failure = float(np.mean([job()[0].dev_score for job in trainings.first_jobs()])), ""
    except DivergedError as error:
        score, failure = math.nan, str(error)
    if math.isfinite(score):
        say(f"  dev {measure} {score:.4f}")
        return measure, score, ""
    say(f"  Failed. {(failure := failure or 'The dev score is not finite.')}")
    return measure, None, failure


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
