"""Scores the variants that are another system's answers. They need the corpus's labels, and no features or network."""

import io
from collections.abc import Iterator
from contextlib import nullcontext, redirect_stdout
from pathlib import Path

from scmm.errors import ScmmError
from scmm.extractors.catalog import MODALITIES
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import Manifest, read_manifest, write_manifest
from scmm.pipeline.config.schema import Config
from scmm.pipeline.config.train_section import TrainSection
from scmm.pipeline.evaluation.results import SYNTHETIC
from scmm.pipeline.runtime.console import progress, say
from scmm.pipeline.stages import run_stage
from scmm.pipeline.storage.files import replacing, write_csv
from scmm.pipeline.studies.answers_file import Answer, Place, read_answers
from scmm.pipeline.studies.plan import OutsideFile, Plan
from scmm.pipeline.studies.runs import folders_of
from scmm.pipeline.studies.scoring import score_written


def score_outside(plan: Plan, folder: Path) -> None:
    """Each gets results as a run's. They are written every time, so an edited file is scored again."""
    with redirect_stdout(io.StringIO()) if plan.trials else nullcontext():
        manifest = _labels_alone(plan.config, folders_of(folder, plan.outside[0].folder_name))
    splits = ["dev", "test"] if _compares_on_test(plan, manifest) else ["dev"]
    with progress("scoring answers", len(plan.outside), "file") as bar:
        for one in plan.outside:
            try:
                _score(one, plan.config, manifest, splits, folders_of(folder, one.folder_name))
            except ScmmError as error:
                raise ScmmError(f'In the variant "{one.variant}": {error}') from error
            bar.update()


def _labels_alone(config: Config, folders: Folders) -> Manifest:
    """Prepares the corpus without what only a training needs, such as its media."""
    unused = {name: getattr(config, name).model_copy(update={"extractor": "none"}) for name in MODALITIES}
    train = TrainSection(tasks=config.train.tasks, select_by=config.train.select_by)
    run_stage("prepare", config.model_copy(update=unused | {"train": train}), folders)
    return read_manifest(folders.manifest)


def _compares_on_test(plan: Plan, manifest: Manifest) -> bool:
    configs, tasks = [plan.config, *(trial.config for trial in plan.trials)], set(plan.config.train.tasks)
    tested = (row for row in manifest.utterances if "test" in (row.folds or (row.split,)))
    return all("test" in one.evaluate.splits for one in configs) and any(tasks & row.labels.keys() for row in tested)


def _score(one: OutsideFile, config: Config, manifest: Manifest, splits: list[str], folders: Folders) -> None:
    answers, caveats = read_answers(one.file, manifest, config, splits)
    write_manifest(folders.manifest, manifest)
    with replacing(folders.results) as results:
        _write_answers(results / "predictions.csv", answers, manifest)
        score_written(results, manifest, config, None, [SYNTHETIC] * manifest.synthetic + caveats)
    for caveat in caveats:
        say(f'"{one.variant}": {caveat}')


def _write_answers(path: Path, answers: dict[Place, Answer], manifest: Manifest) -> None:
    """With the columns of a run's predictions.csv, and every digit that was given."""
    names = list(dict.fromkeys(name for task in dict.fromkeys(one.task for one in answers) for name in task.classes))

    def lines() -> Iterator[list[object]]:
        for (fold, seed, split, task, number), answer in answers.items():
            row, shares = manifest.utterances[number], dict(zip(task.classes, answer.probabilities, strict=False))
            where = [row.id, row.dialogue, split, task.name, seed, fold]
            yield [*where, row.labels.get(task.name), answer.prediction, row.speaker, row.text, *map(shares.get, names)]

    header = ["id", "dialogue", "split", "task", "seed", "fold", "label", "prediction", "speaker", "text"]
    write_csv(path, header + [f"p.{name}" for name in names], lines())
