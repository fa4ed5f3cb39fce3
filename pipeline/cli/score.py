"""`scmm score`: a saved model on a labelled corpus that it was not trained on."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from scmm.errors import ScmmError, list_choices
from scmm.extractors.trainable import label_tensor
from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.artifacts.published import locate_model
from scmm.pipeline.config.common import normal_name
from scmm.pipeline.config.corpus_file import read_corpus_section
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.config.loading import validated
from scmm.pipeline.config.schema import EvaluateSection
from scmm.pipeline.corpora.assembly import further_columns, read_corpus
from scmm.pipeline.corpora.corpus import Source
from scmm.pipeline.corpora.labels import merges_annotators, settle_labels
from scmm.pipeline.corpora.location import corpus_folder
from scmm.pipeline.evaluation.predictions import Predictions
from scmm.pipeline.evaluation.results import Results
from scmm.pipeline.evaluation.slices import check_slices
from scmm.pipeline.formats.archive import SUFFIXES as ARCHIVE_SUFFIXES
from scmm.pipeline.prediction.labeller import Labeller
from scmm.pipeline.runtime.console import say
from scmm.pipeline.targets.task import Task

_PLACE = "under corpus in a YAML file for --params"


def run(options: Namespace) -> None:
    """Scores the corpus's test split, or all of it if it has no split."""
    root, tasks, output = options.corpus, options.task, options.output
    if options.params:
        settings = read_corpus_section(options.params, options.format)
    else:
        settings = validated(CorpusSection, {"format": options.format or "table"}, source="scmm score")
    asked = validated(EvaluateSection, {"by": options.by, "missing": options.missing}, source="scmm score")
    if settings.corrections:
        raise ScmmError(f"{options.params}: scmm score does not apply corpus.corrections. Set it to null.")
    if not root.exists():
        raise ScmmError(f"{root} does not exist.")
    if root.is_file() and not root.name.lower().endswith(ARCHIVE_SUFFIXES):
        raise ScmmError(f"{root} is a file. Name the corpus's folder, or its .tar.gz.")
    labeller = Labeller(locate_model(options.model, options.trust_code))
    known = labeller.blueprint.classes
    for task in (task for task in tasks if normal_name(task) not in known):
        raise ScmmError(f'The model has no task "{task}". {list_choices(task, known)}')
    classes = {task: names for task, names in known.items() if not tasks or task in map(normal_name, tasks)}
    targets = [labeller.blueprint.task(name) for name in classes]
    settings = _for_scoring(settings, root, targets)
    with corpus_folder(settings) as folder:
        rows = _test_rows(settings, folder, targets, _renamings(options.relabel, targets))
        check_slices(asked.by, Manifest(rows, classes, further_columns(rows)), "--by")
        found = labeller.label(rows, classes, folder, asked.missing)
    caveats = list(_scale_caveats(labeller, found.predictions))
    for modality, present in found.present.items():
        if not present.all():
            caveats.append(f"{(~present).sum():,} of the {len(present):,} rows had no {modality}.")
    results = Results.of(
        labeller.model, found.manifest, found.predictions, found.problems, caveats, asked.by, found.robustness
    )
    if not results.scores:
        raise ScmmError(f"No row to score in {root} has a label.")
    say(results.summary)
    if results.details:
        say(results.details)
    if output:  # the files also get what the labeller has said
        replace(results, caveats=[labeller.model.trained_on, *results.caveats, *labeller.caveats]).write(output)


def _for_scoring(settings: CorpusSection, root: Path, tasks: list[Task]) -> CorpusSection:
    """The kinds and classes are the model's, and the corpus's own split holds, since no folds are drawn."""
    split = settings.split.model_copy(update={"folds": 0, "column": None})
    targets = {task.name: task.kind for task in tasks}
    return settings.model_copy(update={"root": root.absolute(), "targets": targets, "classes": {}, "split": split})


def _scale_caveats(labeller: Labeller, predictions: list[Predictions]) -> Iterator[str]:
    for name, some in {some.task.name: some for some in predictions if some.labelled.any()}.items():
        run = next(run for run in labeller.model.runs if name in run.tasks)
        head = labeller.model.load_network(run, "cpu").heads.of(name)
        if difference := head.other_scale(label_tensor(some.labels[some.labelled])):
            yield f"{name} is {difference}. If its scale is another, only the Pearson correlation means anything."


def _renamings(relabel: list[str], tasks: list[Task]) -> dict[str, str]:
    renamings, known = {}, dict.fromkeys(name for task in tasks for name in task.classes)
    for given in relabel:
        theirs, sign, ours = map(normal_name, given.partition("="))
        is_taken = ours in (*known, "") or any(task.renamed(theirs, {theirs: ours}) == ours != theirs for task in tasks)
        if not (sign and is_taken):
            choices = list_choices(ours, known) if known else "A word can be given a number, or be dropped."
            raise ScmmError(f"--relabel {given} should be THEIRS=OURS. {choices}")
        renamings[theirs] = ours
    return renamings


def _relabelled(cell: str, task: Task, settings: CorpusSection) -> str:
    """By `corpus.relabel`, which unlike --relabel names its task, and so may give a rating another number."""
    relabel = {theirs: ours or "" for theirs, ours in settings.relabel.get(task.name, {}).items()}
    if not (cell and relabel) or merges_annotators(settings):  # whose votes have been through it
        return cell
    if task.classes:
        return task.renamed(cell, relabel)
    return next((ours for theirs, ours in relabel.items() if not task.renamed(cell, {theirs: ""})), cell)


def _test_rows(settings: CorpusSection, root: Path, tasks: list[Task], renamings: dict[str, str]) -> list[Utterance]:
    classes = {task.name: task.classes for task in tasks}
    try:
        corpus = read_corpus(settings, root, tuple(classes))
    except ScmmError as error:
        raise ScmmError(str(error).replace(Source.place, _PLACE)) from error
    for note in corpus.notes:
        say(note.replace(Source.place, _PLACE))
    for task in classes.keys() - corpus.classes.keys():
        raise ScmmError(f'The corpus has no task "{task}". Choose with --task. {list_choices(task, corpus.classes)}')
    corpus.utterances = [row for row in corpus.utterances if row.split in ("test", "")]
    if not corpus.utterances:
        raise ScmmError(f"{root} has a split, but no test rows.")
    for row in corpus.utterances:
        row.split = "test"
        cells = ((task, _relabelled(row.labels.get(task.name, ""), task, settings)) for task in tasks)
        row.labels = {task.name: task.renamed(cell, renamings) for task, cell in cells}
    corpus.classes, corpus.kinds = dict(classes), {task.name: task.kind for task in tasks}
    try:
        settle_labels(corpus, settings.model_copy(update={"relabel": {}}), tuple(classes))
    except ScmmError as error:
        advice = "Map it with --relabel THEIRS=OURS, or leave it unscored with --relabel THEIRS=."
        raise ScmmError(f"{str(error).replace('of this corpus', 'of the model')} {advice}") from error
    return corpus.utterances
