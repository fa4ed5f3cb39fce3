"""3×3 convolutions with fewer multiplications, by Winograd's algorithm as in Lavin and Gray (2016).

Those of PyTorch on AVX2, and of ONNX Runtime, already run at the processor's peak, so only less arithmetic is faster.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

_TILE, _PATCH = 4, 6  # a tile of the output, and the input that it depends on
_POINTS = np.array([0, 1, -1, 2, -0.5])  # with infinity, where the polynomials are evaluated


def _powers(count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` coefficients at the points."""
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


def _matrix(values: np.ndarray) -> Tensor:
    return torch.tensor(values).float()


def _on_both_axes(matrix: np.ndarray) -> Tensor:
    return torch.tensor(np.kron(matrix, matrix))


class WinogradConv(nn.Module):
    """F(4×4, 3×3), with a quarter of the multiplications, for PyTorch."""

    min_channels = 128  # with fewer, the transforms cost more than they save

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        kernels = conv.weight.detach().permute(2, 3, 1, 0).reshape(9, -1)
        self.kernels = (_on_both_axes(_powers(3)).float() @ kernels).view(-1, conv.in_channels, conv.out_channels)
        self.bias = torch.zeros(()) if conv.bias is None else conv.bias.detach()
        self.into = _on_both_axes(np.linalg.inv(_powers(_PATCH)).T).float()
        self.back = _on_both_axes(_powers(_TILE).T).float()

    def forward(self, images: Tensor) -> Tensor:
        count, channels, height, width = images.shape
        rows, columns = -(-height // _TILE), -(-width // _TILE)
        margins = (0, 0, 1, columns * _TILE - width + 1, 1, rows * _TILE - height + 1)
        padded = nn.functional.pad(images.permute(0, 2, 3, 1), margins)
        patches = padded.unfold(1, _PATCH, _TILE).unfold(2, _PATCH, _TILE).permute(4, 5, 0, 1, 2, 3)
        products = (self.into @ patches.reshape(_PATCH**2, -1)).view(_PATCH**2, -1, channels) @ self.kernels
        tiles = (self.back @ products.flatten(1)).view(_TILE, _TILE, count, rows, columns, -1)
        whole = tiles.permute(2, 3, 0, 4, 1, 5).reshape(count, rows * _TILE, columns * _TILE, -1)
        return (whole[:, :height, :width] + self.bias).permute(0, 3, 1, 2)


class RowWinogradConv(nn.Module):
    """F(4, 3) down the rows, with half of the multiplications, for ONNX Runtime. It takes one image.

    That engine keeps channels in blocks, and is slow wherever a step other than a convolution leaves them.
    """

    min_channels = 64

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv, inputs = conv, conv.in_channels
        kernels = torch.einsum("pr,oirc->poic", _matrix(_powers(3)), conv.weight.detach())
        self.kernels = list(kernels[:, :, :, None])
        self.into = [row.view(-1, 1).repeat(inputs, 1, 1, 1) for row in _matrix(np.linalg.inv(_powers(_PATCH)).T)]
        self.back, self.ones = _matrix(_powers(_TILE).T), torch.ones(conv.out_channels, 1, 1, 1)

    def forward(self, image: Tensor) -> Tensor:
        (channels, height, width), outputs = map(int, image.shape[1:]), self.conv.out_channels
        if height % _TILE:
            return self.conv(image)
        products = [
            conv2d(conv2d(image, into, stride=(_TILE, 1), padding=(1, 0), groups=channels), kernel, padding=(0, 1))
            for into, kernel in zip(self.into, self.kernels, strict=True)
        ]
        rows = (self.back @ torch.cat(products, 1).reshape(_PATCH, -1)).reshape(_TILE, -1, width).transpose(0, 1)
        # A convolution again, which takes in the batch norm that follows and returns to the blocks.
        return conv2d(rows.reshape(1, outputs, height, width), self.ones, self.conv.bias, groups=outputs)


def use_winograd(network: nn.Module, kind: type[WinogradConv | RowWinogradConv] = WinogradConv) -> nn.Module:
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Conv2d and child.padding_mode == "zeros":
                shape = (child.kernel_size, child.stride, child.padding, child.dilation, child.groups)
                if shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1) and child.in_channels >= kind.min_channels:
                    setattr(parent, name, kind(child).eval())
    return network
