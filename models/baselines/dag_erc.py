"""DAG-ERC (Shen et al. 2021). A turn sees only earlier turns."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from scmm.models.baselines.layers import History, dense
from scmm.models.baselines.options import DagErcOptions
from scmm.models.contract import Batch, Encoding, Model, Widths
from scmm.models.layers import turn_offsets
from scmm.models.stacked import gru_step


def dag(speakers: Tensor, own_turns: int) -> tuple[Tensor, Tensor]:
    """From B × T to the edges and their relation, each B × T × T with the receiver as the row.

    A turn's predecessors run back to its speaker's ω-th latest turn, or to the start where there is none. The
    relation is True between turns of one speaker.
    """
    earlier = turn_offsets(speakers.shape[1], speakers.device) < 0
    same = speakers[..., None] == speakers[:, None]
    own_so_far = (same & earlier).cumsum(-1)
    own_between = own_so_far[..., -1:] - own_so_far
    return earlier & (own_between < own_turns), same


class DagLayer(nn.Module):
    """From the layer below, x, to H, both B × T × d. Turn by turn, over i's predecessors j:

    M_i = Σ_j softmax_j(wᵀ H_j) W_r(i,j) H_j
    H_i = GRU_H(input x_i, state M_i) + GRU_M(input M_i, state x_i)     the nodal and the contextual unit

    The authors' score is linear in H_j ⊕ x_i. Its x_i half is the same for every j, and cancels in the softmax.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Linear(width, 1, bias=False)
        self.relations = nn.Linear(2 * width, width, bias=False)  # W_r for the same speaker, and for another
        self.nodal = nn.GRUCell(width, width)
        self.contextual = nn.GRUCell(width, width)

    def forward(self, below: Tensor, edges: Tensor, same: Tensor) -> Tensor:
        nodal, contextual, history = self.nodal, self.contextual, History()
        by_turn = (
            below,
            linear(below, nodal.weight_ih, nodal.bias_ih),
            linear(below, contextual.weight_hh, contextual.bias_hh),
            torch.where(edges, 0.0, -torch.inf)[:, :, None],
            torch.stack([same, ~same], dim=2),
        )
        query, message = self.score.weight.expand(len(below), -1), torch.zeros_like(below[:, 0])
        turns = zip(*(values.unbind(1) for values in by_turn), strict=True)
        for turn, (own, to_nodal, to_contextual, barred, relation) in enumerate(turns):
            if turn:
                attention = (history.scores(query) + barred[..., :turn]).softmax(-1)
                message = self.relations(history.mix(attention * relation[..., :turn]).flatten(1))
            history.append(
                gru_step(to_nodal, linear(message, nodal.weight_hh, nodal.bias_hh), message)
                + gru_step(linear(message, contextual.weight_ih, contextual.bias_ih), to_contextual, own)
            )
        return history.states()


class DagErc(Model):
    Options = DagErcOptions

    def __init__(self, options: DagErcOptions, widths: Widths) -> None:
        super().__init__(options, widths)
        self.width, inputs = options.width, sum(widths.values())
        self.projection = nn.Linear(inputs, options.width)
        self.layers = nn.ModuleList(DagLayer(options.width) for _ in range(options.layers))
        joined = inputs + (options.layers + 1) * options.width
        self.dense = dense(joined, options.width, options.dropout, options.dense_layers)

    def forward(self, batch: Batch) -> Encoding:
        utterances = batch.concatenated()
        # Padding comes last, so it is no real turn's predecessor.
        edges, same = dag(batch.speakers, self.options.own_turns)
        states = [self.projection(utterances).relu().float()]
        # Small steps in a row gain nothing from half precision, and its rounding would add up over the turns.
        with torch.autocast(utterances.device.type, enabled=False):
            for layer in self.layers:
                states.append(layer(states[-1], edges, same))
        return Encoding(self.dense(torch.cat([*states, utterances], dim=-1)))
