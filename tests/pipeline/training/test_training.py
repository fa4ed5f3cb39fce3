import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn import metrics

from scmm import ScmmError
from scmm.pipeline.training.loop import Trainer
from tests.workspace import read_csv, text_rows

pytestmark = pytest.mark.slow


def test_the_same_seed_gives_the_same_result_and_another_seed_does_not(workspace, small_demo, cache):
    workspace.set({"corpus.root": str(small_demo), "train.seeds": [0, 1]}).run()
    weights, predictions = workspace.weights, workspace.predictions
    shutil.rmtree(cache)
    workspace.run()
    assert (workspace.weights, workspace.predictions) == (weights, predictions)
    assert weights["fold0-seed0.safetensors"] != weights["fold0-seed1.safetensors"]


def test_the_test_split_changes_no_weight_but_a_train_label_does(workspace, cache):
    def weights_with(dialogue, changes):
        shutil.rmtree(cache, ignore_errors=True)
        rows = [row | changes if row["dialogue"] == dialogue else row for row in text_rows()]
        return workspace.table(rows).set({"train.class_weighting": 1}).run().weights

    in_train, in_test = "d0", "d3"
    original = weights_with(in_test, {})
    assert weights_with(in_test, {"emotion": "joy", "text": "quite other words"}) == original
    assert weights_with(in_train, {"emotion": "joy"}) != original


def test_standardisation_comes_from_the_train_rows_that_have_the_modality(workspace):
    rows = text_rows()
    rows[0]["text"] = ""
    features = workspace.table(rows).run().features("text")
    train = features.vectors[[row["split"] == "train" and bool(row["text"]) for row in rows]]
    saved = load_file(workspace.folders.model / "weights/fold0-seed0.safetensors")
    np.testing.assert_allclose(saved["standardisers.text.mean"], train.mean(0), rtol=1e-5)
    np.testing.assert_allclose(saved["standardisers.text.deviation"], np.where(train.std(0), train.std(0), 1), 1e-5)


def test_rows_without_any_modality_or_label_get_predictions(workspace):
    rows = [row | {"text": ""} if row["dialogue"] in ("d0", "d3") else row for row in text_rows()]
    rows[-1]["emotion"] = ""
    workspace.table(rows).run()
    tested = [line for line in workspace.predictions if line["split"] == "test"]
    assert len(tested) == 12 and workspace.metrics["test"]["emotion"]["support"] == 11
    for line in tested:
        assert sum(float(line[f"p.{name}"]) for name in ("anger", "fear", "joy")) == pytest.approx(1, abs=1e-5)


def test_the_saved_epoch_is_the_best_on_dev_and_training_stops_early(workspace):
    random = np.random.default_rng(0)
    rows = [row | {"emotion": random.choice(["a", "b", "c"])} for row in text_rows(40)]
    workspace.table(rows).set({"train.epochs": 50, "train.patience": 3, "train.learning_rate": 0.01}).run()
    (run,) = json.loads((workspace.folders.model / "runs.json").read_text())
    scores = [epoch["dev_score"] for epoch in run["history"]]
    assert len(scores) == run["best_epoch"] + 3 < 50
    assert scores[run["best_epoch"] - 1] == max(scores) != scores[-1]
    assert workspace.metrics["dev"]["emotion"]["weighted_f1"] == pytest.approx(max(scores))


def test_results_equal_scikit_learn_on_the_predictions(workspace):
    workspace.table(text_rows(24)).set({"train.tasks": ["emotion", "mood"], "train.seeds": [0, 1, 2]}).run()
    details = json.loads((workspace.folders.results / "metrics_by_seed.json").read_text())
    by_class = read_csv(workspace.folders.results / "per_class.csv")
    for task in ("emotion", "mood"):
        lines = [line for line in workspace.predictions if (line["split"], line["task"]) == ("test", task)]
        pairs = [
            [[line[column] for line in lines if line["seed"] == seed] for column in ("label", "prediction")]
            for seed in "012"
        ]
        expected = {
            "weighted_f1": [metrics.f1_score(*pair, average="weighted") for pair in pairs],
            "macro_f1": [metrics.f1_score(*pair, average="macro") for pair in pairs],
            "accuracy": [metrics.accuracy_score(*pair) for pair in pairs],
            "macro_precision": [metrics.precision_score(*pair, average="macro", zero_division=0) for pair in pairs],
            "macro_recall": [metrics.recall_score(*pair, average="macro", zero_division=0) for pair in pairs],
        }
        for measure, values in expected.items():
            assert workspace.metrics["test"][task][measure] == pytest.approx(np.mean(values))
            assert details["test"][task][measure]["std"] == pytest.approx(np.std(values, ddof=1))
        found = [float(line["f1"]) for line in by_class if (line["split"], line["task"]) == ("test", task)]
        assert found == pytest.approx(np.mean([metrics.f1_score(*pair, average=None) for pair in pairs], 0), abs=1e-6)


def test_evaluating_dev_alone_shows_nothing_of_test(workspace):
    workspace.table(text_rows()).set({"evaluate.splits": ["dev"]}).run()
    assert list(workspace.metrics) == ["dev"] and {line["split"] for line in workspace.predictions} == {"dev"}


def test_an_interrupted_training_resumes_to_the_same_weights(workspace, cache, monkeypatch):
    expected = workspace.table(text_rows(40)).set({"train.epochs": 5, "train.batch_size": 4}).run().weights
    shutil.rmtree(cache)
    epochs, train_epoch = [], Trainer.train_epoch

    def interrupted_once(trainer, epoch):
        epochs.append(epoch)
        if epochs == [1, 2, 3]:
            raise KeyboardInterrupt
        return train_epoch(trainer, epoch)

    monkeypatch.setattr(Trainer, "train_epoch", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        workspace.run("train")
    assert workspace.run("train").weights == expected
    assert epochs == [1, 2, 3, 3, 4, 5]


def test_a_damaged_cached_model_is_trained_again(workspace, cache, capsys):
    expected = workspace.table(text_rows()).run().weights
    (checkpoint,) = cache.rglob("finished.safetensors")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-40] + b"\x01" * 40)
    assert workspace.run("train").weights == expected and "is damaged" in capsys.readouterr().out


def test_a_finished_training_comes_from_the_cache_with_its_history(workspace, monkeypatch):
    weights, runs = workspace.table(text_rows()).run().weights, (workspace.folders.model / "runs.json").read_text()
    monkeypatch.delattr(Trainer, "fit")
    assert workspace.run("train").weights == weights and (workspace.folders.model / "runs.json").read_text() == runs


def test_the_model_folder_has_its_classes_and_a_copy_of_the_plugin(workspace):
    model = workspace.table(text_rows()).run().folders.model
    assert json.loads((model / "model.json").read_text())["classes"] == {"emotion": ["anger", "fear", "joy"]}
    extractor = json.loads((model / "extractors/text/extractor.json").read_text())
    assert "class Words" in (model / "extractors/text" / extractor["copies"]["plugin"]).read_text()


def test_a_gpu_that_is_asked_for_and_absent_is_an_error(workspace, monkeypatch):
    workspace.table(text_rows()).run("prepare", "extract_text")
    monkeypatch.setenv("SCMM_DEVICE", "cuda:99")
    with pytest.raises(ScmmError, match="SCMM_DEVICE is cuda:99"):
        workspace.run("train")
