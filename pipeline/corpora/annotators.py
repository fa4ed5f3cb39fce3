"""Makes one row of the rows that several annotators gave an utterance, and says how well they agree."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from statistics import fmean
from typing import NamedTuple

from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.agreement import interval_alpha, multi_label_alpha, nominal_alpha
from scmm.pipeline.corpora.labels import merges_annotators, settle_cells
from scmm.pipeline.corpora.repeats import FIELDS, Groups, refuse_repeats, utterances_of
from scmm.pipeline.formats.tables import Row, Table
from scmm.pipeline.targets.class_names import bare_name, class_name
from scmm.pipeline.targets.packed_cells import winner
from scmm.pipeline.targets.task import Cell, Task


class _Vote(NamedTuple):
    label: str | None  # None where it is empty, or `corpus.relabel` drops it
    written: str


class _Verdicts(NamedTuple):
    labels: list[str | None]  # by utterance; None on a tie
    alpha: float | None
    rule: str


def one_row_an_utterance(table: Table, tasks: Sequence[str], settings: CorpusSection) -> tuple[Table, list[str]]:
    """The table, and notes for the user. Merged labels have been through `corpus.relabel`."""
    if not merges_annotators(settings):
        if "annotator" not in settings.columns:
            refuse_repeats(table, tasks)
        return table, []
    groups = utterances_of(table, tasks)
    rows = [_shared_cells(group) for group in groups]
    raters = len({row["annotator"] for row in table.rows} - {""})
    notes = [f"{len(table.rows):,} rows by {raters:,} annotators are {len(rows):,} utterances."]
    for task in tasks:
        labels, said = _merged_labels(task, groups, settings)
        notes += said
        for row, label in zip(rows, labels, strict=True):
            row.cells[task] = label or ""
    return Table(table.without(["annotator"]).columns, rows), notes


def _shared_cells(rows: list[Row]) -> Row:
    """Without those that differ from rater to rater, such as the time taken. The fields are known to agree."""
    cells: dict[str, str] = {}
    differing = {"annotator"}
    for row in rows:
        differing.update(name for name, cell in row.cells.items() if cells.setdefault(name, cell) != cell)
    return Row(rows[0].origin, {name: cell for name, cell in cells.items() if name not in differing or name in FIELDS})


def _merged_labels(name: str, groups: Groups, settings: CorpusSection) -> tuple[list[str | None], list[str]]:
    # The classes are settled from train later. Here each vote is only spelt and renamed, whatever its split.
    cells = [Cell(row[name], row.origin, True) for rows in groups for row in rows]
    told = settings.targets.get(name), settings.classes.get(name), settings.relabel.get(name, {})
    task, labels, notes = settle_cells(name, cells, *told)
    votes = map(_Vote, labels, (cell.text for cell in cells))
    verdicts = _RULES[task.kind](task, [list(islice(votes, len(rows))) for rows in groups])
    alpha = "undefined" if verdicts.alpha is None else f"{verdicts.alpha:.3f}"
    ties = "" if task.kind == "continuous" else f" Ties, which have no label: {verdicts.labels.count(None):,}."
    return verdicts.labels, [*notes, f"{name} is {verdicts.rule}. Krippendorff's alpha is {alpha}.{ties}"]


def _most_voted(_: Task, utterances: list[list[_Vote]]) -> _Verdicts:
    """A dropped class still stands: what most raters called `other` is not what one of them called it."""
    labels: list[str | None] = []
    for votes in utterances:
        counts = Counter(_Vote(label, "" if label else class_name(bare_name(written))) for label, written in votes)
        del counts[_Vote(None, "")]
        best = winner(counts)
        labels.append(best.label or "" if best else None if counts else "")
    return _Verdicts(labels, nominal_alpha(_given(utterances)), "the class with most votes")


def _mean(_: Task, utterances: list[list[_Vote]]) -> _Verdicts:
    ratings = [list(map(float, votes)) for votes in _given(utterances)]
    labels: list[str | None] = [f"{fmean(some):.15g}" if some else "" for some in ratings]
    return _Verdicts(labels, interval_alpha(ratings), "the mean of the ratings")


def _majority_by_class(task: Task, utterances: list[list[_Vote]]) -> _Verdicts:
    """A row has an answer for every class or for none, so a tie in one class leaves it unlabelled."""
    chosen = [list(map(task.classes_in, votes)) for votes in _given(utterances)]
    labels: list[str | None] = []
    for votes in chosen:
        counts = Counter(name for vote in votes for name in vote)
        if any(2 * count == len(votes) for count in counts.values()):
            labels.append(None)
        else:
            names = [name for name, count in counts.items() if 2 * count > len(votes)]
            labels.append("; ".join(names) or ("none" if votes else ""))
    return _Verdicts(labels, multi_label_alpha(chosen), "each class that over half of the annotators chose")


def _given(utterances: list[list[_Vote]]) -> list[list[str]]:
    return [[vote.label for vote in votes if vote.label] for votes in utterances]


_RULES = {"class": _most_voted, "continuous": _mean, "multilabel": _majority_by_class}
