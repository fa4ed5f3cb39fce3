"""DenseNet (Huang et al. 2017), the SCMM paper's video features for MELD."""

from scmm.extractors.video.timm import Timm, TimmOptions
from scmm.options import option


class DenseNetOptions(TimmOptions):
    model: str = option("densenet121", "densenet121, or any timm DenseNet as architecture.tag")


class DenseNet(Timm):
    name = "densenet"
    summary = "DenseNet trained on ImageNet"
    widths = "1024 (densenet121)"
    licence = "BSD-3-Clause"
    Options = DenseNetOptions
