"""results/report.html. Every section has a size limit, so that the page stays small on any corpus."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from scmm.pipeline.artifacts.manifest import Manifest, Problem
from scmm.pipeline.artifacts.model_folder import SavedModel
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.media_checks import LEAK, LENGTH
from scmm.pipeline.evaluation.metrics import TaskScores, baseline_scores
from scmm.pipeline.evaluation.predictions import Predictions, pooled
from scmm.pipeline.report.charts import COLOURS, HEIGHT, WIDTH, line_chart, tsne
from scmm.pipeline.report.dialogues import sample_dialogues
from scmm.pipeline.report.pages import write_page

_MAX_TASKS, _MAX_CLASSES, _MAX_CURVES, _MAX_PROBLEMS = 12, 30, 20, 500


def write_report(
    path: Path,
    corpus: CorpusSection,
    model: SavedModel,
    manifest: Manifest,
    predictions: list[Predictions],
    scores: list[TaskScores],
    withheld: dict[str, list[TaskScores]],
    problems: list[Problem],
    caveats: list[str],
) -> None:
    """Its details are of one split: test if that was scored."""
    settings = model.blueprint.settings
    if model.blueprint.kinds:
        return
    scored = {one.split for one in scores} or {some.split for some in predictions}
    split = next(name for name in ("test", "dev", "train") if name in scored)
    tasks = settings.tasks[:_MAX_TASKS]
    first_seed = [some for some in predictions if (some.split, some.seed) == (split, settings.seeds[0])]
    shown = [some for some in first_seed if some.task.name in tasks and some.task.kind == "class"]
    with_vectors = [some for some in shown if some.vectors is not None]
    write_page(
        path,
        "report.html",
        model=model,
        settings=settings,
        caveats=caveats,
        split=split,
        folds=manifest.fold_count,
        scores=[(one, baseline_scores(one, manifest)) for one in sorted(scores, key=lambda one: one.split != split)],
        withheld=_withheld(scores, withheld, str(settings.select_by)),
        tasks=[_by_class(one, predictions) for one in scores if one.split == split and one.task.name in tasks],
        curves=_curves(model),
        paths=_path_weights(with_vectors[0]),
        maps=list(_tsne_plots(with_vectors, manifest)),
        dialogues=sample_dialogues(shown, manifest),
        problems=sorted(problems, key=lambda problem: problem.modality.endswith((LENGTH, LEAK)))[:_MAX_PROBLEMS],
        problem_count=len(problems),
        provenance=_provenance(corpus, model),
    )


def _withheld(scores: list[TaskScores], withheld: dict[str, list[TaskScores]], measure: str) -> dict[str, Any]:
    rows = zip(scores, *withheld.values(), strict=True)
    return {"modalities": list(withheld), "rows": [(row[0], [one.means[measure] for one in row]) for row in rows]}


def _by_class(scores: TaskScores, predictions: list[Predictions]) -> dict[str, Any]:
    by_class, confusion = scores.by_class, np.zeros([len(scores.task.classes)] * 2)
    own = [some for some in predictions if (some.split, some.task) == (scores.split, scores.task)]
    np.add.at(confusion, pooled(own), 1 / len(scores.seeds))
    kept = np.sort(np.argsort(-by_class["support"], kind="stable")[:_MAX_CLASSES])
    shares = confusion / confusion.sum(1, keepdims=True).clip(min=1)
    rows = [
        {
            "name": scores.task.classes[number],
            **{measure: values[number] for measure, values in by_class.items()},
            "cells": list(zip(confusion[number, kept], shares[number, kept], strict=True)),
        }
        for number in kept
    ]
    return {"name": scores.task.name, "rows": rows, "left_out": len(scores.task.classes) - len(kept)}


def _curves(model: SavedModel) -> dict[str, Any]:
    runs, measure = model.runs[:_MAX_CURVES], model.blueprint.settings.select_by
    titles = {"train_loss": "Train loss", "dev_loss": "Dev cross-entropy", "dev_score": f"Dev {measure}"}
    kept = [run.best_epoch for run in runs]
    drawn = {
        title: line_chart([[epoch[key] for epoch in run.history] for run in runs], kept)
        for key, title in titles.items()
    }
    return {"charts": drawn, "runs": runs, "width": WIDTH, "height": HEIGHT}


def _path_weights(predictions: Predictions) -> dict[str, list[dict[str, Any]]]:
    """For each selection module, its paths' mean weight and the range of most utterances'."""
    modules = defaultdict(list)
    for name, weights in predictions.path_weights.items():
        module, _, path = name.rpartition(".")
        low, high = np.quantile(weights, [0.05, 0.95])
        modules[module].append({"name": path, "mean": weights.mean(), "low": low, "high": high})
    return modules


def _tsne_plots(predictions: list[Predictions], manifest: Manifest) -> Iterator[dict[str, Any]]:
    embedded = {}  # tasks that share a network share its vectors
    for some in predictions:
        assert some.vectors is not None
        if id(some.vectors) not in embedded:
            embedded[id(some.vectors)] = tsne(some.vectors)
        if found := embedded[id(some.vectors)]:
            points = [(*point, label) for point, label in zip(found[1], some.labels[found[0]], strict=True)]
            yield {"task": some.task.name, "points": points, "classes": some.task.classes[: len(COLOURS)]}


def _provenance(corpus: CorpusSection, model: SavedModel) -> dict[str, list[tuple[str, str]]]:
    blueprint = model.blueprint
    # A report is passed around, so it has no path.
    sections = {"corpus": {"reader": corpus.format, **corpus.model_dump(mode="json"), "root": Path(corpus.root).name}}
    sections |= {name: model.extractor(name) for name in blueprint.widths}
    sections |= {
        "model": blueprint.model.identity,
        "train": blueprint.settings.model_dump(mode="json"),
        "versions": model.versions,
    }
    return {name: list(_flattened(section)) for name, section in sections.items()}


def _flattened(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, prefix if key in ("options", "settings") else f"{prefix}{key}.")
        elif key != "format":
            yield f"{prefix}{key}", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
