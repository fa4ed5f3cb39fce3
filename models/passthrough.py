"""No model at all: the features are the extractors' own logits, and the heads give their mean."""

import torch
from torch import Tensor

from scmm.models.contract import Batch, Encoding, Model, Widths
from scmm.models.task_heads import ContinuousHead, TaskHead
from scmm.options import Options


class Passthrough(Model):
    uses_context = False

    def __init__(self, options: Options, widths: Widths) -> None:
        super().__init__(options, widths)
        self.width = sum(widths.values()) + 1

    def forward(self, batch: Batch) -> Encoding:
        """The logits over how many of them the turn has, and then 1 if it has none."""
        count = sum(batch.present[name][..., None] * logits.shape[-1] for name, logits in batch.features.items())
        assert isinstance(count, Tensor)
        return Encoding(torch.cat([batch.concatenated() / count.clamp(min=1), count == 0], dim=-1))


@torch.no_grad()
def pass_on(head: TaskHead, first: int, total: int, labels: Tensor, class_weighting: float) -> None:
    """Makes the head average its own logits, which start at `first` of each extractor's `total`.

    A turn that no extractor can read gets the answer that is best for train's `labels`. The `class_weighting` is
    that with which the extractors learned.
    """
    head.fit(labels, class_weighting)
    head.start_at_prior(labels)
    own = torch.eye(total)[first : first + head.out_features].tile((head.in_features - 1) // total)
    head.weight.copy_(torch.column_stack([total * own, head.bias]))
    head.bias.zero_()
    if isinstance(head, ContinuousHead):  # the extractor answers in the label's unit already
        head.weight[:, -1] = head.mean
        head.weight.div_(head.deviation)
        head.bias.copy_(-head.mean / head.deviation)
