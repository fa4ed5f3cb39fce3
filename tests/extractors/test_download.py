import hashlib
import socket
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import pytest
import torch

from scmm import ScmmError
from scmm.extractors.download import fetch
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.extraction.spec import choose_extractor
from tests.workspace import QUICK

CHECKSUM = hashlib.sha256(b"weights").hexdigest()[:8]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    return Path(torch.hub.get_dir()) / "checkpoints"


@pytest.fixture
def url(tmp_path):
    """Of a.pth, on a server for the test's folder."""
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/a.pth"
        server.shutdown()


@pytest.mark.parametrize("checksum", [CHECKSUM, hashlib.sha256(b"weights").hexdigest()], ids=["start", "whole"])
def test_a_file_is_fetched_once_and_checked_each_time(tmp_path, folder, url, checksum):
    (tmp_path / "a.pth").write_bytes(b"weights")
    assert fetch(url, checksum, "key") == folder / "a.pth"
    (tmp_path / "a.pth").unlink()
    assert fetch(url, checksum, "key").read_bytes() == b"weights"
    (folder / "a.pth").write_bytes(b"weig")
    with pytest.raises(ScmmError, match="is damaged"):
        fetch(url, checksum, "key")


def test_a_download_shows_progress_and_gets_the_usual_permissions(tmp_path, url, capsys):
    (tmp_path / "a.pth").write_bytes(b"weights")
    assert fetch(url, CHECKSUM, "key").stat().st_mode == (tmp_path / "a.pth").stat().st_mode
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(("content", "message"), [("<html>", f"does not start with {CHECKSUM}"), (None, "404")])
def test_the_wrong_content_is_not_kept(tmp_path, folder, url, content, message):
    if content:
        (tmp_path / "a.pth").write_text(content)
    with pytest.raises(ScmmError, match=message):
        fetch(url, CHECKSUM, "key")
    assert not list(folder.iterdir())


def test_a_silent_server_times_out(folder, monkeypatch):
    monkeypatch.setattr("scmm.extractors.download._TIMEOUT", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as server, pytest.raises(ScmmError, match="timed out"):
        fetch(f"http://127.0.0.1:{server.getsockname()[1]}/a.pth", CHECKSUM, "key")
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("modality", "section", "file", "key"),
    [
        ("audio", {"extractor": "vggish"}, "vggish-10086976.pth", "audio.vggish.weights"),
        ("video", {"extractor": "torchvision"}, "resnet50-0676ba61.pth", "video.torchvision.weights"),
        (
            "video",
            QUICK["video"] | {"faces": {"detector": "yunet"}},
            "face_detection_yunet_2023mar.onnx",
            "video.faces.weights",
        ),
        (
            "video",
            QUICK["video"] | {"faces": {"choose": "speaking", "weights": __file__}},
            "finetuning_TalkSet.model",
            "video.faces.speaking_weights",
        ),
    ],
)
def test_a_failed_download_says_what_to_fetch_and_where_to_put_it(monkeypatch, folder, modality, section, file, key):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("pooch.HTTPDownloader.__call__", offline)
    with pytest.raises(ScmmError, match=f"Cannot get http.*/{file}: no route") as refusal:
        choose_extractor(modality, make_config({modality: section}).section(modality)).download()
    assert str(folder / file) in str(refusal.value) and key in str(refusal.value)
