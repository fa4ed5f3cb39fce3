"""Every saved network's predictions on the splits to evaluate."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.artifacts.model_folder import SavedModel
from scmm.pipeline.storage.files import write_csv
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.inference import infer
from scmm.pipeline.training.scores import confusion_matrix


@dataclass(frozen=True)
class Predictions:
    """One network's, for one task on one split. Each array's first axis follows `rows`."""

    split: str
    task: str
    seed: int
    fold: int
    rows: np.ndarray  # of the manifest
    labels: np.ndarray  # class numbers, -1 where there is none
    probabilities: np.ndarray
    vectors: np.ndarray | None  # what the head classified; kept for the first seed and fold alone
    path_weights: dict[str, np.ndarray]  # likewise

    @property
    def predicted(self) -> np.ndarray:
        return self.probabilities.argmax(1)

    @property
    def confusion(self) -> np.ndarray:
        return confusion_matrix(self.labels, self.predicted, self.probabilities.shape[1])


def predict_all(
    model: SavedModel,
    manifest: Manifest,
    features_of: Callable[[int], dict[str, Features]],
    splits: Sequence[str],
    device: str,
) -> Iterator[Predictions]:
    """For the manifest's tasks. `features_of` gives a fold's features by modality."""
    blueprint = model.blueprint
    tasks = [task for task in blueprint.settings.tasks if task in manifest.classes]
    # The annotated relevance is not even loaded unless the user asked for it.
    columns = [link.column for link in blueprint.links if blueprint.settings.relevance == "annotated"]
    for fold in sorted({run.fold for run in model.runs}):
        dataset = Dataset(manifest, features_of(fold), tasks, columns, fold, device)
        for run in (run for run in model.runs if run.fold == fold):
            network = model.load_network(run, device)
            is_first = (fold, run.seed) == (0, blueprint.settings.seeds[0])
            for split in splits:
                found = infer(network, dataset, split)
                internals = (found.vectors, found.path_weights) if is_first else (None, {})
                for task in (task for task in run.tasks if task in tasks):
                    labels, probabilities = dataset.host_labels[task][found.rows], found.probabilities[task]
                    yield Predictions(split, task, run.seed, fold, found.rows, labels, probabilities, *internals)


def write_predictions(path: Path, predictions: list[Predictions], manifest: Manifest) -> None:
    """A column `p.CLASS` for each class of any task, empty on the rows of a task that lacks it."""
    names = list(dict.fromkeys(name for some in predictions for name in manifest.classes[some.task]))

    def csv_rows(some: Predictions) -> Iterator[list[object]]:
        classes = manifest.classes[some.task]
        for number, predicted, values in zip(some.rows, some.predicted, some.probabilities.tolist(), strict=True):
            row, by_class = manifest.utterances[number], dict(zip(classes, values, strict=True))
            yield [
                *(row.id, row.dialogue, some.split, some.task, some.seed, some.fold),
                *(row.labels.get(some.task, ""), classes[predicted], row.speaker, row.text),
                *(round(by_class[name], 7) if name in by_class else "" for name in names),
            ]

    header = ["id", "dialogue", "split", "task", "seed", "fold", "label", "prediction", "speaker", "text"]
    write_csv(path, header + [f"p.{name}" for name in names], (row for some in predictions for row in csv_rows(some)))
