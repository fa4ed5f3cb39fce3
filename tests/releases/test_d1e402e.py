"""The first release's workspaces, cache and models, as `make_fixture.py` stored them: the test of both promises."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import scmm
from scmm.pipeline.cli import main
from scmm.pipeline.stages import STAGES
from scmm.pipeline.storage import hashing
from tests.pipeline.stages.commands import run
from tests.workspace import read_csv

QUICK = ["bilstm", "plugin"]
WORKSPACES = [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in ("finetuned", "sbert", "transformer"))]
OTHER_DROPOUT = ("bilstm", "finetuned")  # SCMM draws its masks otherwise now, so it retrains as with another seed


@pytest.fixture
def released(request, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("d1e402e.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("SCMM_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path / request.param)
    return tmp_path / request.param


def probabilities(folder):
    lines = read_csv(folder / "results/predictions.csv")
    return [[float(line[name] or 0) for name in line if name.startswith("p.")] for line in lines]


def flat(by_task):
    return [share for shares in by_task.values() for share in shares.values()]


@pytest.mark.parametrize("released", WORKSPACES, indirect=True)
def test_a_model_gives_its_old_answers_with_nothing_cached(released):
    shutil.rmtree(released.parent / "cache")
    expected = json.loads((released / "answers.json").read_text())
    found = scmm.Predictor("data/model").predict("../corpus/3.mkv", "../corpus/utterances.csv")
    assert [(one.id, one.labels, list(one.modalities)) for one in found] == [
        (one["id"], one["labels"], one["modalities"]) for one in expected
    ]
    np.testing.assert_allclose(
        [flat(one.probabilities) for one in found], [flat(one["probabilities"]) for one in expected], atol=1e-4
    )


@pytest.mark.parametrize("released", QUICK, indirect=True)
def test_the_stored_manifest_features_and_model_give_the_stored_results(released):
    expected, metrics = probabilities(released), (released / "results/metrics.json").read_text()
    assert main(["stage", "evaluate"]) == 0 and main(["export", "features.npz"]) == 0
    np.testing.assert_allclose(probabilities(released), expected, atol=1e-5)
    assert (released / "results/metrics.json").read_text() == metrics


@pytest.mark.parametrize("released", WORKSPACES, indirect=True)
def test_a_workspace_gives_its_old_results_with_no_text_recomputed(released, capsys):
    expected, text = probabilities(released), load_file("data/features/text.safetensors")["features"]
    assert {main(["stage", stage]) for stage in STAGES if stage != "train"} == {0}
    printed = capsys.readouterr().out
    assert re.search(r"^text .*: [1-9]\d* cached, 0 to compute", printed, re.MULTILINE) and ": fitting" not in printed
    np.testing.assert_array_equal(load_file("data/features/text.safetensors")["features"], text)
    np.testing.assert_allclose(probabilities(released), expected, atol=2e-3)
    assert main(["stage", "train"]) == 0 and main(["stage", "evaluate"]) == 0
    if released.name not in OTHER_DROPOUT:
        np.testing.assert_allclose(probabilities(released), expected, atol=2e-3)  # trained again, on any processor


@pytest.mark.slow
@pytest.mark.parametrize("released", ["bilstm"], indirect=True)
def test_dvc_runs_the_released_dvc_yaml_and_lock(released):
    run("git", "init", cwd=released)
    printed = run("dvc", "repro", cwd=released)
    assert "text bilstm: 32 cached, 0 to compute" in printed and "Results are in" in printed


@pytest.mark.slow
@pytest.mark.parametrize("released", ["transformer"], indirect=True)
def test_released_vectors_do_not_outlive_a_later_library_upgrade(released, monkeypatch, capsys):
    assert main(["stage", "extract_text"]) == 0 and " 0 to compute" in capsys.readouterr().out
    monkeypatch.setattr(hashing, "distributions", lambda name: [type("Installed", (), {"version": "99"})])
    assert main(["stage", "extract_text"]) == 0 and " 0 cached" in capsys.readouterr().out


def test_the_public_names_are_all_there():
    names = ("Batch", "Encoding", "Extractor", "Model", "Options", "Prediction", "Predictor", "ScmmError")
    assert all(isinstance(getattr(scmm, name), type) for name in names)
