"""Runs M layers of one shape, each with its own weights and input, as one batched operation.

A dialogue model's tensors are small, so its time goes by the count of operations more than by their size.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, layer_norm, scaled_dot_product_attention

from scmm.dropout import dropout


def stacked(modules: Sequence[Any], name: str) -> Tensor:
    """M × the shape of the weight that each has under this name."""
    weights = list(map(attrgetter(name), modules))
    return torch.stack(weights) if len(weights) > 1 else weights[0][None]


def linear(modules: Sequence[Any], inputs: Tensor, weight: str = "weight", bias: str = "bias") -> Tensor:
    """From M × ... × inputs to M × ... × outputs."""
    if len(modules) == 1:
        return torch.nn.functional.linear(inputs, *attrgetter(weight, bias)(modules[0]))
    outputs = torch.baddbmm(stacked(modules, bias)[:, None], inputs.flatten(1, -2), stacked(modules, weight).mT)
    return outputs.unflatten(1, inputs.shape[1:-1])


def encoder_layer(layers: Sequence[Any], sequences: Tensor, mask: Tensor) -> Tensor:
    """nn.TransformerEncoderLayer with GELU, on M × B × T × d. `mask`, B × T × T, is added to attention's scores."""
    chance, attentions = layers[0].dropout.p * layers[0].training, [layer.self_attn for layer in layers]
    attended = linear([one.out_proj for one in attentions], _attention(attentions, sequences, mask, chance))
    sequences = _norm([layer.norm1 for layer in layers], sequences + dropout(attended, chance))
    inner = dropout(gelu(linear([layer.linear1 for layer in layers], sequences)), chance)
    fed = dropout(linear([layer.linear2 for layer in layers], inner), chance)
    return _norm([layer.norm2 for layer in layers], sequences + fed)


def gru(grus: Sequence[Any], sequences: Tensor) -> Tensor:
    """nn.GRU of one layer, from M × B × T × inputs to M × B × T × hidden."""
    from_inputs = linear(grus, sequences, "weight_ih_l0", "bias_ih_l0")
    weights, biases = stacked(grus, "weight_hh_l0").mT.contiguous(), stacked(grus, "bias_hh_l0")[:, None]
    states = [sequences.new_zeros(*sequences.shape[:2], grus[0].hidden_size)]
    for from_input in from_inputs.unbind(2):
        states.append(gru_step(from_input, torch.baddbmm(biases, states[-1], weights), states[-1]))
    return torch.stack(states[1:], 2)


def gru_step(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    """`nn.GRUCell` after its two projections, each B × 3d, so that either can be made for all turns at once."""
    sizes = [2 * state.shape[-1], state.shape[-1]]
    (input_gates, input_new), (state_gates, state_new) = from_input.split(sizes, -1), from_state.split(sizes, -1)
    reset, update = (input_gates + state_gates).sigmoid().chunk(2, -1)
    return torch.lerp(torch.addcmul(input_new, reset, state_new).tanh(), state, update)


def _attention(attentions: Sequence[Any], sequences: Tensor, mask: Tensor, chance: float) -> Tensor:
    count, heads = len(attentions), attentions[0].num_heads
    projected = linear(attentions, sequences, "in_proj_weight", "in_proj_bias").unflatten(-1, (3, heads, -1))
    # Each layer's heads count as further heads: B × M·heads × T × d/heads.
    queries, keys, values = projected.permute(3, 1, 0, 4, 2, 5).contiguous().flatten(2, 3)
    if chance and sequences.device.type == "cpu":  # which has no fused kernel with dropout
        scores = torch.add(mask[:, None], queries @ keys.mT, alpha=queries.shape[-1] ** -0.5)
        attended = dropout(scores.softmax(-1), chance) @ values
    else:
        attended = scaled_dot_product_attention(queries, keys, values, mask[:, None].to(queries.dtype), chance)
    return attended.unflatten(1, (count, heads)).permute(1, 0, 3, 2, 4).flatten(3)


def _norm(norms: Sequence[Any], sequences: Tensor) -> Tensor:
    if len(norms) == 1:
        return norms[0](sequences)
    biases, weights = (stacked(norms, name)[:, None, None] for name in ("bias", "weight"))
    return torch.addcmul(biases, layer_norm(sequences, sequences.shape[-1:], eps=norms[0].eps), weights)
