"""An average commutes with a 1×1 convolution. Taken first, it saves three quarters of DenseNet's transitions."""

from itertools import pairwise

from torch import nn


def pool_first(network: nn.Module) -> nn.Module:
    for parent in [one for one in network.modules() if type(one).forward is nn.Sequential.forward]:
        for (first, conv), (second, pool) in pairwise(list(parent.named_children())):
            if _commute(conv, pool):
                setattr(parent, first, pool)
                setattr(parent, second, conv)
    return network


def _commute(conv: nn.Module, pool: nn.Module) -> bool:
    return (
        type(conv) is nn.Conv2d
        and (conv.kernel_size, conv.stride, conv.padding) == ((1, 1), (1, 1), (0, 0))
        and type(pool) is nn.AvgPool2d
        and (pool.padding, pool.divisor_override) == (0, None)
    )
