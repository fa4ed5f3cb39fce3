"""Modality dropout, the guard against over-confident text vectors, and calibration."""

import json

import numpy as np
import pytest
import torch

from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.steps import Steps
from scmm.pipeline.targets.single_label import SingleLabel
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.regularisation import drop_modalities, overconfidence, swap_vectors
from tests.models.batches import make_batch
from tests.workspace import text_rows


def test_a_dialogue_loses_whole_modalities_but_never_all():
    torch.manual_seed(0)
    kept = torch.stack(list(drop_modalities(make_batch([[0, 1]] * 4_000), 0.5).present.values()))
    assert torch.equal(kept[..., 0], kept[..., 1]) and kept.any(0).all()
    assert kept.float().mean() == pytest.approx(0.5 + 0.5**3, abs=0.02)


def test_swapped_texts_come_from_the_donors_with_their_steps(workspace):
    manifest = workspace.table(text_rows(1_000)).run("prepare").manifest
    numbers, lengths = np.arange(4_000, dtype=np.float32)[:, None], np.where(np.arange(4_000) == 8, 3, 1)
    text = Features(numbers, np.ones(4_000, bool), Steps(numbers.repeat(lengths, 0), lengths))
    dataset = Dataset(manifest, {"text": text}, ["emotion"], (), 0, "cpu")
    (rows,) = dataset.batches(dataset.dialogues["test"], 250)
    torch.manual_seed(0)
    batch = swap_vectors(dataset.gather(rows)[0], rows, dataset, "text", torch.tensor([8]), 0.3)
    swapped = batch.features["text"][..., 0] != rows.device
    assert swapped.float().mean() == pytest.approx(0.3, abs=0.04) and (batch.features["text"][swapped] == 8).all()
    assert (batch.steps["text"][swapped] == 8).all() and torch.equal(batch.lengths["text"], 1 + 2 * swapped)
    assert torch.equal(batch.steps["text"][:, :, 0], batch.features["text"])


@pytest.mark.parametrize("noise", [0, 0.4])
def test_overconfidence_is_the_share_of_noise_that_dev_has_and_train_lacks(workspace, noise):
    manifest, random = workspace.table(text_rows(400, 10)).run("prepare").manifest, np.random.default_rng(0)
    told = np.array(manifest.labels("emotion"))
    is_noise = (np.array(manifest.splits(0)) != "train") & (random.random(len(told)) < noise)
    told[is_noise] = random.integers(3, size=is_noise.sum())
    text = Features(np.eye(3, dtype=np.float32)[told], np.ones(len(told), bool))
    dataset = Dataset(manifest, {"text": text}, ["emotion"], (), 0, "cpu")
    assert overconfidence(dataset, "text", ["emotion"]) == pytest.approx(noise, abs=0.05)


@pytest.mark.slow
def test_the_guard_is_on_for_a_fitted_extractor_beside_another_modality(workspace, small_demo):
    def share(changes):
        return json.loads((workspace.set(changes).run().folders.model / "runs.json").read_text())[0]["swaps"].get(
            "text", 0
        )

    assert share({"corpus.root": str(small_demo), "video.extractor": "none"}) == 0
    assert share({"text.extractor": "bilstm", "text.bilstm": {"epochs": 1}}) > 0
    assert share({"audio.extractor": "none"}) == 0


@pytest.mark.parametrize("temperature", [0.5, 3])
def test_calibration_finds_how_much_too_sharp_the_probabilities_are(temperature):
    random = np.random.default_rng(0)
    logits = random.normal(0, 1.5, (8_000, 4))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    assert SingleLabel("t").temperature(logits * temperature, labels) == pytest.approx(temperature, rel=0.06)


@pytest.mark.slow
def test_the_saved_probabilities_are_calibrated_on_dev(workspace):
    rows = [row | {"emotion": "joy"} if number % 5 == 0 else row for number, row in enumerate(text_rows(40))]
    workspace.table(rows).set({"train.epochs": 30, "train.learning_rate": 0.02, "evaluate.splits": ["dev"]}).run()
    classes = workspace.manifest.classes["emotion"]
    shares = np.array([[float(line[f"p.{name}"]) for name in classes] for line in workspace.predictions])
    labels = np.array([classes.index(line["label"]) for line in workspace.predictions])
    assert SingleLabel("t").temperature(np.log(shares + 1e-9), labels) == pytest.approx(1, abs=0.03)
