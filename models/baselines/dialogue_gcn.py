"""DialogueGCN (Ghosal et al. 2019)."""

import torch
from torch import Tensor, nn

from scmm.models.baselines.graph import GraphConv, RelationalConv, WindowGraph
from scmm.models.baselines.layers import MatchingAttention, dense, masked_softmax
from scmm.models.baselines.options import DialogueGcnOptions
from scmm.models.contract import Batch, Encoding, Model, Widths
from scmm.models.layers import BiRnn


class DialogueGcn(Model):
    Options = DialogueGcnOptions

    def __init__(self, options: DialogueGcnOptions, widths: Widths) -> None:
        super().__init__(options, widths)
        self.width, node = options.width, 2 * options.hidden
        self.context = BiRnn(nn.GRU, sum(widths.values()), options.hidden, options.layers, options.dropout)
        self.edge_attention = nn.Linear(node, node, bias=False)
        self.relational = RelationalConv(node, options.width, options.speakers, options.bases)
        self.convolution = GraphConv(options.width, options.width)
        # A random sum over the window would drown each turn's own vector at the start.
        nn.init.zeros_(self.convolution.lin_rel.weight)
        self.nodal_attention = MatchingAttention(node + options.width) if options.nodal_attention else None
        self.dense = dense(node + options.width, options.width, options.dropout)

    def edge_weights(self, nodes: Tensor, graph: WindowGraph) -> Tensor:
        """Eq. 1: α_ij = softmax_j(g_iᵀ W_e g_j) over i's window. From B × T × d to B × T × W."""
        scores = self.edge_attention(nodes)[:, :, None] @ graph.senders(nodes)
        return masked_softmax(scores.squeeze(2), graph.edges)

    def forward(self, batch: Batch) -> Encoding:
        graph = WindowGraph(batch, self.options.window_past, self.options.window_future, self.options.speakers)
        sequential = self.context(batch.concatenated(), batch.valid)  # g
        related = self.relational(sequential, graph, self.edge_weights(sequential, graph))  # h⁽¹⁾
        convolved = self.convolution(related, graph.adjacency().to(related.dtype))  # h⁽²⁾
        nodes = torch.cat([sequential, convolved], dim=-1)
        if self.nodal_attention:
            nodes = self.nodal_attention(nodes, batch.valid)  # Eq. 4 to 6
        return Encoding(self.dense(nodes))  # Eq. 7
