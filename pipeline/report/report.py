"""results/report.html. Every section has a size limit, so that the page stays small on any corpus."""

import re
from collections import defaultdict
from datetime import date
from itertools import count
from pathlib import Path
from typing import Any

from scmm.pipeline.artifacts.model_folder import SavedModel
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.evaluation.resampling import METHOD
from scmm.pipeline.evaluation.results import Results
from scmm.pipeline.report.breakdowns import by_confidence, by_rate, by_slice
from scmm.pipeline.report.dialogues import Cells, sample_dialogues
from scmm.pipeline.report.network_charts import (
    MAX_RUNS,
    MAX_TERMS,
    kept_epochs,
    learning_curves,
    path_weights,
    run_name,
    tsne_maps,
)
from scmm.pipeline.report.pages import data_address, write_page
from scmm.pipeline.report.provenance import provenance
from scmm.pipeline.report.tables import banners, heading, problem_rows, score_tables, task_details
from scmm.pipeline.report.withheld import Withheld, worths, write_worths
from scmm.pipeline.targets.charts import Chart, Confusion

_MAX_TASKS, _MAX_SLICES, _MAX_PROBLEMS = 12, 12, 500
_WORTHS = "modalities.csv"


def write_report(path: Path, corpus: CorpusSection, model: SavedModel, results: Results, withheld: Withheld) -> None:
    """Its details are of one split: test if that was scored."""
    manifest, predictions, problems = results.manifest, results.predictions, results.problems
    settings = model.blueprint.settings
    scored = {one.split for one in results.scores} or {some.split for some in predictions}
    split = next(name for name in ("test", "dev", "train") if name in scored)
    tasks = settings.tasks[:_MAX_TASKS]
    first_seed = [some for some in predictions if (some.split, some.seed) == (split, settings.seeds[0])]
    shown = [some for some in first_seed if some.task.name in tasks]
    with_vectors = [some for some in shown if some.vectors is not None]
    (curves, terms), numbers, listed = learning_curves(model), count(1), problem_rows(problems)
    scores, ensemble = (sorted(some, key=lambda one: one.split != split) for some in (results.scores, results.ensemble))
    detailed = [one for one in scores if one.split == split and one.task.name in tasks]
    measured = [(one, one.task.selection_measure(settings.select_by)) for one in detailed]
    details = [task_details(one, predictions) for one in detailed]

    of_first = f"On {split}, of {run_name(model, model.runs[0])}."
    if by_modality := worths(scores, withheld, model, manifest):
        write_worths(path.with_name(_WORTHS), by_modality)

    def save(chart: Chart, of: str = "") -> Any:
        name = "-".join(re.findall(r"[^\W_]+", f"{next(numbers):02} {of} {chart.title}".lower()))[:60]
        return _saved(chart, path.parent / "figures" / name)

    write_page(
        path,
        "report.html",
        model=model,
        settings=settings,
        corpus=corpus.root.name or corpus.format,
        date=date.today().isoformat(),
        caveats=list(banners(results, settings.select_by)),
        train_rows=sorted({manifest.splits(fold).count("train") for fold in range(manifest.fold_count)}),
        heading=heading,
        split=split,
        method=METHOD,
        folds=manifest.fold_count,
        save=save,
        limits={"tasks": _MAX_TASKS, "runs": MAX_RUNS, "terms": MAX_TERMS, "slices": _MAX_SLICES},
        score_tables=score_tables(scores, manifest),
        ensemble_tables=score_tables(ensemble, manifest),
        worths=[group for group in by_modality if group[0].scores.task.name in tasks],
        worths_file={_WORTHS: data_address(path.with_name(_WORTHS))} if by_modality else {},
        tasks=details,
        slices=[by_slice(*pair, results.slices) for pair in measured if results.slices],
        rates=[by_rate(*pair, results.robustness) for pair in measured if results.robustness],
        calibration=[found for one in detailed if (found := by_confidence(one, results.calibration))],
        kept_epochs=list(kept_epochs(model)),
        curves=curves,
        terms=terms,
        paths=[chart.about(of_first) for some in with_vectors[:1] for chart in path_weights(some)],
        maps=[chart.about(of_first) for chart in tsne_maps(with_vectors)],
        dialogues=sample_dialogues(shown, manifest, _cells(details)),
        problems=listed[:_MAX_PROBLEMS],
        problem_count=len({problem.id for problem in problems}),
        provenance=provenance(corpus, manifest, model),
    )


def _cells(details: list[dict[str, Any]]) -> Cells:
    cells = defaultdict(list)
    for task in details:
        for members in (chart.members for chart in task["charts"] if isinstance(chart, Confusion)):
            for (label, answer), places in members.items():
                for row in task["numbers"][sorted(set(places))].tolist():
                    cells[task["name"], row].append(f"{label},{answer}")
    return cells


def _saved(chart: Chart, path: Path) -> Any:
    from scmm.pipeline.report.figure_files import save_figure

    return save_figure(chart, path)
