from dataclasses import replace

import numpy as np
import pytest
import torch

from scmm.models.layer_mix import LayerMix
from scmm.models.layout import Layout, Stack
from tests.models.sequences import train, with_steps


def test_the_mix_and_its_gradient_are_those_of_a_weighted_sum():
    torch.manual_seed(0)
    mix = LayerMix(Layout((Stack("a", 3, 2), Stack("plain", 1, 1), Stack("b", 2, 2)), (Stack("a", 3, 2),)))
    torch.testing.assert_close(mix.weights()["a"], torch.full([3], 1 / 3))
    for logits in mix.parameters():
        torch.nn.init.normal_(logits, std=0.03)
    raw, direction, (a, b) = torch.randn(5, 17), torch.randn(5, 7), mix.weights().values()
    sums = [a @ raw[:, :6].view(5, 3, 2), raw[:, 6:7], b @ raw[:, 7:11].view(5, 2, 2), a @ raw[:, 11:].view(5, 3, 2)]
    found, expected = mix(lambda columns: raw[:, columns].clone(), of_steps=False), torch.hstack(sums)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(one, list(mix.parameters()), direction) for one in (found, expected))
    )


@pytest.mark.slow
@pytest.mark.parametrize("attended", [(), ("audio",)])
def test_a_short_training_at_the_default_rate_finds_the_informative_layer(tmp_path, attended):
    random = np.random.default_rng(0)
    labels, steps = random.integers(3, size=800), random.standard_normal((800, 2, 7, 32))
    steps[:, :, 4] += random.standard_normal((3, 32))[labels, None]
    steps[:, :, 4] = steps[:, :, 4] / 100 + 1  # only its own statistics make it as loud as the others
    stacks = (Stack("whisper", 7, 32),)
    features = replace(with_steps(list(steps.reshape(800, 2, -1))), layout=Layout(stacks, steps=stacks))
    accuracy, network = train("linear", {"audio": features}, labels, tmp_path, attended=attended, epochs=8)
    assert network.mixes["audio"].weights()["whisper"][4] > 0.7
    assert accuracy > 0.9
