"""From predictions to the files in results/ and the lines on the screen, whoever made the predictions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from tabulate import tabulate

from scmm.pipeline.artifacts.manifest import Manifest, Problem, write_problem_table
from scmm.pipeline.evaluation.calibration import Calibration, calibrations, write_calibration
from scmm.pipeline.evaluation.metrics import TaskScores, baseline_caveats, score_all, write_intervals
from scmm.pipeline.evaluation.predictions import Predictions, ensembles, write_predictions
from scmm.pipeline.evaluation.robustness import Robustness, missing_caveats, write_missing_predictions, write_robustness
from scmm.pipeline.evaluation.slices import Slice, score_slices, write_slices
from scmm.pipeline.storage.files import write_csv, write_json

if TYPE_CHECKING:
    from scmm.pipeline.artifacts.model_folder import SavedModel

SYNTHETIC = "The corpus is synthetic: its scores show that the pipeline works, and nothing more."
# withheld.csv always starts with these.
_CLASS_MEASURES = ("weighted_f1", "macro_f1", "accuracy", "macro_precision", "macro_recall")


@dataclass(frozen=True)
class Results:
    manifest: Manifest
    predictions: list[Predictions]
    problems: list[Problem]
    scores: list[TaskScores]
    ensemble: list[TaskScores]
    caveats: list[str]  # what must be said wherever these scores appear
    calibration: list[Calibration] = field(default_factory=list)
    slices: list[Slice] = field(default_factory=list)
    robustness: list[Robustness] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        model: "SavedModel",
        manifest: Manifest,
        predictions: list[Predictions],
        problems: list[Problem],
        caveats: Iterable[str],
        by: Sequence[str] = (),
        robustness: Sequence[Robustness] = (),
    ) -> Self:
        """It adds the caveats that follow from the manifest and the scores."""
        settings = model.blueprint.settings
        scores = score_all(predictions, manifest, settings.centre_by)
        ensemble = score_all(ensembles(predictions, manifest), manifest, settings.centre_by)
        said = [SYNTHETIC] * manifest.synthetic + list(caveats)
        if settings.centre_by:
            from scmm.pipeline.training.centring import centring_caveats

            said += centring_caveats(manifest, [some.split for some in predictions])
        said += baseline_caveats(scores, manifest, settings.select_by)
        said += missing_caveats(robustness, model)
        further = calibrations(predictions, manifest), score_slices(predictions, manifest, by, settings.centre_by)
        return cls(manifest, predictions, problems, scores, ensemble, said, *further, list(robustness))

    def write(self, folder: Path) -> None:
        write_metrics(folder, self.scores, self.ensemble, self.caveats)
        write_predictions(folder / "predictions.csv", self.predictions, self.manifest)
        write_problem_table(folder / "problems.csv", self.problems)
        write_calibration(folder, self.calibration, self.scores[0].marks if self.scores else {})
        for name in ("slices", "robustness", "missing_predictions"):  # `score --output` may find an earlier run's
            (folder / f"{name}.csv").unlink(missing_ok=True)
        if self.slices:
            write_slices(folder / "slices.csv", self.slices)
        if self.robustness:
            write_robustness(folder / "robustness.csv", {one.missing: one.scores for one in self.robustness})
            write_missing_predictions(folder / "missing_predictions.csv", self.robustness, self.manifest)

    @property
    def details(self) -> str:
        """The slices and the missing rates, for the screen."""
        slices = [(f"{one.by}: {one.value}", one.scores) for one in self.slices]
        rates = [(f"missing {one.missing:g}", scores) for one in self.robustness for scores in one.scores]
        return "\n".join(_tables([*slices, *rates]))

    @property
    def summary(self) -> str:
        return "\n".join([*summary_lines(self.scores, self.ensemble), *self.caveats])


def write_metrics(folder: Path, scores: list[TaskScores], ensemble: list[TaskScores], caveats: list[str]) -> None:
    write_json(folder / "metrics.json", _means(scores))
    if ensemble:
        write_json(folder / "ensemble.json", _means(ensemble))
    else:  # `score --output` may write over an earlier model's results
        (folder / "ensemble.json").unlink(missing_ok=True)
    write_json(folder / "metrics_by_seed.json", {"caveats": caveats, **_by_seed(scores)})
    marks = scores[0].marks if scores else {}
    by_class = (
        [one.split, one.task.name, name, *(round(float(value), 6) for value in values), round(support), *marks.values()]
        for one in scores
        for name, *values, support in zip(one.task.classes, *one.by_class.values(), strict=True)
    )
    header = ("split", "task", "class", "precision", "recall", "f1", "support", *marks)
    write_csv(folder / "per_class.csv", header, by_class)
    write_intervals(folder / "intervals.csv", (), [((), one) for one in scores])


def write_withheld(path: Path, withheld: dict[str, list[TaskScores]]) -> None:
    records = [
        {"withheld": modality, "split": one.split, "task": one.task.name}
        | {name: round(mean, 6) for name, mean in (one.means | one.marks).items()}
        for modality, scores in withheld.items()
        for one in scores
    ]
    write_records(path, records, ("withheld", "split", "task", *_CLASS_MEASURES))


def write_records(path: Path, records: Sequence[dict[str, Any]], first_columns: Sequence[str] = ()) -> None:
    """A column for each key of any record. A cell is empty where the record lacks it, or has None."""
    header = list(dict.fromkeys([*first_columns, *(key for record in records for key in record)]))
    write_csv(path, header, (list(map(record.get, header)) for record in records))


def _means(scores: list[TaskScores]) -> dict[str, dict]:
    means: dict[str, dict] = {}
    for one in scores:
        means.setdefault(one.split, {})[one.task.name] = {**one.means, "support": one.support, **one.marks}
    return means


def _by_seed(scores: list[TaskScores]) -> dict[str, dict]:
    details: dict[str, dict] = {}
    for one in scores:
        by_fold = one.task.scores(one.totals)
        details.setdefault(one.split, {})[one.task.name] = {
            measure: {
                "mean": one.means[measure],
                "std": one.spreads[measure],
                "seeds": dict(zip(one.seeds, values.tolist(), strict=True)),
                "folds": dict(zip(one.seeds, by_fold[measure].tolist(), strict=True)),
            }
            for measure, values in one.by_seed.items()
        }
    return details


def summary_lines(scores: list[TaskScores], ensemble: list[TaskScores]) -> Iterator[str]:
    yield from _tables([(one.split, one) for one in sorted(scores, key=lambda one: one.split)])
    if ensemble:
        yield "The ensemble, which averages the seeds' answers:"
        yield from summary_lines(ensemble, [])


def _tables(named: list[tuple[str, TaskScores]]) -> Iterator[str]:
    """A table for each kind of task."""
    tables: dict[tuple[str, ...], list[list[str]]] = {}
    for title, one in named:
        cells = [format_score(one.means[name], one.spreads[name]) for name in one.task.shown]
        tables.setdefault(one.task.shown, []).append([title, one.task.name, *cells, f"{one.support:,}"])
    style = {"disable_numparse": True, "stralign": "right", "colalign": ("left", "left")}
    for shown, rows in tables.items():
        yield from tabulate(rows, ("", "", *shown, "rows"), "plain", **style).splitlines()


def format_score(mean: float, spread: float | None, scale: int = 1, digits: int = 4) -> str:
    return " ± ".join(f"{scale * value:.{digits}f}" for value in (mean, spread) if value is not None)
