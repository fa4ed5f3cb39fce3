"""§3.6: the supervised cross-modal contrastive loss."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

# Stands for -inf, whose gradient is NaN in a row that is masked throughout.
_EXCLUDED = -1e9


def cross_modal_loss(
    anchors: Tensor, others: Tensor, anchor_labels: Tensor, other_labels: Tensor, temperature: float, form: str
) -> Tensor:
    """Eq. 12 and 13: L_cc(X_1, X_2), for two sets of C × d with C labels each. A first axis more holds several terms.

    A label of -1 (padding, no label, or a missing modality) takes a row out. So does having no positive or no
    negative, for an anchor. Nothing here makes the host wait for the device.
    """
    with torch.autocast(anchors.device.type, enabled=False):
        scores = (normalize(anchors.float(), dim=-1) / temperature) @ normalize(others.float(), dim=-1).mT
    # As 1 and 0, since a CPU is several times slower on a C × C table of booleans.
    usable = (other_labels >= 0).float()[..., None, :]
    positive = (anchor_labels.float()[..., None] - other_labels.float()[..., None, :]).eq_(0).mul_(usable)
    positives = positive.sum(-1)  # |M_i|

    def among(kept: Tensor) -> Tensor:
        return torch.add(scores, 1 - kept, alpha=_EXCLUDED)

    if form == "printed":
        sums = among(usable - positive).logsumexp(-1) - among(positive).logsumexp(-1)
    else:  # Khosla et al. 2020: the mean over positives is outside the log, and all pairs are in the denominator
        sums = -(among(usable).log_softmax(-1) * positive).sum(-1)
    counted = (positives > 0) & (positives < usable.sum(-1))
    return torch.where(counted, sums / positives.clamp(min=1), 0).sum(-1) / counted.sum(-1).clamp(min=1)
