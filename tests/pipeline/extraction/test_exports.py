"""ONNX Runtime gives PyTorch's vectors or is not used, and its export is made once."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from scmm import ScmmError
from scmm.extractors.acceleration import engine
from tests.extractors import tiny

pytestmark = pytest.mark.slow
MODEL = "test_resnet.r160_in1k"


@pytest.fixture
def prepared(workspace, small_demo):
    import timm

    weights = tiny.saved(tiny.lively(timm.create_model(MODEL)), workspace.root)
    video = {"extractor": "timm", "fps": 0.5, "timm": {"model": MODEL, "weights": str(weights)}}
    return workspace.set({"corpus.root": str(small_demo), "video": video}).run("prepare")


@pytest.fixture
def exports(monkeypatch):
    made, export = [], engine.export
    monkeypatch.setattr(engine, "export", lambda *given: made.append(given) or export(*given))
    return made


def extract(workspace, changes=None):
    return workspace.set(changes or {}).run("extract_video").features("video").vectors


def test_the_export_is_kept_until_the_weights_change_or_it_is_damaged(prepared, exports, cache):
    extract(prepared), extract(prepared, {"video.pooling": "max"})
    assert len(exports) == 1
    (file,) = cache.glob("*/exports/*/network.onnx")
    file.write_bytes(file.read_bytes()[:1_000])
    extract(prepared, {"video.pooling": "mean_std"})
    assert len(exports) == 2 and file.stat().st_size > 1_000
    weights = prepared.root / "weights.pth"
    torch.save({name: value * 2 for name, value in torch.load(weights).items()}, weights)
    extract(prepared)
    assert len(exports) == 3 and len(list(cache.glob("*/exports/*/network.onnx"))) == 2


@pytest.mark.parametrize("fault", ["fails", "is wrong"])
def test_a_network_whose_export_has_a_fault_stays_on_pytorch_and_says_so(prepared, cache, monkeypatch, capsys, fault):
    expected, export = extract(prepared), engine.export
    assert "stays on PyTorch" not in capsys.readouterr().out

    def faulty(network, image):
        return export(torch.nn.Sequential(network, torch.nn.Tanh()).eval(), image) if fault == "is wrong" else 1 / 0

    monkeypatch.setenv("SCMM_CACHE", str(cache / "other"))
    monkeypatch.setattr(engine, "export", faulty)
    np.testing.assert_allclose(extract(prepared), expected, atol=1e-4)
    assert "stays on PyTorch" in capsys.readouterr().out and not list(cache.glob("other/*/exports/*/*.onnx"))
    if fault == "fails":
        with pytest.raises(ScmmError, match="cannot run in int8, since it does not export"):
            extract(prepared, {"video.timm.precision": "int8"})


def test_telemetry_is_off_before_the_engine_is_imported(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; print(os.environ['ORT_DISABLE_TELEMETRY'])")
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    command = [sys.executable, "-c", "import scmm.extractors.acceleration.image_int8"]
    assert subprocess.check_output(command, cwd=tmp_path, env=environment, text=True) == "1\n"
