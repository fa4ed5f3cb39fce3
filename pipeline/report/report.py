"""results/report.html. Every section has a size limit, so that the page stays small on any corpus."""

from itertools import count
from pathlib import Path

from scmm.pipeline.artifacts.manifest import Manifest, Problem
from scmm.pipeline.artifacts.model_folder import SavedModel
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.media_checks import LEAK, LENGTH
from scmm.pipeline.evaluation.metrics import TaskScores
from scmm.pipeline.evaluation.predictions import Predictions
from scmm.pipeline.report.dialogues import sample_dialogues
from scmm.pipeline.report.network_charts import MAX_RUNS, MAX_TERMS, learning_curves, path_weights, tsne_maps
from scmm.pipeline.report.pages import write_page
from scmm.pipeline.report.provenance import provenance
from scmm.pipeline.report.tables import score_tables, task_details, withheld_table
from scmm.pipeline.targets.charts import Chart

_MAX_TASKS, _MAX_PROBLEMS = 12, 500


def write_report(
    path: Path,
    corpus: CorpusSection,
    model: SavedModel,
    manifest: Manifest,
    predictions: list[Predictions],
    scores: list[TaskScores],
    ensemble: list[TaskScores],
    withheld: dict[str, list[TaskScores]],
    problems: list[Problem],
    caveats: list[str],
) -> None:
    """Its details are of one split: test if that was scored."""
    settings = model.blueprint.settings
    scored = {one.split for one in scores} or {some.split for some in predictions}
    split = next(name for name in ("test", "dev", "train") if name in scored)
    tasks = settings.tasks[:_MAX_TASKS]
    first_seed = [some for some in predictions if (some.split, some.seed) == (split, settings.seeds[0])]
    shown = [some for some in first_seed if some.task.name in tasks]
    with_vectors = [some for some in shown if some.vectors is not None]
    (curves, terms), numbers = learning_curves(model), count(1)
    write_page(
        path,
        "report.html",
        model=model,
        settings=settings,
        caveats=caveats,
        split=split,
        folds=manifest.fold_count,
        svg=lambda chart: _drawn(chart, f"figure{next(numbers)}"),
        limits={"tasks": _MAX_TASKS, "runs": MAX_RUNS, "terms": MAX_TERMS},
        score_tables=score_tables(sorted(scores, key=lambda one: one.split != split), manifest),
        ensemble_tables=score_tables(sorted(ensemble, key=lambda one: one.split != split), manifest),
        withheld=withheld_table(scores, withheld, settings.select_by, split),
        tasks=[task_details(one, predictions) for one in scores if one.split == split and one.task.name in tasks],
        curves=curves,
        terms=terms,
        paths=path_weights(with_vectors[0]),
        maps=list(tsne_maps(with_vectors)),
        dialogues=sample_dialogues(shown, manifest),
        problems=sorted(problems, key=lambda problem: problem.modality.endswith((LENGTH, LEAK)))[:_MAX_PROBLEMS],
        problem_count=len(problems),
        provenance=provenance(corpus, model),
    )


def _drawn(chart: Chart, name: str) -> str:
    from scmm.pipeline.report.inline_svg import inline_svg

    return inline_svg(chart, name)
