"""The shipped defaults on the whole demo, with the real extractors."""

import json

import pytest

from scmm.extractors.catalog import MODALITIES
from scmm.models.catalog import MODELS
from tests.workspace import Workspace

pytestmark = pytest.mark.slow
SHORT = {"train.epochs": 20, "train.patience": 5}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("demo"))
    workspace.settings = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(workspace.root)
        return workspace.run("prepare", "extract_text", "extract_audio", "extract_video")


def score(demo, changes):
    demo.settings = {}
    return demo.set(changes).run("train", "evaluate").metrics["test"]["emotion"]["weighted_f1"]


def test_the_demo_needs_all_three_modalities(demo):
    full = score(demo, {})
    assert full >= 0.9 and demo.metrics["test"]["emotion"]["support"] >= 200
    assert "synthetic" in json.loads((demo.folders.results / "metrics_by_seed.json").read_text())["caveats"][0]
    for modality in MODALITIES:
        assert score(demo, {f"{modality}.extractor": "none", "model.name": "linear", **SHORT}) <= full - 0.15


def test_no_clip_is_in_two_splits(demo):
    hashes = [clip.hash for row in demo.manifest.utterances for clip in row.clips.values()]
    assert len(set(hashes)) == len(hashes) == 2 * 784


@pytest.mark.parametrize("name", [name for name in MODELS if name != "scmm" and not MODELS[name].needs_steps])
def test_every_model_learns_the_demo(demo, name):
    # Two modalities reach 0.63 at best.
    assert score(demo, {"model.name": name, **SHORT}) >= 0.8
