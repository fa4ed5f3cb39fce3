"""A class, a rating and a list of labels, learned together, from `dvc repro`'s stages to `predict` and `score`."""

import json

import numpy as np
import pytest
from scipy.stats import pearsonr
from sklearn.metrics import f1_score, mean_absolute_error
from sklearn.preprocessing import MultiLabelBinarizer

import scmm
from scmm.pipeline.cli import main
from tests.workspace import read_csv, text_rows, write_table

pytestmark = pytest.mark.slow
RATINGS, LISTS = {"joy": 900, "anger": 100, "fear": 300}, {"joy": "none", "anger": "loud; bad", "fear": "bad"}
MIXED = {
    "corpus.targets": {"valence": "continuous", "tags": "multilabel"},
    "model.name": "linear",
    "train": {"tasks": ["emotion", "valence", "tags"], "epochs": 15, "learning_rate": 0.05, "batch_size": 4},
}


def mixed_rows():
    rows = text_rows(24)
    for number, row in enumerate(rows):
        told = row["emotion"] if number % 13 else "fear"  # so that no score is perfect
        row |= {"valence": RATINGS[told] + number % 5 if number % 7 else "", "tags": LISTS[told] if number % 11 else ""}
    return rows


def columns(workspace, task):
    lines = [
        line for line in workspace.predictions if (line["task"], line["split"]) == (task, "test") and line["label"]
    ]
    return [line["label"] for line in lines], [line["prediction"] for line in lines]


def test_the_scores_are_those_of_the_predictions_and_of_predict_and_score(workspace, tmp_path):
    test = workspace.table(mixed_rows()).set(MIXED).run().metrics["test"]
    labels, predicted = np.array(columns(workspace, "valence"), float)
    assert test["valence"]["pearson"] == pytest.approx(pearsonr(labels, predicted).statistic)
    assert test["valence"]["mae"] == pytest.approx(mean_absolute_error(labels, predicted))
    assert test["valence"]["ccc"] > 0.7 and test["valence"]["support"] == sum(
        row["split"] == "test" and row["valence"] != "" for row in mixed_rows()
    )
    sets = ([set(cell.split("; ")) - {"none"} for cell in cells] for cells in columns(workspace, "tags"))
    expected = f1_score(*map(MultiLabelBinarizer(classes=["bad", "loud"]).fit_transform, sets), average="micro")
    assert test["tags"]["micro_f1"] == pytest.approx(expected) and expected > 0.8

    assert main(["score", "corpus", "--model", "data/model", "--output", "out"]) == 0
    scored = json.loads((tmp_path / "out/metrics.json").read_text())["test"]
    assert all(scored[task] == pytest.approx(test[task], rel=1e-5) for task in test)

    write_table(tmp_path / "new/utterances.csv", [{"text": "anger word3 turn1"}, {"text": "joy word3 turn0"}])
    angry, glad = scmm.Predictor("data/model").predict("new/utterances.csv")
    assert (angry.labels["emotion"], angry.labels["tags"], glad.labels["tags"]) == ("anger", ("bad", "loud"), ())
    assert angry.labels["valence"] < 400 < glad.labels["valence"] and angry.probabilities["valence"] == {}
    for output in ("p.csv", "p.json"):
        assert main(["predict", "new/utterances.csv", "--model", "data/model", "--output", output]) == 0
    assert [line["prediction.tags"] for line in read_csv(tmp_path / "p.csv")] == ["bad; loud", "none"]
    assert json.loads((tmp_path / "p.json").read_text())[0]["labels"]["valence"] == angry.labels["valence"]


def test_test_labels_shape_nothing_and_dev_labels_the_thresholds(workspace, monkeypatch):
    def weights(split):
        monkeypatch.setenv("SCMM_CACHE", str(workspace.root / f"cache-{split}"))
        rows = [row | {"valence": -5_000, "tags": "loud"} if row["split"] == split else row for row in mixed_rows()]
        return workspace.table(rows).set(MIXED).set({"train.epochs": 1}).run("prepare", "extract_text", "train").weights

    assert weights("test") == weights(None) != weights("dev")


def test_score_points_out_ratings_on_another_scale(workspace, capsys):
    workspace.table(mixed_rows()).set(MIXED).set({"train.epochs": 1}).run("prepare", "extract_text", "train")
    for divisor in (1, 100):
        write_table(
            workspace.root / "other/utterances.csv",
            [row | {"valence": row["valence"] and row["valence"] / divisor} for row in mixed_rows()],
        )
        assert main(["score", "other", "--model", "data/model"]) == 0
        assert ("If its scale is another" in capsys.readouterr().out) == (divisor == 100)


def test_the_lowest_mae_is_kept(workspace):
    workspace.table(mixed_rows()).set(MIXED).set({"train.tasks": ["valence"], "train.select_by": "mae"}).run()
    (run,) = json.loads((workspace.folders.model / "runs.json").read_text())
    errors = [epoch["dev_score"] for epoch in run["history"]]
    assert workspace.metrics["dev"]["valence"]["mae"] == pytest.approx(min(errors)) and min(errors) < 0.7 * errors[0]


@pytest.mark.parametrize("first", ["valence", "tags"])
def test_scmm_has_a_contrastive_term_for_each_kind_and_every_term_is_plotted(workspace, first):
    vectors = np.random.default_rng(0).normal(size=(96, 4))
    np.savez(workspace.root / "audio.npz", **{f"d{row // 4}_{row % 4}": vectors[row] for row in range(96)})
    audio = {"extractor": "precomputed", "precomputed": {"file": "audio.npz"}}
    workspace.table(mixed_rows()).set(MIXED)
    workspace.set({"audio": audio, "model.name": "scmm", "train": {"tasks": [first, "mood"], "epochs": 2}}).run()
    plots = {
        file.stem.removeprefix("fold0-seed0"): np.array([float(line["train_loss"]) for line in read_csv(file)])
        for file in (workspace.folders.results / "plots/loss").iterdir()
    }
    assert plots.pop("") == pytest.approx(sum(plots.values()))
    assert plots.keys() == {f"-{first}", "-mood", "-contrastive"} and plots["-contrastive"].min() > 0


def test_a_fitted_extractor_learns_from_every_kind(workspace):
    bilstm = {"extractor": "bilstm", "bilstm": {"embedding": 8, "hidden": 8, "dropout": 0, "learning_rate": 0.05}}
    workspace.table(mixed_rows()).set(MIXED).set({"text": bilstm, "train.tasks": ["valence", "tags"]}).run()
    assert workspace.metrics["dev"]["valence"]["pearson"] > 0.7 and workspace.metrics["dev"]["tags"]["micro_f1"] > 0.8


def test_score_relabels_ratings_and_lists(workspace):
    workspace.table(mixed_rows()).set(MIXED).set({"train.epochs": 1}).run("prepare", "extract_text", "train")
    cells = [("-99.0", "calm"), ("High", "calm, bad"), ("2", "loud")]
    rows = [{"text": "joy", "emotion": "joy", "valence": valence, "tags": tags} for valence, tags in cells]
    write_table(workspace.root / "other/utterances.csv", rows)
    relabel = [f"--relabel={one}" for one in ("-99=", "high=900", "calm=none")]
    assert main(["score", "other", "--model", "data/model", "--output", "results", *relabel]) == 0
    assert columns(workspace, "valence")[0] == ["900.0", "2.0"]
    assert columns(workspace, "tags")[0] == ["none", "bad", "loud"]
