"""Runs a text encoder's linear maps in 8-bit integers, on a CPU."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scmm.extractors.inference import check_int8_device, check_int8_fidelity, int8_refusal

_LARGEST_WEIGHT = 63  # without VNNI, a processor adds two products in 16 bits
# They show each channel's usual size. Being fixed, they make no vector depend on a corpus.
_EXAMPLES = [
    "Oh no, what have you done?",
    "Yeah.",
    "I can't believe you told her that! You promised me, and I trusted you.",
    "Well, the train leaves at 7:45, so we should probably get going.",
    "Hey! How are you?",
    "That is the sweetest thing anyone has ever said to me.",
    "Ugh, it smells like something died in here...",
    "The committee will publish its report on rising prices next spring.",
    "Wait, um, is somebody downstairs? I'm scared.",
    "Sorry, Anna, I just miss him so much.",
    "你怎么现在才来？我们都等了半天了。",
    "Das ist ja großartig, vielen Dank!",
]
_HELD_OUT = [
    "No!",
    "Why would you say such a thing to your own brother?",
    "Okay, fine, I'll call her tomorrow after work.",
    "We won! We actually won!",
    "It was a long time ago, and I don't really want to talk about it.",
    "Hmm, maybe.",
]


class Int8Linear(nn.Module):
    """Each token has a scale of its own, so a text's vector does not depend on the texts beside it.

    A few channels of an encoder are far larger than the rest. Their mean moves into the bias, and half of their
    size into the weights, as in SmoothQuant (Xiao et al. 2023).
    """

    def __init__(self, linear: nn.Linear, examples: Tensor) -> None:
        super().__init__()
        mean, deviation = examples.mean(0), examples.std(0)
        sizes = ((deviation + deviation.mean() / 2) / linear.weight.std(0).clamp(min=1e-6)).sqrt().clamp(min=1e-6)
        self.factors, self.shifts, weight = 1 / sizes, -mean / sizes, linear.weight * sizes
        self.bias, self.scales = linear(mean), weight.abs().amax(1).clamp(min=1e-12) / _LARGEST_WEIGHT
        rounded = (weight / self.scales[:, None]).round()
        self.packed = torch.ops.onednn.qlinear_prepack(rounded.to(torch.int8), None)
        self.zeros = torch.zeros(len(weight), dtype=torch.int64)

    def forward(self, states: Tensor) -> Tensor:
        tokens = torch.addcmul(self.shifts, states.flatten(0, -2), self.factors)
        scales = torch.maximum(tokens.amax(1, True), -tokens.amin(1, True)).clamp_(min=1e-12) / 127
        rounded = tokens.div_(scales).add_(128.5).to(torch.int16).to(torch.uint8)
        sums = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, sums, scales, out=sums).view(*states.shape[:-1], -1)


@torch.no_grad()
def use_int8(encoder: Any, extract: Callable[[list[str]], np.ndarray], options: Any, device: str) -> None:
    """`extract` gives vectors through `encoder`, which is changed in place."""
    check_int8_device(options, device)
    maps = {name: module for name, module in encoder.named_modules() if type(module) is nn.Linear}
    seen: dict[nn.Module, list[Tensor]] = defaultdict(list)
    expected = extract(_HELD_OUT)
    with ExitStack() as hooks:
        for one in maps.values():
            hooks.enter_context(
                one.register_forward_pre_hook(lambda one, given: seen[one].append(given[0].flatten(0, -2)))
            )
        for text in _EXAMPLES:  # alone, or padding would count
            extract([text])
    if not seen:
        raise int8_refusal(options, "it has no linear layers of PyTorch's own")
    try:
        for name, one in maps.items():
            if one in seen:
                encoder.set_submodule(name, Int8Linear(one, torch.cat(seen.pop(one))))
        found = extract(_HELD_OUT)
    except (AttributeError, RuntimeError) as error:  # the model reads a layer's weights, or this CPU has no kernel
        raise int8_refusal(options, f"PyTorch cannot run it so ({' '.join(str(error).split())[:200]})") from error
    check_int8_fidelity(options, found, expected)
