"""A study's table, ranked on dev, as Markdown, LaTeX and CSV."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from tabulate import LATEX_ESCAPE_RULES, tabulate

from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.evaluation.metrics import format_score
from scmm.pipeline.evaluation.resampling import RESAMPLES, holm, paired_p_value, resample
from scmm.pipeline.storage.files import write_csv, write_text
from scmm.pipeline.studies.outcomes import TrialOutcome
from scmm.pipeline.studies.plan import Plan
from scmm.pipeline.studies.ranges import Search
from scmm.pipeline.targets.measures import is_share, merit, title_of

# What tabulate leaves unescaped. After a row's \\, LaTeX would read [ or * as an option.
_LATEX_ESCAPES = {"[": "{[}", "*": "{*}", "|": "$|$", "±": r"$\pm$", "β": r"$\beta$", "Δ": r"$\Delta$", "–": "--"}
_STYLE = {"headers": "firstrow", "disable_numparse": True, "stralign": "right", "colalign": ["left"]}


def write_tables(plan: Plan, folders: dict[str, Folders], target: Path) -> str:
    """Returns the Markdown. A variant stands at its best point of the grid on dev; no other's test is shown."""
    outcomes = [TrialOutcome(trial, folders[trial.folder_name]) for trial in plan.trials]
    chosen: dict[str, TrialOutcome] = {}
    for outcome in sorted(outcomes, key=lambda outcome: -merit(outcome.measure, outcome.score("dev"))):
        chosen.setdefault(outcome.trial.variant, outcome)
    split = "test" if all("test" in outcome.metrics for outcome in outcomes) else "dev"
    rows = list(_rows(chosen, plan.reference, split))
    has_settings = any(row["settings"] for row in rows)
    cells = [_cells(row, chosen[row["variant"]], split, has_settings) for row in rows]
    table, caption = (
        [list(cells[0]), *(list(row.values()) for row in cells)],
        _caption(plan, list(chosen.values()), split),
    )
    unrounded = pd.DataFrame(rows, dtype=object).fillna("")
    write_csv(target / "table.csv", list(unrounded), unrounded.to_numpy())
    tried = ((one.trial.variant, one.trial.point, one.score("dev"), one.trial.folder_name) for one in outcomes)
    write_csv(target / "runs.csv", ("variant", "settings", "dev", "folder"), tried)
    # A search's settings would not fit on a page.
    narrow = [[cell for title, cell in zip(table[0], row, strict=True) if title != "Settings"] for row in table]
    write_text(target / "table.tex", _latex(narrow if plan.study.search else table, caption))
    write_text(target / "table.md", markdown := _markdown(table, caption))
    return markdown


def _rows(chosen: dict[str, TrialOutcome], reference: str, split: str) -> Iterator[dict[str, Any]]:
    resampled = {
        name: resample(outcome.folders.results / "predictions.csv", split, outcome.measures)
        for name, outcome in chosen.items()
    }
    tests = {name: paired_p_value(resampled[name], resampled[reference]) for name in chosen if name != reference}
    corrected = holm({name: p for name, p in tests.items() if p is not None})
    for name, outcome in chosen.items():
        row: dict[str, Any] = {"variant": name, "settings": outcome.trial.point, "measure": outcome.measure}
        for shown in dict.fromkeys(("dev", split)):
            row |= {shown: outcome.score(shown), f"{shown}_std": outcome.spread(shown)}
        row["ci_low"], row["ci_high"] = resampled[name].interval
        row["difference"] = None if name == reference else outcome.score(split) - chosen[reference].score(split)
        row |= {"p": tests.get(name), "p_holm": corrected.get(name), "seeds": len(outcome.by_seed("dev"))}
        row |= {"parameters": outcome.parameters, "training_seconds": round(outcome.seconds, 2)}
        if any(one.trial.config.train.centre_by for one in chosen.values()):  # a CSV has no caption to say so
            row["centre_by"] = outcome.trial.config.train.centre_by
        for task, measures in outcome.metrics[split].items():
            row |= {f"{split}.{task}.{measure}": values["mean"] for measure, values in measures.items()}
        yield row


def _cells(row: dict[str, Any], outcome: TrialOutcome, split: str, has_settings: bool) -> dict[str, str]:
    cells = {"Variant": row["variant"]} | ({"Settings": row["settings"]} if has_settings else {})
    scale, digits = _notation(outcome)
    for shown in dict.fromkeys(("dev", split)):
        cells[shown.title()] = format_score(row[shown], row[f"{shown}_std"], scale, digits + 1)
    low, high = (f"{scale * row[end]:.{digits}f}" for end in ("ci_low", "ci_high"))
    cells["95% CI"] = f"{low} to {high}" if low.startswith("-") else f"{low}–{high}"
    cells["Δ"] = "" if row["difference"] is None else f"{scale * row['difference']:+.{digits + 1}f}"
    for title, key in (("p", "p"), ("p (Holm)", "p_holm")):
        cells[title] = "" if row[key] is None else f"{row[key]:.3f}"
    for task, scores in outcome.by_task(split).items() if len(outcome.metrics[split]) > 1 else ():
        cells[f"{task.name} "] = f"{scale * scores['mean']:.{digits}f}"  # a task may be named p
    return cells | {"Parameters": f"{row['parameters']:,}", "Training (s)": f"{row['training_seconds']:,.0f}"}


def _notation(outcome: TrialOutcome) -> tuple[int, int]:
    """The scale, and the digits after the point. A mean over shares and correlations is in % too."""
    return (100, 1) if any(map(is_share, outcome.measures.values())) else (1, 3)


def _caption(plan: Plan, outcomes: list[TrialOutcome], split: str) -> str:
    config = plan.trials[0].config
    titles = list(dict.fromkeys(map(title_of, outcomes[0].measures.values())))
    measure = "The mean of " * (len(titles) > 1) + " and ".join(titles) + " in %" * (_notation(outcomes[0])[0] == 100)
    modalities = ", ".join(config.modalities) + " alone" * (len(config.modalities) == 1)
    devices = sorted({run["device"] for outcome in outcomes for run in outcome.runs})
    sentences = [
        plan.study.summary and f"{plan.study.summary.rstrip('.')}.",
        f"{measure} for {', '.join(config.train.tasks)} on {Path(config.corpus.root).name or 'the corpus'}, "
        f"as the mean ± standard deviation over {len(config.train.seeds)} seeds, ranked on dev"
        + ", where lower is better" * (merit(outcomes[0].measure, 1) < 0)
        + ".",
        "Every variant had the same grid, and stands at its best point on dev." * bool(plan.study.grid),
        _search_sentence(plan.study.search, outcomes) if plan.study.search else "",
        f'The reference, "{plan.reference}", has {modalities}.',
        f"The interval, the difference to the reference and its paired test are on {split}, from {RESAMPLES:,} "
        f"resamples of dialogues and seeds. Training time is for one seed, on {' and '.join(devices)}.",
        *dict.fromkeys(
            f'"{outcome.trial.variant}": ' * any(caveat not in other.metrics["caveats"] for other in outcomes) + caveat
            for outcome in outcomes
            for caveat in outcome.metrics["caveats"]
        ),
        *plan.notes,
    ]
    return " ".join(filter(None, sentences))


def _search_sentence(search: Search, outcomes: list[TrialOutcome]) -> str:
    searched = [", ".join(search.ranges), "ranges of its own" * any(search.variants.values())]
    has_folds = any(run["fold"] for run in outcomes[0].runs)
    return (
        f"Every variant had a search of {search.trials} trials (Optuna's TPE, seed {search.seed}) over "
        f"{' and '.join(filter(None, searched))}, each with one seed and on dev alone, and stands at its best."
        + " The folds share one search, and one fold's dev rows are another's test rows."
        * has_folds
    )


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
