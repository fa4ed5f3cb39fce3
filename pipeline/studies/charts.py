"""Describes the figures of a study's page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from scmm.pipeline.artifacts.result_tables import read_result
from scmm.pipeline.evaluation.calibration import Calibration
from scmm.pipeline.formats.values import parse_number
from scmm.pipeline.report.tables import heading
from scmm.pipeline.studies.caption import measure_title, over_seeds
from scmm.pipeline.studies.comparing import Standing
from scmm.pipeline.studies.outcomes import Outcome
from scmm.pipeline.studies.score_table import ScoreTable
from scmm.pipeline.studies.tables import unit_of
from scmm.pipeline.targets.charts import Chart, Line, Lines, Table
from scmm.pipeline.targets.measures import is_share, merit

_MOST_ROWS, _MOST_LINES, _MOST_SIDE_BY_SIDE, _MOST_KEYS = 30, 10, 4, 12
_NO_INTERVAL = (np.nan, np.nan)


class Marks(NamedTuple):
    name: str
    number: int  # as a line's
    rows: Mapping[str, Sequence[float]]  # a difference, and the ends of its interval or NaN


@dataclass(frozen=True)
class Differences(Chart):
    names: Sequence[str]  # of the rows
    series: Sequence[Marks]

    def table(self) -> Table:
        rows = (
            (one.name, name, *("" if np.isnan(value) else value for value in values))
            for one in self.series
            for name, values in one.rows.items()
        )
        return ("series", "name", "difference", "low", "high"), rows


class Dots(NamedTuple):
    name: str
    number: int
    x: Sequence[Any]  # numbers, or the names of choices
    y: Sequence[float]


@dataclass(frozen=True)
class Points(Chart):
    series: Sequence[Dots]

    def table(self) -> Table:
        rows = ((one.name, *point) for one in self.series for point in zip(one.x, one.y, strict=True))
        return ("variant", self.x_label, self.y_label), rows


@dataclass(frozen=True)
class ReliabilityLines(Lines):
    """With the diagonal."""


def main_differences(standing: Standing) -> Iterator[Chart]:
    reference, (scale, _) = standing.reference, unit_of(standing.reference)
    rows = {
        one.outcome.name: [scale * value for value in (one.difference, *(one.difference_interval or _NO_INTERVAL))]
        for one in standing.comparisons[:_MOST_ROWS]
        if one.difference is not None
    }
    if rows:
        note = f"{_scope(standing, standing.outcomes)} A line is the paired 95% interval. {_side(reference.measure)}"
        title, series = f'Difference to "{reference.name}"', [Marks("", 4, rows)]
        yield Differences(title, f"Δ {measure_title(reference)}", "", list(rows), series, note=note)


def differences(standing: Standing, table: ScoreTable) -> Iterator[Chart]:
    scale, rivals = _scale(table), [one for one in standing.rivals if one.variant in table.scores]
    titles, series = {column: table.titles.get(column, column) for column in table.columns}, []
    for outcome in (shown := rivals[:_MOST_SIDE_BY_SIDE]):
        rows = {
            titles[column]: [scale * value for value in (one.difference, *(one.difference_interval or _NO_INTERVAL))]
            for column, one in table.scores[outcome.variant].items()
            if column in titles and one.difference is not None
        }
        series.append(Marks(outcome.name, _number(standing, outcome.variant), rows))
    if any(one.rows for one in series):
        has_lines = any(not np.isnan(values[1]) for one in series for values in one.rows.values())
        lines = " A line is the paired 95% interval." * has_lines
        note = f"{_scope(standing, shown, len(rivals))}{lines} {_side(table.measure)}"
        title, label = f'{table.title}: difference to "{standing.reference.name}"', f"Δ {heading(table.measure)}"
        yield Differences(title, label, "", list(titles.values()), series, note=note)


def missing_curve(standing: Standing, table: ScoreTable) -> Chart:
    scored, lines = [one for one in standing.outcomes if one.variant in table.scores], []
    shown = _with_reference(standing, scored, _MOST_LINES)
    has_bands = len(shown) <= _MOST_SIDE_BY_SIDE
    for outcome in shown:
        own = table.scores[outcome.variant]
        values = _scale(table) * np.array([(one.value, *(one.interval or _NO_INTERVAL)) for one in own.values()]).T
        number, rates = _number(standing, outcome.variant), list(map(float, own))
        lines.append(Line(outcome.name, number, rates, *values[: 3 if has_bands else 1].tolist()))
    note = (
        f"{_scope(standing, shown, len(scored))}{' A band is the 95% interval.' * has_bands} "
        "Each utterance keeps a modality, so a line is flat beyond the highest rate that it can reach, "
        "and all along for a variant with one modality."
    )
    return Lines(table.title, "Missing rate", heading(table.measure), lines, note=note)


def reliability(standing: Standing, task: str, found: Mapping[str, Calibration]) -> Chart:
    scored, lines = [one for one in standing.outcomes if one.variant in found], []
    for outcome in (shown := _with_reference(standing, scored, _MOST_SIDE_BY_SIDE)):
        x, y = (100 * np.array([(one.confidence, one.accuracy) for one in found[outcome.variant].bins]).T).tolist()
        lines.append(Line(outcome.name, _number(standing, outcome.variant), x, y))
    note = (
        f"{_scope(standing, shown, len(scored))} A dot is a bin of probabilities, which may hold only a few. "
        "Below the dashed line, they are too sure."
    )
    return ReliabilityLines(f"{task}: reliability", "Probability (%)", "Came true (%)", lines, note=note)


def costs(standing: Standing) -> Iterator[Chart]:
    (scale, _), title = unit_of(standing.reference), measure_title(standing.reference)
    for name, label in (("parameters", "Parameters"), ("seconds", "Seconds of training")):
        known = [one for one in standing.outcomes if getattr(one, name) is not None]
        shown = _with_reference(standing, known, _MOST_LINES)
        series = [
            Dots(one.name, _number(standing, one.variant), [getattr(one, name)], [scale * one.score(standing.split)])
            for one in shown
        ]
        if len(series) > 1:
            yield Points(
                f"Score against {label.lower()}", label, title, series, note=_scope(standing, shown, len(known))
            )


def settings_against_dev(standing: Standing) -> Iterator[Chart]:
    """A figure for each key of the grid or the search."""
    tried, (scale, _) = list(_tried(standing)), unit_of(standing.reference)
    is_search = bool(standing.plan.study.search)
    note = "On dev. A dot is " + (
        "a trial of the search, which has one seed." if is_search else "a run of the grid, over all its seeds."
    )
    for key in list(dict.fromkeys(key for _, point, _ in tried for key in point))[:_MOST_KEYS]:
        having = [(variant, point[key], scale * dev) for variant, point, dev in tried if key in point]
        is_choice, series = any(parse_number(value) is None for _, value, _ in having), []
        for variant in dict.fromkeys(variant for variant, *_ in having):
            x, y = zip(*((value, dev) for own, value, dev in having if own == variant), strict=True)
            series.append(Dots(variant, _number(standing, variant), x if is_choice else list(map(parse_number, x)), y))
        yield Points(f"Dev against {key}", key, measure_title(standing.reference), series[: 2 * _MOST_LINES], note=note)


def _tried(standing: Standing) -> Iterator[tuple[str, dict[str, str], float]]:
    """The variant, settings and dev score of each trial that has one."""
    if not (search := standing.plan.study.search) or not standing.plan.trials:
        for trial, outcome in zip(standing.plan.trials, standing.tried, strict=False):
            yield trial.variant, {key: str(value) for key, value in trial.values.items()}, outcome.score("dev")
        return
    keys = dict.fromkeys(key for trial in standing.plan.trials for key in search.ranges_of(trial.variant))
    for line in read_result(standing.folder / "trials.csv", ("variant", *keys)).dropna(subset="dev").to_dict("records"):
        point = {key: line[key] or "None" for key in search.ranges_of(line["variant"]) if key in keys}
        yield line["variant"], point, line["dev"]


def _with_reference(standing: Standing, outcomes: list[Outcome], most: int) -> list[Outcome]:
    return sorted(outcomes, key=lambda one: one is not standing.reference)[:most]


def _scope(standing: Standing, shown: Sequence[Outcome], count: int = 0) -> str:
    which = f'"{shown[0].name}" on' if len(shown) == 1 else "On"
    some = f" Only {len(shown)} of {count} variants are drawn, in the table's order." * (len(shown) < count)
    return f"{which} {standing.split}, {over_seeds(shown, 'over')}.{some}"


def _side(measure: str) -> str:
    return f"{'Right' if merit(measure, 1) > 0 else 'Left'} of zero is better."


def _scale(table: ScoreTable) -> int:
    return 100 if is_share(table.measure) else 1


def _number(standing: Standing, variant: str) -> int:
    return list(standing.plan.study.variants).index(variant)
