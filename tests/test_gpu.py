"""Run where there is a GPU. They need no download."""

import shutil

import numpy as np
import pytest
import torch

from scmm.models.catalog import MODELS
from scmm.pipeline.artifacts.model_folder import read_model
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.trainer import Trainer
from tests.extractors import tiny
from tests.workspace import text_rows

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(autouse=True)
def on_the_gpu(monkeypatch):
    monkeypatch.delenv("SCMM_DEVICE")


def probabilities(workspace):
    return [[float(line[f"p.{name}"]) for name in ("anger", "fear", "joy")] for line in workspace.predictions]


@pytest.mark.parametrize("name", MODELS)
def test_training_repeats_exactly_and_its_model_gives_the_same_on_the_cpu(workspace, cache, monkeypatch, name):
    workspace.table(text_rows(40)).set({"model.name": name, "train.epochs": 3}).run()
    assert read_model(workspace.folders.model).runs[0].device == torch.cuda.get_device_name()
    weights, on_gpu = workspace.weights, probabilities(workspace)
    shutil.rmtree(cache)
    assert workspace.run("train").weights == weights
    monkeypatch.setenv("SCMM_DEVICE", "cpu")
    np.testing.assert_allclose(probabilities(workspace.run("evaluate")), on_gpu, atol=1e-4)


@pytest.mark.parametrize(("name", "causal"), [*((name, False) for name in MODELS), ("scmm", True)])
def test_a_step_uses_mixed_precision_and_never_waits_for_the_device(workspace, name, causal):
    workspace.table(text_rows(40)).set({"model.name": name, "train": {"epochs": 1, "causal": causal}}).run()
    features = dict.fromkeys(("text", "audio", "video"), workspace.features("text"))
    blueprint = read_model(workspace.folders.model).blueprint
    blueprint.widths.update(dict.fromkeys(features, blueprint.widths["text"]))
    dataset = Dataset(workspace.manifest, features, ("emotion",), (), 0, "cuda")
    trainer, kinds = Trainer(blueprint, dataset, ("emotion",), 0, text_swap=0.2), []
    trainer.network.heads.classifiers[0].register_forward_hook(lambda *call: kinds.append(call[2].dtype))
    steps = dataset.steps(dataset.dialogues["train"], 4)
    trainer.train_step(next(steps))
    torch.cuda.set_sync_debug_mode("error")
    try:
        for step in steps:
            trainer.train_step(step)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(kinds) == 5 and set(kinds) <= {torch.bfloat16, torch.float16}


def test_workers_feed_the_gpu_the_frames_that_the_cpu_gets(workspace, small_demo, cache, monkeypatch, capsys):
    import timm

    weights = tiny.saved(tiny.lively(timm.create_model("resnet18")), workspace.root)
    workspace.set({"corpus.root": str(small_demo), "video": {"extractor": "resnet", "resnet.weights": str(weights)}})
    on_gpu = workspace.run("prepare", "extract_video").features("video").vectors
    assert "running on cuda" in capsys.readouterr().out
    shutil.rmtree(cache)
    monkeypatch.setenv("SCMM_DEVICE", "cpu")
    np.testing.assert_allclose(workspace.run("extract_video").features("video").vectors, on_gpu, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ["bilstm", "finetuned"])
def test_fitting_a_text_extractor_repeats_exactly(workspace, cache, name):
    encoder = tiny.bert(workspace.root / "bert", ["joy", "anger", "fear"])
    finetuned = {"weights": str(encoder), "epochs": 2, "precision": "bfloat16", "context": "past"}
    workspace.table(text_rows()).set({"text": {"extractor": name, "finetuned": finetuned, "bilstm.epochs": 2}})
    first = workspace.run("prepare", "extract_text").features("text").vectors
    shutil.rmtree(cache)
    np.testing.assert_array_equal(workspace.run("extract_text").features("text").vectors, first)
