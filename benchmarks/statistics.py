"""Whether intervals and tests hold their level, by simulation, beside the percentile bootstrap.

    python -m benchmarks.statistics [--trials 500]

A trial draws a test set and three variants: two that are equally good, and a better one. The command fails
unless every row has at most 7% of false alarms, and intervals that cover the true score in at least 92% of trials.
"""

from argparse import ArgumentParser
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse
from tabulate import tabulate
from tqdm import tqdm

from scmm.pipeline.evaluation.resampling import Fold, jackknife, paired_p_value
from scmm.pipeline.targets.continuous import Continuous
from scmm.pipeline.targets.single_label import SingleLabel
from scmm.pipeline.targets.task import Task

MOST_FALSE_ALARMS, LEAST_COVERAGE = 0.07, 0.92
GAINS = np.array([0, 0, 0.5])  # of skill, by variant
RESAMPLES = 400
STRESSED = ((1, 10, 1), (1, 30, 3), (7, 7, 2))  # folds, dialogues and seeds, for each of WORLDS


@dataclass(frozen=True)
class World:
    """An answer is right, or near, by a skill that is a sum of normal effects. These are their deviations."""

    measure: str = "accuracy"
    shares: tuple[float, ...] = (0.5, 0.5)  # of the classes; none for a continuous task
    skill: float = 0.5
    dialogue_effect: float = 0.4  # half of its variance is shared by the variants
    seed_effect: float = 0.1
    turns: int = 8  # the median
    unevenness: float = 0.6  # of the logarithm of the turns
    folds_share_rows: bool = False

    @property
    def task(self) -> Task:
        return SingleLabel("task", tuple(map(str, range(len(self.shares))))) if self.shares else Continuous("task")


WORLDS = {
    "seeds differ much": World(seed_effect=0.5, dialogue_effect=0.1),
    "dialogues differ much": World(seed_effect=0, dialogue_effect=1.5, unevenness=1),
    "one turn a dialogue": World(turns=1, unevenness=0),
    "nearly perfect": World(skill=3),
    "rare classes": World("macro_f1", (0.47, 0.17, 0.12, 0.11, 0.07, 0.03, 0.03)),
    "correlation": World("pearson", ()),
    "error": World("mae", ()),
    "folds share rows": World(folds_share_rows=True),
}


class Rates(NamedTuple):
    false_alarms: float
    coverage: float | None  # None where no interval was given
    power: float

    @property
    def hold(self) -> bool:
        return self.false_alarms <= MOST_FALSE_ALARMS and (self.coverage is None or self.coverage >= LEAST_COVERAGE)


@dataclass(frozen=True)
class Trials:
    world: World
    sizes: np.ndarray  # trials × dialogues
    totals: np.ndarray  # trials × variants × networks of a seed × seeds × dialogues × statistics
    folds: list[np.ndarray]  # each one's dialogues

    def of_fold(self, number: int) -> np.ndarray:
        return self.totals[:, :, number if self.world.folds_share_rows else 0][..., self.folds[number], :]

    @property
    def truth(self) -> float:
        """The score over all trials' dialogues. Under folds it is that of the average fold, as scores are."""
        totals = np.array([self.of_fold(number)[:, :2].sum(-2) for number in range(len(self.folds))])
        if len(self.folds) == 1 or self.world.folds_share_rows:
            totals = totals.sum((0, 1, 2, 3))
        return float(self.world.task.scores(totals)[self.world.measure].mean())


def draw(world: World, dialogues: int, seeds: int, folds: int, trials: int, random: np.random.Generator) -> Trials:
    """With one seed, the claim is about that network alone, so it has no seed effect."""
    sizes = np.ceil(world.turns * random.lognormal(0, world.unevenness, trials * dialogues)).astype(int)
    dialogue, networks = np.repeat(np.arange(len(sizes)), sizes), folds if world.folds_share_rows else 1
    shape, rows = (len(GAINS), networks, seeds), len(dialogue)
    of_dialogues = random.normal(size=len(sizes)) + random.normal(size=(len(GAINS), 1, 1, len(sizes)))
    of_seeds = world.seed_effect * (seeds > 1) * random.normal(size=(len(GAINS), 1, seeds, trials))
    skill = (world.skill + GAINS).reshape(-1, 1, 1, 1) + of_seeds[..., dialogue // dialogues]
    skill += world.dialogue_effect * 0.5**0.5 * of_dialogues[..., dialogue]
    noise = 0.8 * random.normal(size=rows) + 0.6 * random.normal(size=(*shape, rows))  # hard rows are hard for all
    if world.shares:
        labels, guesses = random.choice(len(world.shares), (2, rows), p=world.shares)
        wrong = np.where(guesses == labels, (labels + 1) % len(world.shares), guesses)
        predicted = np.where(noise < skill, labels, wrong)
    else:
        labels = random.normal(size=rows)
        predicted = labels + noise * np.exp(0.5 - skill)
    membership = csr_array((np.ones(rows), (dialogue, np.arange(rows))))
    summed = [membership @ world.task.statistics(labels, own) for own in predicted.reshape(-1, rows)]
    totals = np.array([own.toarray() if issparse(own) else own for own in summed])
    everyone = np.arange(dialogues)
    return Trials(
        world,
        sizes.reshape(trials, dialogues),
        np.moveaxis(totals.reshape(*shape, trials, dialogues, -1), 3, 0),
        [everyone] * folds if world.folds_share_rows else np.array_split(everyone, min(folds, dialogues)),
    )


def by_jackknife(trials: Trials) -> Rates:
    task, truth, totals = trials.world.task, trials.truth, list(map(trials.of_fold, range(len(trials.folds))))
    p_values, covered = [], []
    for trial, sizes in enumerate(trials.sizes):
        first, second, better = (
            jackknife(
                task,
                {n: Fold(own, sizes[own], totals[n][trial, variant]) for n, own in enumerate(trials.folds)},
                len(sizes),
                trials.world.measure,
            )[trials.world.measure]
            for variant in range(len(GAINS))
        )
        p_values.append([paired_p_value(other, first) for other in (second, better)])
        covered += [ends[0] <= truth <= ends[1] for one in (first, second) if (ends := one.interval)]
    false_alarms, power = (np.array(p_values, float) < 0.05).mean(0)
    return Rates(false_alarms, float(np.mean(covered)) if covered else None, power)


def by_bootstrap(trials: Trials, random: np.random.Generator) -> Rates:
    """Of accuracy. It draws dialogues and seeds, and a fold of which no dialogue is drawn scores zero."""
    (_, _, _, seeds, dialogues, _), classes = trials.totals.shape, len(trials.world.shares)
    counts = random.multinomial(dialogues, np.full(dialogues, 1 / dialogues), RESAMPLES).T
    hits = trials.totals[:, :, 0, ..., :classes].sum(-1)
    scores = sum(
        hits[..., own] @ counts[own] / (trials.sizes[:, own] @ counts[own]).clip(1)[:, None, None]
        for own in trials.folds
    ) / np.float64(len(trials.folds))
    draws = random.multinomial(seeds, np.full(seeds, 1 / seeds), (len(GAINS), RESAMPLES)).swapaxes(1, 2)
    scores = (scores * (1 + (draws - 1) * np.sqrt(seeds / max(1, seeds - 1)))).mean(2)
    differences = scores[:, 1:] - scores[:, :1]
    rarer = np.minimum((differences <= 0).mean(-1), (differences >= 0).mean(-1))
    (false_alarms, power), (low, high) = (2 * rarer < 0.05).mean(0), np.quantile(scores[:, :2], [0.025, 0.975], -1)
    return Rates(false_alarms, ((low <= trials.truth) & (trials.truth <= high)).mean(), power)


def _percent(*shares: float | None) -> list[str]:
    return ["none" if share is None else f"{100 * share:.1f}" for share in shares]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    count, random, all_hold = parser.parse_args().trials, np.random.default_rng(0), True
    grid, stresses = [], []
    for folds, dialogues, seeds in tqdm(list(product((1, 5), (1, 2, 4, 6, 30, 100), (1, 2, 3, 5))), disable=None):
        if folds == 1 or dialogues > 1:
            trials = draw(World(), dialogues, seeds, folds, count, random)
            ours, theirs = by_jackknife(trials), by_bootstrap(trials, random)
            cells = ["{} ({})".format(*_percent(*both)) for both in zip(ours, theirs, strict=True)]
            grid.append([len(trials.folds), dialogues, seeds, *cells])
            all_hold &= ours.hold
    for (name, world), (folds, dialogues, seeds) in tqdm(list(product(WORLDS.items(), STRESSED)), disable=None):
        folds = 2 if world.folds_share_rows else folds
        ours = by_jackknife(draw(world, dialogues, seeds, folds, count, random))
        stresses.append([name, world.measure, folds, dialogues, seeds, *_percent(*ours)])
        all_hold &= ours.hold
    titles = ("Folds", "Dialogues", "Seeds", "False alarms", "Coverage", "Power")
    print(f"In %, of {count:,} trials a row. In brackets: the percentile bootstrap.", end="\n\n")
    print(tabulate(grid, titles, "pipe", stralign="right"), end="\n\n")
    print(tabulate(stresses, ("World", "Measure", *titles), "pipe", floatfmt=".1f"))
    if not all_hold:
        raise SystemExit("A row has too many false alarms, or too little coverage.")


if __name__ == "__main__":
    main()
