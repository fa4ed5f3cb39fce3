"""The calibration error, and probabilities that are free of the class weights."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.calibration import calibration_curve

import scmm
from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.artifacts.model_folder import read_model
from scmm.pipeline.evaluation.calibration import calibrations
from scmm.pipeline.evaluation.predictions import Predictions, averaged
from scmm.pipeline.targets.continuous import Continuous
from scmm.pipeline.targets.multi_label import MultiLabel
from scmm.pipeline.targets.single_label import SingleLabel
from scmm.pipeline.targets.task import NO_THRESHOLDS
from tests.workspace import read_csv

ONE, SEVERAL = SingleLabel("t", ("a", "b", "c")), MultiLabel("t", ("a", "b", "c"))


def calibration_of(task, labels, *by_seed):
    rows = np.arange(len(labels))
    manifest = Manifest([Utterance(str(row), "test", str(row // 5), row) for row in rows], {})
    networks = [
        Predictions.decided("test", task, seed, 0, rows, labels, labels, own) for seed, own in enumerate(by_seed)
    ]
    return calibrations(networks, manifest)


def test_the_error_by_hand():
    """Two rows say 0.9 and one is right; one says 0.5 and is right. The last has no label."""
    probabilities = np.array([[0.9, 0.1, 0], [0.1, 0.9, 0], [0.2, 0.3, 0.5], [1, 0, 0]])
    (found,) = calibration_of(ONE, np.array([0, 0, 2, -1]), probabilities)
    assert found.error.score == pytest.approx(2 / 3 * 0.4 + 1 / 3 * 0.5)
    np.testing.assert_allclose(found.bins, [(7 / 15, 8 / 15, 1, 0.5, 1), (13 / 15, 14 / 15, 2, 0.9, 0.5)])


@pytest.mark.parametrize("task", [ONE, SEVERAL])
def test_the_bins_and_the_error_follow_scikit_learns_curve(task):
    random = np.random.default_rng(0)
    logits = random.normal(size=(500, 3))
    noisy = logits + random.gumbel(size=logits.shape)
    labels = noisy.argmax(1) if task is ONE else (noisy > 1).astype(np.float32)
    seeds, errors, pairs = [task.outputs(logits * sharpness) for sharpness in (2, 4)], [], []
    for own in seeds:
        true, said = (own.argmax(1) == labels, own.max(1)) if task is ONE else (labels.ravel(), own.ravel())
        accuracy, confidence = calibration_curve(true, said, n_bins=15)
        counts = np.histogram(said, 15, (0, 1))[0]
        errors.append(np.average(abs(accuracy - confidence), weights=counts[counts > 0]))
        pairs.append((true, said))
    (found,) = calibration_of(task, labels, *seeds)
    assert found.error.by_seed == pytest.approx(errors, abs=1e-9)
    assert found.error.interval[0] < np.mean(errors) < found.error.interval[1]
    expected = calibration_curve(*map(np.concatenate, zip(*pairs, strict=True)), n_bins=15)
    np.testing.assert_allclose([(one.accuracy, one.confidence) for one in found.bins], np.transpose(expected))


@pytest.mark.parametrize(("sharpness", "share"), [(1, 1), (2, 0)])
def test_the_interval_reaches_0_only_where_the_probabilities_are_true(sharpness, share):
    random, lows = np.random.default_rng(0), []
    for logits in random.normal(size=(40, 600, 3)):
        labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
        lows.append(calibration_of(ONE, labels, ONE.outputs(logits * sharpness))[0].error.interval[0])
    assert np.mean(np.equal(lows, 0)) == pytest.approx(share, abs=0.1)


def test_ratings_and_bare_answers_have_none():
    assert not calibration_of(Continuous("t"), np.arange(4.0), np.ones((4, 1)))
    assert not calibration_of(ONE, np.arange(3), None)


@pytest.mark.parametrize("temperature", [1 / 8, 1, 3])
@pytest.mark.parametrize(("task", "thresholds"), [(ONE, NO_THRESHOLDS), (SEVERAL, np.float32([0.3, 0.5, 0.8]))])
def test_weights_leave_the_probabilities_and_stay_in_the_predictions(task, thresholds, temperature):
    """A weighted loss is lowest where each logit has the logarithm of its weight added."""
    plain, weights = np.random.default_rng(0).normal(0, 4, (400, 3)), [0.5, 7.0, 1e6]
    logits = (plain + np.log(weights)).astype(np.float32)
    outputs, lowered = task.calibrated(logits, temperature, thresholds, weights)
    np.testing.assert_allclose(outputs, task.outputs(plain / temperature), atol=1e-4)
    weighted = task.decide(task.outputs(logits / temperature), thresholds)
    network = Predictions("test", task, 0, 0, np.arange(400), weighted, outputs, lowered, None, {})
    assert (network.predicted == weighted).all() and (averaged([network, replace(network)]).predicted == weighted).all()
    assert (task.decide(outputs, thresholds) != weighted).any()


@pytest.mark.slow
def test_a_weighted_model_reports_the_true_shares_and_still_answers_the_rare_class(workspace):
    """After "calm", 1 row in 20 is angry, and after "loud" 6 are. So anger is never the likeliest."""
    rows = [
        {"split": split, "text": text, "emotion": "anger" if row < angry else "joy"}
        | {"feelings": "rage" if row < angry else "none"}
        for split in ("train", "train", "train", "dev", "dev", "test")
        for text, angry in (("calm", 1), ("loud", 6))
        for row in range(20)
    ]
    train = {"tasks": ["emotion", "feelings"], "class_weighting": 1, "seeds": [0, 1]}
    train |= {"epochs": 12, "learning_rate": 0.05, "batch_size": 120, "input_dropout": 0, "start_at_prior": True}
    settings = {"corpus.targets": {"feelings": "multilabel"}, "model.name": "linear", "train": train}
    workspace.table(rows).set(settings).run()
    assert read_model(workspace.folders.model).runs[0].class_weights["emotion"] == pytest.approx([40 / 7, 40 / 33])
    for task, rare in (("emotion", "anger"), ("feelings", "rage")):
        for text, share in (("calm", 0.05), ("loud", 0.3)):
            line = next(one for one in workspace.predictions if (one["task"], one["text"]) == (task, text))
            assert float(line[f"p.{rare}"]) == pytest.approx(share, abs=0.07)
            assert (line["prediction"] == rare) == (text == "loud")
    assert all(float(one["score"]) < 0.06 for one in read_csv(workspace.folders.results / "calibration.csv"))
    (file := workspace.root / "new.csv").write_text("text\nloud\n")
    (said,) = scmm.Predictor(workspace.folders.model).predict(file)
    assert said.labels == {"emotion": "anger", "feelings": ("rage",)}
    assert said.probabilities["emotion"]["anger"] == pytest.approx(0.3, abs=0.07)
