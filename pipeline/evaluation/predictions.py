"""Every saved network's predictions on the splits to evaluate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np

from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.storage.files import write_csv
from scmm.pipeline.targets.task import NO_THRESHOLDS, Task

if TYPE_CHECKING:
    from scmm.pipeline.artifacts.model_folder import SavedModel

FeaturesOf = Callable[[int], dict[str, Features]]  # a fold's, by modality


@dataclass(frozen=True)
class Predictions:
    """One network's, for one task on one split. Each array's first axis follows `rows`."""

    split: str
    task: Task
    seed: int
    fold: int
    rows: np.ndarray  # of the manifest
    labels: np.ndarray
    outputs: np.ndarray  # calibrated probabilities, or values
    thresholds: np.ndarray  # by class, where the task's kind or its class weights bring any
    vectors: np.ndarray | None  # what the head classified; kept for the first seed and fold alone
    path_weights: dict[str, np.ndarray]  # likewise
    given: np.ndarray | None = None  # the predictions, where they were decided elsewhere

    @classmethod
    def decided(
        cls,
        split: str,
        task: Task,
        seed: int,
        fold: int,
        rows: np.ndarray,
        labels: np.ndarray,
        predicted: np.ndarray,
        probabilities: np.ndarray | None = None,
    ) -> Self:
        """As a table has them, with or without probabilities."""
        outputs = np.zeros((len(rows), 0)) if probabilities is None else probabilities
        return cls(split, task, seed, fold, rows, labels, outputs, NO_THRESHOLDS, None, {}, predicted)

    @property
    def predicted(self) -> np.ndarray:
        return self.task.decide(self.outputs, self.thresholds) if self.given is None else self.given

    @property
    def labelled(self) -> np.ndarray:
        return self.task.labelled(self.labels)


def pooled(predictions: Sequence[Predictions]) -> tuple[np.ndarray, np.ndarray]:
    """The labels and predictions of the labelled rows of one task's networks."""
    labels = np.concatenate([some.labels[some.labelled] for some in predictions])
    return labels, np.concatenate([some.predicted[some.labelled] for some in predictions])


def averaged(predictions: Sequence[Predictions]) -> Predictions:
    """Several networks' on the same rows: the mean of their outputs, decided by the mean of their thresholds."""
    outputs = np.mean([one.outputs for one in predictions], 0)
    thresholds = np.mean([one.thresholds for one in predictions], 0)
    return replace(predictions[0], outputs=outputs, thresholds=thresholds)


def ensembles(predictions: Sequence[Predictions], manifest: Manifest) -> list[Predictions]:
    """As `predict` answers. In cross-validation each fold stands alone, since the others trained on its test rows.

    Empty where there is only one network to average.
    """
    groups: dict[tuple[str, Task, int], list[Predictions]] = {}
    for some in predictions:
        groups.setdefault((some.split, some.task, some.fold * (manifest.fold_count > 1)), []).append(some)
    return [averaged(group) for group in groups.values() if len(group) > 1]


def predict_all(
    model: "SavedModel",
    manifest: Manifest,
    features_of: FeaturesOf,
    splits: Sequence[str],
    device: str,
    first_row: int = 0,
) -> Iterator[Predictions]:
    """For the manifest's tasks. `Batch.rows` count from `first_row`."""
    # Scoring needs no PyTorch, so only this function loads it.
    from scmm.pipeline.training.dataset import Dataset
    from scmm.pipeline.training.inference import infer

    blueprint, manifest = model.blueprint, replace(manifest, kinds=model.blueprint.kinds)
    tasks = [task for task in blueprint.settings.tasks if task in manifest.classes]
    # The annotated relevance is not even loaded unless the user asked for it.
    columns = [link.column for link in blueprint.links if blueprint.settings.relevance == "annotated"]
    centre_by = blueprint.settings.centre_by
    for fold in sorted({run.fold for run in model.runs}):
        dataset = Dataset(manifest, features_of(fold), tasks, columns, fold, device, centre_by, first_row=first_row)
        for run in (run for run in model.runs if run.fold == fold):
            network = model.load_network(run, device)
            is_first = (fold, run.seed) == (0, blueprint.settings.seeds[0])
            for split in splits:
                found = infer(network, dataset, split)
                internals = (found.vectors, found.path_weights) if is_first else (None, {})
                for name, temperature in zip(run.tasks, network.temperatures.tolist(), strict=True):
                    if task := dataset.tasks.get(name):
                        labels = dataset.host_labels[name][found.rows]
                        chosen = network.heads.of(name).thresholds.cpu().numpy()
                        weights = run.class_weights.get(name, ())
                        outputs, thresholds = task.calibrated(found.logits[name], temperature, chosen, weights)
                        yield Predictions(
                            split, task, run.seed, fold, found.rows, labels, outputs, thresholds, *internals
                        )


def write_predictions(path: Path, predictions: list[Predictions], manifest: Manifest) -> None:
    """A column `p.CLASS` for each class of any task, empty on the rows of a task that lacks it."""
    names = list(dict.fromkeys(name for some in predictions for name in some.task.classes))

    def csv_rows(some: Predictions) -> Iterator[list[object]]:
        task = some.task
        for number, predicted, outputs in zip(some.rows, some.predicted, some.outputs, strict=True):
            row, by_class = manifest.utterances[number], task.probabilities(outputs)
            yield [
                *(row.id, row.dialogue, some.split, task.name, some.seed, some.fold),
                *(row.labels.get(task.name, ""), task.text(predicted), row.speaker, row.text),
                *(round(by_class[name], 7) if name in by_class else "" for name in names),
            ]

    header = ["id", "dialogue", "split", "task", "seed", "fold", "label", "prediction", "speaker", "text"]
    write_csv(path, header + [f"p.{name}" for name in names], (row for some in predictions for row in csv_rows(some)))
