"""Writes a paper's tables after the main one, each as Markdown, LaTeX and CSV."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from scmm.pipeline.evaluation.results import write_records
from scmm.pipeline.storage.files import remove, write_text
from scmm.pipeline.studies.breakdowns import Breakdowns, break_down
from scmm.pipeline.studies.caption import caveats_of, outside_note
from scmm.pipeline.studies.comparing import Standing
from scmm.pipeline.studies.dialogues import CaseStudy, SideBySide, case_study
from scmm.pipeline.studies.score_table import ScoreTable
from scmm.pipeline.studies.typesetting import Sheet, latex, markdown

SUFFIXES = (".md", ".tex", ".csv")


class FurtherTables(NamedTuple):
    names: list[str]  # of those that this study has
    breakdowns: Breakdowns
    answers: SideBySide
    case: CaseStudy


def write_further_tables(standing: Standing) -> FurtherTables:
    found, answers, names = break_down(standing), SideBySide.of(standing), []
    notes = " ".join([outside_note(standing.outcomes), *caveats_of(standing.outcomes)]).strip()

    def write(name: str, sheets: Sequence[Sheet], records: Sequence[dict[str, Any]]) -> None:
        as_markdown, as_latex, as_csv = files = [standing.folder / f"{name}{suffix}" for suffix in SUFFIXES]
        for file in files:  # an earlier study may have had it
            remove(file)
        if sheets:
            write_text(as_markdown, markdown(sheets))
            write_text(as_latex, latex(sheets))
            write_records(as_csv, records)
            names.append(name)

    write("per_class", [one.sheet(standing, notes) for one in found.per_class], list(_wide(standing, found.per_class)))
    for name in ("slices", "robustness", "calibration"):
        tables: list[ScoreTable] = getattr(found, name)
        records = [record for table in tables for record in table.records(standing)]
        write(name, [table.sheet(standing, notes) for table in tables], records)
    case = case_study(standing, answers)
    write("case_study", case.sheets, case.records)
    return FurtherTables(names, found, answers, case)


def _wide(standing: Standing, tables: Sequence[ScoreTable]) -> Iterator[dict[str, Any]]:
    """A column for each class of any task, and last the weighted mean."""
    columns = dict.fromkeys(column for table in tables for own in table.scores.values() for column in own)
    empty = dict.fromkeys(sorted(columns, key="weighted_f1".__eq__))
    for table in tables:
        for outcome in (one for one in standing.outcomes if one.variant in table.scores):
            scores = {column: score.value for column, score in table.scores[outcome.variant].items()}
            yield standing.key_of(outcome) | {"split": standing.split, **table.of} | empty | scores
