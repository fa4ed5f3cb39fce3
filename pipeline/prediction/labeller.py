"""A model folder at work on any rows, with the extractors that it was trained on. What it loads stays loaded."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.integrity import must_exist
from scmm.pipeline.artifacts.manifest import Manifest, Problem, Utterance
from scmm.pipeline.artifacts.model_folder import read_model
from scmm.pipeline.corpora.assembly import manifest_of, put_in_order
from scmm.pipeline.evaluation.predictions import Predictions, predict_all
from scmm.pipeline.extraction.choice import PROBE_FILE, restore_extractor
from scmm.pipeline.extraction.featurizer import Extracted, Featurizer, Where
from scmm.pipeline.extraction.probe import has_moved
from scmm.pipeline.prediction.scenes import cut_for
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import choose_device
from scmm.pipeline.storage.hashing import file_stamp
from scmm.pipeline.storage.walking import walk


@dataclass(frozen=True)
class Labelling:
    manifest: Manifest
    predictions: list[Predictions]
    present: dict[str, np.ndarray]  # by modality
    problems: list[Problem]


def stamps_of(folder: Path) -> list[str]:
    return [file_stamp(file) for file in walk(folder)]


class Labeller:
    def __init__(self, folder: Path) -> None:
        if not (folder / "model.json").is_file():
            raise ScmmError(f"{folder} has no model.json. Name a model folder, such as a workspace's data/model.")
        self.stamps = stamps_of(folder)
        self.model = replace(read_model(folder.absolute()), networks={})
        self.blueprint, self.folds = self.model.blueprint, sorted({run.fold for run in self.model.runs})
        if self.blueprint.links and self.blueprint.settings.relevance == "annotated":
            raise ScmmError(f"{folder} reads annotated relevance. Train it with train.relevance: predicted.")
        saved = {modality: self.model.folder / "extractors" / modality for modality in self.blueprint.widths}
        self.featurizers = {name: Featurizer(restore_extractor(name, path), path) for name, path in saved.items()}
        for fitted in filter(None, (one.fitted_weights(n) for one in self.featurizers.values() for n in self.folds)):
            must_exist(fitted)
        for run in self.model.runs:  # weights that do not fit are found before any other work
            self.model.load_network(run, "cpu")
        self.caveats: list[str] = []
        for caveat in self.model.calibration_caveats():
            self.warn(caveat)

    def label(self, rows: list[Utterance], classes: dict[str, tuple[str, ...]], root: Path) -> Labelling:
        """The rows must all be in the split test. `classes` has the tasks to predict."""
        put_in_order(rows)
        scenes = [replace(row) for row in rows]
        cut_for(self.blueprint, scenes)
        manifest = manifest_of(scenes, classes, root)
        for name in self.featurizers["text"].choice.section.columns if "text" in self.featurizers else ():
            if name not in manifest.columns:
                say(f'The model was trained with the column "{name}", which the input lacks. It is taken as empty.')
        problems = [Problem(row.id, *one) for row in rows for one in row.problems if one[0] in self.featurizers]
        features = {}
        for modality in self.featurizers:
            features[modality], unusable = self.featurize(modality, manifest, root)
            problems += unusable if modality != "text" else []  # an empty text is told of elsewhere
        present = {modality: by_fold[0].present for modality, by_fold in features.items()}
        if not np.any(list(present.values())):
            example = f" ({problems[0].cause})" if problems else ""
            raise ScmmError(f"The model reads {' and '.join(present)}, of which the input has none{example}.")
        predictions = self.predict(manifest, lambda fold: {name: features[name][fold] for name in features})
        return Labelling(replace(manifest, utterances=rows), predictions, present, problems)

    def featurize(
        self, modality: str, manifest: Manifest, root: Path, where: Where | None = None
    ) -> tuple[dict[int, Features], list[Problem]]:
        """Each fold's features, which differ only if the extractor is fitted."""
        featurizer, by_fold = self.featurizers[modality], {}
        for fold in self.folds if featurizer.choice.is_fitted else [0]:
            with featurizer.featurize(manifest, lambda: root, fold, where) as extracted:
                self._compare_with_training(modality, extracted, fold)
                by_fold[fold] = extracted.features(self.blueprint.widths[modality])
        return {fold: by_fold.get(fold, by_fold[0]) for fold in self.folds}, extracted.problems

    def _compare_with_training(self, modality: str, extracted: Extracted, fold: int) -> None:
        if extracted.present.any() and extracted.width != (trained := self.blueprint.widths[modality]):
            raise ScmmError(
                f"The model was trained on {modality} vectors of width {trained}, and its extractor now gives "
                f"{extracted.width}. Install what it was trained with, or train it again with `dvc repro --force`."
            )
        if fold == 0:
            self.compare_probe(modality, extracted.vectors.probe)

    def compare_probe(self, modality: str, probe: np.ndarray | None) -> None:
        featurizer = self.featurizers[modality]
        if (saved := featurizer.folder / PROBE_FILE).exists() and has_moved(np.load(saved), probe):
            self.warn(
                f"The output of {featurizer.choice.label} has changed since training, so the answers may be wrong. "
                "Install what it was trained with, or train it again with `dvc repro --force`."
            )

    def warn(self, caveat: str) -> None:
        if caveat not in self.caveats:
            self.caveats.append(caveat)
            say(f"Warning: {caveat}")

    def predict(self, manifest: Manifest, features_of: Callable[[int], dict[str, Features]]) -> list[Predictions]:
        return list(predict_all(self.model, manifest, features_of, ("test",), choose_device()))
