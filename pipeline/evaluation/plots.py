"""The tables that `dvc plots` draws."""

import re
from pathlib import Path

from scmm.pipeline.artifacts.model_folder import SavedModel
from scmm.pipeline.evaluation.predictions import Predictions, pooled
from scmm.pipeline.storage.files import write_csv


def write_plots(folder: Path, model: SavedModel, predictions: list[Predictions]) -> None:
    """A file is a plot. Confusion matrices are the first seed's, with the folds pooled."""
    for run in model.runs:
        for plot, columns in (("loss", ("train_loss", "dev_loss")), ("dev_score", ("dev_score",))):
            epochs = ([number, *map(epoch.get, columns)] for number, epoch in enumerate(run.history, 1))
            write_csv(folder / plot / f"{model.run_name(run)}.csv", ("epoch", *columns), epochs)
        # Beside the total and under its column's name, which is what every workspace's dvc.yaml draws.
        for term, values in run.loss_terms.items() if len(run.loss_terms) > 1 else ():
            file = _unused(folder / "loss", f"{model.run_name(run)}-{_file_name(term)}")
            write_csv(file, ("epoch", "train_loss"), enumerate(values, 1))
    first = [some for some in predictions if some.seed == model.blueprint.settings.seeds[0]]
    for split, task in dict.fromkeys((some.split, some.task) for some in first if some.labelled.any()):
        labels, predicted = pooled([some for some in first if (some.split, some.task) == (split, task)])
        file = _unused(folder / "confusion", _file_name(f"{split}_{task.name}"))
        write_csv(file, ("label", "prediction"), task.confusions(labels, predicted))


def _file_name(name: str) -> str:
    return re.sub(r"\W", "_", name)[:60]


def _unused(folder: Path, stem: str) -> Path:
    while (folder / f"{stem}.csv").exists():
        stem += "_"
    return folder / f"{stem}.csv"
