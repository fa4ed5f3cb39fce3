"""Takes a study's prepared runs through the stages together, so that all their trainings share the pool."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from safetensors.torch import load_file

from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.model_folder import Run
from scmm.pipeline.config.schema import Config
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.side_by_side import Workers
from scmm.pipeline.stages import evaluate, run_stage
from scmm.pipeline.stages.train import open_trainings, save_model
from scmm.pipeline.storage.files import write_text
from scmm.pipeline.storage.hashing import digest, path_digest
from scmm.pipeline.storage.tensors import save_tensors
from scmm.pipeline.storage.walking import walk
from scmm.pipeline.studies.features import extract_all, link_features, remove_features
from scmm.pipeline.studies.plan import Trial
from scmm.pipeline.studies.ranges import feature_settings
from scmm.pipeline.studies.runs import Label
from scmm.pipeline.training.jobs import Trainings, train_all

Prepared = Sequence[tuple[Trial, Folders]]
_STATE = "finished.txt"  # in a run's data: what its inputs and outputs were when it was finished


def train_runs(study: str, runs: Prepared, workers: Workers) -> None:
    """Into the cache alone."""
    labels = [Label.of(run, study) for run, _ in runs]
    with _trainings_of(runs, labels, workers) as many:
        for _ in train_all(many, workers, lambda number, job: partial(labels[number].call, job)):
            pass


def complete_runs(study: str, runs: Prepared, workers: Workers, scratch: Path) -> None:
    """Leaves each with its model and results. One that has them, from the same inputs, is left as it is."""
    count, runs = len(runs), [(run, folders) for run, folders in runs if not _is_finished(folders)]
    if len(runs) < count:
        say(f"{count - len(runs)} of the {count} runs are finished, and have not changed.")
    if not runs:
        return
    labels = [Label.of(run, study) for run, _ in runs]
    trained: list[list[tuple[Run, Path]]] = [[] for _ in runs]
    with _trainings_of(runs, labels, workers) as many:
        are_steady = [_is_steady(run.config, folders) for run, folders in runs]
        results = train_all(many, workers, lambda number, job: partial(labels[number].call, job))
        for count, (number, (network, weights)) in enumerate(results):  # all of them might not fit in memory
            save_tensors(file := scratch / f"{count}.safetensors", weights, {})
            trained[number].append((network, file))
        calls = [
            partial(label.call, partial(_finish, run.config, folders, one.blueprint, networks, is_steady))
            for (run, folders), label, one, networks, is_steady in zip(
                runs, labels, many, trained, are_steady, strict=True
            )
        ]
        list(workers.run(calls, here=True))


@contextmanager
def _trainings_of(runs: Prepared, labels: Sequence[Label], workers: Workers) -> Iterator[list[Trainings]]:
    """Runs with the same features train from the first one's files, so that a worker loads them once."""
    firsts: dict[object, tuple[Config, Folders, Label]] = {}
    sources = [
        firsts.setdefault((run.fold, feature_settings(run.config)), (run.config, folders, label))[1]
        for (run, folders), label in zip(runs, labels, strict=True)
    ]
    with ExitStack() as stack:
        for _, folders in runs:
            stack.callback(remove_features, folders)
        extract_all(list(firsts.values()), workers)
        many = []
        for (run, folders), label, source in zip(runs, labels, sources, strict=True):
            link_features(source, folders)
            with label.applied():
                many.append(stack.enter_context(open_trainings(run.config, source)))
        yield many


def _is_steady(config: Config, folders: Folders) -> bool:
    """Whether its plugins and files, now that they have been read, are those that it was prepared with."""

    def fingerprints() -> list[bytes]:
        return list(map(Path.read_bytes, walk(folders.fingerprints)))

    before = fingerprints()
    run_stage("configure", config, folders)
    return fingerprints() == before


def _finish(
    config: Config, folders: Folders, blueprint: Blueprint, networks: list[tuple[Run, Path]], is_steady: bool
) -> None:
    save_model(config, folders, blueprint, ((network, load_file(file)) for network, file in networks))
    evaluate.run(config, folders)
    write_text(folders.data / _STATE, _state(folders) if is_steady else "")


def _is_finished(folders: Folders) -> bool:
    file = folders.data / _STATE
    return all(map(Path.exists, (file, folders.model, folders.results))) and file.read_text() == _state(folders)


def _state(folders: Folders) -> str:
    """Covers what DVC would, in a workspace."""
    inputs = folders.data.parent / "params.yaml", folders.fingerprints, folders.manifest, folders.problems("corpus")
    return digest([path_digest(path) for path in (*inputs, folders.model, folders.results)])
