"""§3.3: the context representation of each modality."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from scmm.models.layers import BiRnn, Transformer, recur_together, transform_together
from scmm.models.scmm.options import ScmmOptions
from scmm.models.scmm.selection import path_selection
from scmm.models.stacked import linear


class ContextRepresentation(nn.Module):
    """One modality's paths. `represent_contexts` runs them."""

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


def represent_contexts(contexts: Sequence[Any], utterances: Tensor, valid: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """From U^x to U_c^x for all M modalities at once, both M × B × T × d, with each path's weight."""
    first = contexts[0]
    paths = {
        name: torch.stack([one.own[name](own, valid) for one, own in zip(contexts, utterances, strict=True)])
        for name in first.own
    }
    if first.global_path:
        paths["global"] = transform_together([one.global_path for one in contexts], utterances, valid)  # Eq. 1 and 2
    if first.local_path:
        paths["local"] = recur_together([one.local_path for one in contexts], utterances, valid)  # Eq. 3
    if first.direct_path:
        paths["direct"] = linear([one.direct_path for one in contexts], utterances)  # Eq. 4
    ordered = {name: paths[name] for name in ("global", "local", "direct") if name in paths}
    return first.select.together([one.select for one in contexts], ordered)
