"""The stage that trains a network for each fold, seed and group of tasks."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

from torch import Tensor

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.blueprint import Blueprint, relevance_links
from scmm.pipeline.artifacts.features import Features, read_features
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import read_manifest
from scmm.pipeline.artifacts.model_folder import Run, new_model
from scmm.pipeline.config.loss_choice import choose_loss
from scmm.pipeline.config.model_choice import choose_model
from scmm.pipeline.config.schema import Config
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import repeatable_device
from scmm.pipeline.storage.files import replacing
from scmm.pipeline.targets.checks import check_settings
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.reliance import overconfidence
from scmm.pipeline.training.runs import train_run
from scmm.pipeline.training.screening import train_screened


def run(config: Config, folders: Folders) -> None:
    blueprint, trained = trainings(config, folders)
    with replacing(folders.model) as draft:
        model = new_model(draft, blueprint)
        for training, weights in trained:
            model.add(training, weights)
        model.write({name: folders.extractor(name) for name in blueprint.widths})


def trainings(config: Config, folders: Folders) -> tuple[Blueprint, Iterator[tuple[Run, dict[str, Tensor]]]]:
    """Each run is trained when it is asked for, and comes with its weights. Only the cache is written to."""
    device, settings = repeatable_device(), config.train
    manifest = read_manifest(folders.manifest)
    ids = [row.id for row in manifest.utterances]
    for task in set(settings.tasks) - manifest.classes.keys():
        raise ScmmError(f'{folders.manifest} has no task "{task}". Run `dvc repro`.')
    features = {name: read_features(folders.features(name), ids) for name in config.modalities}
    widths = {name: one.vectors.shape[1] for name, one in features.items()}
    for name in (name for name, one in features.items() if bool(one.steps) != bool(config.section(name).steps)):
        raise ScmmError(f"{folders.features(name)} was made with another {name}.steps. Run `dvc repro`.")
    blueprint = Blueprint(
        choose_model(config.model),
        settings,
        widths,
        {task: manifest.classes[task] for task in settings.tasks},
        relevance_links(manifest.columns, settings),
        max(Counter(row.dialogue for row in manifest.utterances).values()),
        {name: one.steps.width for name, one in features.items() if one.steps},
        {name: one.appended for name, one in features.items() if config.section(name).pooling == "attention"},
        {task: kind for task, kind in manifest.kinds.items() if task in settings.tasks},
        choose_loss(settings),
        layouts={name: one.layout for name, one in features.items() if one.layout},
    )
    check_settings(settings, blueprint.tasks)

    def trained(features: dict[str, Features]) -> Iterator[tuple[Run, dict[str, Tensor]]]:
        for fold in range(manifest.fold_count):
            if fold:
                features = {name: read_features(folders.features(name), ids, fold) for name in widths}
            columns = [link.column for link in blueprint.links]
            dataset = Dataset(manifest, features, settings.tasks, columns, fold, device, settings.centre_by)
            left_out: dict[tuple[str, ...], tuple[str, ...]] = {}  # the first seed settles them for the others
            for seed, tasks in product(settings.seeds, blueprint.task_groups):
                where = f", fold {fold}" * (manifest.fold_count > 1)
                say(f"Training {config.model.name} on {device}: {', '.join(tasks)}, seed {seed}{where}.")
                training = Run(fold, seed, tasks, _text_swap(config, dataset, tasks), left_out.get(tasks, ()))
                if tasks not in left_out and _is_screened(config):
                    training, weights = train_screened(blueprint, dataset, training)
                else:
                    weights = train_run(blueprint, dataset, training)
                left_out[tasks] = training.left_out
                yield training, weights
                say(
                    f"  Kept epoch {training.best_epoch} of {len(training.history)}. {training.parameters:,} "
                    f"parameters, {training.seconds / len(training.history):.2f} s an epoch."
                )

    return blueprint, trained(features)


def _is_screened(config: Config) -> bool:
    if not config.train.screen_modalities or len(config.modalities) == 1:
        return False
    for name in filter(config.sees_train_labels, config.modalities):
        say(f"  No modality is screened: the {name} extractor has seen the train labels, so train cannot judge them.")
        return False
    return True


def _text_swap(config: Config, dataset: Dataset, tasks: tuple[str, ...]) -> float:
    if "text" not in config.modalities:
        return 0
    if config.train.text_swap is not None:
        return config.train.text_swap
    if len(config.modalities) == 1 or not config.sees_train_labels("text"):
        return 0
    share = overconfidence(dataset, tasks)
    say(f"  The text extractor has seen the train labels, so {share:.0%} of its vectors are swapped in training.")
    return share
