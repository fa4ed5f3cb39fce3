"""studies/NAME/index.html. Every section has a size limit, so that the page stays small on any corpus."""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from scmm.pipeline.report.pages import data_address, write_page
from scmm.pipeline.runtime.console import progress
from scmm.pipeline.storage.files import remove
from scmm.pipeline.studies import charts
from scmm.pipeline.studies.breakdowns import Breakdowns
from scmm.pipeline.studies.caption import caveats_of, cost_notes, measure_title, method_of
from scmm.pipeline.studies.comparing import Comparison, Standing
from scmm.pipeline.studies.dialogues import page_dialogues
from scmm.pipeline.studies.further_tables import SUFFIXES, FurtherTables
from scmm.pipeline.studies.score_table import legend_of
from scmm.pipeline.studies.tables import COSTS, main_sheet, unit_of, written_p
from scmm.pipeline.targets.charts import Chart
from scmm.pipeline.targets.measures import merit

_LEVEL = 0.05
_MOST_DRAWN_TASKS, _MOST_FIGURES = 6, 12  # the latter in one row
_LARGEST_DOWNLOAD = 300_000  # bytes. A larger file is linked, and is not inside the page.


class Verdict(NamedTuple):
    name: str
    kind: str  # better, worse or empty
    claim: str
    evidence: str


def write_study_page(standing: Standing, further: FurtherTables) -> None:
    folder, found, answers, reference = standing.folder, further.breakdowns, further.answers, standing.reference
    remove(folder / "figures")
    numbers, dialogues = count(1), page_dialogues(answers)
    tables = [*found.per_class, *found.slices, *found.robustness]
    tasks = [task for task in reference.config.train.tasks if any(one.of["task"] == task for one in tables)]
    with progress("drawing", 0, "figure") as bar:

        def saved(some: Iterable[Chart]) -> list[tuple[Chart, Any]]:
            figures = []
            for chart in list(some)[:_MOST_FIGURES]:
                name = "-".join(re.findall(r"[^\W_]+", f"{next(numbers):02} {chart.title}".lower()))[:60]
                figures.append((chart, _drawn(chart, folder / "figures" / name)))
                bar.update()
            return figures

        figures = {
            "main": saved(charts.main_differences(standing)),
            "tasks": {task: saved(_task_charts(standing, found, task)) for task in tasks[:_MOST_DRAWN_TASKS]},
            "costs": saved(charts.costs(standing)),
            "settings": saved(charts.settings_against_dev(standing)),
        }
    write_page(
        folder / "index.html",
        "study.html",
        standing=standing,
        date=date.today().isoformat(),
        caveats=[*caveats_of(standing.outcomes), *standing.plan.notes],
        measure=measure_title(reference),
        verdicts=[_verdict(one, standing) for one in standing.comparisons if one.outcome is not reference],
        sheet=main_sheet(standing),
        cost_columns=COSTS,
        method=method_of(standing),
        cost_notes=list(cost_notes(standing)),
        figures=figures,
        tasks=tasks,
        found=found,
        legend=list(legend_of([*tables, *found.calibration], standing)),
        files=lambda name: _addresses(folder, name),
        case=further.case.dialogue,
        answers=answers,
        turn_counts=(sum(len(one["turns"]) for one in dialogues), sum(map(len, answers.dialogues.values()))),
        data={
            "variants": [{"name": one.name, "seeds": one.seed_count} for one in answers.outcomes],
            "tasks": [{"name": task.name, "isRating": not task.classes} for task in answers.said],
            "dialogues": dialogues,
        },
    )


def _task_charts(standing: Standing, found: Breakdowns, task: str) -> Iterator[Chart]:
    for table in (one for one in (*found.per_class, *found.slices) if one.of["task"] == task):
        yield from charts.differences(standing, table)
    yield from (charts.missing_curve(standing, one) for one in found.robustness if one.of["task"] == task)
    if task in found.reliability:
        yield charts.reliability(standing, task, found.reliability[task])


def _verdict(comparison: Comparison, standing: Standing) -> Verdict:
    """By the p that is corrected for the number of variants."""
    outcome, difference, p = comparison.outcome, comparison.difference, comparison.p_holm
    scale, digits = unit_of(outcome)
    scores = (f"{scale * one.score(standing.split):.{digits + 1}f}" for one in (outcome, standing.reference))
    evidence = " against ".join(scores)
    if difference is None or p is None:
        return Verdict(outcome.name, "", "cannot be tested", f"{evidence}, but {comparison.why_no_p}.")
    evidence += f", a difference of {scale * difference:+z.{digits + 1}f}"
    if comparison.difference_interval:
        low, high = (f"{scale * end:+z.{digits + 1}f}" for end in comparison.difference_interval)
        evidence += f" (95% interval {low} to {high})"
    evidence += f"; p {'= ' * (p >= 0.001)}{written_p(p)}"
    kind = "" if p >= _LEVEL else "better" if merit(outcome.measure, difference) > 0 else "worse"
    return Verdict(outcome.name, kind, f"is {kind}" if kind else "does not clearly differ", f"{evidence}.")


def _addresses(folder: Path, name: str) -> dict[str, str]:
    files = (file for suffix in SUFFIXES if (file := folder / f"{name}{suffix}").exists())
    return {file.name: data_address(file) if file.stat().st_size < _LARGEST_DOWNLOAD else file.name for file in files}


def _drawn(chart: Chart, path: Path) -> Any:
    import scmm.pipeline.studies.drawing  # noqa: F401  # it registers the study's kinds of chart
    from scmm.pipeline.report.figure_files import save_figure

    return save_figure(chart, path)
