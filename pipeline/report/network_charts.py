"""The charts of the networks themselves: how they learned, the paths that they chose, and their vectors."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from scmm.pipeline.artifacts.model_folder import Run, SavedModel
from scmm.pipeline.evaluation.predictions import Predictions
from scmm.pipeline.targets.charts import Curve, Curves, Embedding, Shares, seeded_sample
from scmm.pipeline.targets.measures import is_share, title_of
from scmm.pipeline.targets.selection import selection_name

MAX_RUNS, MAX_TERMS = 20, 16
_SHORT_LEGEND = 6


class _Labels(NamedTuple):
    """Curves with the same ones share a chart."""

    title: str
    unit: str
    note: str = ""


def learning_curves(model: SavedModel) -> tuple[list[Curves], list[Curves]]:
    """Those of the dev score and the tasks' loss, and those of each term of a train loss that has several."""
    whole: dict[_Labels, list[Curve]] = defaultdict(list)
    terms: dict[_Labels, list[Curve]] = defaultdict(list)
    runs = [run for run in model.runs[:MAX_RUNS] if run.history]
    for number, run in enumerate(runs):
        name, (labels, scale) = run_name(model, run), _dev_score(model, run)
        curve = partial(Curve, number=number, kept_epoch=run.best_epoch)
        whole[labels].append(curve(name, values=[scale * epoch["dev_score"] for epoch in run.history]))
        if run.loss_terms:  # without them, the tasks' part of the train loss is unknown
            whole[_loss_labels(run)].append(curve(f"{name}, train", values=_task_loss(model, run), is_dotted=True))
        whole[_loss_labels(run)].append(curve(f"{name}, dev", values=[epoch["dev_loss"] for epoch in run.history]))
        for term, values in run.loss_terms.items() if len(run.loss_terms) > 1 else ():
            terms[_Labels(f"Train loss: the term {term}", "Loss")].append(curve(name, values=values))

    def charts(found: dict[_Labels, list[Curve]]) -> Iterator[Curves]:
        for number, ((title, unit, note), curves) in enumerate(islice(found.items(), MAX_TERMS)):
            is_first = found is whole and not number  # a long legend is given once
            has_legend = len(curves) > 1 and (is_first or len(curves) <= _SHORT_LEGEND)
            of_run = f"Of {run_name(model, runs[0])}." * (len(runs) == 1)
            yield Curves(title, "Epoch", unit, curves, has_legend).about(of_run, note, "A dot is the epoch kept.")

    return list(charts(whole)), list(charts(terms))


def kept_epochs(model: SavedModel) -> Iterator[tuple[str, Run, str]]:
    """Each run that has epochs, with its name and the dev score that it was kept for."""
    for run in (run for run in model.runs[:MAX_RUNS] if run.history):
        _, scale = _dev_score(model, run)
        yield run_name(model, run), run, f"{100 * run.dev_score:.1f}%" if scale > 1 else f"{run.dev_score:#.3g}"


def run_name(model: SavedModel, run: Run) -> str:
    fold = f", fold {run.fold}" * (model.runs[-1].fold > 0)
    return f"seed {run.seed}{fold}" + f", {run.tasks[0]}" * (len(model.blueprint.task_groups) > 1)


def _dev_score(model: SavedModel, run: Run) -> tuple[_Labels, int]:
    """And its scale."""
    measures = selection_name(map(model.blueprint.task, run.tasks), model.blueprint.settings.select_by).split("/")
    titles, scale = ", ".join(map(title_of, measures)), 100 if all(map(is_share, measures)) else 1
    if len(run.tasks) == 1:
        return _Labels(f"Dev {titles}", titles + " (%)" * (scale > 1)), scale
    note = f"The mean over {', '.join(run.tasks)}."
    return _Labels(f"Dev {titles}: mean of {len(run.tasks)} tasks", "Mean" + " (%)" * (scale > 1), note), scale


def _loss_labels(run: Run) -> _Labels:
    mean = f": mean of {len(run.tasks)} tasks" * (len(run.tasks) > 1)
    note = "Dotted: on train, by the loss that trained. Solid: on dev, by the plain loss."
    return _Labels(f"Train and dev loss{mean}", "Loss", note)


def _task_loss(model: SavedModel, run: Run) -> list[float]:
    """As the dev loss is: the tasks' mean, without their weights or the model's own terms."""
    weights, terms = model.blueprint.settings.task_weights, run.loss_terms
    return np.mean([np.divide(terms[task], weights.get(task, 1)) for task in run.tasks], 0).tolist()


def path_weights(predictions: Predictions) -> list[Shares]:
    """For each selection module, its paths' mean weight and the range of most utterances'."""
    note = "A bar is the mean, and a line runs from the 5th to the 95th percentile."
    modules: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for name, weights in predictions.path_weights.items():
        module, _, path = name.rpartition(".")
        modules[module][path] = [weights.mean(), *np.quantile(weights, [0.05, 0.95])]
    return [
        Shares(
            f"{'Layer' if 'layer 0' in paths else 'Path'} weights: {module}",
            "Weight (%)",
            "",
            list(paths),
            *100 * np.array(list(paths.values())).T,
            note=note,
        )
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
            labels = some.labels[rows]
            note = f"The points are {len(rows):,} utterances, coloured by label."
            note += " A cross has no label." * (not some.task.labelled(labels).all())
            yield Embedding(f"t-SNE: {some.task.name}", "", "", points, some.task.colouring(labels), note=note)


def _tsne(vectors: np.ndarray) -> np.ndarray | None:
    """None if there is nothing to see."""
    from sklearn.manifold import TSNE

    if vectors.shape[1] < 2 or len(np.unique(vectors, axis=0)) < 10:
        return None
    return TSNE(perplexity=min(30, len(vectors) / 4), max_iter=500, random_state=0).fit_transform(vectors)
