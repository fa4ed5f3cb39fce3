"""EfficientNet and torchvision's networks against their libraries called directly."""

import re

import numpy as np
import pytest
import torch

from scmm import ScmmError
from scmm.extractors.catalog import built_in
from tests.extractors import tiny
from tests.extractors.loading import load, vectors
from tests.extractors.test_defaults import picture, resized, timm_vectors
from tests.media import write_media
from tests.workspace import text_rows

FRAMES = [picture(0), picture(1, (301, 177))]


@pytest.mark.slow
def test_efficientnet_from_a_local_file(tmp_path):
    import timm

    network = tiny.lively(timm.create_model("efficientnet_b0.ra_in1k"))
    found = vectors(load("video", "efficientnet", weights=tiny.saved(network, tmp_path)), FRAMES)
    np.testing.assert_allclose(found, timm_vectors(network, FRAMES), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "variant", "classifier", "settings"),
    [
        ("resnet18", "IMAGENET1K_V1", "fc", {}),
        ("densenet121", "IMAGENET1K_V1", "classifier", {}),
        ("mobilenet_v2", "IMAGENET1K_V2", "classifier", {}),
        ("mnasnet0_5", "IMAGENET1K_V1", "classifier", {}),
        ("squeezenet1_1", "IMAGENET1K_V1", "classifier", {}),
        ("googlenet", "IMAGENET1K_V1", "fc", {"init_weights": False}),
    ],
)
def test_torchvision_from_a_local_file(tmp_path, monkeypatch, model, variant, classifier, settings):
    from torchvision import models

    file = tiny.saved(tiny.lively(models.get_model(model, **settings)), tmp_path)
    if model == "densenet121":  # as it was published
        state = {name: value for name, value in torch.load(file).items() if "num_batches" not in name}
        torch.save({re.sub(r"(layer\d+\.(norm|conv))", r"\1.", name): value for name, value in state.items()}, file)
    monkeypatch.setattr("torchvision.models._api.load_state_dict_from_url", lambda *_, **__: torch.load(file))
    weights = models.get_model_weights(model)[variant]
    network, seen = models.get_model(model, weights=weights).eval(), []
    network.get_submodule(classifier).register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    preset = weights.transforms()
    with torch.no_grad():
        network(torch.stack([preset(resized(frame, (preset.resize_size, preset.interpolation))) for frame in FRAMES]))
    expected = seen[0].reshape(*seen[0].shape[:2], -1).mean(2)
    found = vectors(load("video", "torchvision", model=model, variant=variant, weights=file), FRAMES)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_every_published_file_is_checked_as_torchvision_checks_it(monkeypatch):
    from torchvision import models

    kind, fetched = built_in("video")["torchvision"], []
    monkeypatch.setattr("scmm.extractors.video.torchvision.fetch", lambda *given: fetched.append(given[:2]))
    for model in models.list_models(models):
        for weights in models.get_model_weights(model):
            kind.download(kind.Options(model=model, variant=weights.name))
            assert fetched.pop() == (weights.url, torch.hub.HASH_REGEX.search(weights.url.rpartition("/")[2])[1])


def test_torchvisions_default_weights_are_pinned_by_name():
    kind = built_in("video")["torchvision"]
    assert kind.pin(kind.Options(variant="DEFAULT")).variant == "IMAGENET1K_V2"


def test_unknown_names_list_the_choices():
    with pytest.raises(ScmmError, match='Did you mean "resnet18"'):
        load("video", "torchvision", model="resnet-18")
    with pytest.raises(ScmmError, match="choices are: IMAGENET1K_V1"):
        load("video", "torchvision", model="resnet18", variant="IMAGENET1K_V2")


@pytest.mark.slow
def test_by_default_a_network_sees_the_whole_frame(workspace):
    import timm
    from PIL import Image

    network = tiny.lively(timm.create_model(model := "test_resnet.r160_in1k", num_classes=0))
    frames = np.stack([picture(0, (180, 320))] * 2)
    frames[1, :, :40] = 255  # someone at the left edge
    for number, frame in enumerate(frames):
        write_media(
            workspace.root / f"corpus/{number}.mkv", [(0, frame), (0.1, frame)], video_codec="ffv1", pixel_format="bgr0"
        )
    rows = [row | {"video": f"{number % 2}.mkv"} for number, row in enumerate(text_rows(4, 2))]
    video = {"extractor": "timm", "timm": {"model": model, "weights": str(tiny.saved(network, workspace.root))}}
    whole = workspace.table(rows, {"audio.extractor": "none", "video": video}).run("prepare", "extract_video")
    settings = timm.data.resolve_model_data_config(network)
    squeezed = np.stack([Image.fromarray(frame).resize((160, 160), Image.BILINEAR) for frame in frames])
    with torch.no_grad():
        expected = network(
            torch.tensor((squeezed / 255 - settings["mean"]) / settings["std"]).float().permute(0, 3, 1, 2)
        )
    np.testing.assert_allclose(whole.features("video").vectors[:2], expected, atol=2e-3)
    assert (expected[0] - expected[1]).abs().max() > 0.02
    centre = workspace.set({"video.fit": "centre"}).run("extract_video").features("video").vectors
    np.testing.assert_allclose(centre[0], centre[1], atol=1e-6)
