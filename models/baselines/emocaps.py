"""EmoCaps (Li et al. 2022). The Emoformer is a reconstruction: the released code starts after it."""

import torch
from torch import Tensor, nn

from scmm.models.baselines.layers import dense
from scmm.models.baselines.options import EmoCapsOptions
from scmm.models.contract import Batch, Encoding, Model, Widths
from scmm.models.layers import BiRnn


class Emoformer(nn.Module):
    """A Transformer block with a deep mapping network for its feed-forward: H = Norm(U + MultiHead(U)), E = Map(H)."""

    def __init__(self, inputs: int, options: EmoCapsOptions) -> None:
        super().__init__()
        width = options.emotion_width
        self.projection = nn.Linear(inputs, width)
        self.attention = nn.MultiheadAttention(width, options.heads, options.dropout, batch_first=True)
        self.norm = nn.LayerNorm(width)
        self.mapping = dense(width, width, options.dropout, options.mapping_layers)

    def forward(self, features: Tensor, valid: Tensor) -> Tensor:
        """From one modality, B × T × its width, to its emotion vectors E, B × T × emotion_width."""
        own = self.projection(features)
        attended, _ = self.attention(own, own, own, key_padding_mask=~valid, need_weights=False)
        return self.mapping(self.norm(own + attended))


class EmoCaps(Model):
    Options = EmoCapsOptions

    def __init__(self, options: EmoCapsOptions, widths: Widths) -> None:
        super().__init__(options, widths)
        self.width = options.width
        self.emoformers = nn.ModuleDict({name: Emoformer(width, options) for name, width in widths.items()})
        capsule = widths.get("text", 0) + len(widths) * options.emotion_width
        self.context = BiRnn(nn.LSTM, capsule, options.hidden, options.layers, options.dropout)
        self.dense = dense(2 * options.hidden, options.width, options.dropout)

    def capsules(self, batch: Batch) -> Tensor:
        """B × T × ...: the sentence vector, where there is text, then each modality's emotion vector."""
        sentence = [batch.features["text"]] if "text" in batch.features else []
        emotions = [self.emoformers[name](features, batch.valid) for name, features in batch.features.items()]
        return torch.cat(sentence + emotions, dim=-1)

    def forward(self, batch: Batch) -> Encoding:
        return Encoding(self.dense(self.context(self.capsules(batch), batch.valid)))
