"""The charts of the networks themselves: how they learned, the paths that they chose, and their vectors."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np

from scmm.pipeline.artifacts.model_folder import Run, SavedModel
from scmm.pipeline.evaluation.predictions import Predictions
from scmm.pipeline.targets.charts import Curve, Curves, Embedding, Shares, seeded_sample
from scmm.pipeline.targets.measures import is_share, title_of
from scmm.pipeline.targets.selection import selection_name

MAX_RUNS, MAX_TERMS = 20, 16
_SHORT_LEGEND = 6


def learning_curves(model: SavedModel) -> tuple[list[Curves], list[Curves]]:
    """Those of the losses and the dev score, and those of each term of a loss that has several."""
    whole: dict[tuple[str, str], list[Curve]] = defaultdict(list)  # by title and by the name of the axis
    terms: dict[tuple[str, str], list[Curve]] = defaultdict(list)
    for number, run in enumerate(runs := model.runs[:MAX_RUNS]):
        name, (title, unit, scale) = run_name(model, run), _dev_score(model, run)
        for key, axis, factor in (
            ("train_loss", ("Train loss", "Loss"), 1),
            ("dev_loss", ("Dev loss", "Loss"), 1),
            ("dev_score", (title, unit), scale),
        ):
            whole[axis].append(Curve(name, number, [factor * epoch[key] for epoch in run.history], run.best_epoch))
        for term, values in run.loss_terms.items() if len(run.loss_terms) > 1 else ():
            terms[term, "Train loss"].append(Curve(name, number, values, run.best_epoch))

    def charts(found: dict[tuple[str, str], list[Curve]]) -> Iterator[Curves]:
        for (title, unit), curves in islice(found.items(), MAX_TERMS):
            is_first = found is whole and title == "Train loss"  # a long legend is given once
            yield Curves(title, "Epoch", unit, curves, len(runs) > 1 and (is_first or len(curves) <= _SHORT_LEGEND))

    return list(charts(whole)), list(charts(terms))


def run_name(model: SavedModel, run: Run) -> str:
    fold = f", fold {run.fold}" * (model.runs[-1].fold > 0)
    return f"seed {run.seed}{fold}" + f", {run.tasks[0]}" * (len(model.blueprint.task_groups) > 1)


def _dev_score(model: SavedModel, run: Run) -> tuple[str, str, int]:
    """Its title, the name of its axis and its scale."""
    measures = selection_name(map(model.blueprint.task, run.tasks), model.blueprint.settings.select_by).split("/")
    titles = ", ".join(map(title_of, measures))
    if len(measures) > 1:
        return f"Dev {titles}", "Mean over tasks", 1
    return (f"Dev {titles}", f"{titles} (%)", 100) if is_share(measures[0]) else (f"Dev {titles}", titles, 1)


def path_weights(predictions: Predictions) -> list[Shares]:
    """For each selection module, its paths' mean weight and the range of most utterances'."""
    modules: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for name, weights in predictions.path_weights.items():
        module, _, path = name.rpartition(".")
        modules[module][path] = [weights.mean(), *np.quantile(weights, [0.05, 0.95])]
    return [
        Shares(module, "Weight (%)", "", list(paths), *100 * np.array(list(paths.values())).T)
        for module, paths in modules.items()
    ]


def tsne_maps(predictions: list[Predictions]) -> Iterator[Embedding]:
    embedded = {}  # tasks that share a network share its vectors
    for some in predictions:
        assert some.vectors is not None
        rows = seeded_sample(len(some.vectors))
        if id(some.vectors) not in embedded:
            embedded[id(some.vectors)] = _tsne(some.vectors[rows])
        if (points := embedded[id(some.vectors)]) is not None:
            yield Embedding(some.task.name, "", "", points, some.task.colouring(some.labels[rows]))


def _tsne(vectors: np.ndarray) -> np.ndarray | None:
    """None if there is nothing to see."""
    from sklearn.manifold import TSNE

    if vectors.shape[1] < 2 or len(np.unique(vectors, axis=0)) < 10:
        return None
    return TSNE(perplexity=min(30, len(vectors) / 4), max_iter=500, random_state=0).fit_transform(vectors)
