"""LR-ASD (Liao et al. 2025), which says in each frame whether a face is talking."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d
from torch.nn.utils import fuse_conv_bn_weights

from scmm.extractors.weights import load_weights

_GREY_MEAN, _GREY_DEVIATION = 0.4161, 0.1688
_WIDTHS = ((1, 32), (32, 64), (64, 128))
_EPSILON = 1e-3
_AXES, _PARTS = {"s": "across", "m": "across", "t": "along"}, {None: "convolution", "norm_": "norm"}
# From the published file's names to those here.
_RENAMED: tuple[tuple[str, Any], ...] = (
    (r"^model\.(visual|audio)Encoder\.block(\d)", lambda found: f"{found[1]}.{int(found[2]) - 1}"),
    (r"\.([smt])_(norm_)?(\d)\.", lambda found: f".{_AXES[found[1]]}.{int(found[3]) - 1}.{_PARTS[found[2]]}."),
    (r"^model\.fusion\.", "modality_gate."),
    (r"^model\.detector\.attention\.", "direction_gate."),
    (r"^model\.detector\.gru_(\w+)\.", r"\1_gru."),
    (r"^lossAV\.FC\.", "head."),
    (r"^lossV\.FC\.", "silent_head."),
)


class _Layer(nn.Module):
    """Convolution, batch norm and ReLU. A side of its kernel is 1, so even the picture's runs as a faster 2D one."""

    def __init__(self, inputs: int, outputs: int, kernel: tuple[int, ...], stride: int = 1) -> None:
        super().__init__()
        self.convolution = nn.ParameterDict({"weight": torch.zeros(outputs, inputs, *kernel)})
        self.norm, self.stride = nn.BatchNorm2d(outputs, _EPSILON), stride

    def fold(self) -> None:
        """Once the weights are loaded."""
        weight: Tensor = self.convolution["weight"]
        if weight.ndim == 5:
            weight = weight.squeeze(2 if weight.shape[2] == 1 else 4)
        norm: Any = self.norm
        weight, self.bias = fuse_conv_bn_weights(
            weight, None, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        self.kernel = weight.detach().contiguous(memory_format=torch.channels_last)

    def forward(self, maps: Tensor) -> Tensor:
        padding = [side // 2 for side in self.kernel.shape[2:]]
        return conv2d(maps, self.kernel, self.bias, self.stride, padding).relu_()


class _Block(nn.Module):
    """Two layers across the picture or the cepstrum, and then two along time. Their kernels are 5 and then 3."""

    def __init__(self, inputs: int, outputs: int, sees: bool) -> None:
        super().__init__()
        across, along = (
            ([(1, 5, 5), (1, 3, 3)], [(5, 1, 1), (3, 1, 1)]) if sees else ([(5, 1), (3, 1)], [(1, 5), (1, 3)])
        )
        self.across = nn.Sequential(
            _Layer(inputs, outputs // 2, across[0], stride=2 if sees and inputs == 1 else 1),
            _Layer(outputs // 2, outputs, across[1]),
        )
        self.along = nn.Sequential(*(_Layer(outputs, outputs, kernel) for kernel in along))


class _Gate(nn.Module):
    """Joins two sequences (T × width), and scales each channel by an attention weight."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention, self.bn = nn.Conv1d(width, width, 1, bias=False), nn.BatchNorm1d(width, _EPSILON)

    def forward(self, *sequences: Tensor) -> Tensor:
        joined = torch.cat(sequences, 1)
        return joined * self.bn(self.attention(joined[..., None]))[..., 0].sigmoid()


class LrAsd(nn.Module):
    def __init__(self, weights: Path) -> None:
        super().__init__()
        self.visual = nn.ModuleList(_Block(*widths, sees=True) for widths in _WIDTHS)
        self.audio = nn.ModuleList(_Block(*widths, sees=False) for widths in _WIDTHS)
        self.modality_gate, self.direction_gate = _Gate(256), _Gate(128)
        self.forward_gru, self.backward_gru = nn.GRU(256, 64), nn.GRU(256, 64)
        self.head, self.silent_head = nn.Linear(128, 2), nn.Linear(128, 2)
        load_weights(self.eval().requires_grad_(False), weights, "LR-ASD (video.faces.speaking_weights)", _renamed)
        for layer in self.modules():
            if isinstance(layer, _Layer):
                layer.fold()

    @torch.inference_mode()
    def talking(self, mouths: np.ndarray, cepstra: np.ndarray | None) -> np.ndarray:
        """T probabilities, from T × 112 × 112 greys and 4T × 13 MFCCs. Without sound, its visual head answers."""
        seen = self._see(torch.from_numpy(mouths))
        if cepstra is None:
            return self.silent_head(seen).softmax(1)[:, 1].numpy()
        fused = self.modality_gate(self._hear(torch.from_numpy(cepstra)), seen)
        both_ways = self.forward_gru(fused)[0], self.backward_gru(fused.flip(0))[0].flip(0)
        return self.head(self.direction_gate(*both_ways)).softmax(1)[:, 1].numpy()

    def _see(self, mouths: Tensor) -> Tensor:
        """T × 128. Across the picture, time is the batch; along time, the pixels are one axis."""
        maps = (mouths[:, None] / 255 - _GREY_MEAN) / _GREY_DEVIATION
        block: Any
        for number, block in enumerate(self.visual):
            maps = block.across(max_pool2d(maps, 3, 2, 1) if number else maps).permute(0, 2, 3, 1)
            in_time = block.along(maps.flatten(1, 2)[None].permute(0, 3, 1, 2))
            maps = in_time.permute(0, 2, 3, 1).reshape(maps.shape).permute(0, 3, 1, 2)
        return maps.amax((2, 3))

    def _hear(self, cepstra: Tensor) -> Tensor:
        """T × 128: two poolings bring 100 steps a second down to the picture's 25."""
        maps = cepstra.T[None, None]
        block: Any
        for number, block in enumerate(self.audio):
            maps = block.along(block.across(max_pool2d(maps, (1, 3), (1, 2), (0, 1)) if number else maps))
        return maps[0].mean(1).T


def _renamed(name: str) -> str:
    for pattern, ours in _RENAMED:
        name = re.sub(pattern, ours, name)
    return name
