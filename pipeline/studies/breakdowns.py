"""Where the variants differ: their scores by class, by slice and by missing rate, and their calibration."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from scmm.pipeline.evaluation.calibration import Calibration, calibrations
from scmm.pipeline.evaluation.metrics import TaskScores, score_all
from scmm.pipeline.evaluation.predictions import Predictions
from scmm.pipeline.evaluation.resampling import paired_interval
from scmm.pipeline.evaluation.slices import score_slices
from scmm.pipeline.report.tables import heading
from scmm.pipeline.runtime.console import progress
from scmm.pipeline.studies.caption import caveats_of, names_of, over_seeds
from scmm.pipeline.studies.comparing import Standing
from scmm.pipeline.studies.outcomes import Outcome
from scmm.pipeline.studies.score_table import Score, ScoreTable
from scmm.pipeline.studies.scoring import read_missing_predictions
from scmm.pipeline.targets.measures import title_of

_MOST_CLASSES, _MOST_SLICES = 30, 12
_SLICE_NOTES = {
    "shift": "A turn shifts if its label differs from that of its speaker's last turn, so a first turn is in no slice.",
    "position": "The position is the turn's in its dialogue.",
    "length": "The length is in words.",
}

Scored = dict[str, dict[str, TaskScores]]  # by variant and column


class Breakdowns(NamedTuple):
    per_class: list[ScoreTable]
    slices: list[ScoreTable]
    robustness: list[ScoreTable]
    calibration: list[ScoreTable]
    reliability: dict[str, dict[str, Calibration]]  # by task and variant


def break_down(standing: Standing) -> Breakdowns:
    whole: dict[str, dict[str, TaskScores]] = defaultdict(dict)
    sliced: dict[tuple[str, str], Scored] = defaultdict(lambda: defaultdict(dict))
    by_rate: dict[str, Scored] = defaultdict(lambda: defaultdict(dict))
    reliability: dict[str, dict[str, Calibration]] = defaultdict(dict)

    def on_split(predictions: Iterable[Predictions]) -> list[Predictions]:
        return [some for some in predictions if some.split == standing.split]

    with progress("breaking down", len(standing.outcomes), "variant") as bar:
        for outcome in sorted(standing.outcomes, key=lambda one: one is not standing.reference):
            name, manifest, answers = outcome.variant, outcome.manifest, on_split(outcome.predictions)
            for scores in score_all(answers, manifest, None):
                whole[scores.task.name][name] = scores
            for part in score_slices(answers, manifest, outcome.config.evaluate.by):
                sliced[part.scores.task.name, part.by][name][part.value] = part.scores
            rates = read_missing_predictions(outcome.folders.results, manifest)
            for rate, own in ({0.0: answers} | rates).items() if rates else ():
                for scores in score_all(on_split(own), manifest, None):
                    by_rate[scores.task.name][name][f"{rate:g}"] = scores
            for found in calibrations(answers, manifest):
                reliability[found.task.name][name] = found
            bar.update()
    return Breakdowns(
        [_per_class(standing, task, own) for task, own in whole.items() if any(one.by_class for one in own.values())],
        [_slices(standing, task, by, own) for (task, by), own in sliced.items()],
        [_robustness(standing, task, own) for task, own in by_rate.items()],
        [_calibration(standing, reliability)] if reliability else [],
        dict(reliability),
    )


def _per_class(standing: Standing, task: str, whole: Mapping[str, TaskScores]) -> ScoreTable:
    """A class that no scored row has gets no score."""
    scores, counts = {}, dict[str, int]()
    for variant, one in whole.items():
        by_class = zip(one.task.classes, one.by_class["f1"].tolist(), one.by_class["support"].tolist(), strict=True)
        own = {f"f1.{name}": Score(f1, round(support)) for name, f1, support in by_class if support}
        counts |= {column: score.rows or 0 for column, score in own.items() if column not in counts}
        scores[variant] = own | {"weighted_f1": Score(one.means["weighted_f1"], one.support)}
    commonest = sorted(counts, key=lambda column: -counts[column])[:_MOST_CLASSES]
    caption = [
        f"F1 (%) of each class of {task} {_basis(standing, scores)}, and their mean, weighted by the classes' rows.",
        "A class's F1 is of all folds' answers together, and the weighted F1 is the mean over folds."
        * any(one.totals.shape[1] > 1 for one in whole.values()),
        _left_out(len(counts), len(commonest), "classes"),
    ]
    columns = [*(column for column in counts if column in commonest), "weighted_f1"]
    titles = {column: column.removeprefix("f1.") for column in counts} | {"weighted_f1": title_of("weighted_f1")}
    scores = _with_differences(standing, scores)
    return ScoreTable(f"{task} by class", "f1", {"task": task}, "class", scores, columns, _joined(caption), titles)


def _slices(standing: Standing, task: str, by: str, scored: Scored) -> ScoreTable:
    measure, values = _measure(standing, task), list(dict.fromkeys(value for own in scored.values() for value in own))
    scores, shown = _compared(standing, scored, measure), values[:_MOST_SLICES]
    caption = [
        f"{heading(measure)} of {task} by {by} {_basis(standing, scores)}.",
        _SLICE_NOTES.get(by, ""),
        _left_out(len(values), len(shown), "slices"),
    ]
    return ScoreTable(f"{task} by {by}", measure, {"task": task, "by": by}, "value", scores, shown, _joined(caption))


def _robustness(standing: Standing, task: str, scored: Scored) -> ScoreTable:
    measure, rates = _measure(standing, task), sorted({rate for own in scored.values() for rate in own}, key=float)
    scores = _compared(standing, scored, measure)
    caption = [
        f"{heading(measure)} of {task} by missing rate {_basis(standing, scores)}.",
        "That share of the modalities is withheld at random, and each utterance keeps at least one.",
        _absent(standing, scores, "No modality was withheld from"),
        *caveats_of(_shown(standing, scores), of_missing_rates=True),
    ]
    return ScoreTable(f"{task} by missing rate", measure, {"task": task}, "missing", scores, rates, _joined(caption))


def _calibration(standing: Standing, reliability: Mapping[str, Mapping[str, Calibration]]) -> ScoreTable:
    scores: dict[str, dict[str, Score]] = {}
    for task, own in reliability.items():
        for variant, one in own.items():
            scores.setdefault(variant, {})[task] = Score(one.error.score, None, one.error.interval)
    caption = [
        f"The expected calibration error (%) {_basis(standing, scores)}, where lower is better.",
        _absent(standing, scores, "There are no probabilities from"),
    ]
    scores = _with_differences(standing, scores)
    return ScoreTable("Calibration", "ece", {}, "task", scores, list(reliability), _joined(caption))


def _compared(standing: Standing, scored: Scored, measure: str) -> dict[str, dict[str, Score]]:
    """A difference has an interval only where the main table has a test."""
    tested = {one.outcome.variant for one in standing.comparisons if one.p is not None}

    def score(variant: str, column: str) -> Score:
        one, theirs = scored[variant][column], scored.get(standing.plan.reference, {}).get(column)
        own, interval = one.resampled[measure], None
        if theirs and variant in tested and len(own.weights) == len(theirs.resampled[measure].weights):
            interval = paired_interval(own, theirs.resampled[measure])
        return Score(one.means[measure], one.support, own.interval, None, interval)

    return _with_differences(standing, {name: {one: score(name, one) for one in own} for name, own in scored.items()})


def _with_differences(standing: Standing, scores: dict[str, dict[str, Score]]) -> dict[str, dict[str, Score]]:
    """For the variants that answered the reference's rows."""
    reference = scores.get(standing.plan.reference, {})
    for own in (scores.get(one.variant, {}) for one in standing.rivals):
        for column in own.keys() & reference.keys():
            own[column] = own[column]._replace(difference=own[column].value - reference[column].value)
    return scores


def _measure(standing: Standing, task: str) -> str:
    return next(measure for one, measure in standing.reference.measures.items() if one.name == task)


def _shown(standing: Standing, scores: Mapping[str, object]) -> list[Outcome]:
    return [one for one in standing.outcomes if one.variant in scores]


def _basis(standing: Standing, scores: Mapping[str, object]) -> str:
    return f"on {standing.split}, {over_seeds(_shown(standing, scores))}"


def _absent(standing: Standing, scores: Mapping[str, object], opening: str) -> str:
    absent = [one for one in standing.outcomes if one.variant not in scores]
    return f"{opening} {names_of(absent)}." * bool(absent)


def _left_out(count: int, shown: int, what: str) -> str:
    return f"These are {shown} of the {count:,} {what}, and the CSV file has all." * (shown < count)


def _joined(sentences: Sequence[str]) -> str:
    return " ".join(filter(None, sentences))
