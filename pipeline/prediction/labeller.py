"""A model folder at work on any rows, with the extractors that it was trained on. What it loads stays loaded."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.features import Features, StepSeries, read_features, write_features
from scmm.pipeline.artifacts.integrity import must_exist
from scmm.pipeline.artifacts.manifest import Manifest, Problem, Utterance
from scmm.pipeline.artifacts.model_folder import read_model
from scmm.pipeline.artifacts.steps import Steps
from scmm.pipeline.corpora.assembly import manifest_of, put_in_order
from scmm.pipeline.evaluation.predictions import Predictions, predict_all
from scmm.pipeline.extraction.choice import PROBE_FILE
from scmm.pipeline.extraction.extracted import Extracted
from scmm.pipeline.extraction.featurizer import Featurizer
from scmm.pipeline.extraction.lineup import restore_lineup
from scmm.pipeline.extraction.member import Member, Where
from scmm.pipeline.extraction.probe import has_moved, tolerance_of
from scmm.pipeline.extraction.tokens import UNKNOWN_TOKENS
from scmm.pipeline.prediction.scenes import cut_for
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import choose_device
from scmm.pipeline.storage.hashing import file_stamp, library_versions
from scmm.pipeline.storage.walking import walk
from scmm.pipeline.training.centring import speaker_groups
from scmm.pipeline.training.screening import screening_caveats


@dataclass(frozen=True)
class Labelling:
    manifest: Manifest
    predictions: list[Predictions]
    present: dict[str, np.ndarray]  # by modality
    problems: list[Problem]


def stamps_of(folder: Path) -> list[str]:
    return [file_stamp(file) for file in walk(folder)]


def _steps(extracted: Extracted, width: int, file: Path | None) -> Steps:
    if file is None:
        absent = np.empty((0, width), np.float32)
        return Steps.of((row.in_float32() if row else absent for row in extracted.steps()), width)
    ids = [""] * len(extracted.present)
    write_features(file, ids, extracted.present, 0, [()], StepSeries(width, [extracted.steps()]))
    steps = read_features(file, ids).steps
    assert steps
    return steps


def _of_unknown_tokens(problems: list[Problem]) -> list[Problem]:
    """An empty text is told of elsewhere."""
    return [problem for problem in problems if problem.modality == UNKNOWN_TOKENS]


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
        self.featurizers = {name: Featurizer(restore_lineup(name, path), path) for name, path in saved.items()}
        self.members = [member for featurizer in self.featurizers.values() for member in featurizer.members]
        for member, fold in product(self.members, self.folds):
            if fitted := member.fitted_weights(fold):
                must_exist(fitted)
        for run in self.model.runs:  # weights that do not fit are found before any other work
            self.model.load_network(run, "cpu")
        self.caveats: list[str] = []
        say(self.model.trained_on)
        for caveat in (*self.model.calibration_caveats(), *screening_caveats(self.model.runs)):
            self.warn(caveat)

    def reads(self, modality: str) -> bool:
        return any(modality not in run.left_out for run in self.model.runs)

    def check_columns(self, given: Collection[str], advice: str) -> None:
        for name in self.featurizers["text"].members[0].choice.section.columns if "text" in self.featurizers else ():
            if name not in given:
                raise ScmmError(
                    f'The model reads the column "{name}" beside each text, and the input lacks it. {advice}. '
                    "Leave a value empty where it is unknown."
                )

    def label(self, rows: list[Utterance], classes: dict[str, tuple[str, ...]], root: Path) -> Labelling:
        """The rows must all be in the split test. `classes` has the tasks to predict."""
        put_in_order(rows)
        scenes = [replace(row) for row in rows]
        cut_for(self.blueprint, scenes)
        manifest = manifest_of(scenes, classes, root)
        if self.blueprint.settings.centre_by:  # rows without a speaker are refused before any extraction
            speaker_groups(manifest, 0)
        self.check_columns(manifest.columns, "Give a table that has it, as the transcript or as the input")
        problems = [Problem(row.id, *one) for row in rows for one in row.problems if one[0] in self.featurizers]
        features = {}
        with TemporaryDirectory() as scratch:
            for modality in self.featurizers:
                features[modality], unusable = self.featurize(modality, manifest, root, scratch=Path(scratch))
                problems += unusable if modality != "text" else _of_unknown_tokens(unusable)
            present = {modality: by_fold[0].present for modality, by_fold in features.items() if self.reads(modality)}
            if not np.any(list(present.values())):
                example = f" ({problems[0].cause})" if problems else ""
                raise ScmmError(f"The model reads {' and '.join(present)}, of which the input has none{example}.")
            predictions = self.predict(manifest, lambda fold: {name: features[name][fold] for name in features})
        return Labelling(replace(manifest, utterances=rows), predictions, present, problems)

    def featurize(
        self, modality: str, manifest: Manifest, root: Path, where: Where | None = None, scratch: Path | None = None
    ) -> tuple[dict[int, Features], list[Problem]]:
        """Each fold's features, which differ only if an extractor is fitted. Steps wait in `scratch`, or in memory."""
        featurizer, by_fold = self.featurizers[modality], {}
        with featurizer.featurize(manifest, lambda: root, self.folds, where) as folds:
            self._compare_with_training(modality, folds[0], where)
            for fold, extracted in zip(self.folds, folds, strict=False):
                by_fold[fold] = extracted.features(self.blueprint.widths[modality])
                if width := self.blueprint.step_widths.get(modality):
                    file = scratch and scratch / f"{modality}{fold}.safetensors"
                    by_fold[fold] = replace(by_fold[fold], steps=_steps(extracted, width, file))
        return {fold: by_fold.get(fold, by_fold[0]) for fold in self.folds}, folds[0].problems

    def _compare_with_training(self, modality: str, extracted: Extracted, where: Where | None) -> None:
        for what, width, trained in (
            ("vectors", extracted.width, self.blueprint.widths[modality]),
            ("steps", extracted.step_width, self.blueprint.step_widths.get(modality, 0)),
        ):
            if extracted.present.any() and width != trained:
                raise ScmmError(
                    f"The model was trained on {modality} {what} of width {trained}, and its extractor now gives "
                    f"{width}. Install what it was trained with, or train it again with `dvc repro --force`."
                )
        for member, part in zip(self.featurizers[modality].members, extracted.parts, strict=True):
            if part.present.any() and where != "live":  # a conversation compares them as it starts
                self.compare_probe(member, part.probe)

    def compare_probe(self, member: Member, probe: np.ndarray | None) -> None:
        """Refuses an extractor whose output has changed. Without a probe, its libraries must be those of training."""
        choice, saved = member.choice, member.folder / PROBE_FILE
        installed = library_versions(choice.trained_with)
        others = ", ".join(
            f"{name}=={trained}"
            for name, trained in choice.trained_with.items()
            if trained and trained.partition("+")[0] != (installed[name] or "").partition("+")[0]
        )
        advice = f"Install {others or 'what it was trained with'}, or train it again with `dvc repro --force`."
        if saved.exists() and probe is not None:
            if has_moved(np.load(saved), probe, tolerance_of(choice)):
                raise ScmmError(f"The output of {choice.label} has changed since training. {advice}")
        elif others:
            raise ScmmError(f"The libraries of {choice.label} have changed, and its output cannot be checked. {advice}")

    def warn(self, caveat: str) -> None:
        if caveat not in self.caveats:
            self.caveats.append(caveat)
            say(f"Warning: {caveat}")

    def predict(self, manifest: Manifest, features_of: Callable[[int], dict[str, Features]]) -> list[Predictions]:
        return list(predict_all(self.model, manifest, features_of, ("test",), choose_device()))
