"""Several tasks at once, and cross-validation."""

import json
import random
import shutil

import pytest

from scmm import ScmmError
from tests.workspace import text_rows

LINK = "relevance.emotion.mood"
BOTH = {"train.tasks": ["emotion", "mood"]}
pytestmark = pytest.mark.slow


def with_relevance(shuffled_split=None):
    rows = [row | {LINK: {"joy": 2, "anger": -1, "fear": 0}[row["emotion"]]} for row in text_rows(24)]
    chosen = [row for row in rows if row["split"] == shuffled_split]
    for row, value in zip(chosen, random.Random(0).sample([row[LINK] for row in chosen], len(chosen)), strict=True):
        row[LINK] = value
    return rows


@pytest.mark.parametrize("model", ["scmm", "cmma_trunk"])
def test_ram_learns_from_trains_relevance_and_never_reads_that_of_test(workspace, cache, model):
    def predictions(shuffled_split):
        shutil.rmtree(cache, ignore_errors=True)
        changes = {**BOTH, "train.multitask": "ram", "model.name": model}
        return workspace.table(with_relevance(shuffled_split)).set(changes).run().predictions

    original = predictions(None)
    assert predictions("test") == original
    assert predictions("train") != original


def test_annotated_relevance_is_read_and_its_scores_are_marked(workspace):
    workspace.table(with_relevance()).set({**BOTH, "train.multitask": "ram", "train.relevance": "annotated"})
    original = workspace.run().predictions
    assert workspace.table(with_relevance("test")).run().predictions != original
    assert "annotated" in json.loads((workspace.folders.results / "metrics_by_seed.json").read_text())["caveats"][0]


def test_ram_without_a_relevance_column_is_refused(workspace):
    with pytest.raises(ScmmError, match=r"relevance\.SOURCE\.TARGET"):
        workspace.table(text_rows()).set({**BOTH, "train.multitask": "ram"}).run()


def test_stl_equals_training_each_task_alone(workspace, cache, monkeypatch):
    monkeypatch.setenv("SCMM_WORKERS", "1")  # the same threads for both, so that they round alike

    def mood_lines():
        return [(line["id"], line["p.good"]) for line in workspace.run().predictions if line["task"] == "mood"]

    workspace.table(text_rows()).set({**BOTH, "train.multitask": "stl"})
    together = mood_lines()
    shutil.rmtree(cache)
    workspace.set({"train.tasks": ["mood"], "train.multitask": "mtl"})
    assert mood_lines() == together


@pytest.mark.parametrize("change", [{"train.task_weights": {"mood": 3}}, {"train.class_weighting": 1}])
def test_weights_reach_the_loss(workspace, change):
    plain = workspace.table(text_rows()).set({**BOTH, "train.class_weighting": 0}).run().weights
    assert workspace.set(change).run().weights != plain


def test_folds_test_every_row_once(workspace):
    workspace.table(text_rows()).set({"corpus.split": {"folds": 3, "by": "speaker"}}).run()
    tested = [line for line in workspace.predictions if line["split"] == "test"]
    assert sorted(line["id"] for line in tested) == sorted(workspace.rows)
    assert len({(line["speaker"], line["fold"]) for line in tested}) == 6 and len(workspace.weights) == 3


def test_a_link_in_the_other_direction_trains_again(workspace):
    forward = workspace.table(with_relevance()).set({**BOTH, "train.multitask": "ram"}).run().weights
    rows = [{"relevance.mood.emotion" if key == LINK else key: row[key] for key in row} for row in with_relevance()]
    assert workspace.table(rows).run().weights != forward


def test_classes_may_be_declared_for_a_column_that_is_not_trained(workspace):
    workspace.table(text_rows()).set({"corpus.classes.mood": ["good", "bad"]})
    assert list(workspace.run("prepare").manifest.classes) == ["emotion"]
    with pytest.raises(ScmmError, match='no task "moody"'):
        workspace.set({"corpus.classes.moody": ["good", "bad"]}).run("prepare")
