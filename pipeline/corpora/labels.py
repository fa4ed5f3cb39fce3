"""Settles each task's kind and classes, and checks every label."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.config.common import normal_name
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.corpus import Corpus
from scmm.pipeline.runtime.console import some
from scmm.pipeline.targets.class_names import class_name
from scmm.pipeline.targets.kinds import kind_of
from scmm.pipeline.targets.multi_label import split_cell
from scmm.pipeline.targets.packed_cells import unpacked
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


def merges_annotators(settings: CorpusSection) -> bool:
    return settings.format == "table" and bool(settings.columns.get("annotator"))


def _settle(corpus: Corpus, settings: CorpusSection, task: str) -> tuple[str, ...]:
    rows, declared = corpus.utterances, settings.classes.get(task, corpus.classes[task])
    cells = [Cell(row.labels.get(task, ""), row.origin, row.split in ("train", "")) for row in rows]
    relabel = settings.relabel.get(task, {})
    if merges_annotators(settings):  # each vote has been renamed already
        declared = declared and tuple(dict.fromkeys(filter(None, (relabel.get(name, name) for name in declared))))
        relabel = {}
    settled, labels, notes = settle_cells(task, cells, corpus.kinds.get(task), declared, relabel)
    corpus.kinds.setdefault(task, settled.kind)  # a stated kind may name its scale too
    corpus.notes += [note for note in notes if note not in corpus.notes]
    for row, label in zip(rows, labels, strict=True):
        if label:
            row.labels[task] = label
        else:
            row.labels.pop(task, None)
    return settled.classes


def settle_cells(
    task: str,
    cells: Sequence[Cell],
    kind: str | None,
    declared: tuple[str, ...] | None,
    relabel: Mapping[str, str | None],
) -> tuple[Task, list[str | None], list[str]]:
    """The task, each cell as the manifest spells it, and notes. Without a `kind`, the labels must show it."""
    is_told, kind = bool(declared) or kind == "class", kind or ("class" if declared else None)
    given = {*map(normal_name, declared or ()), *relabel}
    plain, losers, notes = unpacked(task, cells, kind, given, relabel)
    relabel = {name: ours for name, ours in relabel.items() if name not in losers or name in (declared or ())}
    if not kind:
        kind = evident_kind(task, plain, relabel)
        if kind != "class":
            notes.append(f"{task} has many different decimal numbers, so it is read as continuous.")
    settled, labels = kind_of(task, {task: kind}).settle(task, plain, declared, relabel)
    if not is_told:
        classes = [settled.classes_in(label) for label in labels]
        refuse_doubtful_classes(task, settled.kind, plain, classes, set(relabel.values()))
    return settled, labels, [*notes, *_mended(settled, plain, labels, relabel)]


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
