"""The score of the seeds' averaged answers."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from tests.pipeline.training.generated import with_vectors

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("folds", [0, 3])
def test_it_is_the_score_of_the_mean_probabilities_within_each_fold(workspace, folds):
    random = np.random.default_rng(0)
    with_vectors(workspace, random.choice(list("abc"), 90), audio=random.normal(size=(90, 5)))
    workspace.set(
        {"model.name": "linear", "corpus.split.folds": folds, "train": {"seeds": [0, 1, 2], "epochs": 1}}
    ).run()
    lines = pd.read_csv("results/predictions.csv").query("split == 'test'")
    means = lines.groupby(["fold", "id", "label"])[["p.a", "p.b", "p.c"]].mean().idxmax(axis=1).str[2:].reset_index()
    expected = np.mean([f1_score(fold.label, fold[0], average="weighted") for _, fold in means.groupby("fold")])
    found = json.loads((workspace.folders.results / "ensemble.json").read_text())["test"]["emotion"]
    assert (found["weighted_f1"], found["support"]) == (pytest.approx(expected), len(means))
    assert workspace.metrics["test"]["emotion"]["weighted_f1"] != pytest.approx(expected)
    assert "The ensemble" in (workspace.folders.results / "report.html").read_text()
    assert not (workspace.set({"train.seeds": [0]}).run("train", "evaluate").folders.results / "ensemble.json").exists()
