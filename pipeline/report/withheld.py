"""What each modality is worth to the trained model: the score that is lost without it, and whether that is chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.artifacts.model_folder import SavedModel
from scmm.pipeline.evaluation.metrics import TaskScores, baseline_scores
from scmm.pipeline.evaluation.resampling import difference_interval
from scmm.pipeline.evaluation.results import write_records
from scmm.pipeline.report.tables import written
from scmm.pipeline.targets.measures import merit

Withheld = Mapping[tuple[str, ...], list[TaskScores]]  # by the modalities that the networks did not get

_UNREAD = "left out in training"
_SENTENCES = {  # by verdict: of one modality, and of several
    "helps": ("{} helps.", "{} together help."),
    "hurts": ("{} hurts.", "{} together hurt."),
    "no clear effect": ("{} has no clear effect.", "{} together have no clear effect."),
    "too few dialogues to tell": ("Too few dialogues to tell for {}.", "Too few dialogues to tell for {} together."),
    _UNREAD: ("{} was left out in training.", "{} were left out in training."),
}


@dataclass(frozen=True)
class Worth:
    """For one task on one split."""

    modalities: tuple[str, ...]
    scores: TaskScores  # with all modalities
    measure: str
    without: float
    baseline: float
    interval: Sequence[float]  # of the gain; empty where none is valid
    is_unread: bool

    @property
    def numbers(self) -> dict[str, float | None]:
        score, (low, high) = self.scores.means[self.measure], self.interval or (None, None)
        scores = {"with_all": score, "without": self.without, "baseline": self.baseline}
        return scores | {"gain": score - self.without, "low": low, "high": high}

    @property
    def cells(self) -> dict[str, str]:
        return dict(zip(self.numbers, written(self.measure, *self.numbers.values()), strict=True))

    @property
    def verdict(self) -> str:
        shown = [float(self.cells[end].replace(",", "")) for end in ("low", "high") if self.interval]
        return _UNREAD if self.is_unread else _verdict(self.measure, shown)

    @property
    def sentence(self) -> str:
        return _SENTENCES[self.verdict][len(self.modalities) > 1].format(" and ".join(self.modalities)).capitalize()


def worths(
    scores: Sequence[TaskScores], withheld: Withheld, model: SavedModel, manifest: Manifest
) -> list[list[Worth]]:
    """For each of `scores`, each modality's."""
    groups = []
    for one in scores if withheld else ():
        measure = one.task.selection_measure(model.blueprint.settings.select_by)
        baseline, group = baseline_scores(one.task, one.split, manifest)[measure], []
        for names, others in sorted(withheld.items(), key=lambda pair: len(pair[0])):
            other = next(other for other in others if (other.split, other.task) == (one.split, one.task))
            interval = difference_interval(one.resampled[measure], other.resampled[measure]) or ()
            is_unread = all(set(names) <= set(run.left_out) for run in model.runs if one.task.name in run.tasks)
            group.append(Worth(names, one, measure, other.means[measure], baseline, interval, is_unread))
        groups.append(group)
    return groups


def write_worths(path: Path, groups: list[list[Worth]]) -> None:
    records = [
        {"split": one.scores.split, "task": one.scores.task.name, "modality": " and ".join(one.modalities)}
        | {"measure": one.measure, **one.numbers, "verdict": one.verdict, **one.scores.marks}
        for group in groups
        for one in group
    ]
    write_records(path, records)


def _verdict(measure: str, interval: Sequence[float]) -> str:
    """By the interval as it is written, so that a difference too small to show is none."""
    if not interval:
        return "too few dialogues to tell"
    low, high = sorted(merit(measure, end) for end in interval)
    return "helps" if low > 0 else "hurts" if high < 0 else "no clear effect"
