"""§3.3: the context representation of each modality."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from scmm.models.layers import BiRnn, Transformer, recur_together, transform_together
from scmm.models.scmm.options import ScmmOptions
from scmm.models.scmm.selection import Selected, path_selection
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


def represent_contexts(contexts: Sequence[Any], utterances: Tensor, valid: Tensor) -> list[Selected]:
    """From all M modalities' U^x, M × B × T × d, to each one's U_c^x and the weights of its paths."""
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
    ordered = {name: paths[name].unbind() for name in ("global", "local", "direct") if name in paths}
    return [one.select({name: path[n] for name, path in ordered.items()}) for n, one in enumerate(contexts)]
