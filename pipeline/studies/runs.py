"""The runs that a trial is made of. Each is a small workspace, with all of the trial's seeds or with one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from scmm.errors import ScmmError
from scmm.extractors.fitted import FittedOptions
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import read_manifest, write_manifest
from scmm.pipeline.config.schema import Config
from scmm.pipeline.corpora.pulled import pulled_features
from scmm.pipeline.runtime.console import say
from scmm.pipeline.studies.plan import Study, Trial
from scmm.pipeline.studies.ranges import at_point

Result = TypeVar("Result")


@dataclass(frozen=True)
class Label:
    """Which part of a study some work is for."""

    name: str
    curves: tuple[str, ...]  # the folders that TensorBoard shows it in

    @classmethod
    def of(cls, run: Trial, study: str) -> Self:
        fold = "" if run.fold is None else f" in fold {run.fold}"
        return cls(f'"{run.variant}"{fold}' + f" ({run.point})" * bool(run.point), (study, run.folder_name))

    @contextmanager
    def applied(self) -> Iterator[None]:
        from scmm.pipeline.training.curves import curves_under  # a study that trains nothing does without PyTorch

        try:
            with curves_under(*self.curves):
                yield
        except ScmmError as error:
            raise ScmmError(f"In {self.name}: {error}") from error

    def call(self, work: Callable[[], Result]) -> Result:
        say(f"{self.name}:")
        with self.applied():
            return work()


def folders_of(study: Path, folder_name: str) -> Folders:
    return Folders.under(study / "variants" / folder_name)


def fitted_encoders(config: Config) -> dict[tuple[str, str], Any]:
    """The options of each, by modality and extractor."""
    return {
        (modality, name): block
        for modality in config.modalities
        for name in config.section(modality).extractors
        if isinstance(block := config.section(modality).block(name), FittedOptions) and block.learns
    }


def runs_of(trial: Trial, study: Study) -> list[Trial]:
    """A workspace fits one encoder for all its seeds, so a seed that is to fit its own is a run of its own."""
    encoders, seeds = fitted_encoders(trial.config), trial.config.train.seeds
    if study.share_encoder or not encoders:
        return [trial]
    runs = []
    for seed in seeds:
        own = {f"{modality}.{name}.seed": (block.seed + seed) % 2**32 for (modality, name), block in encoders.items()}
        config = at_point(trial.config, {"train.seeds": [seed], **own}, trial.variant)
        runs.append(replace(trial, config=config, folder_name=trial.folder_name + f"_seed{seed}" * (len(seeds) > 1)))
    return runs


def by_fold(trial: Trial, fold_count: int) -> list[Trial]:
    if fold_count == 1:
        return [trial]
    return [replace(trial, fold=fold, folder_name=f"{trial.folder_name}_fold{fold}") for fold in range(fold_count)]


def keep_fold(config: Config, folders: Folders, fold: int | None) -> None:
    """Makes that fold's split the only one in the prepared manifest, so that the stages see no other fold."""
    if fold is None:
        return
    for modality in config.modalities:
        if config.fitted_blocks(modality) and pulled_features(config, modality):  # it would be given fold 0's
            raise ScmmError(
                f"Under folds, a search with a fitted {modality} encoder cannot use features from `dvc pull`. "
                "Run it where the corpus is, or use a grid."
            )
    manifest = read_manifest(folders.manifest)
    for row in manifest.utterances:
        row.split, row.folds = row.folds[fold], ()
    write_manifest(folders.manifest, manifest)
