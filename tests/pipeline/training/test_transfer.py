"""train.init_from. With a tiny learning rate, a trained model still has the weights that it started from."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import HfApi

from scmm import ScmmError
from scmm.pipeline.artifacts.folders import DRAFT, SCRATCH, Folders
from scmm.pipeline.artifacts.model_folder import read_model
from scmm.pipeline.artifacts.start import locate_start
from scmm.pipeline.storage.files import write_json
from scmm.pipeline.studies.runs import folders_of
from scmm.pipeline.training.loop import Trainer
from tests import toy_stages
from tests.hub_server import Repositories, serving
from tests.workspace import TOYS, text_rows

pytestmark = pytest.mark.slow
STILL = {"train.learning_rate": 1e-12, "train.epochs": 1}
TO_TRAIN = ("configure", "prepare", "extract_text", "train")


def rows_of(corpus, **renamed):
    return [
        row | {"text": f"{row['text']} of {corpus}", "emotion": renamed.get(row["emotion"], row["emotion"])}
        for row in text_rows()
    ]


@pytest.fixture
def train(workspace):
    def trained(rows, name="last", changes=None):
        workspace.table(rows).set(changes or {}).run(*TO_TRAIN)
        shutil.rmtree(copy := workspace.root / name, ignore_errors=True)
        return shutil.copytree(workspace.folders.model, copy)

    return trained


def network_of(folder, number=0):
    model = read_model(folder)
    return model.load_network(model.runs[number], "cpu")


def test_weights_are_loaded_and_a_head_is_mapped_by_its_classes(train, capsys):
    source = train(rows_of("a"), "source", {"train.seeds": [3, 1]})
    changes = {"train.init_from": str(source), "train.seeds": [1, 2], "train.tasks": ["mood", "emotion"]}
    target = train(rows_of("b", anger="zest"), changes=STILL | changes)
    for number, origin in enumerate((1, 0)):
        before, after = network_of(source, origin), network_of(target, number)
        torch.testing.assert_close(after.model.state_dict(), before.model.state_dict())
        old, new = before.heads.of("emotion"), after.heads.of("emotion")  # anger fear joy, and fear joy zest
        torch.testing.assert_close([new.weight[:2], new.bias[:2]], [old.weight[1:], old.bias[1:]])
        assert not torch.allclose(new.weight[2], old.weight[0])
        assert not torch.equal(after.standardisers["text"].mean, before.standardisers["text"].mean)
    assert read_model(target).runs[1].started_from == {
        "model": "source",
        "network": "fold0-seed3",
        "not_loaded": {
            "the head of mood": "the saved model has no such task",
            "the head of emotion": "only the rows of the new classes zest",
        },
    }
    assert "Not loaded (the saved model has no such task): the head of mood." in capsys.readouterr().out
    assert all(
        str(source.parent) not in (target / name).read_text() for name in ("model.json", "runs.json", "README.md")
    )


def test_other_shapes_are_named_and_a_model_that_shares_nothing_is_refused(train):
    source = train(rows_of("a"), "source")
    wider = train(rows_of("b"), changes={"train.init_from": str(source), "model.scmm.feed_forward": 3})
    assert set(read_model(wider).runs[0].started_from["not_loaded"].values()) == {"another shape"}
    with pytest.raises(ScmmError, match="no weight of source fits this model"):
        train(rows_of("b"), changes={"model.name": "cmma_trunk"})


def test_an_extractor_that_is_another_or_was_fitted_is_named_though_every_weight_fits(train, workspace, capsys):
    def not_loaded(changes):
        return read_model(train(rows_of("b"), changes=changes)).runs[0].started_from["not_loaded"]

    (workspace.root / "other.py").write_text(TOYS.read_text().replace("Words", "Letters"))
    source = {"train.init_from": str(train(rows_of("a"), "source", STILL | {"model.name": "linear"}))}
    assert not not_loaded(source)
    found = not_loaded({"text.plugin": {"file": "other.py", "name": "Letters"}})
    assert list(found) == ["the text extractor"] and "another extractor" in found["the text extractor"]
    bilstm = {"extractor": "bilstm", "bilstm": {"epochs": 1, "embedding": 8, "hidden": 8}}
    train(rows_of("a"), "source", {"text": bilstm, "train.init_from": None})
    assert list(not_loaded(source)) == ["the text extractor"]
    assert re.search(r"Not loaded \(a fitted extractor .*\): the text extractor", capsys.readouterr().out)


def test_scmm_run_may_not_start_from_the_model_that_it_replaces_but_a_study_may(workspace):
    """Each call would otherwise go on from the last one's weights."""
    write_json(workspace.folders.model / "model.json", {})
    with pytest.raises(ScmmError, match="Copy that folder elsewhere"):
        locate_start("data/model", Folders.under(DRAFT).model)
    for study in (Path("studies/mine"), SCRATCH / "run-of-a-shard-or-a-search"):
        assert locate_start("data/model", folders_of(study, "a").model).samefile("data/model")


def resplit(rows, **splits):
    return [row | {"split": splits.get(row["split"], row["split"]), "dialogue": f"x{row['dialogue']}"} for row in rows]


def test_a_model_that_saw_this_runs_dev_or_test_is_refused_through_a_chain_too(train):
    first = train(rows_of("a"), "first")
    second = train(rows_of("b"), "second", {"train.init_from": str(first)})
    train(rows_of("a"), changes={"train.init_from": str(second)})
    for splits, message in [
        ({"train": "test", "test": "train"}, r"was trained on at least 24 of this run's test rows \("),
        ({"train": "dev", "dev": "train"}, "was trained on at least 24 of this run's dev rows"),
        ({"dev": "test", "test": "dev"}, "had its epoch chosen on at least 12 of this run's test rows"),
    ]:
        with pytest.raises(ScmmError, match=message):
            train(resplit(rows_of("a"), **splits))


def test_each_fold_starts_from_one_that_has_not_seen_it(train):
    rows = [{key: value for key, value in row.items() if key != "split"} for row in rows_of("a")]
    source = train(rows, "source", {"corpus.split.folds": 3, "model.name": "linear"})
    runs = read_model(train(rows, changes={"train.init_from": str(source)})).runs
    assert [run.started_from["network"] for run in runs] == [f"fold{fold}-seed0" for fold in range(3)]
    with pytest.raises(ScmmError, match=r"rows .* in fold 0, .* None of its other folds"):
        train(rows, changes={"corpus.split.folds": 2})


def test_a_change_to_the_folder_trains_again_and_a_move_does_not(train, workspace, monkeypatch):
    sources = [train(rows_of("a"), f"seed{seed}", {"train.seeds": [seed]}) for seed in (0, 1)]
    fingerprint = workspace.folders.fingerprints / "train.json"
    train(rows_of("b"), changes={"train.init_from": str(sources[0])})
    before = fingerprint.read_text(), workspace.weights
    with monkeypatch.context() as patch:
        patch.delattr(Trainer, "fit")
        train(rows_of("b"), changes={"train.init_from": str(moved := sources[0].rename(workspace.root / "moved"))})
    assert (fingerprint.read_text(), workspace.weights) == before
    shutil.rmtree(moved)
    sources[1].rename(moved)
    train(rows_of("b"))
    assert fingerprint.read_text() != before[0] and workspace.weights != before[1]


def test_frozen_weights_come_from_the_folder_and_its_plugin_does_not_run(train, workspace, monkeypatch):
    plugin, trace = workspace.root / "traced.py", workspace.root / "ran"
    plugin.write_text(f"{Path(toy_stages.__file__).read_text()}\nopen({str(trace)!r}, 'w').close()\n")
    source = train(rows_of("a"), "source", {"model.name": "plugin", "model.plugin.file": str(plugin)})
    trace.unlink()
    monkeypatch.setenv(toy_stages.PRETRAINED, "1")
    target = train(rows_of("b"), changes={"model.plugin.file": toy_stages.__file__, "train.init_from": str(source)})
    assert not trace.exists()
    expected = network_of(source).model.encoder
    shutil.rmtree(source)
    assert torch.equal(network_of(target).model.encoder, expected)


def test_a_model_on_the_hub_is_started_from_and_a_moved_branch_is_followed(train, monkeypatch, tmp_path):
    with serving(Repositories, monkeypatch, tmp_path / "hub") as hub:
        hub.repositories, api = {}, HfApi(endpoint=hub.address, token=False)
        api.create_repo("lab/model")
        for seed in (0, 1):
            source = train(rows_of("a"), "source", {"train.init_from": None, "train.seeds": [seed]})
            api.upload_folder(repo_id="lab/model", folder_path=source)
            target = train(rows_of("b"), changes=STILL | {"train.init_from": "hf://lab/model", "train.seeds": [0]})
            torch.testing.assert_close(network_of(target).model.state_dict(), network_of(source).model.state_dict())
            assert read_model(target).blueprint.settings.init_from == "hf://lab/model"


def test_a_folder_that_cannot_be_started_from_is_refused(train, workspace):
    source = train(rows_of("a"), "source")
    about = json.loads((source / "model.json").read_text())
    old = shutil.copytree(source, workspace.root / "old", ignore=shutil.ignore_patterns("seen.*"))
    (old / "model.json").write_text(
        json.dumps({k: v for k, v in about.items() if k not in ("sha256", "checksum")} | {"format": 1})
    )
    (source / "weights/fold0-seed0.safetensors").write_bytes(b"")
    for given, message in [
        (workspace.root / "absent", "has no model.json"),
        (workspace.folders.model, "Copy that folder elsewhere"),
        (source, "fold0-seed0.safetensors is damaged"),
        (old, "is from an earlier release"),
    ]:
        with pytest.raises(ScmmError, match=message):
            workspace.set({"train.init_from": str(given)}).run("configure", "train")
