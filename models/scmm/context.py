"""§3.3: the context representation of one modality."""

from torch import Tensor, nn

from scmm.models.layers import BiRnn, Transformer
from scmm.models.scmm.options import ScmmOptions
from scmm.models.scmm.selection import path_selection


class ContextRepresentation(nn.Module):
    def __init__(self, options: ScmmOptions) -> None:
        super().__init__()
        width = options.width
        self.global_path = self.local_path = self.direct_path = None
        if options.global_biased:
            self.global_path = Transformer(
                width, options.heads, options.global_layers, options.feed_forward * width, options.dropout
            )
        if options.local_partial:
            self.local_path = BiRnn(nn.GRU, width, width // 2)
        if options.direct_full:
            self.direct_path = nn.Linear(width, width)
        self.own = nn.ModuleDict()  # a subclass's, in place of those above
        self.select = path_selection(options)

    def forward(self, utterances: Tensor, valid: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """From U^x to U_c^x, both B × T × d, with each path's weight."""
        paths = {name: path(utterances, valid) for name, path in self.own.items()}
        if self.global_path:
            paths["global"] = self.global_path(utterances, valid)  # Eq. 1 and 2
        if self.local_path:
            paths["local"] = self.local_path(utterances, valid)  # Eq. 3
        if self.direct_path:
            paths["direct"] = self.direct_path(utterances)  # Eq. 4
        return self.select({name: paths[name] for name in ("global", "local", "direct") if name in paths})
