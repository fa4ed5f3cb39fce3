"""Speeds up an image network that PyTorch itself runs."""

from typing import Any

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from scmm.extractors.acceleration.winograd import use_winograd

_MOST_PARAMETERS = 64e6  # a larger network is mostly matrix products, and takes long to export


def beats_the_engine(network: Any) -> bool:
    """On a CPU in float32. Winograd's algorithm wins on ResNet-18 and ResNet-34, but not on the bottleneck blocks."""
    count = sum(weight.numel() for weight in network.parameters())
    in_3x3 = sum(weight.numel() for weight in network.parameters() if weight.shape[2:] == (3, 3))
    return count > _MOST_PARAMETERS or (_gains_from_winograd(network) and in_3x3 > 0.9 * count)


def made_fast(network: Any, device: str, precision: str) -> Any:
    """The same function, to within rounding."""
    network.eval()
    if _is_resnet(network):
        _fold_batch_norm(network)
    if (device, precision) == ("cpu", "float32") and _gains_from_winograd(network):
        use_winograd(network)
    return network.to(device, memory_format=torch.channels_last)


def _is_resnet(network: Any) -> bool:
    """Elsewhere, the order of the children may not be that of the data."""
    return type(network).__name__ == "ResNet"


def _gains_from_winograd(network: Any) -> bool:
    return _is_resnet(network) and torch.backends.cpu.get_cpu_capability() == "AVX2"


def _fold_batch_norm(network: Any) -> None:
    """Merge each batch norm into the convolution before it, which saves a pass over memory."""
    for parent in list(network.modules()):
        children = list(parent.named_children())
        for (conv_name, conv), (norm_name, norm) in zip(children, children[1:], strict=False):  # noqa: RUF007
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
