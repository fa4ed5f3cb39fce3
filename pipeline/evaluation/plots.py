"""The tables that `dvc plots` draws."""

import re
from pathlib import Path

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.artifacts.model_folder import SavedModel
from scmm.pipeline.evaluation.predictions import Predictions
from scmm.pipeline.storage.files import write_csv


def write_plots(folder: Path, model: SavedModel, predictions: list[Predictions], manifest: Manifest) -> None:
    """A file is a plot. Confusion matrices are the first seed's, with the folds pooled."""
    for run in model.runs:
        for plot, columns in (("loss", ("train_loss", "dev_loss")), ("dev_score", ("dev_score",))):
            epochs = ([number, *map(epoch.get, columns)] for number, epoch in enumerate(run.history, 1))
            write_csv(folder / plot / f"{model.run_name(run)}.csv", ("epoch", *columns), epochs)
    pairs: dict[str, list[tuple[str, str]]] = {}
    for some in predictions:
        if some.seed == model.blueprint.settings.seeds[0]:
            classes = manifest.classes[some.task]
            name = re.sub(r"\W", "_", f"{some.split}_{some.task}")
            labelled = (pair for pair in zip(some.labels, some.predicted, strict=True) if pair[0] >= 0)
            pairs.setdefault(name, []).extend((classes[label], classes[predicted]) for label, predicted in labelled)
    for name, rows in pairs.items():
        if rows:
            write_csv(folder / "confusion" / f"{name}.csv", ("label", "prediction"), rows)
