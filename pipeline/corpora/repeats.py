"""Finds the rows of a table that are one utterance, as when each annotator has a row."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence

from scmm.errors import ScmmError
from scmm.pipeline.corpora.mapping import ANY_COLUMN, FILE_FIELDS
from scmm.pipeline.formats.tables import Row, Table
from scmm.pipeline.formats.time_columns import time_columns
from scmm.pipeline.formats.values import is_blank, parse_number, parse_time, plain

_CLIP = (*FILE_FIELDS, "start", "end", "channel", "crop")
FIELDS = ("id", "split", "dialogue", "turn", "speaker", "text", *_CLIP)  # of the utterance, and not of a rating
_RATER = re.compile(
    r"(?:.*[\W_])?(?:annotator|(?:annotated|completed|rated|label+ed).?by|rater|coder|judge|worker|label+er|evaluator)"
    r".?(?:id|name|no|number|code)?"
)
_IDENTIFIER = re.compile(r"(?:id|file|name|clip|key|item|path|url)$")
_WORDS_BY_CHANCE = 5  # people say a text of up to this length again and again

Groups = list[list[Row]]


def utterances_of(table: Table, tasks: Collection[str]) -> Groups:
    """The rows of each utterance, for a table with the field `annotator`."""
    further = [name for name in table.columns if name not in (*FIELDS, *tasks, "annotator")]
    timing = _timing(table)
    identifiers = _identifiers(_grouped(table.rows, _content(table, timing)), further)

    def identity(row: Row) -> tuple[Hashable, ...]:
        if row["id"]:
            return "id", row["id"]
        if row["dialogue"] and row["turn"]:
            return "turn", row["dialogue"], _value(row, "turn")
        if any(not is_blank(row[name]) for name in FILE_FIELDS):
            return "clip", *(_value(row, name) for name in (*_CLIP, *timing))
        return "rest", *(_value(row, name) for name in ("dialogue", "speaker", "text", *_CLIP, *timing, *identifiers))

    groups = [part for rows in _grouped(table.rows, identity) for part in _by_split(rows)]
    for rows in groups:
        _refuse_differences(rows)
    if len(groups) == len(table.rows) and (found := _repeat(table, tasks)):
        first, second, *_ = found[0]
        raise second.refuse(
            "id",
            f"The row repeats the utterance of {first.origin}, which has another. Set corpus.columns.id to the "
            "utterance's own column, or to null. If each row is an utterance, set corpus.columns.annotator to null.",
        )
    places = {id(row): place for place, row in enumerate(table.rows)}
    return sorted(groups, key=lambda rows: places[id(rows[0])])


def _by_split(rows: list[Row]) -> Groups:
    """A name may restart in each split. But the same text or clip, from other raters, is the same utterance."""
    parts = _grouped(rows, lambda row: plain(row["split"]))
    for part in parts[1:]:
        first, other = parts[0][0], part[0]
        is_same = all(_value(first, name) == _value(other, name) for name in ("text", *_CLIP))
        if is_same and {row["annotator"] for row in parts[0]}.isdisjoint(row["annotator"] for row in part):
            raise _differs(other, first, "split")
    return parts


def _refuse_differences(rows: list[Row]) -> None:
    raters: dict[str, Row] = {}
    firsts: dict[str, Row] = {}
    for row in rows if len(rows) > 1 else ():
        if (first := raters.setdefault(row["annotator"], row)) is not row:
            raise row.refuse(
                "annotator",
                f"They rated this utterance in {first.origin} too. Remove one, or if these are two utterances, name "
                "the column that tells them apart in corpus.columns.id.",
            )
        for name in (name for name in FIELDS if name in row.cells):
            first = firsts.setdefault(name, row)
            if row[name] != first[name] and _value(row, name) != _value(first, name):
                raise _differs(row, first, name)


def _differs(row: Row, first: Row, column: str) -> ScmmError:
    return row.refuse(
        column,
        f'The same utterance has "{first[column]}" in {first.origin}. Make them agree, or if these are two '
        "utterances, name the column that tells them apart in corpus.columns.id.",
    )


def refuse_repeats(table: Table, tasks: Collection[str]) -> None:
    """Rows that repeat an utterance for several raters would count several times, and leak from train to test."""
    if not (found := _repeat(table, tasks)):
        return
    (first, second, *_), column = found
    merging = f"annotator: {json.dumps(column, ensure_ascii=False)}" + ", id: null" * _has_own_ids(table)
    unnamed = " If no column names them, add one that numbers each utterance's rows." * (column == ANY_COLUMN)
    raise ScmmError(
        f"{second.origin}: this repeats the utterance of {first.origin}, as if each annotator had a row.{unnamed} "
        "Name the annotators' column in corpus.columns.annotator, with one of these lines under corpus in "
        "params.yaml:\n"
        f"  columns: {{{merging}}}  # an utterance's rows become one\n"
        "  columns: {annotator: null}  # each row is an utterance of its own"
    )


def _repeat(table: Table, tasks: Collection[str]) -> tuple[list[Row], str] | None:
    """The rows of an utterance that several people rated, and the column that names them. Equal text is not enough."""
    further = [name for name in table.columns if name not in (*FIELDS, *tasks)]
    named = [name for name in further if _RATER.fullmatch(name)]
    if not further and {"id", *FILE_FIELDS}.isdisjoint(table.columns):
        return None
    groups = _grouped(table.rows, _content(table, _timing(table)))
    if not (named or _are_most(groups, table)):
        return None
    has_own_ids = _has_own_ids(table)
    if has_own_ids and len(groups) == 1:  # with precomputed features, a table may have no text or media
        return None
    has_shared_ids = "id" in table.columns and not has_own_ids
    identifiers = ["id"] if has_shared_ids else _identifiers(groups, [name for name in further if name not in named])
    parts = (part for rows in groups for part in _grouped(rows, lambda row: tuple(map(row.cells.get, identifiers))))
    groups = [rows for rows in parts if len(rows) > 1]

    def is_one_utterance(rows: list[Row]) -> bool:
        is_named = bool(identifiers) or any(not is_blank(rows[0][name]) for name in ("turn", *FILE_FIELDS))
        return is_named or (not has_own_ids and len(rows[0]["text"].split()) > _WORDS_BY_CHANCE)

    for column in dict.fromkeys((*named, *further)):
        rated = [rows for rows in groups if len({row[column] for row in rows}) == len(rows)]
        is_usual = _are_most(rated, table)
        if column in named:
            found = [rows for rows in rated if is_usual or is_one_utterance(rows)]
        elif is_usual and 2 * len({row[column] for row in table.rows}) <= len(table.rows):
            # Under any other header, raters show by coming back, and by not always agreeing.
            found = [rows for rows in rated if _disagree(rows, tasks) and (is_one_utterance(rows) or not has_own_ids)]
        else:
            continue
        if found:
            return found[0], column
    if not identifiers:  # a clip names an utterance too, which a text does not
        groups = [rows for rows in groups if any(not is_blank(rows[0][name]) for name in FILE_FIELDS)]
    if not has_own_ids and len(groups) > 1 and _are_most(groups, table):  # nobody is named
        disputed = (rows for rows in groups if _disagree(rows, tasks) and len({row["split"] for row in rows}) == 1)
        return next(((rows, ANY_COLUMN) for rows in disputed), None)
    return None


def _has_own_ids(table: Table) -> bool:
    """Whether no two rows of a split have the same."""
    named = [(row["split"], row["id"]) for row in table.rows if row["id"]]
    return bool(named) and len(set(named)) == len(named)


def _are_most(groups: Groups, table: Table) -> bool:
    return 2 * _repeated(groups) > len(table.rows)


def _timing(table: Table) -> list[str]:
    """The columns beside start and end that may tell a recording's rows apart."""
    in_episode = [name for name in table.columns if name in ("episode_start", "episode_end")]
    return [*in_episode, *(name for names in time_columns(table).values() for name in names)]


def _content(table: Table, timing: Sequence[str]) -> Callable[[Row], Hashable]:
    columns = [name for name in ("dialogue", "turn", "speaker", "text", *_CLIP, *timing) if name in table.columns]
    return lambda row: tuple(map(row.cells.get, columns))


def _identifiers(groups: Groups, columns: Iterable[str]) -> list[str]:
    """Those such as comment_id, each of whose values belongs to one group. One such as annotation_id never recurs."""
    found = []
    for column in columns:
        owners: dict[str, int] = {}
        cells = ((row[column], place) for place, rows in enumerate(groups) for row in rows)
        if all(cell and owners.setdefault(cell, place) == place for cell, place in cells):
            repeated = sum(_repeated(_grouped(rows, lambda row, name=column: row[name])) for rows in groups)
            if repeated and (_IDENTIFIER.search(column) or repeated == _repeated(groups)):
                found.append(column)
    return found


def _grouped(rows: Iterable[Row], key: Callable[..., Hashable]) -> Groups:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def _repeated(groups: Groups) -> int:
    """How many rows are not alone."""
    return sum(len(rows) for rows in groups if len(rows) > 1)


def _disagree(rows: list[Row], tasks: Collection[str]) -> bool:
    return any(len({plain(row[task]) for row in rows}) > 1 for task in tasks)


def _value(row: Row, column: str) -> Hashable:
    """The same however it is spelt."""
    if not (cell := row[column]):
        return ""
    if column in ("start", "end", "turn"):
        return cell if (number := (parse_number if column == "turn" else parse_time)(cell)) is None else number
    return plain(cell) if column == "split" else " ".join(cell.split())
