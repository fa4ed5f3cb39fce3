"""A study's table, ranked on dev, as Markdown, LaTeX and CSV."""

import re
from pathlib import Path
from typing import Any

from tabulate import LATEX_ESCAPE_RULES, tabulate

from scmm.pipeline.evaluation.results import format_score, write_records
from scmm.pipeline.storage.files import write_csv, write_text
from scmm.pipeline.studies.caption import caption_of
from scmm.pipeline.studies.choosing import choose
from scmm.pipeline.studies.comparing import Comparison, compare
from scmm.pipeline.studies.outcomes import Outcome
from scmm.pipeline.studies.plan import Plan
from scmm.pipeline.targets.measures import merit

# What tabulate leaves unescaped. After a row's \\, LaTeX would read [ or * as an option.
_LATEX_ESCAPES = {"[": "{[}", "*": "{*}", "|": "$|$", "±": r"$\pm$", "β": r"$\beta$", "Δ": r"$\Delta$", "–": "--"}
_NONE = "n/a"
_STYLE = {"headers": "firstrow", "disable_numparse": True, "stralign": "right", "colalign": ["left"]}


def write_tables(plan: Plan, folder: Path) -> str:
    """Returns the Markdown. A variant stands at its best settings on dev; no other's test is shown."""
    best, every = choose(plan, folder)
    best.sort(key=lambda outcome: -merit(outcome.measure, outcome.score("dev")))
    split = "test" if all("test" in outcome.metrics for outcome in best) else "dev"
    comparisons = compare(best, plan, split)
    has_centring, has_settings = any(one.centre_by for one in best), any(one.settings for one in best)
    rows = [_row(comparison, split, has_centring) for comparison in comparisons]
    cells = [_cells(row, outcome, split, has_settings) for row, outcome in zip(rows, best, strict=True)]
    table, caption = [list(cells[0]), *(list(row.values()) for row in cells)], caption_of(plan, comparisons, split)
    write_records(folder / "table.csv", rows)
    tried = ((one.variant, one.settings, one.score("dev"), one.folders.data.parent.name) for one in every)
    write_csv(folder / "runs.csv", ("variant", "settings", "dev", "folder"), tried)
    # The settings of a search, or of each fold, would not fit on a page.
    is_wide = plan.study.search or any(len({part.run.point for part in one.parts}) > 1 for one in best)
    narrow = [[cell for title, cell in zip(table[0], row, strict=True) if title != "Settings"] for row in table]
    write_text(folder / "table.tex", _latex(narrow if is_wide else table, caption))
    write_text(folder / "table.md", markdown := _markdown(table, caption))
    return markdown


def _row(comparison: Comparison, split: str, has_centring: bool) -> dict[str, Any]:
    outcome = comparison.outcome
    row: dict[str, Any] = {"variant": outcome.variant, "settings": outcome.settings, "measure": outcome.measure}
    for shown in dict.fromkeys(("dev", split)):
        row |= {shown: outcome.score(shown), f"{shown}_std": outcome.spread(shown)}
    row["ci_low"], row["ci_high"] = comparison.interval or (None, None)
    row |= {"difference": comparison.difference, "p": comparison.p, "p_holm": comparison.p_holm}
    row |= {"seeds": outcome.seed_count, "parameters": outcome.parameters, "training_seconds": outcome.seconds}
    if has_centring:  # a CSV has no caption to say so
        row["centre_by"] = outcome.centre_by
    for task, measures in outcome.metrics[split].items():
        row |= {f"{split}.{task}.{measure}": values["mean"] for measure, values in measures.items()}
    return row


def _cells(row: dict[str, Any], outcome: Outcome, split: str, has_settings: bool) -> dict[str, str]:
    cells = {"Variant": row["variant"]} | ({"Settings": row["settings"]} if has_settings else {})
    scale, digits = (100, 1) if outcome.is_in_percent else (1, 3)
    for shown in dict.fromkeys(("dev", split)):
        cells[shown.title()] = format_score(row[shown], row[f"{shown}_std"], scale, digits + 1)
    cells["95% CI"] = _NONE
    if row["ci_low"] is not None:
        low, high = (f"{scale * row[end]:.{digits}f}" for end in ("ci_low", "ci_high"))
        cells["95% CI"] = f"{low} to {high}" if low.startswith("-") else f"{low}–{high}"
    is_reference = row["difference"] is None
    cells["Δ"] = "" if is_reference else f"{scale * row['difference']:+.{digits + 1}f}"
    for title, key in (("p", "p"), ("p (Holm)", "p_holm")):
        cells[title] = "" if is_reference else _p_value(row[key])
    for task, scores in outcome.by_task(split).items() if len(outcome.metrics[split]) > 1 else ():
        cells[f"{task.name} "] = f"{scale * scores['mean']:.{digits}f}"  # a task may be named p
    for title, key in (("Parameters", "parameters"), ("Training (s)", "training_seconds")):
        cells[title] = _NONE if row[key] is None else f"{row[key]:,.0f}"
    return cells


def _p_value(p: float | None) -> str:
    return _NONE if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def _markdown(table: list[list[str]], caption: str) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*|<\[]|(?<!\w)_", r"\\\g<0>", " ".join(text.split()))

    return tabulate([map(escaped, row) for row in table], tablefmt="pipe", **_STYLE) + f"\n\n{escaped(caption)}\n"


def _latex(table: list[list[str]], caption: str) -> str:
    def quoted(text: str) -> str:
        return re.sub(r'"(.*?)"', r"``\1''", " ".join(text.split()))

    body = tabulate([map(quoted, row) for row in table], tablefmt="latex_booktabs", **_STYLE)
    body += f"\n\\caption{{{quoted(caption).translate(str.maketrans(LATEX_ESCAPE_RULES))}}}"
    body = body.translate(str.maketrans(_LATEX_ESCAPES))
    return f"% Needs \\usepackage{{booktabs}}.\n\\begin{{table*}}\n\\centering\\small\n{body}\n\\end{{table*}}\n"
