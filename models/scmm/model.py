"""SCMM: Self-adaptive Context and Modal-interaction Modeling (Yang et al., Findings of ACL 2023)."""

import torch
from torch import Tensor, nn

from scmm.models.contract import Batch, Encoding, Model
from scmm.models.layers import sinusoids
from scmm.models.scmm.context import ContextRepresentation
from scmm.models.scmm.contrastive import cross_modal_loss
from scmm.models.scmm.interaction import BiasedInteraction, FullInteraction, PartialInteraction, primary_of
from scmm.models.scmm.options import ScmmOptions
from scmm.models.scmm.selection import path_selection

# Eq. 14's terms between pairs; `_b` marks those of the biased path.
_PAIR_TERMS = (("av", "vt"), ("av", "at"), ("vt_b", "at_b"), ("at_b", "vt_b"))


class Projection(nn.Module):
    """Brings a modality to the model's width, which the paper leaves open. B × T × its width to B × T × d."""

    def __init__(self, inputs: int, options: ScmmOptions) -> None:
        super().__init__()
        self.options = options
        self.linear = nn.Linear(inputs, options.width)
        self.absent = nn.Parameter(torch.zeros(options.width))  # stands in where an utterance lacks it
        self.speakers = nn.Embedding(options.speakers, options.width) if options.speakers else None
        if self.speakers:
            nn.init.normal_(self.speakers.weight, std=0.02)
        self.dropout = nn.Dropout(options.dropout)

    def forward(self, features: Tensor, present: Tensor, speakers: Tensor) -> Tensor:
        projected = torch.where(present[..., None], self.linear(features), self.absent)
        if self.options.positions:
            projected = projected + sinusoids(features.shape[1], self.options.width, features.device)
        if self.speakers:
            projected = projected + self.speakers(speakers.clamp(max=self.options.speakers - 1))
        return self.dropout(projected)


class Scmm(Model):
    Options = ScmmOptions

    def __init__(self, options: ScmmOptions, widths: dict[str, int]) -> None:
        super().__init__(options, widths)
        self.width = options.width
        self.initials = "".join(modality[0] for modality in widths)
        self.projections = nn.ModuleDict({name: Projection(width, options) for name, width in widths.items()})
        self.contexts = nn.ModuleDict({name: ContextRepresentation(options) for name in widths})
        self.full = FullInteraction(self.initials, self.width) if options.direct_full else None
        self.partial = PartialInteraction(self.initials, self.width) if options.local_partial else None
        self.biased = BiasedInteraction(self.initials, options) if options.global_biased else None
        self.select = path_selection(options)
        self.dropout = nn.Dropout(options.dropout)

    def forward(self, batch: Batch) -> Encoding:
        """U_all^atv, which Eq. 10 classifies."""
        contexts: dict[str, Tensor] = {}
        details: dict[str, Tensor] = {}
        for name, features in batch.features.items():
            projected = self.projections[name](features, batch.present[name], batch.speakers)
            contexts[name[0]], weights = self.contexts[name](projected, batch.valid)
            details |= {f"weight.{name}.{path}": weight for path, weight in weights.items()}
        paths = {}
        if self.full:
            paths["full"] = self.full(contexts)
        if self.partial:
            paths["partial"], pairs = self.partial(contexts)
            details |= pairs
        if self.biased:
            paths["biased"], pairs = self.biased(contexts, batch.valid)
            details |= {f"{pair}_b": vectors for pair, vectors in pairs.items()}
        selected, weights = self.select(paths)
        details |= {f"weight.interaction.{path}": weight for path, weight in weights.items()}
        return Encoding(self.dropout(selected), details | contexts)

    def contrastive_terms(self, batch: Batch, encoding: Encoding, labels: Tensor) -> dict[tuple[str, str], Tensor]:
        """Those of Eq. 14's six terms whose two sides exist: one with two modalities, and none with one."""
        primary = primary_of(self.initials)
        terms = [(other, primary) for other in self.initials if other != primary] + list(_PAIR_TERMS)
        present = {name[0]: mask for name, mask in batch.present.items()}

        def labels_of(group: str) -> Tensor:
            whole = torch.stack([present[initial] for initial in group.removesuffix("_b")]).all(0)
            return torch.where(whole, labels, -1).flatten()

        return {
            (first, second): cross_modal_loss(
                encoding.details[first].flatten(0, 1),
                encoding.details[second].flatten(0, 1),
                labels_of(first),
                labels_of(second),
                self.options.temperature,
                self.options.contrastive,
            )
            for first, second in terms
            if first in encoding.details and second in encoding.details
        }

    def auxiliary_loss(self, batch: Batch, encoding: Encoding, labels: Tensor) -> Tensor | float:
        """β L_cc, in Eq. 15."""
        if not self.options.beta:
            return 0.0
        return self.options.beta * sum(self.contrastive_terms(batch, encoding, labels).values())
