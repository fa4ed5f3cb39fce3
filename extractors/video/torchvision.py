"""Any classification network in torchvision."""

import re
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError, list_choices
from scmm.extractors.download import fetch
from scmm.extractors.inference import PrecisionOrInt8
from scmm.extractors.video.network import ImageNetwork
from scmm.extractors.weights import load_weights
from scmm.options import Options, option

_OLD_DENSENET_NAME = re.compile(r"(denselayer\d+\.(?:norm|conv))\.([12]\.)")  # norm.1 is now norm1


class TorchvisionOptions(Options):
    model: str = option("resnet50", "any torchvision classification network")
    variant: str = option("IMAGENET1K_V1", "torchvision's name for the weights, which sets the preprocessing")
    weights: Path | None = option(None, "a local copy, used in place of the download")
    precision: PrecisionOrInt8 = option("float32", "")


class Torchvision(ImageNetwork):
    name = "torchvision"
    summary = "any torchvision classification network"
    widths = "the network's"
    licence = "BSD-3-Clause; the SWAG weights are non-commercial"
    libraries = ("torchvision",)
    Options = TorchvisionOptions

    @classmethod
    def pin(cls, options: Any) -> Any:
        if options.variant != "DEFAULT":  # importing torchvision takes seconds
            return options
        return options.model_copy(update={"variant": _published(options).name})

    @classmethod
    def download(cls, options: Any) -> None:
        _locate(options)

    def __init__(self, options: TorchvisionOptions, device: str) -> None:
        super().__init__(options, device)
        from torch import nn
        from torchvision.transforms import CenterCrop, Resize

        published, file = _published(options), _locate(options)
        network = _without_classifier(options.model, published)
        # MNASNet's own loader wants a version number, which only some files have.
        target = nn.ModuleDict({"layers": network.layers}) if options.model.startswith("mnasnet") else network
        load_weights(target, file, options.model, lambda name: _OLD_DENSENET_NAME.sub(r"\1\2", name))
        preset = published.transforms()
        geometry = [Resize(preset.resize_size, preset.interpolation), CenterCrop(preset.crop_size)]
        self.adopt(network, geometry, preset.mean, preset.std)


def _published(options: TorchvisionOptions) -> Any:
    from torchvision import models

    if options.model not in (names := models.list_models(models)):
        choices = list_choices(options.model, names)
        raise ScmmError(f'params.yaml, video.torchvision.model: there is no network "{options.model}". {choices}')
    variants = models.get_model_weights(options.model).__members__
    if options.variant not in variants:
        choices = list_choices(options.variant, variants)
        raise ScmmError(f"params.yaml, video.torchvision.variant: {options.model} has no {options.variant}. {choices}")
    return variants[options.variant]


def _locate(options: TorchvisionOptions) -> Path:
    if options.weights:
        return options.weights
    url = _published(options).url  # it ends in the start of the file's checksum
    return fetch(url, url.rpartition("-")[2].removesuffix(".pth"), "video.torchvision.weights")


def _without_classifier(model: str, published: Any) -> Any:
    from torch import nn
    from torchvision.models import get_model

    # What torchvision sets only when it loads the weights itself.
    settings = {}
    if model in ("googlenet", "inception_v3"):
        settings = {"transform_input": True, "aux_logits": False, "init_weights": False}
    elif model.startswith("vit_"):
        settings = {"image_size": published.meta["min_size"][0]}
    network = get_model(model, **settings)
    if model.startswith("squeezenet"):  # it classifies by a convolution, and then pools
        network.classifier = nn.AdaptiveAvgPool2d(1)
    else:
        *_, last = (name for name, layer in network.named_modules() if isinstance(layer, nn.Linear))
        network.set_submodule(last, nn.Identity())
    return network
