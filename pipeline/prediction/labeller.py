"""A model folder at work on any manifest, with the extractors that it was trained on."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from scmm.errors import ScmmError
from scmm.models.network import Network
from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.manifest import MEDIA, Manifest, Problem
from scmm.pipeline.artifacts.model_folder import read_model
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.evaluation.predictions import Predictions, predict_all
from scmm.pipeline.extraction.choice import FORMAT, Choice, choose_extractor
from scmm.pipeline.extraction.decoding import Decoder
from scmm.pipeline.extraction.local import LocalRunner
from scmm.pipeline.extraction.media import clip_vectors
from scmm.pipeline.extraction.text import text_vectors
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import choose_device, worker_count
from scmm.pipeline.storage.files import check_format


@dataclass(frozen=True)
class Labelling:
    predictions: list[Predictions]
    present: dict[str, np.ndarray]  # by modality
    problems: list[Problem]


@dataclass(frozen=True)
class Loaded:
    """Everything in memory, for answers without delay."""

    device: str
    folds: list[int]
    networks: list[tuple[int, Network]]  # each with its fold
    extractors: dict[tuple[str, int], Any]  # by modality and fold
    decoders: dict[str, Decoder]


class Labeller:
    def __init__(self, folder: Path) -> None:
        if not (folder / "model.json").is_file():
            raise ScmmError(f"{folder} has no model.json. Name a model folder, such as a workspace's data/model.")
        self.model = read_model(folder.absolute())
        blueprint = self.model.blueprint
        if blueprint.links and blueprint.settings.relevance == "annotated":
            raise ScmmError(f"{folder} reads annotated relevance. Train it with train.relevance: predicted.")
        self.choices = {modality: self._restore(modality) for modality in blueprint.widths}

    @cached_property
    def loaded(self) -> Loaded:
        device, folds = choose_device(), sorted({run.fold for run in self.model.runs})
        load = cache(lambda name, fitted: LocalRunner(self.choices[name], worker_count(), fitted).extractor)
        extractors = {(name, fold): load(name, self._fitted(name, fold)) for name in self.choices for fold in folds}
        media = (name for name in self.choices if name in MEDIA)
        decoders = {name: Decoder(name, self.choices[name].section, extractors[name, 0]) for name in media}
        networks = [(run.fold, self.model.load_network(run, device)) for run in self.model.runs]
        return Loaded(device, folds, networks, extractors, decoders)

    def _fitted(self, modality: str, fold: int) -> Path | None:
        return self.model.folder / "extractors" / modality / f"fold{fold}" if self.choices[modality].is_fitted else None

    def label(self, manifest: Manifest, root: Path) -> Labelling:
        """Its rows must all be in the split test."""
        problems = [Problem(row.id, *problem) for row in manifest.utterances for problem in row.problems]
        problems = [problem for problem in problems if problem.modality in self.choices]

        @cache
        def features(modality: str, fitted: Path | None) -> Features:
            if modality == "text":
                return self._text(manifest, fitted)
            found, unusable = self._media(modality, manifest, root)
            problems.extend(unusable)
            return found

        def features_of(fold: int) -> dict[str, Features]:
            return {modality: features(modality, self._fitted(modality, fold)) for modality in self.choices}

        present = {modality: found.present for modality, found in features_of(0).items()}
        if not np.any(list(present.values())):
            example = f" ({problems[0].cause})" if problems else ""
            raise ScmmError(f"The model reads {' and '.join(present)}, of which the input has none{example}.")
        predictions = list(predict_all(self.model, manifest, features_of, ("test",), choose_device()))
        return Labelling(predictions, present, problems)

    def _text(self, manifest: Manifest, fitted: Path | None) -> Features:
        for name in (name for name in self.choices["text"].section.columns if name not in manifest.columns):
            say(f'The model was trained with the column "{name}", which the input lacks. It is taken as empty.')
        with text_vectors(self.choices["text"], manifest, 0, fitted) as text:
            return self._features("text", list(text.blocks()), [cause is None for cause in text.causes])

    def _media(self, modality: str, manifest: Manifest, root: Path) -> tuple[Features, list[Problem]]:
        with clip_vectors(self.choices[modality], manifest.utterances, nullcontext(root)) as (vectors, keys, problems):
            present = [key is not None and key not in vectors.problems for key in keys]
            return self._features(modality, list(vectors.blocks(keys)), present), problems

    def _features(self, modality: str, blocks: list[np.ndarray], present: list[bool]) -> Features:
        absent = np.zeros((len(present), self.model.blueprint.widths[modality]), np.float32)
        return Features(np.concatenate(blocks) if any(present) else absent, np.array(present))

    def _restore(self, modality: str) -> Choice:
        about, folder = self.model.extractor(modality), self.model.folder / "extractors" / modality
        check_format(folder / "extractor.json", about.get("format"), FORMAT)
        name = about["extractor"]
        if name == "precomputed":
            raise ScmmError(f"{self.model.folder} was trained on precomputed {modality}, so it cannot read raw media.")
        copies = {key: str(folder / path) for key, path in about["copies"].items()}
        settings, plugin = dict(about["settings"]), copies.pop("plugin", None)
        if "faces" in copies:
            settings["faces"] = {**settings["faces"], "weights": copies.pop("faces")}
        block = about["options"] | copies
        if plugin:
            block = {"file": plugin, "name": about["class"], "options": block}
        config = make_config({modality: {**settings, "extractor": name, name: block}}, str(folder / "extractor.json"))
        choice = choose_extractor(modality, config.section(modality))
        for library, version in choice.software["libraries"].items():
            if version != (trained := about["libraries"].get(library)):
                say(f"The model was trained with {library} {trained}, and this is {version}. Its vectors may differ.")
        return choice
