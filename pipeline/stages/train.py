"""The stage that trains a network for each fold, seed and group of tasks."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import cache, lru_cache, partial
from itertools import product
from statistics import fmean

from torch import Tensor

from scmm.errors import ScmmError
from scmm.models.catalog import CATALOG, PASSTHROUGH
from scmm.pipeline.artifacts.blueprint import Blueprint, relevance_links
from scmm.pipeline.artifacts.features import Features, read_features, with_raw
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import read_manifest
from scmm.pipeline.artifacts.model_folder import Run, SavedModel, new_model
from scmm.pipeline.artifacts.training_corpus import TrainingCorpus
from scmm.pipeline.config.loss_choice import choose_loss
from scmm.pipeline.config.model_choice import ModelChoice, choose_model, modalities_read
from scmm.pipeline.config.schema import Config
from scmm.pipeline.evaluation.predictions import predict_all
from scmm.pipeline.extraction.saving import raw_record
from scmm.pipeline.extraction.stored import open_features, open_raw
from scmm.pipeline.report.model_card import write_card
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import in_workspace
from scmm.pipeline.runtime.resources import repeatable_device
from scmm.pipeline.runtime.side_by_side import side_by_side
from scmm.pipeline.storage.files import replacing
from scmm.pipeline.targets.checks import check_settings
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.regularisation import overconfidence
from scmm.pipeline.training.runs import pass_on_run, train_run
from scmm.pipeline.training.screening import train_screened
from scmm.pipeline.training.transfer import choose_start, record_seen

Trained = tuple[Run, dict[str, Tensor]]
_TEXT_SWAP_ALONE = 0.3  # for a fine-tuned text encoder with no other modality, chosen on MELD's dev


def run(config: Config, folders: Folders) -> None:
    blueprint, trained = trainings(config, folders)
    with replacing(folders.model) as draft:
        model = new_model(draft, blueprint, _training_corpus(config, folders))
        record_seen(config, folders, model)
        for training, weights in trained:
            model.add(training, weights)
        model.write({name: folders.extractor(name) for name in blueprint.modalities})
        _describe(model, config, folders)


def _describe(model: SavedModel, config: Config, folders: Folders) -> None:
    """The card's scores come from the saved weights, as those of `evaluate` do."""
    manifest, extractors = read_manifest(folders.manifest), model.folder / "extractors"
    with open_features(config.corpus, manifest, folders, model.blueprint.modalities, extractors) as features_of:
        on_dev = list(predict_all(model, manifest, features_of, ("dev",), repeatable_device()))
    write_card(model, manifest, on_dev)


def trainings(config: Config, folders: Folders) -> tuple[Blueprint, Iterator[Trained]]:
    """The runs are trained once the first is asked for, and come with their weights. Only the cache is written to."""
    device, settings = repeatable_device(), config.train
    manifest = read_manifest(folders.manifest)
    ids = [row.id for row in manifest.utterances]
    for task in set(settings.tasks) - manifest.classes.keys():
        raise ScmmError(f'{folders.manifest} has no task "{task}". Run `dvc repro`.')
    features = {name: read_features(folders.features(name), ids) for name in modalities_read(config)}
    widths = {name: features[name].vectors.shape[1] for name in config.modalities}
    _check_current(config, folders, choice := choose_model(config.model), features)
    reads_steps_alone = config.model.name in CATALOG and CATALOG[config.model.name].needs_steps
    blueprint = Blueprint(
        choice,
        settings,
        widths,
        {task: manifest.classes[task] for task in settings.tasks},
        relevance_links(manifest.columns, settings),
        max(Counter(row.dialogue for row in manifest.utterances).values()),
        {name: one.steps.width for name, one in features.items() if one.steps},
        {name: features[name].appended for name in widths if config.section(name).pooling == "attention"},
        {task: kind for task, kind in manifest.kinds.items() if task in settings.tasks},
        choose_loss(settings),
        layouts={name: one.layout for name, one in features.items() if one.layout},
        columns_in_steps={name: one.appended for name, one in features.items() if one.appended and reads_steps_alone},
        start=choose_start(config, folders),
    )
    check_settings(settings, blueprint.tasks)
    is_passthrough = config.model.name == PASSTHROUGH
    for name, width in widths.items() if is_passthrough else ():
        if width != len(config.section(name).extractors) * sum(task.width for task in blueprint.tasks):
            raise ScmmError(f"{folders.features(name)} was made for another model.name. Run `dvc repro`.")

    stack = ExitStack()
    raw = cache(lambda: stack.enter_context(open_raw(config.corpus, manifest, folders.data / "extractors", features)))

    @lru_cache(1)
    def dataset_of(fold: int) -> Dataset:
        own = {name: read_features(folders.features(name), ids, fold) for name in features} if fold else features
        own, columns = with_raw(own, raw()), [link.column for link in blueprint.links]
        may_join = bool(choice.plugin)
        return Dataset(manifest, own, settings.tasks, columns, fold, device, settings.centre_by, may_join=may_join)

    def train(fold: int, seed: int, tasks: tuple[str, ...], left_out: tuple[str, ...] | None) -> Trained:
        """`left_out` is None for a first seed, which settles it for the others."""
        where, dataset = f", fold {fold}" * (manifest.fold_count > 1), dataset_of(fold)
        if is_passthrough:
            say(f"Taking the extractor's own answers, with nothing to train: {', '.join(tasks)}, seed {seed}{where}.")
            blocks = [block for name in widths for block in config.blocks_with_tasks(name)]
            weighting = fmean(block.class_weighting * block.learns for block in blocks)  # as their logits are averaged
            return (untrained := Run(fold, seed, tasks)), pass_on_run(blueprint, dataset, untrained, weighting)
        say(f"Training {config.model.name} on {device}: {', '.join(tasks)}, seed {seed}{where}.")
        training = Run(fold, seed, tasks, _swaps(config, dataset, tasks), left_out or ())
        if left_out is None and _can_be_screened(config, blueprint):
            training, weights = train_screened(blueprint, dataset, training)
        else:
            weights = train_run(blueprint, dataset, training)
        say(
            f"  Kept epoch {training.best_epoch} of {len(training.history)}. {training.parameters:,} "
            f"parameters, {training.seconds / len(training.history):.2f} s an epoch."
        )
        return training, weights

    def trained() -> Iterator[Trained]:
        runs = list(product(range(manifest.fold_count), settings.seeds, blueprint.task_groups))
        may_screen = settings.screen_modalities and len(config.modalities) > 1
        firsts = [run for run in runs if may_screen and run[1] == settings.seeds[0]]
        dataset_of(0)  # so that the processes share it
        settled = dict(zip(firsts, side_by_side([partial(train, *run, None) for run in firsts]), strict=True))
        left_out = {(fold, tasks): training.left_out for (fold, _, tasks), (training, _) in settled.items()}
        jobs = [partial(train, *run, left_out.get((run[0], run[2]), ())) for run in runs if run not in settled]
        with closing(side_by_side(jobs)) as others:
            yield from (settled.pop(run) if run in settled else next(others) for run in runs)

    def with_clips_kept() -> Iterator[Trained]:
        with stack:
            yield from trained()

    return blueprint, with_clips_kept()


def _check_current(config: Config, folders: Folders, model: ModelChoice, features: dict[str, Features]) -> None:
    for name, one in features.items():
        has_extractor, file = name in config.modalities, folders.features(name)
        if bool(one.vectors.shape[1]) != has_extractor:
            raise ScmmError(f"{file} was made with another {name}.extractor. Run `dvc repro`.")
        if has_extractor and bool(one.steps) != bool(config.section(name).steps):
            raise ScmmError(f"{file} was made with another {name}.steps. Run `dvc repro`.")
        record, wanted = raw_record(folders.extractor(name)), model.raw.get(name)
        if (record and record["options"]) != (wanted and wanted.model_dump()):
            raise ScmmError(f"{file} was made for a model that reads other raw input. Run `dvc repro`.")


def _can_be_screened(config: Config, blueprint: Blueprint) -> bool:
    if blueprint.model.raw:
        say("  No modality is screened: the model reads raw input, which a linear model cannot judge.")
        return False
    for name in filter(config.sees_train_labels, config.modalities):
        say(f"  No modality is screened: the {name} extractor has seen the train labels, so train cannot judge them.")
        return False
    return True


def _swaps(config: Config, dataset: Dataset, tasks: tuple[str, ...]) -> dict[str, float]:
    """By modality, the share of train's rows that get another row's vector, so that no fitted one is overtrusted."""
    fitted = list(filter(config.sees_train_labels, config.modalities))
    if len(dataset.present) > 1:
        swaps = {name: overconfidence(dataset, name, tasks) for name in fitted}
    else:
        swaps = {"text": _TEXT_SWAP_ALONE} if fitted and {"finetuned", "llm"} & {*config.text.extractors} else {}
    if config.train.text_swap is not None and "text" in config.modalities:
        swaps["text"] = config.train.text_swap
    for name in (name for name in fitted if swaps.get(name)):
        say(f"  The {name} extractor has seen the train labels, so {swaps[name]:.0%} of its vectors are swapped.")
    return swaps


def _training_corpus(config: Config, folders: Folders) -> TrainingCorpus:
    manifest, root = read_manifest(folders.manifest), in_workspace(config.corpus.root)
    return TrainingCorpus(root.name, manifest.splits(0).count("train"), manifest.synthetic)
