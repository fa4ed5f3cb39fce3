"""A table of one measure, with a row for each variant and a column for each class, slice, rate or task."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from scmm.pipeline.evaluation.resampling import METHOD
from scmm.pipeline.evaluation.uncertainty import Interval
from scmm.pipeline.report.tables import written
from scmm.pipeline.studies.comparing import Standing
from scmm.pipeline.studies.outcomes import Outcome
from scmm.pipeline.studies.typesetting import NONE, Sheet
from scmm.pipeline.targets.measures import merit


class Score(NamedTuple):
    """What is not valid is None."""

    value: float
    rows: int | None = None
    interval: Interval | None = None
    difference: float | None = None  # to the reference
    difference_interval: Interval | None = None


class WrittenScore(NamedTuple):
    """Each is empty where there is none."""

    value: str
    interval: str
    difference: str
    difference_interval: str
    verdict: str  # better or worse than the reference


@dataclass(frozen=True)
class ScoreTable:
    title: str
    measure: str
    of: dict[str, str]  # what all its cells share, as columns of the CSV file
    across: str  # the CSV file's name for what the columns are
    scores: dict[str, dict[str, Score]]  # by variant and column. A variant may lack any.
    columns: list[str]  # those that there is room for
    caption: str
    titles: dict[str, str] = field(default_factory=dict)  # of the columns that do not go by their own name

    def rows_in(self, column: str) -> str:
        """Variants on other corpora may have other counts."""
        counts = sorted({own[column].rows or 0 for own in self.scores.values() if column in own} - {0})
        return " or ".join(f"{count:,}" for count in counts)

    def cells(self, outcome: Outcome) -> list[WrittenScore]:
        own = self.scores[outcome.variant]
        return [self._written(own[one]) if one in own else WrittenScore(NONE, "", "", "", "") for one in self.columns]

    def sheet(self, standing: Standing, notes: str) -> Sheet:
        def text(cell: WrittenScore) -> str:
            return cell.value + "*" * bool(cell.verdict) + f" ({cell.interval})" * bool(cell.interval)

        header = [self.titles.get(column, column) for column in self.columns]
        if self.across == "value":
            header = [f"{column} (n = {self.rows_in(column)})" for column in self.columns]
        rows = [[one.name, *map(text, self.cells(one))] for one in standing.outcomes if one.variant in self.scores]
        return Sheet(["Variant", *header], rows, " ".join([self.caption, *legend_of([self], standing), notes]).strip())

    def records(self, standing: Standing) -> Iterator[dict[str, Any]]:
        for outcome in standing.outcomes:
            for column, score in self.scores.get(outcome.variant, {}).items():
                (low, high), (least, most) = score.interval or (None, None), score.difference_interval or (None, None)
                yield (
                    standing.key_of(outcome)
                    | {"split": standing.split, **self.of, self.across: column}
                    | ({"rows": score.rows} if score.rows else {})
                    | {"measure": self.measure, "score": score.value, "low": low, "high": high}
                    | {"difference": score.difference, "difference_low": least, "difference_high": most}
                )

    def _written(self, score: Score) -> WrittenScore:
        def numbers(*values: float | None) -> list[str]:
            return written(self.measure, score.value, *values)[1:]

        (difference,), ends = numbers(score.difference), score.difference_interval or ()
        merits = [merit(self.measure, end) for end in ends] or [0]
        return WrittenScore(
            value=numbers(score.value)[0],
            interval=", ".join(numbers(*score.interval or ())),
            difference=difference and "+" * (difference[0] != "-") + difference,
            difference_interval=", ".join(numbers(*ends)),
            verdict="better" if min(merits) > 0 else "worse" if max(merits) < 0 else "",
        )


def legend_of(tables: Iterable[ScoreTable], standing: Standing) -> Iterator[str]:
    scores = [score for table in tables for own in table.scores.values() for score in own.values()]
    if any(score.interval for score in scores):
        seeds = " and the seeds' spread" * any(one.seed_count > 1 for one in standing.outcomes)
        yield f"In brackets is the 95% interval, where one is valid, from {METHOD}{seeds}."
    if any(score.difference_interval for score in scores):
        yield (
            f'A star says that the paired interval of the difference to "{standing.plan.reference}" leaves out zero, '
            "with no correction for the number of cells."
        )
