"""The stage that trains a network for each fold, seed and group of tasks."""

from itertools import product

import torch

from scmm.errors import ScmmError
from scmm.pipeline.config.schema import Config
from scmm.pipeline.console import say
from scmm.pipeline.environment import choose_device, worker_count
from scmm.pipeline.features import read_features
from scmm.pipeline.files import replacing
from scmm.pipeline.folders import Folders
from scmm.pipeline.manifest import read_manifest
from scmm.pipeline.training.blueprint import Blueprint, relevance_links
from scmm.pipeline.training.choice import choose_model
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.runs import Run, train_run
from scmm.pipeline.training.saved import new_model


def run(config: Config, folders: Folders) -> None:
    device, settings = choose_device(), config.train
    torch.set_num_threads(min(worker_count(), torch.get_num_threads()))
    manifest = read_manifest(folders.manifest)
    ids = [row.id for row in manifest.utterances]
    for task in set(settings.tasks) - manifest.classes.keys():
        raise ScmmError(f'{folders.manifest} has no task "{task}". Run `dvc repro`.')
    widths = {name: read_features(folders.features(name), ids).vectors.shape[1] for name in config.modalities}
    blueprint = Blueprint(
        choose_model(config.model),
        settings,
        widths,
        {task: manifest.classes[task] for task in settings.tasks},
        relevance_links(manifest.columns, settings),
    )
    with replacing(folders.model) as draft:
        model = new_model(draft, blueprint)
        for fold in range(manifest.fold_count):
            features = {name: read_features(folders.features(name), ids, fold) for name in widths}
            columns = [link.column for link in blueprint.links]
            dataset = Dataset(manifest, features, settings.tasks, columns, fold, device)
            for seed, tasks in product(settings.seeds, blueprint.task_groups):
                where = f", fold {fold}" * (manifest.fold_count > 1)
                say(f"Training {config.model.name} on {device}: {', '.join(tasks)}, seed {seed}{where}.")
                training = Run(fold, seed, tasks)
                model.add(training, train_run(blueprint, dataset, training))
                say(
                    f"  Kept epoch {training.best_epoch} of {len(training.history)}. {training.parameters:,} "
                    f"parameters, {training.seconds / len(training.history):.2f} s an epoch."
                )
        model.write({name: folders.extractor(name) for name in widths})
