"""`train.screen_modalities`: leaves out a modality that would only help the network to memorise train.

On train, wide noise predicts the labels as well as anything, so no loss on train can tell. Held-out rows can.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.artifacts.model_folder import Run
from scmm.pipeline.runtime.console import say
from scmm.pipeline.targets.measures import merit
from scmm.pipeline.targets.selection import selection_name
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.linear_probe import weakest_first
from scmm.pipeline.training.runs import train_run

# Shares of what a linear model explains. A modality that is strong alone stays, for input that lacks the others.
_LITTLE, _NOTHING, _STRONG = 0.05, 0.01, 0.5


def train_screened(blueprint: Blueprint, dataset: Dataset, run: Run) -> tuple[Run, dict[str, Tensor]]:
    """Trains without the modalities that add little, then with each one back, and keeps the best on dev.

    The linear model only says which to doubt: it sees neither the order of steps nor what modalities tell together.
    """
    if not (worths := list(weakest_first(dataset, run.tasks))):
        say("  No modality is screened: train is too small, or tells a linear model nothing.")
    doubted = {one.modality: one.added for one in worths if one.added < _LITTLE and one.alone < _STRONG}
    for name, share in doubted.items():
        say(f"  In a linear model, cross-validated on train, {name} adds {share:.1%}. Trying without it and with it.")
    measure = selection_name(map(blueprint.task, run.tasks), blueprint.settings.select_by)
    rows = dataset.labelled(run.tasks)[dataset.rows("dev")].sum()
    best = replace(run, left_out=tuple(doubted))
    best_weights = train_run(blueprint, dataset, best)
    for name in reversed(doubted):
        trial = replace(run, left_out=tuple(other for other in best.left_out if other != name))
        weights = train_run(blueprint, dataset, trial)
        say(f"  Dev {measure} is {trial.dev_score:.4f} with {name}, and {best.dev_score:.4f} without.")
        # What added nothing on train must win by a standard error, or dev's luck alone would let it in.
        standard_error = (best.dev_score if measure == "mae" else 0.5) / math.sqrt(rows)
        if merit(measure, trial.dev_score - best.dev_score) > standard_error * (doubted[name] < _NOTHING):
            best, best_weights = trial, weights
    return best, best_weights


def screening_caveats(runs: Sequence[Run]) -> Iterator[str]:
    for modality in dict.fromkeys(name for run in runs for name in run.left_out):
        count = sum(modality in run.left_out for run in runs)
        which = "The model does" if count == len(runs) else f"{count} of the {len(runs)} networks do"
        why = "which added little on train and did not clearly help on dev"
        yield f"{which} not read {modality}, {why} (train.screen_modalities)."
