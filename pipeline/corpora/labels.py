"""Settles each task's classes, and checks every label against them."""

import re
import unicodedata

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.config.common import normal_name
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.corpus import Corpus
from scmm.pipeline.formats.values import is_blank

MAX_CLASSES = 1_000
_FULL_WIDTH = re.compile("[０-９ａ-ｚ－．]+")  # as a Chinese or Japanese keyboard types them


def settle_classes(corpus: Corpus, settings: CorpusSection, tasks: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    """Each task's classes after `corpus.relabel`. The rows' labels are rewritten to match."""
    untrained = {column for row in corpus.utterances for column in row.extra} - set(tasks)  # a table's other labels
    for key, named in (("tasks", tasks), ("corpus.classes", settings.classes), ("corpus.relabel", settings.relabel)):
        for task in named:
            if task not in corpus.classes and task not in untrained:
                raise ScmmError(
                    f'params.yaml, {"train." * (key == "tasks")}{key}: the corpus has no task "{task}". '
                    + list_choices(task, corpus.classes)
                )
    return {
        task: _settle(corpus.utterances, task, settings.classes.get(task, known), settings.relabel.get(task, {}))
        for task, known in corpus.classes.items()
    }


def _settle(
    rows: list[Utterance], task: str, declared: tuple[str, ...] | None, relabel: dict[str, str | None]
) -> tuple[str, ...]:
    declared = declared and tuple(map(normal_name, declared))  # an export keeps the spelling that it was given
    labels = [_class_name(row.labels.get(task, ""), declared or ()) for row in rows]
    if declared is None:
        # From train alone, so that no test label shapes the model.
        seen = {label for label, row in zip(labels, rows, strict=True) if row.split in ("train", "")}
        known, advice = sorted(seen - {""}), " Fix the label, or list all classes in corpus.classes."
    else:
        known, advice = list(declared), ""
    for name in relabel.keys() - {*known, *labels}:
        raise ScmmError(f'params.yaml, corpus.relabel.{task}: there is no "{name}". {list_choices(name, known)}')
    classes = tuple(dict.fromkeys(filter(None, (relabel.get(name, name) for name in known))))
    if len(classes) > MAX_CLASSES:
        raise ScmmError(f"{task} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Is it a label?")
    for row, label in zip(rows, labels, strict=True):
        kept = relabel.get(label, label)
        if kept and kept not in classes:
            whose = "the train split" if declared is None else "this corpus"
            raise ScmmError(
                f'{row.origin}: {task} is "{row.labels[task]}", which is not a class of {whose}. '
                f"{list_choices(label, classes)}{advice}"
            )
        if kept:
            row.labels[task] = kept
        else:
            row.labels.pop(task, None)
    return classes


def _class_name(label: str, declared: tuple[str, ...]) -> str:
    name = normal_name(label)
    if name in declared:
        return name
    name = _FULL_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), name).replace("−", "-")
    # pandas writes 1 as 1.0 in a column that has gaps.
    return "" if is_blank(name) else re.sub(r"^(-?\d+)[.,]0+$", r"\1", name)
