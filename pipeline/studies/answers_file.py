"""Reads another system's answers, and holds them against the corpus: every scored row once, for each seed and task."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product, zip_longest
from pathlib import Path
from typing import NamedTuple

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.artifacts.manifest import SPLITS, Manifest
from scmm.pipeline.config.common import normal_name
from scmm.pipeline.config.schema import Config
from scmm.pipeline.corpora.table_files import split_named
from scmm.pipeline.formats.tables import Row, read_table
from scmm.pipeline.formats.text import composed
from scmm.pipeline.formats.values import header_key, is_blank, parse_number, plain_code, whole_number_in
from scmm.pipeline.runtime.console import some
from scmm.pipeline.targets.task import Cell, Task

_REQUIRED, _OPTIONAL = ("id", "prediction"), ("seed", "fold", "task", "split", "label")
_ROUNDING, _MOST_ROUNDING = 0.005, 0.05  # of one probability with two decimals, and of a row's sum


class Place(NamedTuple):
    """What an answer is to."""

    fold: int
    seed: int
    split: str
    task: Task
    row: int  # of the manifest


class Answer(NamedTuple):
    prediction: str  # as the manifest spells a label; empty for an unlabelled row that the file leaves out
    probabilities: Sequence[float]  # by class, or none


def read_answers(
    path: Path, manifest: Manifest, config: Config, splits: Sequence[str]
) -> tuple[dict[Place, Answer], list[str]]:
    """The answers in the order of predictions.csv, and caveats. The file must have the last of `splits`."""
    tasks = [manifest.task(name) for name in config.train.tasks]
    given = _placed(_read_rows(path, tasks), manifest, tasks, splits)
    places = list(_all_places(given, manifest, tasks, splits))
    _refuse_gaps(path, places, given, manifest, splits)
    answers, caveats = dict.fromkeys(places, Answer("", ())), []
    for task in tasks:
        own = {place: given[place] for place in places if place.task is task and place in given}
        rows, labels = list(own.values()), [manifest.utterances[place.row].labels.get(task.name) for place in own]
        predictions = _predictions(task, rows, labels, config.corpus.relabel.get(task.name, {}))
        probabilities, flaw = _probabilities(task, rows)
        answers.update(zip(own, map(Answer, predictions, probabilities), strict=True))
        if flaw:
            caveats.append(f"Its numbers for {task.name} are not probabilities ({flaw}), so it has no calibration.")
        caveats += _doubts(task, rows, labels)
    return answers, caveats


def _read_rows(path: Path, tasks: Sequence[Task]) -> list[Row]:
    """The reader takes `P_joy` for `p.joy`, but must not take `p.-1` for `p.1`."""
    of_classes = {f"p.{name}" for task in tasks for name in task.classes}
    uses = Counter(map(header_key, (*_REQUIRED, *_OPTIONAL, *of_classes)))
    distinct = sorted(name for name in of_classes if uses[header_key(name)] == 1)
    return read_table(path, _REQUIRED, (*_OPTIONAL, *distinct)).rows


def _placed(rows: list[Row], manifest: Manifest, tasks: Sequence[Task], splits: Sequence[str]) -> dict[Place, Row]:
    """Those of the study's tasks and splits."""
    ids, seeds, folds = _Ids(manifest), _numbers(rows, "seed"), _folds(rows, manifest)
    in_folds = [manifest.splits(fold) for fold in range(manifest.fold_count)]
    placed: dict[Place, Row] = {}
    for row, seed, fold in zip_longest(rows, seeds or [0] * len(rows), folds):
        number, task = ids.number_of(row), _task_of(row, manifest, tasks)
        if task is None:
            continue
        if fold is None:  # under cross-validation, the answer is from the fold that tests the row
            fold = next((fold for fold, own in enumerate(in_folds) if own[number] == "test"), 0)
        split = in_folds[fold % manifest.fold_count][number]  # without folds of ours, each of theirs answers all rows
        if (first := placed.setdefault(Place(fold, seed, split, task, number), row)) is not row:
            raise ScmmError(
                f'{row.origin}: the id "{row["id"]}" is already in {first.origin}. Remove one, or if they are of '
                "different runs or tasks, add the column seed, fold or task."
            )
        if split in splits and split_named(row["split"], {}) in SPLITS[: SPLITS.index(split)]:
            raise row.refuse("split", f"The corpus has that row in {split}, so the system was run on another split.")
    return {place: row for place, row in placed.items() if place.split in splits}


class _Ids:
    """The manifest's rows by id, also as a spreadsheet spells it, and with its split in a column of its own."""

    def __init__(self, manifest: Manifest) -> None:
        self.exact = {row.id: number for number, row in enumerate(manifest.utterances)}
        self.loose = defaultdict(list)
        for name, number in self.exact.items():
            self.loose[plain_code(name)].append(number)

    def number_of(self, row: Row) -> int:
        for name in (composed(row["id"]), f"{split_named(row['split'], {})}/{composed(row['id'])}"):
            if name in self.exact:
                return self.exact[name]
            if len(alike := self.loose.get(plain_code(name), [])) == 1:
                return alike[0]
        for meant in (name for split in reversed(SPLITS) if (name := f"{split}/{row['id']}") in self.exact):
            raise row.refuse("id", f'The corpus\'s ids start with the split: write "{meant}", or add a column split.')
        raise row.refuse("id", f"The corpus has no such utterance. Its ids are {some(self.exact, 3)}.")


def _task_of(row: Row, manifest: Manifest, tasks: Sequence[Task]) -> Task | None:
    """None for one that the corpus has, and the study does not score."""
    names = [task.name for task in tasks]
    if not row["task"] and len(tasks) == 1:
        return tasks[0]
    if (name := normal_name(row["task"])) in names:
        return tasks[names.index(name)]
    if name in manifest.classes or name in manifest.columns:
        return None
    raise row.refuse("task", f"The column task must say what the answer is for. {list_choices(name, names)}")


def _numbers(rows: list[Row], column: str) -> list[int]:
    """Empty if no row has one."""
    firsts = _first_rows(rows, column)
    if all(map(is_blank, firsts)):
        return []
    numbers = {cell: whole_number_in(row, column) for cell, row in firsts.items()}
    return [numbers[row[column]] for row in rows]


def _first_rows(rows: list[Row], column: str) -> dict[str, Row]:
    """For each value of the column."""
    firsts: dict[str, Row] = {}
    for row in rows:
        firsts.setdefault(row[column], row)
    return firsts


def _folds(rows: list[Row], manifest: Manifest) -> list[int]:
    folds, count = _numbers(rows, "fold"), manifest.fold_count
    if count == 1:
        order = {fold: place for place, fold in enumerate(sorted(set(folds)))}
        return [order[fold] for fold in folds]
    if set(folds) == set(range(1, count + 1)):
        return [fold - 1 for fold in folds]
    for row in (row for row, fold in zip(rows, folds, strict=False) if fold >= count):
        raise row.refuse("fold", f"The corpus has {count} folds. Number them from 0 to {count - 1}.")
    return folds


def _all_places(
    given: Mapping[Place, Row], manifest: Manifest, tasks: Sequence[Task], splits: Sequence[str]
) -> Iterator[Place]:
    """A split that the file has at all, it must have whole."""
    seeds, present = sorted({place.seed for place in given} or {0}), {place.split for place in given} | {splits[-1]}
    for fold in sorted({place.fold for place in given} | set(range(manifest.fold_count))):
        in_fold = manifest.splits(fold % manifest.fold_count)
        for seed, split, task in product(seeds, (split for split in splits if split in present), tasks):
            yield from (Place(fold, seed, split, task, row) for row, own in enumerate(in_fold) if own == split)


def _refuse_gaps(
    path: Path, places: list[Place], given: Mapping[Place, Row], manifest: Manifest, splits: Sequence[str]
) -> None:
    rows = manifest.utterances
    lacking = [place for place in places if place not in given and place.task.name in rows[place.row].labels]
    if not lacking:
        return
    first = next((place for place in lacking if place.split == splits[-1]), lacking[0])
    ids = [rows[place.row].id for place in lacking if place[:4] == first[:4]]
    which = [f"{key} {getattr(first, key)}" for key in ("seed", "fold") if len({getattr(p, key) for p in places}) > 1]
    advice = "Every labelled row is scored, so answer them all"
    if first.split != splits[-1]:
        advice += f", or leave out all of {first.split}"
    elif manifest.fold_count > 1:
        advice += ", by the corpus's own folds"
    elif first.split == "test" and {place.split for place in given} == {"dev"}:
        advice += ", or compare on dev alone with evaluate.splits: [dev]"
    elif any(place.fold for place in places):
        advice += " in each fold. The corpus has no folds, so you may need to take out the column fold"
    raise ScmmError(
        f"{path.name} is missing {len(ids):,} of the ids in {first.split} ({', '.join([first.task.name, *which])}): "
        f"{some(ids)}. {advice}."
    )


def _predictions(task: Task, rows: list[Row], labels: list[str | None], relabel: Mapping[str, str | None]) -> list[str]:
    """They are read as the corpus's labels are, so a class may have the name that it had before `corpus.relabel`."""
    firsts = _first_rows(rows, "prediction")
    if task.classes and all(parse_number(name) is None for name in task.classes):
        for row in (row for cell, row in firsts.items() if parse_number(cell) is not None and cell not in relabel):
            advice = "Systems number their classes differently, so write the name."
            raise row.refuse("prediction", f"{advice} {list_choices('', task.classes)}")
    renamed = {old: new for old, new in relabel.items() if task.classes and new and old not in task.classes}
    cells = [Cell(cell, row.origin, may_train=False) for cell, row in firsts.items()]
    _, settled = task.settle(task.name, cells, (*task.classes, *renamed), renamed)
    spelt = dict(zip(firsts, settled, strict=True))
    if task.kind == "multilabel":  # as "; ".join([]) writes it
        spelt[""] = task.text([])
    for row in (row for row, label in zip(rows, labels, strict=True) if label and not spelt[row["prediction"]]):
        raise row.refuse("prediction", "That row has a label, so it needs an answer.")
    return [spelt[row["prediction"]] or "" for row in rows]


def _probabilities(task: Task, rows: list[Row]) -> tuple[list[Sequence[float]], str]:
    """Each row's, and what is wrong with them. Scores need none, so numbers of another kind are only left out."""
    columns = [f"p.{name}" for name in task.classes]
    filled = {column: row for row in reversed(rows) for column in row.cells if column.startswith("p.")}
    for column, row in filled.items():
        if task.classes and column not in columns and not is_blank(row[column]):
            raise ScmmError(f"{row.origin}: {column} is for no class of {task.name}. {list_choices(column, columns)}")
    if filled.keys().isdisjoint(columns):
        return [()] * len(rows), ""
    shares = [
        [_share(row, column) for column in columns] if row["prediction"] or task.kind != "class" else [] for row in rows
    ]
    for row, own in zip(rows, shares, strict=True):
        if flaw := _flaw(task, own):
            return [()] * len(rows), f"{row.origin}: {flaw}"
    return list(shares), ""


def _share(row: Row, column: str) -> float:
    with suppress(ValueError):  # a softmax can give 1e-300, which is longer than people write
        return float(row[column])
    if is_blank(row[column]):
        return math.nan
    if (number := parse_number(row[column])) is None:
        raise row.refuse(column, "Write a probability from 0 to 1.")
    return number


def _flaw(task: Task, shares: Sequence[float]) -> str:
    for name, share in zip(task.classes, shares, strict=False):
        if not 0 <= share <= 1:
            return f"p.{name} is {'empty' if math.isnan(share) else f'{share:g}'}"
    if shares and task.kind == "class" and abs(sum(shares) - 1) > min(_ROUNDING * len(shares), _MOST_ROUNDING) + 1e-9:
        return f"they sum to {sum(shares):.3g}"
    return ""


def _doubts(task: Task, rows: list[Row], labels: list[str | None]) -> Iterator[str]:
    labelled = [(row, label) for row, label in zip(rows, labels, strict=True) if label]
    if empty := sum(not row["prediction"] for row, _ in labelled):
        yield f"Its empty answers for {task.name} ({empty:,}) are read as none."
    others = [row for row, label in labelled if row["label"] != label and row["label"] in task.classes]
    if others:
        yield (
            f"Its column label differs from the corpus's {task.name} in {len(others):,} rows, first in "
            f"{others[0].origin}. The corpus's labels are used, so check the ids."
        )
