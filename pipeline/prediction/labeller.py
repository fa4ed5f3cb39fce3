"""A model folder at work on any rows, with the extractors that it was trained on. What it loads stays loaded."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.fitted import Turn
from scmm.models.contract import FIRST_NEW_ROW
from scmm.pipeline.artifacts.features import Features, StepSeries, read_features, write_features
from scmm.pipeline.artifacts.manifest import Manifest, Problem, Utterance
from scmm.pipeline.artifacts.model_folder import read_model
from scmm.pipeline.artifacts.steps import Steps
from scmm.pipeline.corpora.assembly import manifest_of, put_in_order
from scmm.pipeline.evaluation.predictions import FeaturesOf, Predictions, predict_all
from scmm.pipeline.evaluation.robustness import Robustness, score_missing
from scmm.pipeline.extraction.cluster import runner_for
from scmm.pipeline.extraction.featurizer import Featurizer, RawSource, featurize
from scmm.pipeline.extraction.inputs import UNKNOWN_TOKENS
from scmm.pipeline.extraction.measurements import SOUND_COLUMNS, with_sound
from scmm.pipeline.extraction.result import Extracted
from scmm.pipeline.extraction.runners import LiveRunner, LocalRunner, Runner
from scmm.pipeline.extraction.saving import restore_extractors, restore_raw
from scmm.pipeline.extraction.spec import ExtractorSpec
from scmm.pipeline.prediction.scenes import cut_for
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.resources import choose_device
from scmm.pipeline.storage.hashing import file_stamp
from scmm.pipeline.storage.walking import walk
from scmm.pipeline.training.centring import speaker_groups
from scmm.pipeline.training.screening import screening_caveats


@dataclass(frozen=True)
class Labelling:
    manifest: Manifest
    predictions: list[Predictions]
    present: dict[str, np.ndarray]  # by modality
    problems: list[Problem]
    robustness: list[Robustness]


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
        saved_in = {name: self.model.folder / "extractors" / name for name in self.blueprint.modalities}
        self.extractors = {name: restore_extractors(name, own) for name, own in saved_in.items()}
        self.raw = {name: spec for name, own in saved_in.items() if (spec := restore_raw(name, own))}
        # By modality, then by extractor, then by fold where it is fitted.
        self.specs = {name: [one.by_fold(self.folds) for one in saved] for name, saved in self.extractors.items()}
        self.described = [name for spec in self.specs_of("text") if spec.wording for name in spec.wording.columns]
        self.describes_sound = SOUND_COLUMNS[0] in self.described
        self._loaded: dict[object, LocalRunner] = {}
        for run in self.model.runs:  # weights that do not fit are found before any other work
            self.model.load_network(run, "cpu")
        self.caveats: list[str] = []
        say(self.model.trained_on)
        for caveat in (*self.model.calibration_caveats(), *screening_caveats(self.model.runs)):
            self.warn(caveat)

    def specs_of(self, modality: str) -> list[ExtractorSpec]:
        """Of the first fold, and then that of the raw input. Empty for a modality that the model lacks."""
        return [own[0] for own in self.specs.get(modality, ())] + ([self.raw[modality]] if modality in self.raw else [])

    def loaded(self, spec: ExtractorSpec) -> LocalRunner:
        """Folds that differ only in their wording share one."""
        if (key := spec.weights if spec.wording else spec) not in self._loaded:
            self._loaded[key] = LocalRunner(spec)
        return self._loaded[key]

    def reads(self, modality: str) -> bool:
        return any(modality not in run.left_out for run in self.model.runs)

    def check_columns(self, given: Collection[str], advice: str) -> None:
        for name in (*self.specs_of("text")[0].section.columns, *self.described) if "text" in self.specs else ():
            if name not in (*given, *SOUND_COLUMNS):
                raise ScmmError(
                    f'The model reads the column "{name}" beside each text, and the input lacks it. {advice}. '
                    "Leave a value empty where it is unknown."
                )

    def label(
        self, rows: list[Utterance], classes: dict[str, tuple[str, ...]], root: Path, missing: Sequence[float] = ()
    ) -> Labelling:
        """The rows must all be in the split test. `classes` has the tasks to predict, and `missing` rates to score."""
        columns = {name for row in rows for name in row.extra}  # before the manifest drops those that are empty
        self.check_columns(columns, "Give a table that has it, as the transcript or as the input")
        put_in_order(rows)
        scenes = [replace(row) for row in rows]
        cut_for(self.blueprint, scenes)
        manifest = self.measured(manifest_of(scenes, classes, root), root)
        if self.blueprint.settings.centre_by:  # rows without a speaker are refused before any extraction
            speaker_groups(manifest, 0)
        problems = [Problem(row.id, *one) for row in rows for one in row.problems if one[0] in self.specs]
        features = {}
        with TemporaryDirectory() as scratch:
            for modality in self.specs:
                features[modality], unusable = self.featurize(modality, manifest, root, scratch=Path(scratch))
                problems += unusable if modality != "text" else _of_unknown_tokens(unusable)
            present = {modality: own[0].present for modality, own in features.items() if self.reads(modality)}
            if not np.any(list(present.values())):
                example = f" ({problems[0].cause})" if problems else ""
                raise ScmmError(f"The model reads {' and '.join(present)}, of which the input has none{example}.")
            by_fold = {fold: {name: features[name][fold] for name in features} for fold in self.folds}
            predict, whole = partial(self.predict, manifest), replace(manifest, utterances=rows)
            robustness = score_missing(predict, by_fold.__getitem__, whole, missing, self.blueprint.settings.centre_by)
            return Labelling(whole, predict(by_fold.__getitem__), present, problems, robustness)

    def featurize(
        self,
        modality: str,
        manifest: Manifest,
        root: Path,
        live: bool = False,
        scratch: Path | None = None,
        earlier: Mapping[ExtractorSpec, Sequence[Turn]] = {},
    ) -> tuple[dict[int, Features], list[Problem]]:
        """Each fold's features, which differ only if an extractor is fitted. Steps wait in `scratch`, or in memory.

        A live manifest has one row, and `earlier` has the turns that an extractor reads before it.
        """
        runner_of, by_fold = partial(self._runner, live), {}
        sources = [
            [Featurizer(one, runner_of, live, earlier.get(one, ())) for one in own] for own in self.specs[modality]
        ]
        raw = RawSource(spec, runner_of if live else self.loaded, live) if (spec := self.raw.get(modality)) else None
        with featurize(sources, manifest, lambda: root, raw) as folds:
            self._check_widths(modality, folds[0])
            for saved, part in zip(self.extractors[modality], folds[0].parts, strict=True):
                if part.present.any() and not live:  # a conversation checks as it starts
                    saved.check_unchanged(part.probe)
            for fold, extracted in zip(self.folds, folds, strict=False):
                by_fold[fold] = extracted.features(self.blueprint.widths.get(modality, 0))
                if width := self.blueprint.step_widths.get(modality):
                    file = scratch and scratch / f"{modality}{fold}.safetensors"
                    by_fold[fold] = replace(by_fold[fold], steps=_steps(extracted, width, file))
        return {fold: by_fold.get(fold, by_fold[0]) for fold in self.folds}, folds[0].problems

    def measured(self, manifest: Manifest, root: Path, live: bool = False) -> Manifest:
        """With the measurements of the sound that the text extractor is told of, if any."""
        return (
            with_sound(manifest, lambda: root, partial(self._runner, live), live) if self.describes_sound else manifest
        )

    def _runner(self, live: bool, spec: ExtractorSpec) -> Runner:
        if live:
            return LiveRunner(self.loaded(spec))
        is_one_of_many_large = spec.weights and len(self.folds) > 1 and not spec.kind.copies_weights
        return runner_for(spec, LocalRunner if is_one_of_many_large else self.loaded)

    def _check_widths(self, modality: str, extracted: Extracted) -> None:
        for what, width, trained in (
            ("vectors", extracted.width, self.blueprint.widths.get(modality, 0)),
            ("steps", extracted.step_width, self.blueprint.step_widths.get(modality, 0)),
        ):
            if extracted.present.any() and width != trained:
                raise ScmmError(
                    f"The model was trained on {modality} {what} of width {trained}, and its extractor now gives "
                    f"{width}. Install what it was trained with, or train it again with `dvc repro --force`."
                )

    def warn(self, caveat: str) -> None:
        if caveat not in self.caveats:
            self.caveats.append(caveat)
            say(f"Warning: {caveat}")

    def predict(self, manifest: Manifest, features_of: FeaturesOf, earlier: int = 0) -> list[Predictions]:
        """`earlier` counts the input's rows that came before the manifest's."""
        return list(predict_all(self.model, manifest, features_of, ("test",), choose_device(), FIRST_NEW_ROW + earlier))
