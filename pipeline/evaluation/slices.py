"""`evaluate.by`: scores on parts of a split. The parts follow from the manifest alone, so every system has the same."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.artifacts.manifest import MEDIA, Manifest, Utterance
from scmm.pipeline.config.common import normal_name
from scmm.pipeline.evaluation.metrics import TaskScores, score_all, write_intervals
from scmm.pipeline.evaluation.predictions import Predictions, pooled
from scmm.pipeline.formats.values import is_blank, parse_number
from scmm.pipeline.targets.task import Task

_EMPTY, _OTHERS = "(empty)", "(others)"
_MOST_VALUES = 500  # of a column in a split; the rarer ones are scored together
_MOST_NUMBERS, _RANGES = 50, 5  # a column with more numbers is cut into that many ranges
_POSITION_STARTS, _LENGTH_STARTS = (1, 2, 3, 6, 11, 21, 51), (0, 1, 3, 6, 11, 21)
# In scripts without spaces, a Chinese or Japanese sign counts as a word, as do four of Thai, Lao, Burmese or Khmer.
_SIGNS = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
_LETTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_WORD = re.compile(rf"[{_SIGNS}]|[{_LETTERS}]{{1,4}}|[^\s{_SIGNS}{_LETTERS}]+")
_NEEDS = {
    "shift": "no speaker has two turns in one dialogue. Name the speakers and dialogues in corpus.columns",
    "length": "no row has a text. Name its column in corpus.columns",
    "speaker": "no row has a speaker. Name their column in corpus.columns",
}


@dataclass(frozen=True)
class Slice:
    by: str
    value: str
    scores: TaskScores


class Slicing(NamedTuple):
    values: Sequence[str]
    numbers: np.ndarray  # each manifest row's place in `values`, or -1 where it is in no slice
    is_ordered: bool = True  # or else the commonest come first


def check_slices(by: Sequence[str], manifest: Manifest, where: str = "params.yaml, evaluate.by") -> None:
    rows, columns = manifest.utterances, _columns(manifest)
    is_possible = {
        "shift": lambda: (_last_turns(rows) >= 0).any(),
        "length": lambda: any(row.text for row in rows),
        "speaker": lambda: any(row.speaker for row in rows),
    }
    for name in by:
        if name not in (*_NEEDS, "position", *columns):
            choices = list_choices(name, dict.fromkeys(("shift", "position", "length", *columns)))
            raise ScmmError(f'{where}: the corpus has no column "{name}". {choices}')
        if name in _NEEDS and not is_possible[name]():
            raise ScmmError(f"{where}: {_NEEDS[name]}, or take out {name}.")


def score_slices(
    predictions: Sequence[Predictions], manifest: Manifest, by: Sequence[str], centre_by: str | None = None
) -> list[Slice]:
    """A slice without labelled rows is left out."""
    grouped: dict[tuple[str, Task], list[Predictions]] = {}
    for some in predictions if by else ():
        grouped.setdefault((some.split, some.task), []).append(_at(some, some.labelled))
    slices = []
    for (_, task), by_fold in grouped.items():
        networks = _folds_pooled(by_fold) if manifest.fold_count > 1 else by_fold
        scored = np.unique(np.concatenate([some.rows for some in networks]))
        for name in by:
            numbers = (slicing := slicing_of(name, task, manifest)).numbers
            for value, members in _parts(slicing, scored):
                own = [_at(some, np.isin(numbers[some.rows], members)) for some in networks]
                slices += [Slice(name, value, scores) for scores in score_all(own, manifest, centre_by)]
    return slices


def write_slices(path: Path, slices: Sequence[Slice]) -> None:
    lines = [((one.by, one.value, one.scores.support), one.scores) for one in slices]
    write_intervals(path, ("by", "value", "rows"), lines)


def slicing_of(name: str, task: Task, manifest: Manifest) -> Slicing:
    rows = manifest.utterances
    match name:
        case "shift":
            return _by_shift(task, rows)
        case "position":
            return _by_count(_positions(rows), _POSITION_STARTS)
        case "length":
            return _by_count([_word_count(row.text) for row in rows], _LENGTH_STARTS)
    cells = list(map(_columns(manifest)[name], rows))
    if name in ("id", "dialogue"):  # as they are everywhere else: neither numbers, nor the same in another case
        return _by_name(cells, str)
    return (name != "speaker" and _by_number(cells)) or _by_name(cells, normal_name)


def _folds_pooled(networks: list[Predictions]) -> list[Predictions]:
    """Or a fold with one row of a slice would count as much as a fold with all the others."""
    by_seed = {seed: [some for some in networks if some.seed == seed] for seed in (one.seed for one in networks)}
    return [
        Predictions.decided(own[0].split, own[0].task, seed, 0, np.concatenate([one.rows for one in own]), *pooled(own))
        for seed, own in by_seed.items()
    ]


def _at(some: Predictions, chosen: np.ndarray) -> Predictions:
    arrays = (array[chosen] for array in (some.rows, some.labels, some.predicted))
    return Predictions.decided(some.split, some.task, some.seed, some.fold, *arrays)


def _parts(slicing: Slicing, scored: np.ndarray) -> list[tuple[str, list[int]]]:
    """The slices that these rows are in, each with its numbers among the values."""
    counts = Counter(number for number in slicing.numbers[scored].tolist() if number >= 0)
    order = sorted(counts, key=lambda number: number if slicing.is_ordered else (-counts[number], number))
    own, others = order[:_MOST_VALUES], order[_MOST_VALUES:]
    return [(slicing.values[number], [number]) for number in own] + [(_OTHERS, others)] * bool(others)


def _columns(manifest: Manifest) -> dict[str, Callable[[Utterance], str]]:
    """How to read each column. One of the corpus's whose name is taken is `column.NAME`."""

    def of_clip(modality: str, name: str) -> Callable[[Utterance], str]:
        def read(row: Utterance) -> str:
            clip = row.clips.get(modality)
            value = clip and getattr(clip if name in ("file", "hash") else clip.span, name)
            return "" if value is None else str(value)

        return read

    columns: dict[str, Callable[..., str]] = {}
    for name in ("speaker", "dialogue", "turn", "id", "split", "text"):
        columns[name] = lambda row, name=name: str(getattr(row, name))
    for task in manifest.classes:
        columns[f"label.{task}"] = lambda row, task=task: row.labels.get(task, "")
    for column in manifest.columns:
        name = normal_name(column)
        is_taken = name in (*_NEEDS, "position", *columns)
        columns["column." * is_taken + name] = lambda row, column=column: row.extra.get(column, "")
    for task in manifest.classes:
        columns.setdefault(task, columns[f"label.{task}"])
    for fold in range(len(manifest.utterances[0].folds)):
        columns[f"fold.{fold}"] = lambda row, fold=fold: row.folds[fold]
    for modality in (one for one in MEDIA if any(one in row.clips for row in manifest.utterances)):
        for name in ("file", "hash", "start", "end", "channel", "crop"):
            columns[f"{modality}.{name}"] = of_clip(modality, name)
    return columns


def _last_turns(rows: Sequence[Utterance]) -> np.ndarray:
    """The row in which each one's speaker last spoke in the dialogue, or -1."""
    latest: dict[tuple[str, str], int] = {}
    last = np.full(len(rows), -1)
    for number, row in enumerate(rows):
        if row.speaker:
            key = row.dialogue, row.speaker.casefold()
            last[number], latest[key] = latest.get(key, -1), number
    return last


def _by_shift(task: Task, rows: Sequence[Utterance]) -> Slicing:
    """A turn is in no slice unless it and its speaker's last one have labels.

    Nearly all ratings differ, so a shift is large where the last rating would have been an error as the prediction.
    """
    labels, last = task.encode(row.labels.get(task.name) for row in rows), _last_turns(rows)
    labelled, numbers = task.labelled(labels), np.full(len(rows), -1)
    if (known := (last >= 0) & labelled & labelled[last]).any():
        now, before = labels[known], labels[last[known]]
        is_same = (now == before).reshape(len(now), -1).all(1)
        numbers[known] = np.select([is_same, task.errors(now, before)[0]], [2, 0], 1)
    return Slicing(("shift" if task.classes else "large shift", "small shift", "no shift"), numbers)


def _positions(rows: Sequence[Utterance]) -> list[int]:
    """From 1, and without the gaps that a corpus's own numbers may have."""
    seen: Counter[str] = Counter()
    positions = []
    for row in rows:
        seen[row.dialogue] += 1
        positions.append(seen[row.dialogue])
    return positions


def _word_count(text: str) -> int:
    return sum(any(map(str.isalnum, word)) for word in _WORD.findall(text))


def _by_count(counts: Sequence[int], starts: Sequence[int]) -> Slicing:
    values = [_range(start, following - 1) for start, following in pairwise(starts)]
    return Slicing([*values, f"{starts[-1]} or more"], np.digitize(counts, starts) - 1)


def _by_number(cells: Sequence[str]) -> Slicing | None:
    """None unless every cell is a number or is blank. Ranges hold about equally many of the corpus's rows."""
    parsed = {cell: np.nan if is_blank(cell) else parse_number(cell) for cell in set(cells)}
    if None in parsed.values():
        return None
    values = np.array([parsed[cell] for cell in cells])
    known = values[~np.isnan(values)]
    ends = distinct = np.unique(known)
    if len(distinct) > _MOST_NUMBERS:
        ends = np.unique(np.quantile(known, np.arange(1, _RANGES + 1) / _RANGES, method="inverted_cdf"))
    starts = [*distinct[:1], *distinct[np.searchsorted(distinct, ends[:-1], "right")]]
    return Slicing([*map(_range, starts, ends), _EMPTY], np.searchsorted(ends, values))  # NaN sorts last


def _range(first: float, last: float) -> str:
    return " to ".join(dict.fromkeys(f"{end:.15g}" for end in (first, last)))


def _by_name(cells: Sequence[str], key: Callable[[str], str]) -> Slicing:
    """Cells with the same key are one value, in its commonest spelling."""
    spellings: dict[str, str] = {}
    for cell, _ in Counter(cells).most_common():
        spellings.setdefault(key(cell), cell or _EMPTY)
    places = {name: place for place, name in enumerate(sorted(spellings))}
    return Slicing([spellings[name] for name in places], np.array([places[key(cell)] for cell in cells]), False)
