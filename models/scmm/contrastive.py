"""§3.6: the supervised cross-modal contrastive loss."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

# Stands for -inf, whose gradient is NaN in a row that is masked throughout.
_EXCLUDED = -1e9


def cross_modal_loss(
    anchors: Tensor, others: Tensor, anchor_labels: Tensor, other_labels: Tensor, temperature: float, form: str
) -> Tensor:
    """Eq. 12 and 13: L_cc(X_1, X_2), for two sets of C × d with C labels each.

    A label of -1 (padding, no label, or a missing modality) takes a row out. So does having no positive or no
    negative, for an anchor. Nothing here makes the host wait for the device.
    """
    with torch.autocast(anchors.device.type, enabled=False):
        scores = normalize(anchors.float(), dim=-1) @ normalize(others.float(), dim=-1).T / temperature
    usable = (anchor_labels >= 0)[:, None] & (other_labels >= 0)
    positive = usable & (anchor_labels[:, None] == other_labels)
    negative = usable & ~positive
    positives = positive.sum(1).clamp(min=1)  # |M_i|

    def log_sum(among: Tensor) -> Tensor:
        return scores.masked_fill(~among, _EXCLUDED).logsumexp(1)

    if form == "printed":
        losses = (log_sum(negative) - log_sum(positive)) / positives
    else:  # Khosla et al. 2020: the mean over positives is outside the log, and all pairs are in the denominator
        losses = log_sum(usable) - (scores * positive).sum(1) / positives
    counted = positive.any(1) & negative.any(1)
    return torch.where(counted, losses, 0).sum() / counted.sum().clamp(min=1)
