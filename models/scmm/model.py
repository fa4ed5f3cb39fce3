"""SCMM: Self-adaptive Context and Modal-interaction Modeling (Yang et al., Findings of ACL 2023)."""

from collections.abc import Callable
from functools import cache, reduce
from operator import and_

import torch
from torch import Tensor, nn

from scmm.dropout import Dropout
from scmm.errors import ScmmError, list_choices
from scmm.models.contract import Batch, Encoding, Model, Widths
from scmm.models.layers import sinusoids
from scmm.models.scmm.context import ContextRepresentation, represent_contexts
from scmm.models.scmm.contrastive import cross_modal_loss
from scmm.models.scmm.interaction import BiasedInteraction, FullInteraction, PartialInteraction, primary_of
from scmm.models.scmm.options import ScmmOptions
from scmm.models.scmm.own_path import OwnPath
from scmm.models.scmm.selection import path_selection

# Eq. 14's terms between pairs; `_b` marks those of the biased path.
_PAIR_TERMS = (("av", "vt"), ("av", "at"), ("vt_b", "at_b"), ("at_b", "vt_b"))
# Each context path and interaction path, and the option that ablates it.
_CONTEXT_PATHS = {"global": "global_biased", "local": "local_partial", "direct": "direct_full"}
_INTERACTION_PATHS = {"full": "direct_full", "partial": "local_partial", "biased": "global_biased"}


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

    def forward(self, features: Tensor, present: Tensor, speakers: Tensor) -> Tensor:
        projected = torch.where(present[..., None], self.linear(features), self.absent)
        if self.options.positions:
            projected = projected + sinusoids(features.shape[1], self.options.width, features.device)
        if self.speakers:
            projected = projected + self.speakers(speakers.clamp(max=self.options.speakers - 1))
        return projected


class SCMM(Model):
    """A subclass may extend `Options`, call `replace_path` and override `loss_terms`. The rest is internal."""

    Options = ScmmOptions

    def __init__(self, options: ScmmOptions, widths: Widths) -> None:
        super().__init__(options, widths)
        self.width = options.width
        self.initials = "".join(modality[0] for modality in widths)
        self.projections = nn.ModuleDict({name: Projection(width, options) for name, width in widths.items()})
        self.contexts = nn.ModuleDict({name: ContextRepresentation(options) for name in widths})
        self.full = FullInteraction(self.initials, self.width) if options.direct_full else None
        self.partial = PartialInteraction(self.initials, self.width) if options.local_partial else None
        self.biased = BiasedInteraction(self.initials, options) if options.global_biased else None
        self.own_interactions = nn.ModuleDict()
        self.select = path_selection(options)
        self.dropout = Dropout(options.dropout)

    def replace_path(self, name: str, make: Callable[[], nn.Module]) -> None:
        """Call it in `__init__`, after SCMM's own. The other paths keep the initial weights that SCMM has.

        A context path (global, local, direct) is made once for each modality, and is called with its B × T × width
        and `batch.valid`. An interaction path (full, partial, biased) is called with those by modality, and
        `batch.valid`. Either returns B × T × width.
        """
        switches, where = _CONTEXT_PATHS | _INTERACTION_PATHS, f"{type(self).__name__}, replace_path"
        if name not in switches:
            raise ScmmError(f'{where}: there is no path "{name}". {list_choices(name, switches)}')
        if not getattr(self.options, switches[name]):
            raise ScmmError(f"{where}: the {name} path is off. Set the option {switches[name]} to true.")
        if isinstance(make, nn.Module):
            raise ScmmError(f"{where}: give a function that makes the path, as in `lambda: MyPath(self.width)`.")
        if name in _CONTEXT_PATHS:
            for context in self.contexts.values():
                setattr(context, f"{name}_path", None)
                context.get_submodule("own").add_module(name, OwnPath(name, make(), self.width))
        else:
            setattr(self, name, None)
            self.own_interactions[name] = OwnPath(name, make(), self.width)

    def forward(self, batch: Batch) -> Encoding:
        """U_all^atv, which Eq. 10 classifies. `details` has each modality's U_c^x under the modality's name."""
        names = list(batch.features)
        projected = torch.stack(
            [self.projections[name](batch.features[name], batch.present[name], batch.speakers) for name in names]
        )
        represented = represent_contexts([self.contexts[name] for name in names], self.dropout(projected), batch.valid)
        by_name: dict[str, Tensor] = {}
        details: dict[str, Tensor] = {}
        for name, (vectors, weights) in zip(names, represented, strict=True):
            by_name[name] = vectors
            details |= {f"weight.{name}.{path}": weight for path, weight in weights.items()}
        contexts = {name[0]: vectors for name, vectors in by_name.items()}
        paths = {name: path(dict(by_name), batch.valid) for name, path in self.own_interactions.items()}
        if self.full:
            paths["full"] = self.full(contexts)
        if self.partial:
            paths["partial"], pairs = self.partial(contexts)
            details |= pairs
        if self.biased:
            paths["biased"], pairs = self.biased(contexts, batch.valid)
            details |= {f"{pair}_b": vectors for pair, vectors in pairs.items()}
        selected, weights = self.select({name: paths[name] for name in _INTERACTION_PATHS if name in paths})
        details |= {f"weight.interaction.{path}": weight for path, weight in weights.items()}
        return Encoding(self.dropout(selected), details | contexts | by_name)

    def contrastive_terms(self, batch: Batch, encoding: Encoding, labels: Tensor) -> dict[tuple[str, str], Tensor]:
        """Those of Eq. 14's six terms whose two sides exist: one with two modalities, and none with one."""
        primary = primary_of(self.initials)
        terms = [(other, primary) for other in self.initials if other != primary] + list(_PAIR_TERMS)
        if not (terms := [term for term in terms if set(term) <= encoding.details.keys()]):
            return {}
        present = {name[0]: mask for name, mask in batch.present.items()}

        @cache
        def labels_of(group: str) -> Tensor:
            return torch.where(reduce(and_, (present[initial] for initial in group.removesuffix("_b"))), labels, -1)

        sides = list(zip(*terms, strict=True))
        anchors, others = (torch.stack([encoding.details[group] for group in side]).flatten(1, 2) for side in sides)
        anchor_labels, other_labels = (torch.stack(list(map(labels_of, side))).flatten(1) for side in sides)
        losses = cross_modal_loss(
            anchors, others, anchor_labels, other_labels, self.options.temperature, self.options.contrastive
        )
        return dict(zip(terms, losses, strict=True))

    def loss_terms(self, batch: Batch, encoding: Encoding, labels: Tensor) -> dict[str, Tensor]:
        """`contrastive` is β L_cc, in Eq. 15."""
        terms = super().loss_terms(batch, encoding, labels)
        if self.options.beta and (parts := self.contrastive_terms(batch, encoding, labels)):
            terms["contrastive"] = self.options.beta * sum(parts.values())
        return terms
