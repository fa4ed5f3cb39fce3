"""A study's main table, as Markdown, LaTeX and CSV."""

from dataclasses import replace
from typing import Any

from scmm.pipeline.evaluation.results import format_score, write_records
from scmm.pipeline.storage.files import write_text
from scmm.pipeline.studies.caption import caption_of
from scmm.pipeline.studies.comparing import Comparison, Standing
from scmm.pipeline.studies.outcomes import Outcome
from scmm.pipeline.studies.typesetting import NONE, Sheet, latex, markdown

COSTS = ("Parameters", "Training (s)")


def write_main_table(standing: Standing) -> str:
    """Returns the Markdown."""
    folder, sheet = standing.folder, main_sheet(standing)
    write_records(folder / "table.csv", [_record(one, standing) for one in standing.comparisons])
    write_records(folder / "runs.csv", [_tried(one, standing) for one in standing.tried])
    write_text(folder / "table.tex", latex([_without(sheet, "Settings") if _has_long_settings(standing) else sheet]))
    write_text(folder / "table.md", text := markdown([sheet]))
    return text


def main_sheet(standing: Standing) -> Sheet:
    cells = [_cells(one, standing) for one in standing.comparisons]
    return Sheet(list(cells[0]), [list(row.values()) for row in cells], caption_of(standing))


def _has_long_settings(standing: Standing) -> bool:
    """Those of a search, or of each fold, would not fit on a page."""
    by_fold = any(len({part.run.point for part in one.parts}) > 1 for one in standing.outcomes)
    return bool(standing.plan.study.search) or by_fold


def unit_of(outcome: Outcome) -> tuple[int, int]:
    """The factor of the table's scores, and the decimals of its intervals."""
    return (100, 1) if outcome.is_in_percent else (1, 3)


def written_p(p: float | None) -> str:
    return NONE if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def _without(sheet: Sheet, title: str) -> Sheet:
    header, *rows = (
        [cell for own, cell in zip(sheet.header, row, strict=True) if own != title]
        for row in (sheet.header, *sheet.rows)
    )
    return replace(sheet, header=header, rows=rows)


def _tried(outcome: Outcome, standing: Standing) -> dict[str, Any]:
    dev = outcome.score("dev") if "dev" in outcome.metrics else None
    return standing.key_of(outcome) | {
        "settings": outcome.settings,
        "dev": dev,
        "folder": outcome.folders.data.parent.name,
    }


def _record(comparison: Comparison, standing: Standing) -> dict[str, Any]:
    outcome, split = comparison.outcome, standing.split
    row = standing.key_of(outcome) | {"settings": outcome.settings, "measure": outcome.measure}
    for shown in dict.fromkeys(("dev", split)):
        is_scored = shown in outcome.metrics
        row[shown], row[f"{shown}_std"] = (outcome.score(shown), outcome.spread(shown)) if is_scored else (None, None)
    row["ci_low"], row["ci_high"] = comparison.interval or (None, None)
    row |= {"difference": comparison.difference, "p": comparison.p, "p_holm": comparison.p_holm}
    row |= {"seeds": outcome.seed_count, "parameters": outcome.parameters, "training_seconds": outcome.seconds}
    row["difference_low"], row["difference_high"] = comparison.difference_interval or (None, None)
    for task, measures in outcome.metrics[split].items():
        row |= {f"{split}.{task}.{measure}": values["mean"] for measure, values in measures.items()}
    return row


def _cells(comparison: Comparison, standing: Standing) -> dict[str, str]:
    """Every variant gets the same columns."""
    outcome, outcomes, split = comparison.outcome, standing.outcomes, standing.split
    scale, digits = unit_of(outcome)
    cells = {"Variant": outcome.name} | ({"Settings": outcome.settings} if any(o.settings for o in outcomes) else {})
    for shown in dict.fromkeys(("dev", split)):
        if shown in outcome.metrics:
            cells[shown.title()] = format_score(outcome.score(shown), outcome.spread(shown), scale, digits + 1)
        elif any(shown in one.metrics for one in outcomes):
            cells[shown.title()] = NONE
    cells["95% CI"] = NONE
    if comparison.interval:
        low, high = (f"{scale * end:.{digits}f}" for end in comparison.interval)
        cells["95% CI"] = f"{low} to {high}" if low.startswith("-") else f"{low}–{high}"
    difference = NONE if comparison.difference is None else f"{scale * comparison.difference:+z.{digits + 1}f}"
    tested = {"Δ": difference, "p": written_p(comparison.p), "p (Holm)": written_p(comparison.p_holm)}
    cells |= dict.fromkeys(tested, "") if outcome is standing.reference else tested
    means = {task.name: f"{scale * scores['mean']:.{digits}f}" for task, scores in outcome.by_task(split).items()}
    tasks = [task for task in outcome.config.train.tasks if any(task in one.metrics[split] for one in outcomes)]
    for task in tasks if len(tasks) > 1 else ():
        cells[f"{task} "] = means.get(task, NONE)  # a task may be named p
    for title, cost in zip(COSTS, (outcome.parameters, outcome.seconds), strict=True):
        if standing.plan.trials:
            cells[title] = NONE if cost is None else f"{cost:,.0f}"
    return cells
