"""3×3 convolutions with a quarter of the multiplications: F(4×4, 3×3) of Lavin and Gray (2016).

PyTorch's own already run at an AVX2 processor's peak, so only less arithmetic is faster there.
"""

import numpy as np
import torch
from torch import Tensor, nn

_TILE, _PATCH = 4, 6  # a tile of the output, and the input that it depends on
_MIN_CHANNELS = 128  # with fewer, the transforms cost more than they save
_POINTS = np.array([0, 1, -1, 2, -0.5])  # with infinity, where the polynomials are evaluated


def _powers(count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` coefficients at the points."""
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


def _on_both_axes(matrix: np.ndarray) -> Tensor:
    return torch.tensor(np.kron(matrix, matrix))


class WinogradConv(nn.Module):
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


def use_winograd(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Conv2d and child.padding_mode == "zeros":
                shape = (child.kernel_size, child.stride, child.padding, child.dilation, child.groups)
                if shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1) and child.in_channels >= _MIN_CHANNELS:
                    setattr(parent, name, WinogradConv(child))
