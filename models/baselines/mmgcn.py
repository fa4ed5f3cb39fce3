"""MMGCN (Hu et al. 2021). Each of an utterance's M modalities is a node."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from scmm.models.baselines.layers import one_hot
from scmm.models.baselines.options import MmgcnOptions
from scmm.models.contract import Batch, Encoding, Model, Widths
from scmm.models.layers import BiRnn

# The slope of arccos is infinite at ±1.
_LARGEST_COSINE = 0.99999


def angular_similarity(nodes: Tensor, present: Tensor) -> Tensor:
    """From ... × N × d and ... × N to ... × N × N: 1 - angle / π between two different nodes that are present."""
    with torch.autocast(nodes.device.type, enabled=False):
        directions = normalize(nodes.float(), dim=-1)
        similarity = 1 - torch.acos(directions @ directions.mT * _LARGEST_COSINE) / math.pi
    different = ~torch.eye(nodes.shape[-2], dtype=torch.bool, device=nodes.device)
    return similarity * (different & present[..., None] & present[..., None, :])


class MultimodalGraph:
    """Joins all of a dialogue's nodes of one modality, and all nodes of one utterance. Each node has a loop of 1."""

    def __init__(self, nodes: Tensor, present: Tensor) -> None:
        """From B × M × T × d and B × M × T."""
        self.within = angular_similarity(nodes, present)  # B × M × T × T
        self.across = angular_similarity(nodes.transpose(1, 2), present.mT)  # B × T × M × M
        self.scale = (1 + self.within.sum(-1) + self.across.sum(-1).mT).rsqrt()[..., None]

    def propagate(self, nodes: Tensor) -> Tensor:
        """P H, where P = D^-½ (A + I) D^-½. B × M × T × d to the same."""
        nodes = nodes * self.scale
        return (nodes + self.within @ nodes + (self.across @ nodes.transpose(1, 2)).transpose(1, 2)) * self.scale


class Gcn2Layer(nn.Module):
    """GCNII with two weights: (1 - β)((1 - α) P H + α H⁰) + β (P H ⊕ H⁰) W, where β = log(η / l + 1).

    PyTorch Geometric's GCN2Conv, to which it is tested equal, would hold a vector for each of the M T² edges.
    """

    def __init__(self, width: int, alpha: float, eta: float, number: int) -> None:
        super().__init__()
        self.alpha, self.beta = alpha, math.log(eta / number + 1)
        self.linear = nn.Linear(2 * width, width, bias=False)

    def forward(self, nodes: Tensor, first: Tensor, graph: MultimodalGraph) -> Tensor:
        spread = graph.propagate(nodes)
        kept = (1 - self.alpha) * spread + self.alpha * first
        return (1 - self.beta) * kept + self.beta * self.linear(torch.cat([spread, first], dim=-1))


class Mmgcn(Model):
    Options = MmgcnOptions

    def __init__(self, options: MmgcnOptions, widths: Widths) -> None:
        super().__init__(options, widths)
        node = 2 * options.hidden
        self.width = len(widths) * (node + options.width)
        self.projections = nn.ModuleDict({name: nn.Linear(width, node) for name, width in widths.items()})
        self.context = BiRnn(nn.LSTM, node, options.hidden, 2, options.dropout) if "text" in widths else None
        # An embedding. One of unit variance would drown the LSTM's output, which starts far smaller.
        self.speakers = nn.Linear(options.speakers, node, bias=False)
        nn.init.normal_(self.speakers.weight, std=0.02)
        self.first = nn.Linear(node, options.width)
        self.layers = nn.ModuleList(
            Gcn2Layer(options.width, options.alpha, options.eta, number + 1) for number in range(options.layers)
        )
        self.dropout = nn.Dropout(options.dropout)

    def nodes(self, batch: Batch) -> Tensor:
        """B × M × T × 2·hidden. The first modality, which is text where there is any, carries the speaker."""
        first, *others = (self.projections[name](features).float() for name, features in batch.features.items())
        if self.context:
            first = self.context(first, batch.valid)
        return torch.stack([first + self.speakers(one_hot(batch.speakers, self.options.speakers)), *others], dim=1)

    def forward(self, batch: Batch) -> Encoding:
        nodes = self.nodes(batch)
        graph = MultimodalGraph(nodes, torch.stack([batch.present[name] for name in batch.features], dim=1))
        nodes = self.dropout(nodes)
        hidden = first = self.first(nodes).relu()
        for layer in self.layers:
            hidden = layer(self.dropout(hidden), first, graph).relu()
        joined = torch.cat([nodes, self.dropout(hidden)], dim=-1).transpose(1, 2).flatten(2)
        return Encoding(self.dropout(joined).relu())
