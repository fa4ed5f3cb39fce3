"""A model gives no answer when its extractor no longer gives what it was trained on."""

import shutil

import numpy as np
import pytest

import scmm
from scmm.extractors.catalog import built_in
from scmm.pipeline.cli import main
from scmm.pipeline.storage import hashing
from tests.extractors import tiny

pytestmark = pytest.mark.slow
PLUGIN = """
import os
import numpy as np
import scmm

class Mine(scmm.Extractor):
    uses_device = False

    def __init__(self, options, device):
        self.width = int(os.environ.get("WIDTH", 2))

    def extract(self, batch):
        noise = np.random.default_rng().normal(0, float(os.environ.get("NOISE", 0)), self.width)
        return [noise + float(os.environ.get("SCALE", 1)) * np.size(list(item)) for item in batch]
"""


def trained(recorded, modality, cache):
    (recorded.root / "mine.py").write_text(PLUGIN)
    recorded.set({f"{modality}.plugin": {"file": "mine.py", "name": "Mine"}, "train.causal": True}).run()
    shutil.rmtree(cache)
    return lambda: scmm.Predictor("data/model").predict(recorded.recording, "corpus/utterances.csv")


@pytest.mark.parametrize("modality", ["text", "audio", "video"])
def test_a_moved_output_is_refused_by_predict_score_and_online_use(recorded, cache, monkeypatch, capsys, modality):
    predict, warning = trained(recorded, modality, cache), f"The output of {modality} plugin Mine has changed"
    monkeypatch.setenv("SCALE", "1.0001")  # as another device rounds
    assert predict() and warning not in capsys.readouterr().err
    monkeypatch.setenv("SCALE", "1.5")
    shutil.rmtree(cache)
    for use in (predict, predict, lambda: scmm.Predictor("data/model").online()):  # the second is from the cache
        with pytest.raises(scmm.ScmmError, match=warning):
            use()
    assert main(["score", "corpus", "--model", "data/model", "--output", "out"]) == 1
    assert warning in capsys.readouterr().err and not (recorded.root / "out").exists()


def test_online_use_starts_an_image_network_at_once_and_says_if_it_stays_on_pytorch(recorded, monkeypatch, capsys):
    import timm

    weights = tiny.saved(tiny.lively(timm.create_model(model := "test_resnet.r160_in1k")), recorded.root)
    monkeypatch.setattr("scmm.extractors.acceleration.engine.export", lambda *_: 1 / 0)
    video = {"extractor": "timm", "timm": {"model": model, "weights": str(weights)}}
    recorded.set({"video": video, "train.causal": True}).run(), capsys.readouterr()
    assert scmm.Predictor("data/model").online() and "stays on PyTorch" in capsys.readouterr().err


def test_another_width_is_refused(recorded, cache, monkeypatch):
    predict = trained(recorded, "audio", cache)
    monkeypatch.setenv("WIDTH", "3")
    with pytest.raises(scmm.ScmmError, match="audio vectors of width 2, and its extractor now gives 3"):
        predict()


def test_a_random_extractor_raises_no_false_alarm(recorded, cache, monkeypatch, capsys):
    monkeypatch.setenv("NOISE", "1e6")
    assert trained(recorded, "text", cache)() and "has changed" not in capsys.readouterr().err


def test_a_later_version_of_a_built_in_extractor_is_refused(recorded, monkeypatch):
    recorded.set({"text.extractor": "bilstm", "text.bilstm.epochs": 1}).run()
    monkeypatch.setattr(built_in("text")["bilstm"], "version", 2)
    with pytest.raises(scmm.ScmmError, match="another version of text bilstm"):
        scmm.Predictor("data/model")


def test_without_a_probe_another_version_of_a_library_is_refused(recorded, cache, monkeypatch):
    monkeypatch.setenv("NOISE", "1e6")
    predict = trained(recorded, "text", cache)
    monkeypatch.setattr(hashing, "distributions", lambda name: [type("Installed", (), {"version": "99"})])
    with pytest.raises(scmm.ScmmError, match=f"cannot be checked. Install numpy=={np.__version__}"):
        predict()
