"""The stages extract_text, extract_audio and extract_video."""

from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.features import write_features
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import Manifest, Problem, read_manifest, read_problems, write_problems
from scmm.pipeline.config.schema import Config
from scmm.pipeline.corpora.location import corpus_folder
from scmm.pipeline.corpora.pulled import pulled_features
from scmm.pipeline.extraction.choice import FORMAT, choose_extractor
from scmm.pipeline.extraction.featurizer import Featurizer
from scmm.pipeline.extraction.precomputed import choose_precomputed
from scmm.pipeline.extraction.unusable import splits_past_limit
from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.files import replacing, write_json
from scmm.pipeline.training.fitting import fit_for_fold


def run(config: Config, folders: Folders, modality: str) -> None:
    if pulled := pulled_features(config, modality):
        say(f"{modality}: the corpus is absent, so these are the features from `dvc pull`.")
        return pulled.restore(folders)
    manifest, extractor = read_manifest(folders.manifest), config.section(modality).extractor
    problems: list[Problem] = []
    with replacing(folders.extractor(modality)) as saved:
        if extractor == "none":  # DVC still expects the stage's outputs
            ids = [row.id for row in manifest.utterances]
            write_features(folders.features(modality), ids, np.zeros(len(ids), bool), 0, [()])
            write_json(saved / "extractor.json", {"format": FORMAT, "extractor": "none"})
            say(f"{modality}: left out.")
        elif extractor == "precomputed":
            source = choose_precomputed(config, modality)
            width, problems = source.write(manifest, folders.features(modality))
            write_json(saved / "extractor.json", {"format": FORMAT, **source.identity, "width": width})
        else:
            problems = _extract(config, folders, modality, manifest, saved)
    for problem in problems[:5]:
        say(f"  {problem.id}: {problem.cause}")
    return write_problems(folders.problems(modality), problems)


def _extract(config: Config, folders: Folders, modality: str, manifest: Manifest, saved: Path) -> list[Problem]:
    choice = choose_extractor(modality, config.section(modality))
    absent = [problem for problem in read_problems(folders.problems("corpus")) if problem.modality == modality]
    _check_unusable_share(config, modality, manifest, absent)  # before hours of work on a half-unpacked corpus
    with ExitStack() as stack:
        featurizer, folds = Featurizer(choice, saved), []
        root = cache(lambda: stack.enter_context(corpus_folder(config.corpus)))
        for fold in range(manifest.fold_count if choice.is_fitted else 1):
            if weights := featurizer.fitted_weights(fold):
                fit_for_fold(choice, manifest, fold, weights)
            folds.append(stack.enter_context(featurizer.featurize(manifest, root, fold)))
            featurizer.runners.clear()  # the next fold has weights of its own
        problems = list({problem.id: problem for fold in folds for problem in fold.problems}.values())
        present, width = np.all([fold.present for fold in folds], axis=0), folds[0].width
        if not present.any():
            example = f" For example, {problems[0].cause}." if problems else ""
            raise ScmmError(f"No utterance has usable {modality}.{example} Set {modality}.extractor to none.")
        _check_unusable_share(config, modality, manifest, absent + problems)
        ids = [row.id for row in manifest.utterances]
        write_features(folders.features(modality), ids, present, width, [fold.blocks() for fold in folds])
        choice.save(saved, width, folds[0].vectors.probe)
    say(f"{choice.label}: {len(ids):,} rows of width {width}; {len(problems):,} unusable.")
    return problems


def _check_unusable_share(config: Config, modality: str, manifest: Manifest, problems: list[Problem]) -> None:
    limit = getattr(config.section(modality), "max_unusable", 1)
    causes = {problem.id: problem.cause for problem in problems}
    expected = [row for row in manifest.utterances if modality in row.clips or row.id in causes]
    for split, lost, total in splits_past_limit(expected, causes, config.train.tasks, limit):
        raise ScmmError(
            f"{len(lost):,} of the {total:,} {modality} clips in {split} are unusable, which is more than "
            f"{modality}.max_unusable ({limit:g}). Mend the corpus, or raise that share. The first:\n  "
            + "\n  ".join(causes[name] for name in lost[:5])
        )
