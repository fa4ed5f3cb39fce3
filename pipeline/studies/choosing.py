"""Chooses each variant's settings on dev. Each fold chooses alone: another fold's dev rows are its test rows."""

from pathlib import Path

from scmm.pipeline.studies.joining import join_results
from scmm.pipeline.studies.outcomes import Outcome, Outside, Part, parts_of
from scmm.pipeline.studies.plan import Plan, Trial, folder_name
from scmm.pipeline.studies.runs import folders_of, runs_of
from scmm.pipeline.targets.measures import merit


def choose(plan: Plan, folder: Path) -> tuple[list[Outcome], list[Outcome]]:
    """Each variant at its best, and every outcome that has a folder. Those of the plan's trials come first."""
    every = [_outcome_of(trial, plan, folder) for trial in plan.trials]
    chosen = []
    for variant in dict.fromkeys(trial.variant for trial in plan.trials):
        winners = _winners([outcome for outcome in every if outcome.variant == variant])
        parts = [part for fold, winner in winners.items() for part in winner.in_fold(fold)]
        if all(winner is winners[0] for winner in winners.values()):
            chosen.append(winners[0])
            continue
        name = folder_name([variant], {outcome.folders.data.parent.name for outcome in every})
        chosen.append(joined := Outcome(variant, _settings(parts), folders_of(folder, name), parts))
        join_results(joined)
        every.append(joined)
    outside = [Outside(one.variant, "", folders_of(folder, one.folder_name), [], plan.config) for one in plan.outside]
    return chosen + outside, every + outside


def _outcome_of(trial: Trial, plan: Plan, folder: Path) -> Outcome:
    runs = runs_of(trial, plan.study)
    parts = [part for run in runs for part in parts_of(run, folders_of(folder, run.folder_name))]
    parts.sort(key=lambda part: part.fold)
    settings = trial.point if trial.fold is None else f"fold {trial.fold}: {trial.point}"
    outcome = Outcome(trial.variant, settings, folders_of(folder, trial.folder_name), parts)
    if len(runs) > 1:
        join_results(outcome)
    return outcome


def _winners(outcomes: list[Outcome]) -> dict[int, Outcome]:
    """By fold. Of equals, the first."""
    winners = {}
    for fold in sorted({fold for outcome in outcomes for fold in outcome.folds}):
        rivals = [outcome for outcome in outcomes if fold in outcome.folds]
        merits = [round(merit(outcome.measure, outcome.dev_score_in(fold)), 12) for outcome in rivals]
        winners[fold] = rivals[merits.index(max(merits))]
    return winners


def _settings(parts: list[Part]) -> str:
    points = {part.fold: part.run.point for part in parts}
    if len(set(points.values())) == 1:
        return points[0]
    return "; ".join(f"fold {fold}: {point}" for fold, point in points.items())
