"""COGMEN (Joshi et al. 2022)."""

from torch import nn
from torch.nn.functional import leaky_relu

from scmm.models.baselines.graph import GraphTransformer, RelationalConv, WindowGraph
from scmm.models.baselines.layers import dense
from scmm.models.baselines.options import CogmenOptions
from scmm.models.contract import Batch, Encoding, Model, Widths
from scmm.models.layers import Transformer


class Cogmen(Model):
    """A Transformer without positions for the whole dialogue, then RGCN and a graph Transformer for the window."""

    Options = CogmenOptions

    def __init__(self, options: CogmenOptions, widths: Widths) -> None:
        super().__init__(options, widths)
        self.width = width = options.width
        self.projection = nn.Linear(sum(widths.values()), width)
        self.context = Transformer(width, options.heads, options.layers, options.feed_forward * width, options.dropout)
        self.relational = RelationalConv(width, width, options.speakers)
        self.graph_transformer = GraphTransformer(width, width, options.graph_heads)
        # The authors' BatchNorm would make an utterance's vector depend on the other dialogues.
        self.norm = nn.LayerNorm(options.graph_heads * width)
        self.dense = dense(options.graph_heads * width, width, options.dropout)

    def forward(self, batch: Batch) -> Encoding:
        graph = WindowGraph(batch, self.options.window_past, self.options.window_future, self.options.speakers)
        nodes = self.context(self.projection(batch.concatenated()), batch.valid)  # B × T × d, as are the next
        nodes = self.relational(nodes, graph, graph.relation_means())
        return Encoding(self.dense(leaky_relu(self.norm(self.graph_transformer(nodes, graph.adjacency())))))
