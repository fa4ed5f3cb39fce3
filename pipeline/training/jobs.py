"""A configuration's trainings as jobs, which carry all that they need to another process or machine."""

from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from torch import Tensor

from scmm.models.catalog import CATALOG
from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.artifacts.features import read_features, with_raw
from scmm.pipeline.artifacts.manifest import read_manifest
from scmm.pipeline.artifacts.model_folder import Run
from scmm.pipeline.artifacts.raw import RawInput
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.resources import choose_devices, repeatable_device
from scmm.pipeline.runtime.side_by_side import Workers
from scmm.pipeline.storage.hashing import file_stamp
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.regularisation import overconfidence
from scmm.pipeline.training.runs import pass_on_run, train_run
from scmm.pipeline.training.screening import train_screened

Trained = tuple[Run, dict[str, Tensor]]  # with its weights
Job = Callable[[], Trained]
_TEXT_SWAP_ALONE = 0.3  # for a fine-tuned text encoder with no other modality, chosen on MELD's dev
_loaded: dict[Any, Dataset] = {}  # the last that this process used, which its next job is likely to use too


@dataclass(frozen=True)
class Trainings:
    blueprint: Blueprint
    manifest: Path
    features: dict[str, Path]  # by modality that the model reads
    raw: dict[str, RawInput]
    fold_count: int
    fitted: tuple[str, ...]  # the modalities whose extractor has seen the train labels
    has_tuned_text: bool
    answers_weighting: float | None  # for `passthrough`: the class weighting that the extractors' answers have

    @property
    def networks(self) -> list[tuple[int, int, tuple[str, ...]]]:
        """Each one's fold, seed and tasks."""
        return list(product(range(self.fold_count), self.blueprint.settings.seeds, self.blueprint.task_groups))

    @property
    def _may_screen(self) -> bool:
        return self.blueprint.settings.screen_modalities and len(self.blueprint.widths) > 1

    def first_jobs(self) -> list[Job]:
        """Those that wait for no other. A first seed that screens the modalities settles them for the other seeds."""
        if not self._may_screen:
            return [partial(self._train, *network, ()) for network in self.networks]
        first = self.blueprint.settings.seeds[0]
        return [partial(self._train, fold, seed, tasks, None) for fold, seed, tasks in self.networks if seed == first]

    def later_jobs(self, firsts: Sequence[Run]) -> list[Job]:
        done = {(run.fold, run.seed, run.tasks) for run in firsts}
        left_out = {(run.fold, run.tasks): run.left_out for run in firsts}
        rest = (network for network in self.networks if network not in done)
        return [partial(self._train, fold, seed, tasks, left_out[fold, tasks]) for fold, seed, tasks in rest]

    def dataset(self, fold: int, device: str) -> Dataset:
        settings, may_join = self.blueprint.settings, bool(self.blueprint.model.plugin)
        columns, files = tuple(link.column for link in self.blueprint.links), (self.manifest, *self.features.values())
        key = (*map(file_stamp, files), settings.tasks, columns, fold, device, settings.centre_by, may_join)
        if key not in _loaded:
            forget_dataset()
            manifest = read_manifest(self.manifest)
            ids = [row.id for row in manifest.utterances]
            own = with_raw({name: read_features(file, ids, fold) for name, file in self.features.items()}, self.raw)
            _loaded[key] = Dataset(
                manifest, own, settings.tasks, columns, fold, device, settings.centre_by, may_join=may_join
            )
        return _loaded[key]

    def _train(self, fold: int, seed: int, tasks: tuple[str, ...], left_out: tuple[str, ...] | None) -> Trained:
        """`left_out` is None where this job is to settle it."""
        blueprint, dataset = self.blueprint, self.dataset(fold, repeatable_device())
        which = f"{', '.join(tasks)}, seed {seed}" + f", fold {fold}" * (self.fold_count > 1)
        if self.answers_weighting is not None:
            say(f"Taking the extractor's own answers, with nothing to train: {which}.")
            return (run := Run(fold, seed, tasks)), pass_on_run(blueprint, dataset, run, self.answers_weighting)
        say(f"Training {blueprint.model.name} on {dataset.device}: {which}.")
        run = Run(fold, seed, tasks, self._swaps(dataset, tasks), left_out or ())
        if left_out is None and self._can_be_screened():
            run, weights = train_screened(blueprint, dataset, run)
        else:
            weights = train_run(blueprint, dataset, run)
        say(
            f"  Kept epoch {run.best_epoch} of {len(run.history)}. {run.parameters:,} "
            f"parameters, {run.seconds / len(run.history):.2f} s an epoch."
        )
        return run, {name: weight.cpu() for name, weight in weights.items()}

    def _can_be_screened(self) -> bool:
        if self.blueprint.model.raw:
            say("  No modality is screened: the model reads raw input, which a linear model cannot judge.")
            return False
        for name in self.fitted:
            say(
                f"  No modality is screened: the {name} extractor has seen the train labels, so train cannot judge "
                "them."
            )
            return False
        return True

    def _swaps(self, dataset: Dataset, tasks: tuple[str, ...]) -> dict[str, float]:
        """By modality, the share of train's rows that get another row's vector, lest a fitted one be overtrusted."""
        entry = CATALOG.get(self.blueprint.model.name)
        if entry and not entry.weighs_modalities:
            swaps = {}
        elif len(dataset.present) > 1:
            swaps = {name: overconfidence(dataset, name, tasks) for name in self.fitted}
        else:
            swaps = {"text": _TEXT_SWAP_ALONE} if self.fitted and self.has_tuned_text else {}
        if (given := self.blueprint.settings.text_swap) is not None and "text" in self.blueprint.widths:
            swaps["text"] = given
        for name in (name for name in self.fitted if swaps.get(name)):
            say(f"  The {name} extractor has seen the train labels, so {swaps[name]:.0%} of its vectors are swapped.")
        return swaps


def train_all(
    many: Sequence[Trainings], workers: Workers, wrap: Callable[[int, Job], Job] = lambda _, job: job
) -> Generator[tuple[int, Trained], None, None]:
    """Every network, with the number of its `Trainings`. `wrap` gets that number too. Only the cache is written to."""
    firsts: list[list[Run]] = [[] for _ in many]

    def trained(jobs: list[list[Job]]) -> Iterator[tuple[int, Trained]]:
        numbered = [(number, job) for number, own in enumerate(jobs) for job in own]
        results = workers.run([wrap(*pair) for pair in numbered])
        return zip((number for number, _ in numbered), results, strict=True)

    try:
        if not workers.cluster and choose_devices() == ["cpu"]:
            many[0].dataset(0, "cpu")  # so that forked workers share it
        for number, (run, weights) in trained([one.first_jobs() for one in many]):
            firsts[number].append(run)
            yield number, (run, weights)
        yield from trained([one.later_jobs(runs) for one, runs in zip(many, firsts, strict=True)])
    finally:
        forget_dataset()


def forget_dataset() -> None:
    _loaded.clear()
