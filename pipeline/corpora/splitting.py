"""Seeded splits and cross-validation folds that keep groups whole."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence, Set

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.config.corpus_section import MOST_FOLDS, SplitOptions
from scmm.pipeline.formats.values import is_blank, parse_number, plain_code
from scmm.pipeline.runtime.console import some
from scmm.pipeline.storage.hashing import digest


def assign_splits(rows: list[Utterance], options: SplitOptions) -> list[str]:
    """Fills in what the corpus's own split lacks, or replaces it with folds. Returns notes for the user."""
    if options.column:
        return _read_folds(rows, options, options.column)
    given = {row.split for row in rows}
    if options.folds:
        note = _assign_folds(rows, options)
    elif given == {""}:
        groups = _shuffled_groups(rows, options, fewest=3)
        tested = min(_share(options.test, groups), len(groups) - 2)
        developed = min(_share(options.dev, groups), len(groups) - tested - 1)
        for number, group in enumerate(groups):
            for row in group:
                row.split = "test" if number < tested else "dev" if number < tested + developed else "train"
        note = f"The corpus has no split, so its {len(groups):,} groups by {options.by} were split."
    elif "dev" not in given and "train" in given:
        groups = _shuffled_groups([row for row in rows if row.split == "train"], options, fewest=2)
        for group in groups[: min(_share(options.dev, groups), len(groups) - 1)]:
            for row in group:
                row.split = "dev"
        note = f"The corpus has no dev split, so one was drawn from train by {options.by}."
    else:
        return []
    return [note]


def _assign_folds(rows: list[Utterance], options: SplitOptions) -> str:
    groups = _shuffled_groups(rows, options, fewest=max(options.folds, 4 if options.folds == 2 else 0))
    placed = [(row, number, number % options.folds) for number, group in enumerate(groups) for row in group]
    _add_folds(placed, range(options.folds), options)
    return f"{options.folds} folds over {len(groups):,} groups by {options.by}; the counts are fold 0's."


def _read_folds(rows: list[Utterance], options: SplitOptions, column: str) -> list[str]:
    """The column alone says what is tested. `by` says what stays whole when dev is drawn from the rest."""
    tested = [plain_code(cell) for cell in _cells(rows, "column", column)]
    names = sorted(set(tested), key=lambda name: (_natural_order(name), name))
    if not 2 <= len(names) <= MOST_FOLDS:
        raise ScmmError(
            f"params.yaml, corpus.split.column: cross-validation takes 2 to {MOST_FOLDS} folds, and {column} gives "
            f"{len(names):,}: {some(names)}. Name another column, or draw folds with corpus.split.folds and by."
        )
    groups = [name if options.by == "dialogue" else plain_code(name) for name in _group_names(rows, options.by)]
    places = set(zip(groups, tested, strict=True))
    for name in names:
        if len({group for group, fold in places if fold != name}) < 2:
            raise ScmmError(
                f"params.yaml, corpus.split.by: without {column} {name} there is one group by {options.by}, and train "
                "and dev need one each. Choose a column with smaller groups."
            )
    _add_folds(list(zip(rows, groups, tested, strict=True)), names, options)
    notes = [
        f"Folds 0 to {len(names) - 1} test on {column} {some(names, 10)}, in that order. Each draws its dev by "
        f"{options.by}; the counts are fold 0's."
    ]
    if (spanning := _in_several(places)) and options.by != "dialogue":  # those of dialogues are told of later
        notes.append(
            f"Groups by {options.by} that {column} puts in several folds, so that training has met them when they are "
            f"tested: {some(spanning)}."
        )
    return notes + _dev_of_known_speakers(rows, tested)


def _add_folds(placed: Sequence[tuple[Utterance, object, object]], folds: Iterable, options: SplitOptions) -> None:
    """Each row comes with its group and the fold that tests it. A fold draws its dev from the other rows' groups."""
    for fold in folds:
        untested = {group for _, group, tested_in in placed if tested_in != fold}
        others = sorted(untested, key=lambda group: digest([options.seed, fold, group]))
        developed = set(others[: min(_share(options.dev, others), len(others) - 1)])
        for row, group, tested_in in placed:
            row.folds += ("test" if tested_in == fold else "dev" if group in developed else "train",)
            row.split = row.folds[0]


def _dev_of_known_speakers(rows: list[Utterance], tested: list[str]) -> list[str]:
    spoken = [(row.speaker.casefold(), fold, row.folds) for row, fold in zip(rows, tested, strict=True) if row.speaker]
    if _in_several({(speaker, fold) for speaker, fold, _ in spoken}):
        return []
    if not _in_several({(speaker, splits) for speaker, _, splits in spoken}):
        return []
    return [
        "The folds test on unseen speakers, but dev shares its speakers with train, so dev scores will be too high. "
        "To choose on unseen speakers too, set corpus.split.by to speaker."
    ]


def _in_several(places: Set[tuple[str, Hashable]]) -> list[str]:
    return sorted(name for name, count in Counter(name for name, _ in places).items() if count > 1)


def _natural_order(name: str) -> tuple[float, str]:
    number = parse_number(name)
    return math.inf if number is None else number, re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _share(share: float, groups: list) -> int:
    return max(1, round(share * len(groups)))


def _shuffled_groups(rows: list[Utterance], options: SplitOptions, fewest: int) -> list[list[Utterance]]:
    groups: dict[str, list[Utterance]] = {}
    for row, name in zip(rows, _group_names(rows, options.by), strict=True):
        groups.setdefault(name, []).append(row)
    if len(groups) < fewest:
        raise ScmmError(
            f"params.yaml, corpus.split: this needs {fewest} groups by {options.by}, and there are {len(groups)}."
        )
    # Ordered by a hash, which no version of Python and no order of the rows can change.
    return [groups[name] for name in sorted(groups, key=lambda name: digest([options.seed, name]))]


def _group_names(rows: list[Utterance], by: str) -> list[str]:
    # "Ann" and "ann" are one person, and must not fall on both sides.
    return [name if by == "dialogue" else name.casefold() for name in _cells(rows, "by", by)]


def _cells(rows: list[Utterance], key: str, column: str) -> list[str]:
    """Each row's value in the column that `corpus.split` names under `key`. Mere context may go with a neighbour."""
    choices = ["dialogue", "speaker", *dict.fromkeys(name for row in rows for name in row.extra)]
    if column not in choices:
        raise ScmmError(
            f'params.yaml, corpus.split.{key}: there is no column "{column}". {list_choices(column, choices)}'
        )
    cells = [{"dialogue": row.dialogue, "speaker": row.speaker}.get(column, row.extra.get(column, "")) for row in rows]
    if key == "column" and column not in ("dialogue", "speaker"):  # Nan is a name, but no fold
        cells = ["" if is_blank(cell) else cell for cell in cells]
    in_turn = sorted(enumerate(rows), key=lambda pair: pair[1].turn)
    latest = {row.dialogue: cells[number] for number, row in reversed(in_turn) if cells[number]}
    for number, row in in_turn:
        if not cells[number] and (row.labels or row.dialogue not in latest):
            use = "groups the rows by it" if key == "by" else "takes each row's fold from it. Fill it in"
            raise ScmmError(f"{row.origin}: {column} is empty, but corpus.split.{key} {use}.")
        cells[number] = latest[row.dialogue] = cells[number] or latest[row.dialogue]
    return cells
