"""Scores that would mislead without a word beside them."""

import json

import numpy as np
import pytest

from scmm.pipeline.artifacts.model_folder import read_model
from scmm.pipeline.cli import main
from scmm.pipeline.evaluation.resampling import resample
from scmm.pipeline.targets import calibration
from scmm.pipeline.targets.single_label import SingleLabel
from tests.workspace import read_csv, text_rows, write_table

LEARNT = {"model.name": "linear", "train": {"epochs": 12, "learning_rate": 0.05}}


def caveats(folder):
    return " ".join(json.loads((folder / "metrics_by_seed.json").read_text())["caveats"])


@pytest.mark.slow
def test_a_model_of_five_folds_scores_each_row_of_another_corpus_once(workspace):
    workspace.table(text_rows(20)).set({"corpus.split.folds": 5, "model.name": "linear"}).run()
    assert workspace.metrics["test"]["emotion"]["support"] == 80
    assert main(["score", "corpus", "--model", "data/model", "--output", "out"]) == 0
    assert caveats(workspace.root / "out").startswith(read_model(workspace.folders.model).trained_on)
    labels = [row["emotion"] for row in text_rows(20) if row["split"] == "test"]
    assert json.loads((workspace.root / "out/metrics.json").read_text())["test"]["emotion"]["support"] == len(labels)
    by_class = {line["class"]: int(line["support"]) for line in read_csv(workspace.root / "out/per_class.csv")}
    assert by_class == {name: labels.count(name) for name in set(labels)}


def test_an_interval_stays_within_0_and_1_however_far_the_seeds_lie_apart(tmp_path):
    rows = [
        {"id": one, "dialogue": one, "split": "test", "task": "t", "seed": seed, "fold": 0}
        | {"label": "a", "prediction": "ab"[seed]}
        for seed, one in np.ndindex(2, 5)
    ]
    write_table(tmp_path / "p.csv", rows)
    assert resample(tmp_path / "p.csv", "test", {SingleLabel("t", ("a", "b")): "accuracy"}).interval == (0, 1)


@pytest.mark.slow
def test_a_model_no_better_than_the_majority_class_is_pointed_out(workspace, capsys):
    rows = text_rows(24)
    workspace.table(rows).set(LEARNT).run()
    assert "majority" not in caveats(workspace.folders.results)
    wrong = {"joy": "anger", "anger": "fear", "fear": "joy"}
    workspace.table([row | {"emotion": wrong[row["emotion"]]} if row["split"] == "test" else row for row in rows]).run()
    assert main(["score", "corpus", "--model", "data/model", "--output", "out"]) == 0
    caveat = "On test, emotion is no better than always answering the majority class"
    assert capsys.readouterr().out.count(caveat) == 2 and "On dev" not in caveats(workspace.folders.results)
    assert (
        caveat in caveats(workspace.root / "out") and caveat in (workspace.folders.results / "report.html").read_text()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("temperature", "is_capped"), [(calibration._TEMPERATURES[n], n in (0, -1)) for n in (0, 1, -2, -1)]
)
def test_a_temperature_at_its_limit_is_pointed_out(workspace, monkeypatch, temperature, is_capped):
    monkeypatch.setattr(SingleLabel, "temperature", lambda *_: temperature)
    workspace.table(text_rows()).set({"model.name": "linear"}).run()
    assert ("probabilities of emotion are not calibrated" in caveats(workspace.folders.results)) == is_capped
