"""Settles each task's kind and classes, and checks every label."""

from collections.abc import Collection, Iterator, Sequence

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.corpus import Corpus
from scmm.pipeline.runtime.console import some
from scmm.pipeline.targets.class_names import class_name
from scmm.pipeline.targets.kinds import kind_of
from scmm.pipeline.targets.multi_label import split_cell
from scmm.pipeline.targets.task import Cell, Task
from scmm.pipeline.targets.undeclared import evident_kind, refuse_doubtful_classes


def settle_labels(corpus: Corpus, settings: CorpusSection, tasks: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    """Each task's classes after `corpus.relabel`. The rows' labels and the corpus's kinds are rewritten to match."""
    untrained = {column for row in corpus.utterances for column in row.extra} - set(tasks)  # a table's other labels
    keys = {"train.tasks": tasks} | {
        f"corpus.{key}": getattr(settings, key) for key in ("targets", "classes", "relabel")
    }
    for key, named in keys.items():
        for task in named:
            if task not in corpus.classes and task not in untrained:
                choices = list_choices(task, corpus.classes)
                raise ScmmError(f'params.yaml, {key}: the corpus has no task "{task}". {choices}')
    corpus.kinds |= settings.targets
    classes = {task: _settle(corpus, settings, task) for task in corpus.classes}
    corpus.kinds = {task: corpus.kinds[task] for task in classes if corpus.kinds.get(task, "class") != "class"}
    return classes


def _settle(corpus: Corpus, settings: CorpusSection, task: str) -> tuple[str, ...]:
    rows, declared = corpus.utterances, settings.classes.get(task, corpus.classes[task])
    cells = [Cell(row.labels.get(task, ""), row.origin, row.split in ("train", "")) for row in rows]
    relabel, is_told = settings.relabel.get(task, {}), bool(declared) or corpus.kinds.get(task) == "class"
    if not declared and task not in corpus.kinds:
        corpus.kinds[task] = evident_kind(task, cells, relabel)
        if corpus.kinds[task] != "class":
            corpus.notes.append(f"{task} has many different decimal numbers, so it is read as continuous.")
    settled, labels = kind_of(task, corpus.kinds).settle(task, cells, declared, relabel)
    if not is_told:
        classes = [settled.classes_in(label) for label in labels]
        refuse_doubtful_classes(task, settled.kind, cells, classes, set(relabel.values()))
    corpus.notes += _mended(settled, cells, labels, relabel)
    for row, label in zip(rows, labels, strict=True):
        if label:
            row.labels[task] = label
        else:
            row.labels.pop(task, None)
    return settled.classes


def _mended(
    task: Task, cells: Sequence[Cell], labels: Sequence[str | None], relabelled: Collection[str]
) -> Iterator[str]:
    """A note on the labels that were not read as they are written."""
    known = {"", *task.classes, *relabelled}
    readings = [
        f'"{text}" as "{label}"'
        for text, label in dict(zip((cell.text for cell in cells), labels, strict=True)).items()
        if task.classes_in(label) and class_name(text) not in known and set(map(class_name, split_cell(text))) - known
    ]
    if readings:
        yield f"In {task.name}, these labels were tidied: {some(readings)}."
