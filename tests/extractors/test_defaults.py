"""The default extractors, DenseNet and EfficientNet against their libraries called directly."""

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from scmm import ScmmError
from scmm.extractors.acceleration.pooling_first import pool_first
from scmm.extractors.catalog import built_in
from scmm.extractors.media.picture import decode_picture
from scmm.extractors.media.span import Span
from tests.extractors.loading import load, vectors
from tests.media import tone


def picture(seed=0, size=(360, 640)):
    coarse = np.random.default_rng(seed).integers(0, 256, (9, 16, 3), np.uint8)
    return np.asarray(Image.fromarray(coarse).resize(size[::-1], Image.Resampling.NEAREST))


def resized(frame, resize):
    """By torchvision, which rounds a level apart from Pillow. The library's own resize then has nothing to do."""
    from torchvision.transforms.v2 import functional

    return functional.to_pil_image(functional.resize(torch.tensor(frame).permute(2, 0, 1), *resize))


def timm_vectors(network, frames, by_pillow=False):
    import timm

    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    resize = transform.transforms[0].size, transform.transforms[0].interpolation
    with torch.no_grad():
        inputs = torch.stack([transform(Image.fromarray(one) if by_pillow else resized(one, resize)) for one in frames])
        return network.eval().forward_head(network.forward_features(inputs), pre_logits=True).numpy()


@pytest.mark.slow
def test_sbert():
    from sentence_transformers import SentenceTransformer

    texts = ["Oh my God, he’s lost it.", "What?", "NA"]
    expected = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu").encode(texts)
    np.testing.assert_allclose(vectors(load("text", "sbert"), texts), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("ours", "theirs", "width"),
    [("IS10", "IS10", 1582), ("eGeMAPS", "eGeMAPSv02", 88), ("ComParE", "ComParE_2016", 6373)],
)
def test_opensmile(ours, theirs, width):
    import opensmile

    sound = tone(220, 1) + np.random.default_rng(0).normal(0, 0.01, 16_000).astype(np.float32)
    expected = opensmile.Smile(opensmile.FeatureSet[theirs]).process_signal(sound, 16_000).to_numpy()
    assert expected.shape == (1, width)
    np.testing.assert_array_equal(vectors(load("audio", "opensmile", feature_set=ours), [sound]), expected)


def test_opensmile_does_not_wrap_a_full_scale_sample():
    square = np.sign(tone(200, 1))
    full, nearly = vectors(load("audio", "opensmile"), [square, square.clip(max=32_767 / 32_768)])
    np.testing.assert_array_equal(full, nearly)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extractor", "options", "published"),
    [
        ("resnet", {}, "resnet18.a1_in1k"),
        ("densenet", {}, "densenet121.tv_in1k"),
        ("densenet", {"model": "densenet121.ra_in1k"}, "densenet121.ra_in1k"),
        ("efficientnet", {}, "efficientnet_b0.ra_in1k"),
    ],
)
def test_published_image_networks(extractor, options, published):
    import timm

    frames = [picture(0), picture(1, (301, 177)), picture(2, (720, 1280)), picture(3, (48, 64))]
    expected = timm_vectors(timm.create_model(published, pretrained=True), frames)
    np.testing.assert_allclose(vectors(load("video", extractor, **options), frames), expected, atol=1e-4)


@pytest.mark.parametrize("extractor", ["resnet", "densenet", "efficientnet", "timm"])
def test_a_default_image_network_is_pinned_without_asking_the_hub(monkeypatch, extractor):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: pytest.fail("it is not pinned"))
    kind = built_in("video")[extractor]
    assert len(kind.pin(kind.Options()).revision) == 40


@pytest.mark.slow
@pytest.mark.parametrize("save", [torch.save, save_file])
def test_densenet_from_a_local_file(tmp_path, save):
    import timm

    torch.manual_seed(0)
    network = timm.create_model("densenet121.tv_in1k")
    file = tmp_path / ("weights.pth" if save is torch.save else "weights.safetensors")
    save(network.state_dict(), file)
    found = vectors(load("video", "densenet", weights=file), [picture()])
    np.testing.assert_allclose(found, timm_vectors(network, [picture()]), atol=1e-4)


@pytest.mark.slow
def test_the_wrong_weights_are_refused_rather_than_left_random(tmp_path):
    import timm

    state = timm.create_model("resnet18").state_dict()
    del state["layer3.0.conv1.weight"]
    torch.save(state, tmp_path / "partial.pth")
    (tmp_path / "page.pth").write_text("<html>")
    for name in ("partial.pth", "page.pth"):
        with pytest.raises(ScmmError, match="does not hold the weights of resnet18"):
            load("video", "resnet", weights=tmp_path / name)


def test_a_failed_download_says_what_to_fetch_and_where_to_put_it(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    with pytest.raises(ScmmError, match=r"(?s)hf download timm/densenet121.tv_in1k.*densenet.weights"):
        load("video", "densenet")


def test_the_names_answered_without_timm_are_timms_own():
    import timm

    from scmm.extractors.video.timm import _USUAL_TAGS

    for tagged in _USUAL_TAGS.values():
        assert timm.models.get_pretrained_cfg(tagged).hf_hub_id == f"timm/{tagged}"


@pytest.mark.slow
def test_on_real_frames_pillows_resize_and_bfloat16_change_little(shared):
    import timm

    clips = sorted((shared / "meld-sample/output_repeated_splits_test").glob("dia*.mp4"))[:3]
    frames = [next(decode_picture(clip, [Span()], 2))[1] for clip in clips]
    exact, reduced = (vectors(load("video", "resnet", precision=name), frames) for name in ("float32", "bfloat16"))
    usual = timm_vectors(timm.create_model("resnet18.a1_in1k", pretrained=True), frames, by_pillow=True)
    assert torch.cosine_similarity(torch.tensor(exact), torch.tensor(usual)).min() > 0.9999
    assert torch.cosine_similarity(torch.tensor(exact), torch.tensor(reduced)).min() > 0.99
    assert not np.array_equal(exact, reduced)


@pytest.mark.parametrize(("kernel", "padding", "swapped"), [(1, 0, True), (3, 0, False), (1, 1, False)])
def test_an_average_goes_before_a_convolution_only_where_that_changes_nothing(kernel, padding, swapped):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Conv2d(5, 3, kernel), torch.nn.AvgPool2d(2, padding=padding))
    expected = network(images := torch.randn(2, 5, 9, 8))
    torch.testing.assert_close(pool_first(network)(images), expected)
    assert isinstance(network[0], torch.nn.AvgPool2d) == swapped
