"""The stages extract_text, extract_audio and extract_video."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.llm.options import LlmOptions
from scmm.pipeline.artifacts.features import StepSeries, write_features
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import Manifest, Problem, read_manifest, read_problems, write_problems
from scmm.pipeline.artifacts.steps import HalfSteps
from scmm.pipeline.config.schema import Config
from scmm.pipeline.corpora.location import corpus_folder
from scmm.pipeline.corpora.pulled import pulled_features
from scmm.pipeline.extraction.cluster import runner_for
from scmm.pipeline.extraction.faces import speaker_caveats
from scmm.pipeline.extraction.featurizer import Featurizer, RawSource, Root, Source, featurize
from scmm.pipeline.extraction.gpus import on_every_device
from scmm.pipeline.extraction.inputs import UNKNOWN_TOKENS
from scmm.pipeline.extraction.measurements import with_described
from scmm.pipeline.extraction.result import Extracted, splits_past_limit
from scmm.pipeline.extraction.saving import own_folder, save_extractors, save_no_extractor, save_raw
from scmm.pipeline.extraction.spec import ExtractorSpec, choose_extractors, choose_raw
from scmm.pipeline.runtime.console import progress, say
from scmm.pipeline.storage.files import remove, replacing
from scmm.pipeline.training.encoders import Fit, Fitter


def run(config: Config, folders: Folders, modality: str) -> None:
    if pulled := pulled_features(config, modality):
        say(f"{modality}: the corpus is absent, so these are the features from `dvc pull`.")
        return pulled.restore(folders)
    manifest = read_manifest(folders.manifest)
    problems: list[Problem] = []
    with replacing(folders.extractor(modality)) as saved:
        if (raw := choose_raw(config, modality)) or modality in config.modalities:
            problems = _extract(config, folders, modality, manifest, saved, raw)
        else:  # DVC still expects the stage's outputs
            ids = [row.id for row in manifest.utterances]
            write_features(folders.features(modality), ids, np.zeros(len(ids), bool), 0, [()])
            save_no_extractor(saved)
            say(f"{modality}: left out.")
    for problem in [problem for problem in problems if problem.modality == modality][:5]:
        say(f"  {problem.id}: {problem.cause}")
    if unknown := {problem.id for problem in problems if problem.modality == UNKNOWN_TOKENS}:
        say(f"  {len(unknown):,} texts have tokens that the tokenizer does not know. results/problems.csv lists them.")
    for caveat in speaker_caveats(problems):
        say(caveat)
    return write_problems(folders.problems(modality), problems)


@contextmanager
def missing_fits(config: Config, folders: Folders, modality: str) -> Iterator[list[Fit]]:
    """Those that the stage would make, for a caller that has others to make beside them."""
    if pulled_features(config, modality):
        yield []
        return
    manifest, chosen = read_manifest(folders.manifest), choose_extractors(config, modality)
    check_unusable = _unusable_check(config, folders, modality, manifest, has_raw=False)
    with ExitStack() as stack:
        root = cache(lambda: stack.enter_context(corpus_folder(config.corpus)))
        manifest, specs = _all_for_corpus(config, chosen, manifest, root)
        fitted = (by_fold for by_fold in specs if isinstance(by_fold[0], ExtractorSpec) and by_fold[0].is_fitted)
        yield [fit for by_fold in fitted for fit in Fitter(by_fold, manifest, root, check_unusable).missing(stack)]


def _extract(
    config: Config, folders: Folders, modality: str, manifest: Manifest, saved: Path, raw: ExtractorSpec | None
) -> list[Problem]:
    section, ids = config.section(modality), [row.id for row in manifest.utterances]
    chosen = choose_extractors(config, modality)
    has_steps = bool(chosen and section.steps)
    check_unusable = _unusable_check(config, folders, modality, manifest, bool(raw))
    with ExitStack() as stack:
        root = cache(lambda: stack.enter_context(corpus_folder(config.corpus)))
        stack.callback(remove, inner := saved / "inner_folds")  # their weights are no part of the model
        sources: list[list[Source]] = []
        manifest, specs = _all_for_corpus(config, chosen, manifest, root)
        for spec, by_fold in zip(chosen, specs, strict=True):
            if not isinstance(spec, ExtractorSpec):
                sources.append([spec])
            elif spec.is_fitted:
                fitter = Fitter(by_fold, manifest, root, check_unusable)
                sources.append(fitter.fit_all(own_folder(saved, spec.name, len(specs)), inner / spec.name))
            else:
                sources.append([Featurizer(one, on_every_device) for one in by_fold])
        folds = stack.enter_context(featurize(sources, manifest, root, RawSource(raw) if raw else None))
        first, problems = folds[0], list(dict.fromkeys(problem for fold in folds for problem in fold.problems))
        masked = {name for name, is_present in zip(ids, first.present, strict=True) if not is_present}
        lost = [
            problem for problem in problems if problem.id in masked and problem.modality == modality
        ]  # not the mended
        if not first.present.any():
            example = f" For example, {(lost or problems)[0].cause}." if problems else ""
            remedies = [f"Set {modality}.extractor to none."] * bool(chosen)
            remedies += [f"Take {modality} out of the model's `reads`."] * bool(raw)
            raise ScmmError(f"No utterance has usable {modality}.{example} {' '.join(remedies)}")
        check_unusable(lost)
        steps = StepSeries(first.step_width, [_steps(fold) for fold in folds], first.appended) if has_steps else None
        blocks = [fold.blocks() for fold in folds]
        write_features(folders.features(modality), ids, first.present, first.width, blocks, steps, first.layout)
        save_extractors(saved, specs, first)
    if raw:
        save_raw(saved, raw)
        say(f"{raw.label}: {first.present.sum():,} of {len(ids):,} rows have it.")
    if section.reads_corpus:
        alone = chosen[0] if len(chosen) == 1 else None
        label = alone.label if isinstance(alone, ExtractorSpec) else f"{modality} {' + '.join(section.extractors)}"
        say(f"{label}: {len(ids):,} rows of width {first.width}; {len({problem.id for problem in lost}):,} unusable.")
    if has_steps:
        _tell_of_steps(modality, first, section.steps)
    return problems


def _unusable_check(
    config: Config, folders: Folders, modality: str, manifest: Manifest, has_raw: bool
) -> Callable[[list[Problem]], None]:
    """It refuses too many lost clips, counting those that the corpus lacks."""
    absent = [problem for problem in read_problems(folders.problems("corpus")) if problem.modality == modality]

    def check(lost: list[Problem]) -> None:
        if config.section(modality).reads_corpus or has_raw:
            _check_unusable_share(config, modality, manifest, absent + lost)

    check([])  # before hours of work on a half-unpacked corpus
    return check


def _all_for_corpus(config: Config, chosen: list[Any], manifest: Manifest, root: Root) -> tuple[Manifest, list[Any]]:
    """As `_for_corpus`, for each extractor. A mistake in any is found before another is fitted."""
    specs = []
    for spec in chosen:
        manifest, by_fold = (
            _for_corpus(config, spec, manifest, root) if isinstance(spec, ExtractorSpec) else (manifest, [spec])
        )
        specs.append(by_fold)
    return manifest, specs


def _for_corpus(
    config: Config, spec: ExtractorSpec, manifest: Manifest, root: Root
) -> tuple[Manifest, list[ExtractorSpec]]:
    """One spec, or one for each fold where the folds read different texts.

    What is described becomes part of each turn's text, so the extractor and its cache need not know of it.
    """
    spec = spec.for_corpus(manifest)
    if not (isinstance(spec.options, LlmOptions) and spec.options.describe):
        return manifest, [spec] * (
            manifest.fold_count if spec.reads_dialogues and _folds_cut_dialogues(manifest) else 1
        )
    labels = {*config.corpus.targets, *config.corpus.classes, *config.corpus.relabel}
    manifest, wordings = with_described(spec.options.describe, manifest, root, runner_for, labels)
    plain = spec.options.model_copy(update={"describe": ()})
    return manifest, [replace(spec, options=plain, wording=wording) for wording in wordings]


def _folds_cut_dialogues(manifest: Manifest) -> bool:
    return len({(row.dialogue, row.folds) for row in manifest.utterances}) > len(
        {row.dialogue for row in manifest.utterances}
    )


def _steps(extracted: Extracted) -> Iterator[HalfSteps | None]:
    with progress("writing steps", len(extracted.present), "row") as bar:
        for steps in extracted.steps():
            yield steps
            bar.update()


def _tell_of_steps(modality: str, extracted: Extracted, most: int) -> None:
    longest = max(max(part.step_counts) for part in extracted.parts)
    say(f"{modality}: steps of width {extracted.step_width}, up to {longest:,} an utterance.")
    for part in extracted.parts:
        if most > 1 and np.mean(np.equal(part.step_counts, 1)) > 0.9:  # openSMILE gives a long clip a step a window
            effect = "it is repeated beside the others' steps" if len(extracted.parts) > 1 else "they have no order"
            say(f"  Note: {part.name} gives all or nearly all utterances one step, so {effect}.")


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
