"""Settles each task's kind and classes, and checks every label."""

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.corpus import Corpus
from scmm.pipeline.targets.kinds import doubt_about_classes, kind_of
from scmm.pipeline.targets.task import Cell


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
    doubt = None if declared or task in corpus.kinds else doubt_about_classes(task, (cell.text for cell in cells))
    try:
        settled, labels = kind_of(task, corpus.kinds).settle(task, cells, declared, settings.relabel.get(task, {}))
    except ScmmError as error:
        if doubt:
            raise ScmmError(
                f"{doubt} As classes it cannot be read: {str(error).partition(' The choices')[0]}"
            ) from error
        raise
    corpus.notes += [f"Warning: {doubt}"] if doubt else []
    for row, label in zip(rows, labels, strict=True):
        if label:
            row.labels[task] = label
        else:
            row.labels.pop(task, None)
    return settled.classes
