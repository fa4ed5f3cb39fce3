"""`precision: int8` against float32, with the published weights."""

from itertools import islice

import numpy as np
import pytest

from scmm import ScmmError
from scmm.extractors.acceleration.leaves import dead_leaves
from scmm.extractors.media.picture import decode_picture
from scmm.extractors.media.span import Span
from tests.extractors import tiny
from tests.extractors.loading import load, vectors
from tests.workspace import read_csv

pytestmark = pytest.mark.slow


def assert_close_but_rounded(modality, name, inputs):
    int8 = load(modality, name, precision="int8")
    exact, rounded = vectors(load(modality, name), inputs), vectors(int8, inputs)
    cosines = (exact * rounded).sum(1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(rounded, axis=1)
    assert cosines.min() > 0.98 and cosines.max() < 0.9999
    np.testing.assert_allclose([vectors(int8, [one])[0] for one in inputs], rounded, atol=1e-6)


def test_real_frames(shared):
    clips = sorted(shared.glob("meld-sample/output_repeated_splits_test/dia*.mp4"))[::10]
    assert_close_but_rounded("video", "resnet", [next(decode_picture(clip, [Span()], 1))[1] for clip in clips])


def test_real_utterances(shared):
    rows = islice(read_csv(shared / "meld-labels/dev_sent_emo.csv"), 24)
    assert_close_but_rounded("text", "sbert", [row["Utterance"] for row in rows])


def test_a_network_that_does_not_survive_the_rounding_is_refused(monkeypatch):
    monkeypatch.setattr("scmm.extractors.acceleration.text_int8._LARGEST_WEIGHT", 1)
    with pytest.raises(ScmmError, match=r"cannot run in int8, since .* cosine of only 0\.\d+ .* float32"):
        load("text", "sbert", precision="int8")


def test_a_model_with_nothing_to_round_is_refused(tmp_path):
    from transformers import GPT2Config, GPT2Model

    GPT2Model(GPT2Config(n_embd=8, n_layer=1, n_head=1)).save_pretrained(tiny.bert(tmp_path, ["a"]))
    with pytest.raises(ScmmError, match="no linear layers"):
        load("text", "transformer", weights=tmp_path, precision="int8")


def test_a_vision_transformer_is_refused(tmp_path):
    import timm

    weights = tiny.saved(timm.create_model("test_vit.r160_in1k"), tmp_path)
    with pytest.raises(ScmmError, match="not in convolutions"):
        load("video", "timm", model="test_vit.r160_in1k", weights=weights, precision="int8")


def test_the_pictures_that_set_the_ranges_never_change():
    """If they must, raise INT8_VERSION."""
    assert [dead_leaves(seed).mean() for seed in (0, 11)] == pytest.approx([105.71, 36.24], abs=0.01)
