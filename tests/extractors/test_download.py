import hashlib
from pathlib import Path

import pytest
import torch

from scmm import ScmmError
from scmm.extractors.download import fetch
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.extraction.choice import choose_extractor

CHECKSUM = hashlib.sha256(b"weights").hexdigest()[:8]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    return Path(torch.hub.get_dir()) / "checkpoints"


def test_a_file_is_fetched_once_and_checked_each_time(tmp_path, folder):
    source = tmp_path / "a.pth"
    source.write_bytes(b"weights")
    assert fetch(source.as_uri(), CHECKSUM, "key") == folder / "a.pth"
    source.unlink()
    assert fetch(source.as_uri(), CHECKSUM, "key").read_bytes() == b"weights"
    (folder / "a.pth").write_bytes(b"weig")
    with pytest.raises(ScmmError, match="is damaged"):
        fetch(source.as_uri(), CHECKSUM, "key")


def test_the_wrong_content_is_not_kept(tmp_path, folder):
    (tmp_path / "a.pth").write_text("<html>")
    with pytest.raises(ScmmError, match=f"does not start with {CHECKSUM}"):
        fetch((tmp_path / "a.pth").as_uri(), CHECKSUM, "key")
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("modality", "section", "file", "key"),
    [
        ("audio", {"extractor": "vggish"}, "vggish-10086976.pth", "audio.vggish.weights"),
        ("video", {"extractor": "torchvision"}, "resnet50-0676ba61.pth", "video.torchvision.weights"),
        ("video", {"faces": {"detector": "yunet"}}, "face_detection_yunet_2023mar.onnx", "video.faces.weights"),
    ],
)
def test_a_failed_download_says_what_to_fetch_and_where_to_put_it(monkeypatch, folder, modality, section, file, key):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("scmm.extractors.download.urlopen", offline)
    with pytest.raises(ScmmError, match=f"Cannot get http.*/{file}: no route") as refusal:
        choose_extractor(modality, make_config({modality: section}).section(modality)).download()
    assert str(folder / file) in str(refusal.value) and key in str(refusal.value)
