"""EfficientNet (Tan and Le 2019), one of the CMMA paper's video features."""

from scmm.extractors.video.timm import Timm, TimmOptions
from scmm.options import option


class EfficientNetOptions(TimmOptions):
    model: str = option("efficientnet_b0", "efficientnet_b0, or any timm EfficientNet as architecture.tag")


class EfficientNet(Timm):
    name = "efficientnet"
    summary = "EfficientNet trained on ImageNet"
    widths = "1280 (efficientnet_b0)"
    licence = "Apache-2.0"
    Options = EfficientNetOptions
