"""What each modality is worth to the trained model: the score that is lost without it, and whether that is chance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scmm.pipeline.artifacts.model_folder import SavedModel
from scmm.pipeline.evaluation.metrics import TaskScores
from scmm.pipeline.evaluation.resampling import difference_interval
from scmm.pipeline.report.tables import heading, written
from scmm.pipeline.targets.measures import merit

Withheld = Mapping[tuple[str, ...], list[TaskScores]]  # by the modalities that the networks did not get


@dataclass(frozen=True)
class Worth:
    modalities: str
    without: str  # the score
    gain: str  # the score with all, less that
    interval: str
    verdict: str


def worth_tables(
    scores: Sequence[TaskScores], withheld: Withheld, model: SavedModel
) -> list[tuple[TaskScores, str, str, list[Worth]]]:
    """For each of `scores`: its measure's heading, its score with all modalities, and each one's worth."""
    tables = []
    for one in scores if withheld else ():
        measure = one.task.selection_measure(model.blueprint.settings.select_by)
        score, lines = one.means[measure], []
        for names, others in withheld.items():
            other = next(other for other in others if (other.split, other.task) == (one.split, one.task))
            without = other.means[measure]
            interval = difference_interval(one.resampled[measure], other.resampled[measure]) or ()
            _, *cells = written(measure, score, without, score - without, *interval)
            is_unread = all(set(names) <= set(run.left_out) for run in model.runs if one.task.name in run.tasks)
            shown = [float(end.replace(",", "")) for end in cells[2:]]
            verdict = "was left out in training" if is_unread else _verdict(measure, shown)
            lines.append(Worth(" and ".join(names), cells[0], cells[1], " to ".join(cells[2:]), verdict))
        tables.append((one, heading(measure), written(measure, score)[0], lines))
    return tables


def _verdict(measure: str, interval: Sequence[float]) -> str:
    """By the interval as it is written, so that a difference too small to show is none."""
    if not interval:
        return "too few dialogues to tell"
    low, high = sorted(merit(measure, end) for end in interval)
    return "helps" if low > 0 else "hurts" if high < 0 else "no clear effect"
