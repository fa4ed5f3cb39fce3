"""What `scmm download` asks for. test_upkeep.py has the real Hub, and a machine that is then offline."""

import pytest

from scmm.pipeline.cli import download as command
from scmm.pipeline.cli import main
from scmm.pipeline.extraction.spec import ExtractorSpec
from tests.workspace import text_rows


@pytest.fixture
def fetched(monkeypatch):
    names = []
    monkeypatch.setattr(ExtractorSpec, "download", lambda spec: names.append(spec.label))
    monkeypatch.setattr(command, "locate_whisper", names.append)
    monkeypatch.setattr(command, "locate_encoder", lambda: names.append("voices"))
    monkeypatch.setattr(command, "locate_detector", lambda _: names.append("faces"))
    return names


def test_a_workspace_gets_its_extractors_and_what_predict_and_audit_need(workspace, fetched):
    workspace.table(text_rows()).set({"video.faces.detector": "yunet"})
    assert main(["download"]) == 0
    assert fetched == ["text plugin Words", "faces", "openai/whisper-small", "voices"]


def test_the_model_that_training_starts_from_is_fetched_too(workspace, fetched, monkeypatch):
    monkeypatch.setattr(command, "locate_model", lambda given, **_: fetched.append(given))
    workspace.table(text_rows()).set({"train.init_from": "hf://lab/model@v1"})
    assert main(["download"]) == 0 and "hf://lab/model@v1" in fetched


def test_a_model_folder_needs_no_workspace(workspace, fetched, tmp_path_factory, monkeypatch):
    workspace.table(text_rows()).run("prepare", "extract_text", "extract_audio", "extract_video", "train")
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    assert main(["download", "--model", str(workspace.folders.model), "--whisper", "base"]) == 0
    assert fetched == ["text plugin Words", "openai/whisper-base", "voices"]


def test_the_wrong_folder_is_not_called_ready(workspace, fetched, capsys):
    assert main(["download"]) == 1 and "no params.yaml" in capsys.readouterr().err
    assert main(["download", "--model", "."]) == 1 and "no model.json" in capsys.readouterr().err
    assert not fetched
