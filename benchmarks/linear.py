"""A linear model on a workspace's own features, tuned on dev: the score that a dialogue model should not fall below.

In a workspace whose features are extracted: PYTHONPATH=CHECKOUT python -m benchmarks.linear
"""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler
from tabulate import tabulate

from scmm.pipeline.artifacts.features import read_features
from scmm.pipeline.artifacts.folders import WORKSPACE
from scmm.pipeline.artifacts.manifest import read_manifest
from scmm.pipeline.config.loading import load_config
from scmm.pipeline.targets.measures import merit

PENALTIES = np.geomspace(1, 100_000, 11)
MEASURES = {
    "accuracy": metrics.accuracy_score,
    **{
        f"{mean}_f1": lambda *both, mean=mean: metrics.f1_score(*both, average=mean, labels=_classes_of(both[0], mean))
        for mean in ("weighted", "macro", "micro")
    },
    "pearson": lambda *both: np.corrcoef(*both)[0, 1],
    "ccc": lambda x, y: 2 * np.cov(x, y, bias=True)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2),
    "mae": metrics.mean_absolute_error,
}


def _classes_of(labels: np.ndarray, mean: str) -> np.ndarray | None:
    """A macro average is over those that the scored rows have."""
    if mean != "macro":
        return None
    return np.unique(labels) if labels.ndim == 1 else np.flatnonzero(labels.any(0))


def candidates(kind: str, vectors: np.ndarray, labels: np.ndarray, train: np.ndarray) -> Iterator[np.ndarray]:
    """Every row's prediction, for each penalty and threshold."""
    for penalty in PENALTIES:
        if kind == "multilabel":
            model = OneVsRestClassifier(LogisticRegression(C=1 / penalty, max_iter=300))
            shares = model.fit(vectors[train], labels[train]).predict_proba(vectors)
            yield from (shares > threshold for threshold in np.arange(0.05, 0.7, 0.01))
        else:
            model = Ridge(penalty) if kind == "continuous" else LogisticRegression(C=1 / penalty, max_iter=300)
            yield model.fit(vectors[train], labels[train]).predict(vectors)


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    config, manifest, lines = load_config(), read_manifest(WORKSPACE.manifest), []
    ids = [row.id for row in manifest.utterances]
    for task in map(manifest.task, config.train.tasks):
        labels, measure, by_fold = manifest.labels(task.name), task.selection_measure(config.train.select_by), []
        for fold in range(manifest.fold_count):
            vectors = np.hstack(
                [read_features(WORKSPACE.features(name), ids, fold).vectors for name in config.modalities]
            )
            rows = {
                split: task.labelled(labels) & (np.array(manifest.splits(fold)) == split)
                for split in ("train", "dev", "test")
            }
            vectors = StandardScaler().fit(vectors[rows["train"]]).transform(vectors).clip(-6, 6)
            scored = (
                (merit(measure, MEASURES[measure](labels[rows["dev"]], one[rows["dev"]])), one)
                for one in candidates(task.kind, vectors, labels, rows["train"])
            )
            _, best = max(scored, key=lambda pair: pair[0])
            by_fold.append(
                [MEASURES[measure](labels[rows[split]], best[rows[split]]) for split in config.evaluate.splits]
            )
        lines.append([task.name, measure, *np.mean(by_fold, axis=0)])
    print(tabulate(lines, ("task", "measure", *config.evaluate.splits), "pipe", floatfmt=".4f"))


if __name__ == "__main__":
    main()
