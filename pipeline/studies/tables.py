"""A study's table, ranked on dev, as Markdown, LaTeX and CSV."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.evaluation.resampling import RESAMPLES, holm, paired_p_value, resample
from scmm.pipeline.storage.files import write_csv, write_text
from scmm.pipeline.studies.outcomes import TrialOutcome
from scmm.pipeline.studies.plan import Plan

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "[": "{[}",
    "*": "{*}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "±": r"$\pm$",
    "β": r"$\beta$",
    "Δ": r"$\Delta$",
    "–": "--",
}


def write_tables(plan: Plan, folders: dict[str, Folders], target: Path) -> str:
    """Returns the Markdown. A variant stands at its best point of the grid on dev; no other's test is shown."""
    outcomes = [TrialOutcome(trial, folders[trial.folder_name]) for trial in plan.trials]
    chosen: dict[str, TrialOutcome] = {}
    for outcome in sorted(outcomes, key=lambda outcome: -outcome.score("dev")):
        chosen.setdefault(outcome.trial.variant, outcome)
    split = "test" if all("test" in outcome.metrics for outcome in outcomes) else "dev"
    lines = list(_lines(chosen, plan.reference, split))
    cells = [_cells(line, chosen[line["variant"]], split) for line in lines]
    table = [list(cells[0]), *(list(row.values()) for row in cells)]
    caption = _caption(plan, outcomes, split)
    columns = list(dict.fromkeys(name for line in lines for name in line))
    write_csv(target / "table.csv", columns, ([line.get(name) for name in columns] for line in lines))
    tried = ((one.trial.variant, one.trial.point, one.score("dev"), one.trial.folder_name) for one in outcomes)
    write_csv(target / "runs.csv", ("variant", "settings", "dev", "folder"), tried)
    write_text(target / "table.tex", _latex(table, caption))
    write_text(target / "table.md", markdown := _markdown(table, caption))
    return markdown


def _lines(chosen: dict[str, TrialOutcome], reference: str, split: str) -> Iterator[dict[str, Any]]:
    resampled = {
        name: resample(outcome.folders.results / "predictions.csv", split, outcome.measure)
        for name, outcome in chosen.items()
    }
    tests = {name: paired_p_value(resampled[name], resampled[reference]) for name in chosen if name != reference}
    corrected = holm({name: p for name, p in tests.items() if p is not None})
    for name, outcome in chosen.items():
        line: dict[str, Any] = {"variant": name, "settings": outcome.trial.point, "measure": outcome.measure}
        for shown in dict.fromkeys(("dev", split)):
            line |= {shown: outcome.score(shown), f"{shown}_std": outcome.spread(shown)}
        line["ci_low"], line["ci_high"] = resampled[name].interval
        line["difference"] = None if name == reference else outcome.score(split) - chosen[reference].score(split)
        line |= {"p": tests.get(name), "p_holm": corrected.get(name), "seeds": len(outcome.by_seed("dev"))}
        line |= {"parameters": outcome.parameters, "training_seconds": round(outcome.seconds, 2)}
        for task, measures in outcome.metrics[split].items():
            line |= {f"{split}.{task}.{measure}": values["mean"] for measure, values in measures.items()}
        yield line


def _cells(line: dict[str, Any], outcome: TrialOutcome, split: str) -> dict[str, str]:
    cells = {"Variant": line["variant"]} | ({"Settings": line["settings"]} if line["settings"] else {})
    for shown in dict.fromkeys(("dev", split)):
        spread = line[f"{shown}_std"]
        cells[shown.title()] = f"{100 * line[shown]:.2f}" + ("" if spread is None else f" ± {100 * spread:.2f}")
    cells["95% CI"] = f"{100 * line['ci_low']:.1f}–{100 * line['ci_high']:.1f}"
    cells["Δ"] = "" if line["difference"] is None else f"{100 * line['difference']:+.2f}"
    for title, key in (("p", "p"), ("p (Holm)", "p_holm")):
        cells[title] = "" if line[key] is None else f"{line[key]:.3f}"
    for task, measures in outcome.metrics[split].items() if len(outcome.metrics[split]) > 1 else ():
        cells[f"{task} "] = f"{100 * measures[outcome.measure]['mean']:.1f}"  # a task may be named p
    return cells | {"Parameters": f"{line['parameters']:,}", "Training (s)": f"{line['training_seconds']:,.0f}"}


def _caption(plan: Plan, outcomes: list[TrialOutcome], split: str) -> str:
    config = plan.trials[0].config
    measure = config.train.select_by.replace("_f1", " F1").capitalize()
    modalities = ", ".join(config.modalities) + " alone" * (len(config.modalities) == 1)
    devices = sorted({run["device"] for outcome in outcomes for run in outcome.runs})
    sentences = [
        plan.study.summary and f"{plan.study.summary.rstrip('.')}.",
        f"{measure} in % for {', '.join(config.train.tasks)} on {Path(config.corpus.root).name or 'the corpus'}, "
        f"as the mean ± standard deviation over {len(config.train.seeds)} seeds, ranked on dev.",
        "Every variant had the same grid, and stands at its best point on dev." * bool(plan.study.grid),
        f'The reference, "{plan.reference}", has {modalities}.',
        f"The interval, the difference to the reference and its paired test are on {split}, from {RESAMPLES:,} "
        f"resamples of dialogues and seeds. Training time is for one seed, on {' and '.join(devices)}.",
        *dict.fromkeys(caveat for outcome in outcomes for caveat in outcome.metrics["caveats"]),
        *plan.notes,
    ]
    return " ".join(filter(None, sentences))


def _markdown(table: list[list[str]], caption: str) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*|<\[]|(?<!\w)_", r"\\\g<0>", " ".join(text.split()))

    rows = [[escaped(cell) for cell in row] for row in table]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in padded) + f"\n{escaped(caption)}\n"


def _latex(table: list[list[str]], caption: str) -> str:
    def escaped(text: str) -> str:
        return "".join(_LATEX.get(sign, sign) for sign in re.sub(r'"(.*?)"', r"``\1''", " ".join(text.split())))

    header, *rows = (" & ".join(map(escaped, row)) + r" \\" for row in table)
    lines = [
        *(r"% Needs \usepackage{booktabs}.", r"\begin{table*}", r"\centering\small"),
        *(rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}", r"\toprule", header, r"\midrule", *rows),
        *(r"\bottomrule", r"\end{tabular}", rf"\caption{{{escaped(caption)}}}", r"\end{table*}"),
    ]
    return "\n".join(lines) + "\n"
