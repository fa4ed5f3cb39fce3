"""Downloads, by the real client from a stand-in for Hugging Face on the loopback address."""

import hashlib
import json
import posixpath
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote

import pytest
from huggingface_hub import constants, snapshot_download

from scmm.errors import ScmmError
from scmm.extractors.hub import HubExtractor, HubOptions
from tests.hub_server import serving

COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        files, name = self.server.files, unquote(self.path).partition("/resolve/")[2].partition("/")[2]
        listing = [{"type": "file", "path": path, "size": len(text), "oid": path} for path, text in files.items()]
        status, code = self.server.refusal
        if name and name not in files and status == 200:
            status, code = 404, "EntryNotFound"
        is_listed = not name and (status == 200 or code == "GatedRepo")  # anyone may list a gated model's files
        body = (files.get(name, "") if name else json.dumps(listing if is_listed else {})).encode()
        self.send_response(200 if is_listed else status)
        headers = {"X-Error-Code": code, "X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(name.encode()).hexdigest()}
        for header in (headers | {"Content-Length": len(body)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(Hub, monkeypatch, tmp_path) as server:
        server.files, server.refusal = {"config.json": "{}"}, (200, "")
        yield server


def locate(revision=COMMIT):
    return HubExtractor.locate(HubOptions(model="lab/model", revision=revision))


def index(*shards):
    return json.dumps({"weight_map": dict(enumerate(shards))})


@pytest.mark.parametrize(
    ("small", "wanted", "spare"),
    [
        (
            {"model.safetensors.index.fp32.json": index("model.fp32-1-of-1.safetensors"), "spiece.model": "x"},
            "model.safetensors",
            "model.fp32-1-of-1.safetensors model.fp16.safetensors pytorch_model.bin flax_model.msgpack model.gguf "
            "original/consolidated.pth onnx/model.onnx_data checkpoint-9/model.safetensors",
        ),
        (
            {"model.safetensors.index.json": index("1.safetensors", "2.safetensors")}
            | {"pytorch_model.bin.index.json": index("1.bin")},
            "1.safetensors 2.safetensors",
            "1.bin consolidated.safetensors",
        ),
        ({}, "pytorch_model.bin", "pytorch_model.fp32.bin model.fp16.safetensors training_args.bin tf_model.h5"),
        ({"pytorch_model.bin.index.json": index("1.bin", "2.bin")}, "1.bin 2.bin", "optimizer.pt"),
        ({"config.json": '{"transformers_weights": "own.safetensors"}'}, "own.safetensors", "model.safetensors"),
        (
            {"modules.json": json.dumps([{"path": path} for path in ("", "1_Pooling", "2_Dense", "3_Router")])}
            | {"3_Router/router_config.json": '{"types": {"query": ""}}'},
            "model.safetensors 2_Dense/pytorch_model.bin 3_Router/query/model.safetensors",
            "pytorch_model.bin 3_Router/query/pytorch_model.bin",
        ),
    ],
)
def test_one_copy_of_the_weights_is_downloaded(hub, small, wanted, spare):
    hub.files |= small | dict.fromkeys(f"{wanted} {spare}".split(), "weights")
    folder = locate()
    found = {file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file()}
    assert found == {"config.json", *small, *wanted.split()}


@pytest.mark.parametrize("weights", ["model.safetensors", "pytorch_model.bin"])
def test_what_the_first_release_downloaded_is_found_offline(hub, monkeypatch, weights):
    hub.files |= dict.fromkeys([weights, "pytorch_model.bin", "onnx/config.json", "vocab.txt"], "x")
    snapshot_download("lab/model", revision=COMMIT, ignore_patterns=["onnx/*", *["*.bin"] * ("safe" in weights)])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert (locate() / weights).read_text() == "x"


@pytest.mark.parametrize("module", [".", "0_StaticEmbedding"])
def test_a_static_model_has_no_config_and_is_found_online_and_then_offline(hub, monkeypatch, module):
    names = [posixpath.normpath(f"{module}/{name}") for name in ("model.safetensors", "tokenizer.json")]
    hub.files = {"modules.json": json.dumps([{"path": module}])} | dict.fromkeys(names, "x")
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        folder = locate(None)
        assert folder.name == COMMIT and [(folder / name).read_text() for name in names] == ["x", "x"]


def test_a_tokenizer_comes_without_the_weights(hub):
    hub.files |= {"tokenizer.json": "{}", "model.safetensors": "x"}
    folder = HubExtractor.locate(HubOptions(model="lab/model"), with_weights=False)
    assert {file.name for file in folder.iterdir()} == {"config.json", "tokenizer.json"}


@pytest.mark.parametrize("revision", [COMMIT, None])
@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        ((401, "GatedRepo"), "is gated.\nAccept its terms at https://huggingface.co/lab/model, then log in"),
        ((401, "RepoNotFound"), "or it is private.\n.*hf auth login"),
        ((403, ""), "403.*\nIf it is gated or private.*HF_TOKEN"),
    ],
)
def test_a_refusal_keeps_its_cause(hub, refusal, message, revision):
    hub.refusal = refusal
    with pytest.raises(ScmmError, match=message):
        locate(revision)
