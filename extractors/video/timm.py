"""Any image network in timm, and the three families that the papers use."""

import json
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError, list_choices
from scmm.extractors.hub import HubExtractor, HubOptions
from scmm.extractors.inference import PrecisionOrInt8
from scmm.extractors.video.network import ImageNetwork
from scmm.extractors.weights import load_weights
from scmm.options import option


class TimmOptions(HubOptions):
    model: str = option("resnet50.a1_in1k", "any timm model, as architecture.tag")
    precision: PrecisionOrInt8 = option("float32", "")


class Timm(HubExtractor, ImageNetwork):
    name = "timm"
    summary = "any timm network"
    widths = "the network's"
    licence = "see each model's card"
    libraries = ("timm", "torchvision")
    owner = "timm"
    Options = TimmOptions

    @classmethod
    def repository(cls, options: Any) -> str:
        if "/" in options.model:
            return options.model
        # The usual names are answered here, because importing timm takes seconds.
        name = _USUAL_TAGS.get(options.model, options.model)
        return f"timm/{name}" if "." in name else _default_weights(name).hf_hub_id

    def __init__(self, options: TimmOptions, device: str) -> None:
        super().__init__(options, device)
        source = self.locate(options)
        from timm.data import create_transform, resolve_model_data_config

        network = _load(source, options.model)
        settings = resolve_model_data_config(network)
        *geometry, _to_tensor = create_transform(**settings, normalize=False).transforms
        self.adopt(network, geometry, settings["mean"], settings["std"])


class ResNetOptions(TimmOptions):
    model: str = option("resnet18", "resnet18, resnet50, or any timm ResNet as architecture.tag")


class ResNet(Timm):
    """ResNet (He et al. 2016), the CMMA paper's best video features."""

    name = "resnet"
    summary = "ResNet trained on ImageNet"
    widths = "512 (resnet18), 2048 (resnet50)"
    licence = "Apache-2.0"
    Options = ResNetOptions


class DenseNetOptions(TimmOptions):
    model: str = option("densenet121", "densenet121, or any timm DenseNet as architecture.tag")


class DenseNet(Timm):
    """DenseNet (Huang et al. 2017), the SCMM paper's video features for MELD."""

    name = "densenet"
    summary = "DenseNet trained on ImageNet"
    widths = "1024 (densenet121)"
    licence = "BSD-3-Clause"
    Options = DenseNetOptions


class EfficientNetOptions(TimmOptions):
    model: str = option("efficientnet_b0", "efficientnet_b0, or any timm EfficientNet as architecture.tag")


class EfficientNet(Timm):
    """EfficientNet (Tan and Le 2019), one of the CMMA paper's video features."""

    name = "efficientnet"
    summary = "EfficientNet trained on ImageNet"
    widths = "1280 (efficientnet_b0)"
    licence = "Apache-2.0"
    Options = EfficientNetOptions


# DenseNet's are the weights that its authors trained, where timm would choose its own.
_USUAL_TAGS = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "densenet121": "densenet121.tv_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
}


def _default_weights(name: str) -> Any:
    import timm

    try:
        if settings := timm.models.get_pretrained_cfg(name):
            return settings
    except RuntimeError:  # a known architecture with an unknown tag
        pass
    near = timm.list_pretrained(f"{name[:6]}*")[:40]
    raise ScmmError(f'timm has no pretrained model "{name}". {list_choices(name, near)}')


def _load(source: Path, model: str) -> Any:
    """The network without its classifier, from a Hugging Face folder or from a bare file of weights."""
    import timm

    if source.is_dir():
        config = json.loads((source / "config.json").read_text())
        if "architecture" not in config:
            raise ScmmError(f"{model} is not a timm model: {source / 'config.json'} names no architecture.")
        name = f"local-dir:{source}"
        source = next(source.glob("*.safetensors"), source / "pytorch_model.bin")
    else:
        name = model.removeprefix("timm/")
        name = _USUAL_TAGS.get(name, name)
        _default_weights(name)
    network = timm.create_model(name, num_classes=0)
    load_weights(network, source, model)
    return network
