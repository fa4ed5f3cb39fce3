"""Text extractors that learn from the train split."""

import json
import shutil

import numpy as np
import pytest

from scmm.extractors.text.bilstm import BiLstm, BiLstmOptions
from scmm.pipeline.training.loop import Trainer
from tests.workspace import text_rows

OPTIONS = {"embedding": 8, "hidden": 8, "epochs": 12, "learning_rate": 0.05, "dropout": 0}
BILSTM = {"text.extractor": "bilstm", "text.bilstm": OPTIONS}
TEXT = ("prepare", "extract_text")


@pytest.mark.slow
def test_the_bilstm_learns_and_is_saved_with_the_model(workspace):
    workspace.table(text_rows(40)).set({**BILSTM, "train.epochs": 15, "train.learning_rate": 0.02}).run()
    assert workspace.metrics["test"]["emotion"]["accuracy"] == 1
    extractor = BiLstm(BiLstmOptions(**OPTIONS), "cpu", workspace.folders.model / "extractors/text/fold0")
    texts = [workspace.manifest.utterances[0].text, "?", "你好 unseen " * 400]
    together = extractor.extract(texts)
    assert together.shape == (3, extractor.width) and np.isfinite(together).all()
    np.testing.assert_allclose(together[0], workspace.features("text").vectors[0], atol=1e-6)
    np.testing.assert_allclose(together, [extractor.extract([text])[0] for text in texts], atol=1e-6)


@pytest.mark.slow
def test_it_is_fitted_once_and_on_nothing_of_test(workspace, cache, capsys):
    def weights_with(split):
        rows = [
            row | {"emotion": "joy", "text": "other other"} if row["split"] == split else row for row in text_rows()
        ]
        workspace.table(rows).set(BILSTM).run(*TEXT)
        return (workspace.folders.extractor("text") / "fold0/weights.safetensors").read_bytes()

    original = weights_with(None)
    assert weights_with("test") == original and capsys.readouterr().out.count("fitting") == 1
    shutil.rmtree(cache)
    assert weights_with("test") == original


@pytest.mark.slow
def test_an_interrupted_fit_resumes_to_the_same_weights(workspace, cache, monkeypatch, capsys):
    def weights():
        return (workspace.run(*TEXT).folders.extractor("text") / "fold0/weights.safetensors").read_bytes()

    workspace.table(text_rows(40)).set({**BILSTM, "text.bilstm": OPTIONS | {"epochs": 3, "dropout": 0.5}})
    whole, train_epoch = weights(), Trainer.train_epoch
    shutil.rmtree(cache)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            Trainer, "train_epoch", lambda trainer, epoch: 1 / 0 if epoch == 2 else train_epoch(trainer, epoch)
        )
        weights()
    assert weights() == whole
    resumed = capsys.readouterr().out.partition("Resuming after epoch 1")[2]
    assert " *" in resumed  # so the weights are those of an epoch after the interruption


@pytest.mark.slow
@pytest.mark.parametrize("fold", [0, 1])
def test_each_fold_has_its_own_vocabulary_and_features(workspace, fold):
    workspace.table(text_rows()).set({**BILSTM, "corpus.split.folds": 2}).run(*TEXT)
    words = json.loads((workspace.folders.extractor("text") / f"fold{fold}/words.json").read_text())
    for row in workspace.manifest.utterances:
        assert (row.text.split()[1] in words) == (row.folds[fold] == "train")
    assert not np.allclose(workspace.features("text", 0).vectors, workspace.features("text", 1).vectors)


def test_further_columns_are_appended(workspace):
    rows = [row | {"topic": "rain" if row["dialogue"] == "d0" else ""} for row in text_rows()]
    plain = workspace.table(rows).run(*TEXT).features("text").vectors
    wide = workspace.set({"text.columns": ["topic"]}).run(*TEXT).features("text").vectors
    np.testing.assert_array_equal(wide[:, :64], plain)
    assert wide[:, 64:].sum(1).tolist() == [1] * 4 + [0] * 44


@pytest.mark.slow
@pytest.mark.parametrize(("given", "learnt"), [(None, ["mood"]), ("Emotion", ["emotion"])])
def test_it_learns_the_models_tasks_unless_told_others(workspace, given, learnt):
    workspace.table(text_rows()).set({"train.tasks": ["mood"], "text.extractor": "bilstm"})
    workspace.set({"text.bilstm": {"epochs": 1, "tasks": given}}).run("prepare", "extract_text")
    assert (
        json.loads((workspace.folders.extractor("text") / "extractor.json").read_text())["options"]["tasks"] == learnt
    )
