"""ResNet (He et al. 2016), the CMMA paper's best video features."""

from scmm.extractors.video.timm import Timm, TimmOptions
from scmm.options import option


class ResNetOptions(TimmOptions):
    model: str = option("resnet18", "resnet18, resnet50, or any timm ResNet as architecture.tag")


class ResNet(Timm):
    name = "resnet"
    summary = "ResNet trained on ImageNet"
    widths = "512 (resnet18), 2048 (resnet50)"
    licence = "Apache-2.0"
    Options = ResNetOptions
