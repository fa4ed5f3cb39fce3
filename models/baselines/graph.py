"""The windowed speaker graph of DialogueGCN and COGMEN, and the layers on it.

PyTorch Geometric's layers take a list of edges, whose length the host would have to wait for, and its RGCNConv
waits again for each relation. These have static shapes and the same weights, and are tested equal to them.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from scmm.models.baselines.layers import masked_softmax, one_hot
from scmm.models.contract import Batch
from scmm.models.layers import window_mask


class WindowGraph:
    """Turn i has an edge from each turn i - past … i + future, itself included: W slots, not all of them filled.

    An edge's relation is (the receiver's speaker, the sender's speaker, whether the sender is earlier).
    """

    def __init__(self, batch: Batch, past: int, future: int, speakers: int) -> None:
        self.valid, turns = batch.valid, batch.valid.shape[1]
        self.past, self.future = min(past, turns - 1), min(future, turns - 1)
        self.speaker_count = count = min(speakers, batch.speaker_count)
        self.edges = self.senders(batch.valid) & batch.valid[..., None]  # B × T × W
        own = batch.speakers.clamp(max=count - 1)
        earlier = torch.arange(self.edges.shape[-1], device=own.device) < self.past
        self.relations = (own[..., None] * count + self.senders(own)) * 2 + earlier  # B × T × W

    def senders(self, values: Tensor) -> Tensor:
        """From B × T × ... to each slot's value, B × T × ... × W."""
        padded = pad(values, [0, 0] * (values.ndim - 2) + [self.past, self.future])
        return padded.unfold(1, self.past + 1 + self.future, 1)

    def adjacency(self) -> Tensor:
        """B × T × T: True at row i and column j where j sends to i."""
        near = window_mask(self.valid.shape[1], self.past, self.future, self.valid.device)
        return near & self.valid[:, None] & self.valid[..., None]

    def relation_means(self) -> Tensor:
        """B × T × W: 1 / |N_i^r|, the edge weights that average each relation's senders."""
        alike = (self.relations[..., None] == self.relations[..., None, :]) & self.edges[..., None, :]
        return self.edges / alike.sum(-1).clamp(min=1)


class RelationalConv(nn.Module):
    """RGCN: h_i = W_0 x_i + b + Σ_j w_ij W_r(i,j) x_j. With bases, W_r = Σ_k comp_rk V_k."""

    def __init__(self, inputs: int, width: int, speakers: int, bases: int = 0) -> None:
        super().__init__()
        self.speakers, relations = speakers, 2 * speakers**2
        self.weight = _glorot(bases or relations, inputs, width)
        self.comp = _glorot(relations, bases) if bases else None
        self.root = _glorot(inputs, width)
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, nodes: Tensor, graph: WindowGraph, edge_weights: Tensor) -> Tensor:
        """From B × T × inputs and w, B × T × W and zero where there is no edge, to B × T × width."""
        count = graph.speaker_count

        def in_use(by_relation: Tensor) -> Tensor:
            return by_relation.unflatten(0, (self.speakers, self.speakers, 2))[:count, :count].flatten(0, 2)

        shares = one_hot(graph.relations, 2 * count**2) * edge_weights[..., None]
        if self.comp is None:
            matrices = in_use(self.weight)
        else:
            shares, matrices = shares @ in_use(self.comp), self.weight
        # Summing before projecting avoids a matrix for each edge.
        sums = shares.mT @ graph.senders(nodes).mT  # B × T × matrices × inputs
        return sums.flatten(2) @ matrices.flatten(0, 1) + nodes @ self.root + self.bias


class GraphConv(nn.Module):
    """h_i = W_1 x_i + W_2 Σ_j x_j + b, over i's senders j."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.lin_rel = nn.Linear(inputs, width)
        self.lin_root = nn.Linear(inputs, width, bias=False)
        # Drawn twice, as in PyTorch Geometric, so that a seed gives the same weights.
        self.lin_rel.reset_parameters()
        self.lin_root.reset_parameters()

    def forward(self, nodes: Tensor, adjacency: Tensor) -> Tensor:
        """From B × T × inputs and B × T × T to B × T × width."""
        return self.lin_rel(adjacency @ nodes) + self.lin_root(nodes)


class GraphTransformer(nn.Module):
    """TransformerConv: h_i = W_1 x_i + Σ_j softmax_j((W_3 x_i)ᵀ W_4 x_j / √d) W_2 x_j, for each head."""

    def __init__(self, inputs: int, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.lin_skip = nn.Linear(inputs, heads * width)
        self.lin_value = nn.Linear(inputs, heads * width)
        self.lin_query = nn.Linear(inputs, heads * width)
        self.lin_key = nn.Linear(inputs, heads * width, bias=False)  # a bias would cancel in the softmax

    def forward(self, nodes: Tensor, adjacency: Tensor) -> Tensor:
        """From B × T × inputs and B × T × T to B × T × heads·width."""
        query, key, value = (
            linear(nodes).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for linear in (self.lin_query, self.lin_key, self.lin_value)
        )
        attention = masked_softmax(query @ key.mT / math.sqrt(key.shape[-1]), adjacency[:, None])
        return (attention @ value).transpose(1, 2).flatten(2) + self.lin_skip(nodes)


def _glorot(*shape: int) -> nn.Parameter:
    bound = math.sqrt(6 / (shape[-2] + shape[-1]))
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
