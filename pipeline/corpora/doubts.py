"""One refusal for all that a table lacks or leaves in doubt, with the lines of settings that settle it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from scmm.errors import ScmmError
from scmm.pipeline.config.rendering import inline
from scmm.pipeline.corpora.mapping import ANY_COLUMN, Mapped
from scmm.pipeline.corpora.table_files import split_like, split_named
from scmm.pipeline.formats.tables import Table
from scmm.pipeline.formats.values import is_blank
from scmm.pipeline.runtime.console import some


@dataclass(frozen=True)
class Doubt:
    sentence: str
    columns: Mapping[str, str | list[str]] = field(default_factory=dict)  # the likeliest `corpus.columns`
    split_names: Mapping[str, str] = field(default_factory=dict)
    stops: bool = True  # otherwise a run may well be right without it, and it is only mentioned


def settle(mapped: Mapped, found: Iterable[Doubt]) -> list[str]:
    """Refuses the table if any doubt stops it. Otherwise, notes on the others."""
    doubts = list({doubt.sentence: doubt for doubt in (*_absent_columns(mapped), *found)}.values())
    settings, place = mapped.source.settings, mapped.source.place
    if not any(doubt.stops for doubt in doubts):
        return [f"{doubt.sentence} If so, add {inline(doubt.columns)} to corpus.columns, {place}." for doubt in doubts]
    columns = {name: given for doubt in doubts for name, given in doubt.columns.items()}
    names = {name: split for doubt in doubts for name, split in doubt.split_names.items()}
    lines = [f"{mapped.name} cannot be read as it is:", *(f"- {doubt.sentence}" for doubt in doubts)]
    if columns:
        lines.append(f"The header has: {', '.join(mapped.headers)}.")
        lines.append("In corpus.columns, give each field its column, or null if the table has none.")
    if names:
        lines.append("In corpus.split.names, give each value its split, or null to leave its rows out.")
    lines.append(f"Check this, and write it {place}:")
    given = settings.model_dump(mode="json", exclude_defaults=True)
    if columns:
        lines.append(f"  columns: {inline(given.get('columns', {}) | columns)}")
    if names:
        lines.append(f"  split: {inline(given.get('split', {}) | {'names': settings.split.names | names})}")
    raise ScmmError("\n".join(lines))


def _absent_columns(mapped: Mapped) -> Iterator[Doubt]:
    for name, columns in mapped.absent.items():
        use = "" if columns == [name] else f", which corpus.columns gives for {name}"
        yield Doubt(f"There is no column {', '.join(columns)}{use}.", {name: ANY_COLUMN})
    for task in mapped.ruled_out.intersection(mapped.source.tasks):
        yield Doubt(f"{task} is a task, so it needs a column.", {task: ANY_COLUMN})


def unknown_splits(mapped: Mapped, column: str = "split", may_be_blank: bool = False) -> Iterator[Doubt]:
    names = mapped.source.settings.split.names
    cells = mapped.cells(column) if column in mapped.table.columns else []
    values = (value for value in dict.fromkeys(cells) if not (may_be_blank and is_blank(value)))
    if unknown := [value for value in values if split_named(value, names) == ""]:
        first = mapped.table.rows[cells.index(unknown[0])].refuse(column, "The splits are train, dev and test.")
        others = f" It also has {some(unknown[1:])}." if unknown[1:] else ""
        yield Doubt(f"{first}{others}", split_names={name: split_like(name) or "SPLIT" for name in unknown[:10]})


def with_named_splits(table: Table, names: Mapping[str, str | None]) -> tuple[Table, list[str]]:
    """The table with train, dev or test under split, without the rows that `names` leaves out, and a note on those."""
    if "split" not in table.columns:
        return table, []
    splits = {value: split_named(value, names) for value in {row["split"] for row in table.rows}}
    rows = []
    for row in table.rows:
        if (split := splits[row["split"]]) is not None:
            row.cells["split"] = split
            rows.append(row)
    if not rows:
        raise ScmmError("corpus.split.names leaves out every row. Give some of its values a split.")
    left_out = some(f'"{value}"' for value in sorted(splits) if splits[value] is None)
    note = f"corpus.split.names leaves out the {len(table.rows) - len(rows):,} rows of {left_out}."
    return Table(table.columns, rows), [note] if left_out else []
