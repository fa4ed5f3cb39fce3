"""The stage that trains a network for each fold, seed and group of tasks."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from statistics import fmean

from scmm.errors import ScmmError
from scmm.models.catalog import CATALOG, PASSTHROUGH
from scmm.pipeline.artifacts.blueprint import Blueprint, relevance_links
from scmm.pipeline.artifacts.features import Features, read_features
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import read_manifest
from scmm.pipeline.artifacts.model_folder import SavedModel, new_model
from scmm.pipeline.artifacts.training_corpus import TrainingCorpus
from scmm.pipeline.config.loss_choice import choose_loss
from scmm.pipeline.config.model_choice import ModelChoice, choose_model, modalities_read
from scmm.pipeline.config.schema import Config
from scmm.pipeline.evaluation.predictions import predict_all
from scmm.pipeline.extraction.saving import raw_record
from scmm.pipeline.extraction.stored import open_features, open_raw
from scmm.pipeline.report.model_card import write_card
from scmm.pipeline.runtime.environment import in_workspace
from scmm.pipeline.runtime.resources import repeatable_device
from scmm.pipeline.storage.files import replacing
from scmm.pipeline.targets.checks import check_settings
from scmm.pipeline.training import own_code
from scmm.pipeline.training.cluster import open_workers
from scmm.pipeline.training.jobs import Trained, Trainings, train_all
from scmm.pipeline.training.transfer import choose_start, record_seen


def run(config: Config, folders: Folders) -> None:
    with (
        open_trainings(config, folders) as trainings,
        open_workers(own_code.__name__) as workers,
        closing(train_all([trainings], workers)) as results,
    ):
        save_model(config, folders, trainings.blueprint, (trained for _, trained in results))


def save_model(config: Config, folders: Folders, blueprint: Blueprint, trained: Iterable[Trained]) -> None:
    """The networks may come in any order."""
    seeds, groups = blueprint.settings.seeds, blueprint.task_groups
    with replacing(folders.model) as draft:
        model = new_model(draft, blueprint, _training_corpus(config, folders))
        record_seen(config, folders, model)
        for training, weights in trained:
            model.add(training, weights)
        model.runs.sort(key=lambda run: (run.fold, seeds.index(run.seed), groups.index(run.tasks)))
        model.write({name: folders.extractor(name) for name in blueprint.modalities})
        _describe(model, config, folders)


def _describe(model: SavedModel, config: Config, folders: Folders) -> None:
    """The card's scores come from the saved weights, as those of `evaluate` do."""
    manifest, extractors = read_manifest(folders.manifest), model.folder / "extractors"
    with open_features(config.corpus, manifest, folders, model.blueprint.modalities, extractors) as features_of:
        on_dev = list(predict_all(model, manifest, features_of, ("dev",), repeatable_device()))
    write_card(model, manifest, on_dev)


@contextmanager
def open_trainings(config: Config, folders: Folders) -> Iterator[Trainings]:
    """Meanwhile, any clips that they read raw are safe from pruning."""
    settings, manifest = config.train, read_manifest(folders.manifest)
    ids = [row.id for row in manifest.utterances]
    for task in set(settings.tasks) - manifest.classes.keys():
        raise ScmmError(f'{folders.manifest} has no task "{task}". Run `dvc repro`.')
    features = {name: read_features(folders.features(name), ids) for name in modalities_read(config)}
    widths = {name: features[name].vectors.shape[1] for name in config.modalities}
    _check_current(config, folders, choice := choose_model(config.model), features)
    _ = choice.identity  # here, where the plugin's files have the paths that were given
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
    blocks = (block for name in widths for block in config.blocks_with_tasks(name))
    with open_raw(config.corpus, manifest, folders.data / "extractors", features) as raw:
        files, fold_count = {name: folders.features(name) for name in features}, manifest.fold_count
        del features, manifest  # a study has hundreds of these open
        yield Trainings(
            blueprint,
            folders.manifest,
            files,
            raw,
            fold_count,
            fitted=tuple(filter(config.sees_train_labels, config.modalities)),
            has_tuned_text=bool({"finetuned", "llm"} & {*config.text.extractors}),
            # The mean, as that of their logits is taken.
            answers_weighting=fmean(one.class_weighting * one.learns for one in blocks) if is_passthrough else None,
        )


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


def _training_corpus(config: Config, folders: Folders) -> TrainingCorpus:
    manifest, root = read_manifest(folders.manifest), in_workspace(config.corpus.root)
    return TrainingCorpus(root.name, manifest.splits(0).count("train"), manifest.synthetic)
