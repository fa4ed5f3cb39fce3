"""Each release's workspaces, cache and models, as `make_fixture.py` stored them: the test of both promises."""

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
from scmm.pipeline.config.loading import make_config, read_yaml
from scmm.pipeline.stages import STAGES
from scmm.pipeline.storage import hashing
from tests.pipeline.stages.commands import run
from tests.workspace import UNDRAWN, read_csv, undrawn

FIRST, SECOND = "d1e402e", "13a54d5"


def slow(release, names):
    return [pytest.param(f"{release}/{name}", marks=pytest.mark.slow) for name in names.split()]


QUICK = [f"{FIRST}/bilstm", f"{FIRST}/plugin", f"{SECOND}/plugins"]
WORKSPACES = [*QUICK, *slow(FIRST, "finetuned sbert transformer"), *slow(SECOND, "folds")]
# These were trained with a fault that is now fixed, so their workspaces give other results when they run again.
WITH_FAULTS = slow(SECOND, "steps layers finetuned sliding media")
OTHER_DROPOUT = ("bilstm", "finetuned")  # SCMM draws its masks otherwise now, so it retrains as with another seed
WEIGHTED = ("folds",)  # trained again, its probabilities are free of the class weights


@pytest.fixture
def released(request, tmp_path, monkeypatch):
    release, name = request.param.split("/")
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("SCMM_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path / name)
    return tmp_path / name


def probabilities(folder):
    lines = read_csv(folder / "results/predictions.csv")
    return [[float(line[name] or 0) for name in line if name.startswith("p.")] for line in lines]


def predicted_classes(folder):
    return [line["prediction"] for line in read_csv(folder / "results/predictions.csv") if line["task"] != "valence"]


def flat(by_task):
    return [share for shares in by_task.values() for share in shares.values()]


@pytest.mark.parametrize("released", WORKSPACES + WITH_FAULTS, indirect=True)
def test_a_model_gives_its_old_answers_with_nothing_cached(released):
    shutil.rmtree(released.parent / "cache")
    expected = json.loads((released / "answers.json").read_text())
    found = scmm.Predictor("data/model").predict("../corpus/3.mkv", "../corpus/utterances.csv")
    assert [(one.id, list(one.modalities)) for one in found] == [(one["id"], one["modalities"]) for one in expected]
    for one, old in zip(found, expected, strict=True):
        labels = {task: tuple(label) if isinstance(label, list) else label for task, label in old["labels"].items()}
        assert one.labels == {task: pytest.approx(label, abs=1e-4) for task, label in labels.items()}
    np.testing.assert_allclose(
        [flat(one.probabilities) for one in found], [flat(one["probabilities"]) for one in expected], atol=1e-4
    )


@pytest.mark.parametrize("released", QUICK + slow(SECOND, "steps"), indirect=True)
def test_the_stored_manifest_features_and_model_give_the_stored_results(released):
    expected, metrics = probabilities(released), (released / "results/metrics.json").read_text()
    assert main(["stage", "evaluate"]) == 0 and main(["export", "features.npz"]) == 0
    np.testing.assert_allclose(probabilities(released), expected, atol=1e-5)
    assert (released / "results/metrics.json").read_text() == metrics


@pytest.mark.parametrize("released", WORKSPACES, indirect=True)
@undrawn()
def test_a_workspace_gives_its_old_results_with_no_text_recomputed(released, capsys):
    expected, text = probabilities(released), load_file("data/features/text.safetensors")["features"]
    labels = predicted_classes(released)
    assert {main(["stage", stage]) for stage in STAGES if stage != "train"} == {0}
    printed = capsys.readouterr().out
    assert re.search(r"^text .*: [1-9]\d* cached, 0 to compute", printed, re.MULTILINE) and ": fitting" not in printed
    np.testing.assert_array_equal(load_file("data/features/text.safetensors")["features"], text)
    np.testing.assert_allclose(probabilities(released), expected, atol=2e-3)
    assert main(["stage", "train"]) == 0 and main(["stage", "evaluate"]) == 0
    if released.name in WEIGHTED:
        assert predicted_classes(released) == labels
    elif released.name not in OTHER_DROPOUT:
        np.testing.assert_allclose(probabilities(released), expected, atol=2e-3)  # trained again, on any processor


@pytest.mark.slow
@pytest.mark.parametrize("released", [f"{FIRST}/bilstm"], indirect=True)
def test_dvc_runs_the_released_dvc_yaml_and_lock(released):
    run("git", "init", cwd=released)
    printed = run("dvc", "repro", cwd=released)
    assert "text bilstm: 32 cached, 0 to compute" in printed and "Results are in" in printed


@pytest.mark.slow
@pytest.mark.parametrize("released", [f"{FIRST}/transformer"], indirect=True)
def test_released_vectors_do_not_outlive_a_later_library_upgrade(released, monkeypatch, capsys):
    assert main(["stage", "extract_text"]) == 0 and " 0 to compute" in capsys.readouterr().out
    monkeypatch.setattr(hashing, "distributions", lambda name: [type("Installed", (), {"version": "99"})])
    assert main(["stage", "extract_text"]) == 0 and " 0 cached" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("released", [f"{SECOND}/layers"], indirect=True)
def test_of_the_cached_texts_only_those_that_were_cut_are_computed_again(released, capsys):
    before = load_file("data/features/text.safetensors")["features"]
    assert main(["stage", "extract_text"]) == 0 and capsys.readouterr().out.count("40 cached, 8 to compute") == 2
    moved = (load_file("data/features/text.safetensors")["features"] != before).any(1)
    assert moved.tolist() == [len(text) > 100 for text in scmm.load(".").table.text]


@pytest.mark.slow
@pytest.mark.parametrize("released", [f"{SECOND}/finetuned", f"{SECOND}/sliding"], indirect=True)
def test_an_encoder_that_was_fitted_with_a_fault_is_fitted_again(released, capsys):
    assert main(["stage", "extract_text"]) == 0 and ": fitting" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("released", [f"{SECOND}/media"], indirect=True)
def test_cached_central_crops_serve_only_that_setting(released, capsys):
    before = load_file("data/features/video.safetensors")["features"]
    assert main(["stage", "extract_audio"]) == 0
    assert ": fitting" not in (printed := capsys.readouterr().out) and "48 cached, 0 to compute" in printed
    assert main(["stage", "extract_video"]) == 0 and " 0 cached" in capsys.readouterr().out
    settings = json.loads((released / "params.yaml").read_text())
    (released / "params.yaml").write_text(json.dumps(settings | {"video": settings["video"] | {"fit": "centre"}}))
    assert main(["stage", "extract_video"]) == 0 and " 0 to compute" in capsys.readouterr().out
    np.testing.assert_array_equal(load_file("data/features/video.safetensors")["features"], before)


@pytest.mark.parametrize("released", [f"{SECOND}/plugins"], indirect=True)
def test_a_stored_study_opens(released):
    study = scmm.load("studies/rates")
    assert study.table.test.tolist() == pytest.approx(
        [float(row["test"]) for row in read_csv(released / "studies/rates/table.csv")]
    )
    assert len(study.trials) == 4 and study.variants["own"].predictions(seed=1).prediction.notna().sum() == 24


@pytest.mark.parametrize("released", slow(SECOND, "plugins"), indirect=True)
def test_a_stored_study_runs_again_and_keeps_nothing_of_dvc(released, monkeypatch, capsys):
    monkeypatch.setattr("scmm.pipeline.stages.evaluate.write_report", lambda *_: None)
    monkeypatch.setattr("scmm.pipeline.studies.page._drawn", lambda *_: UNDRAWN)
    assert len(list(released.glob("studies/rates/dvc.*"))) == 2
    assert main(["study", "rates.yaml"]) == 0 and capsys.readouterr().out.count("Results are in") == 4
    assert not list(released.glob("studies/rates/dvc.*")) and len(scmm.load("studies/rates").trials) == 4


@pytest.mark.parametrize("released", [f"{SECOND}/plugins"], indirect=True)
def test_the_extractors_defaults_are_those_that_the_released_keys_left_out(released):
    """When one moves, `upgrades` must stop adopting the cache entries that were made with the old value."""
    stored, defaults = read_yaml(released / "studies/rates/variants/own-0.01/params.yaml"), make_config({}).model_dump()
    for modality in ("text", "audio", "video"):
        for key in stored[modality].keys() - {"extractor", "plugin", "columns"}:
            old, new = stored[modality][key], defaults[modality][key]
            assert old == ({name: new[name] for name in old} if isinstance(old, dict) else new)


@pytest.mark.parametrize("released", [f"{SECOND}/plugins"], indirect=True)
@pytest.mark.parametrize(("change", "message"), [({"format": 3}, "Upgrade scmm"), ({"widths": {}}, "changed after")])
def test_a_later_format_and_an_edited_record_are_refused(released, change, message):
    file = released / "data/model/model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(scmm.ScmmError, match=message):
        scmm.Predictor("data/model")


@pytest.mark.parametrize("released", [f"{SECOND}/plugins"], indirect=True)
def test_vectors_are_computed_again_where_the_release_did_not_watch_a_plugins_library(released, monkeypatch, capsys):
    monkeypatch.setattr("scmm.pipeline.extraction.spec.imported_libraries", lambda kind: ("pandas",))
    assert main(["stage", "extract_text"]) == 0 and " 0 cached" in capsys.readouterr().out


def test_the_public_names_are_all_there():
    names = ("Batch", "Encoding", "Extractor", "Model", "Options", "Prediction", "Predictor", "ScmmError")
    assert all(isinstance(getattr(scmm, name), type) for name in names)
