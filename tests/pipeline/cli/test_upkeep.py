"""`scmm cache` and `scmm download`."""

import os

import pytest

from scmm.pipeline.cli import main
from scmm.pipeline.storage.entries import list_entries, use_entry
from tests.pipeline.extraction.processes import start_stage


@pytest.fixture
def filled():
    for age, name in enumerate(("new", "middle", "old")):
        with use_entry("vectors", name, name) as folder:
            (folder / "content").write_bytes(bytes(1_000_000))
        os.utime(folder / "label.txt", (1e9 - age, 1e9 - age))


def labels():
    return {entry.label for entry in list_entries()}


def test_the_cache_is_shown_and_pruned_from_its_oldest(filled, cache, capsys):
    assert main(["cache"]) == 0 and f"3.0 MB  in {cache}" in capsys.readouterr().out
    assert main(["cache", "--prune-to", "2.5MB"]) == 0 and labels() == {"new", "middle"}


def test_an_entry_in_use_is_kept(filled, capsys):
    with use_entry("vectors", "old", "old"):
        assert main(["cache", "--prune-to", "0"]) == 0
    assert labels() == {"old"} and "in use" in capsys.readouterr().out


@pytest.mark.parametrize("size", ["20", "lots", ""])
def test_a_doubtful_size_removes_nothing(filled, capsys, size):
    assert main(["cache", "--prune-to", size]) == 1
    assert len(labels()) == 3 and "GB" in capsys.readouterr().err


@pytest.mark.slow
def test_downloaded_weights_serve_a_machine_that_is_offline(workspace, small_demo):
    workspace.set({"corpus.root": str(small_demo), "video.extractor": "resnet"}).run("prepare")
    hub = {"HF_HUB_CACHE": str(workspace.root / "hub")}
    failed = start_stage("extract_video", HF_HUB_OFFLINE="1", **hub).communicate()[0]
    assert "hf download timm/resnet18.a1_in1k" in failed and "Traceback" not in failed
    fetch = "from scmm.pipeline.cli import main; main(['download', '--whisper=tiny'])"
    start_stage("configure", fetch, **hub).communicate()
    assert "0 unusable" in start_stage("extract_video", HF_HUB_OFFLINE="1", **hub).communicate()[0]
