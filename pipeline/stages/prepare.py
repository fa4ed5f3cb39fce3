"""The stage that reads the corpus into the manifest."""

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import (
    MEDIA,
    Manifest,
    Problem,
    read_manifest,
    read_problems,
    write_manifest,
    write_problems,
)
from scmm.pipeline.config.schema import Config
from scmm.pipeline.corpora.assembly import assemble
from scmm.pipeline.corpora.location import corpus_folder
from scmm.pipeline.corpora.pulled import pulled_manifest
from scmm.pipeline.corpora.summary import describe
from scmm.pipeline.runtime.console import say
from scmm.pipeline.targets.checks import check_settings


def run(config: Config, folders: Folders) -> None:
    tasks = needed_tasks(config)
    if pulled := pulled_manifest(config):
        say(f"The media of {config.corpus.root} is absent, so this is the manifest from `dvc pull`.")
        pulled.restore(folders)
        manifest, problems = read_manifest(folders.manifest), read_problems(folders.problems("corpus"))
        for task in set(tasks) - manifest.classes.keys():
            raise ScmmError(f'The pulled manifest has no task "{task}". {list_choices(task, manifest.classes)}')
    else:
        with corpus_folder(config.corpus) as root:
            manifest, notes = assemble(config.corpus, root, tasks)
        problems = [Problem(row.id, *problem) for row in manifest.utterances for problem in row.problems]
        say(f"{config.corpus.format} corpus at {config.corpus.root}" + " (synthetic)" * manifest.synthetic)
        unread = tuple(f"{name} " for name in MEDIA if not config.section(name).reads_corpus)
        shown = [problem for problem in problems if not problem.modality.startswith(unread)]
        for line in (*describe(manifest, shown, tasks), *notes):
            say(line)
    _check_modalities(config, manifest, problems)
    _check_labels(config, manifest, tasks)
    check_settings(config.train, [manifest.task(name) for name in config.train.tasks])
    if config.train.centre_by:  # rows without a speaker are refused before any extraction
        from scmm.pipeline.training.centring import speaker_groups

        speaker_groups(manifest, 0)
    if config.evaluate.by:  # and so is a mistyped slice
        from scmm.pipeline.evaluation.slices import check_slices

        check_slices(config.evaluate.by, manifest)
    if not pulled:
        write_manifest(folders.manifest, manifest)
        write_problems(folders.problems("corpus"), problems)


def needed_tasks(config: Config) -> tuple[str, ...]:
    """Those of the model, and those that an extractor learns from or is asked about."""
    learned = (task for name in config.modalities for block in config.blocks_with_tasks(name) for task in block.tasks)
    return tuple(dict.fromkeys((*config.train.tasks, *learned)))


def _check_modalities(config: Config, manifest: Manifest, problems: list[Problem]) -> None:
    lacking = [
        modality
        for modality in config.modalities
        if config.section(modality).reads_corpus
        and not any(row.text if modality == "text" else modality in row.clips for row in manifest.utterances)
    ]
    if lacking:
        example = next((f" ({problem.cause})" for problem in problems if problem.modality in lacking), "")
        keys = " and ".join(f"{modality}.extractor" for modality in lacking)
        raise ScmmError(
            f"No utterance in {config.corpus.root} has {' or '.join(lacking)}{example}. "
            f"Add it, name a table's column in corpus.columns, or set {keys} to none in params.yaml."
        )
    for name in config.text.columns if "text" in config.modalities else ():
        if name not in manifest.columns:
            choices = list_choices(name, manifest.columns)
            raise ScmmError(f'params.yaml, text.columns: the corpus has no column "{name}". {choices}')


def _check_labels(config: Config, manifest: Manifest, tasks: tuple[str, ...]) -> None:
    for fold in range(manifest.fold_count):
        splits = manifest.splits(fold)
        where = f" of fold {fold}" if manifest.fold_count > 1 else ""
        for split in config.evaluate.splits:
            if split not in splits:
                raise ScmmError(f"The corpus has no {split} rows. Take {split} out of evaluate.splits.")
        for task in tasks:
            labelled = {split for split, row in zip(splits, manifest.utterances, strict=True) if task in row.labels}
            if lacking := {"train", "dev"} - labelled:
                raise ScmmError(f"No row in the {max(lacking)} split{where} has a label for {task}.")
            target = manifest.task(task)
            cells = (
                row.labels.get(task) for split, row in zip(splits, manifest.utterances, strict=True) if split == "train"
            )
            if flaw := target.flaw(target.encode(filter(None, cells))):
                raise ScmmError(f"{task} {flaw}{where}, so there is nothing to learn.")
