"""What is trained and saved: standardisation, the mix of layers, a model, and the task heads."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn

from scmm.models.causal import encode_causally
from scmm.models.contract import Batch, Encoding, Model, Widths
from scmm.models.heads import HeadOutput, LinearHeads
from scmm.models.layer_mix import LayerMix
from scmm.models.layout import Layout, mixed_width
from scmm.models.passthrough import Passthrough
from scmm.models.raw import without_absent
from scmm.models.steps import AttentionPooling, OnDemand, step_mask

# openSMILE's functionals reach hundreds of standard deviations on odd clips.
_MAX_Z_SCORE = 6.0
_COLUMNS_PER_BLOCK = 2_048  # all layers of a large encoder would take gigabytes in float64


class Standardiser(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int, limit: float = _MAX_Z_SCORE) -> None:
        super().__init__()
        self.limit = limit
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def fit(self, rows: Tensor) -> None:
        """From the train split's rows that have this modality."""
        blocks = [torch.std_mean(block.double(), dim=0, correction=0) for block in rows.split(_COLUMNS_PER_BLOCK, 1)]
        self.set(*map(torch.cat, zip(*blocks, strict=True)))

    def set(self, deviation: Tensor, mean: Tensor) -> None:
        self.mean.copy_(mean)
        # A value that is constant but for rounding must not be blown up.
        self.deviation.copy_(torch.where(deviation > 1e-6 * mean.abs() + 1e-12, deviation, 1))

    def forward(self, features: Tensor, present: Tensor, columns: slice = slice(None)) -> Tensor:
        scaled = (features[..., columns] - self.mean[columns]).div_(self.deviation[columns])
        return scaled.clamp_(-self.limit, self.limit).masked_fill_(~present[..., None], 0)


class Network(nn.Module):
    temperatures: Tensor  # by task: what its logits are divided by to give calibrated probabilities

    def __init__(
        self,
        model: Model,
        heads: LinearHeads,
        widths: Widths,
        input_dropout: float,
        history: int | None,
        attended: Mapping[str, int],
        layouts: Mapping[str, Layout],
        left_out: Collection[str],
        columns_in_steps: Mapping[str, int],
        batch_size: int | None = None,
    ) -> None:
        """With a `history`, an utterance sees that many earlier ones and no later one.

        The modalities in `attended` are pooled by attention, and keep that many of their vectors' last values.
        Those in `layouts` have their layers mixed before that, and `widths` counts all layers.
        Those `left_out` are absent from every utterance, or from the model itself if `widths` lacks them.
        Those in `columns_in_steps` get that many of their vectors' last values beside each step.
        `batch_size` is the most dialogues that are known to fit in memory at once, where that may be few.
        """
        super().__init__()
        self.history, self.attended = history if model.uses_context else None, attended
        self.register_buffer("temperatures", torch.ones(len(heads.tasks)))
        self.left_out, self.columns_in_steps, self.batch_size = left_out, columns_in_steps, batch_size
        limit = torch.inf if isinstance(model, Passthrough) else _MAX_Z_SCORE
        self.standardisers = nn.ModuleDict({name: Standardiser(width, limit) for name, width in widths.items()})
        self.step_standardisers = nn.ModuleDict({name: Standardiser(width) for name, width in widths.steps.items()})
        self.mixes = nn.ModuleDict({name: LayerMix(layout) for name, layout in layouts.items()})
        step_widths = widths.steps | {name: mixed_width(layout.steps) for name, layout in layouts.items()}
        self.poolings = nn.ModuleDict({name: AttentionPooling(step_widths[name]) for name in attended})
        self.model, self.heads, self.input_dropout = model, heads, input_dropout

    def forward(self, batch: Batch, relevance: Mapping[str, Tensor]) -> tuple[HeadOutput, Encoding, Batch]:
        """From a batch as it was read. Also returns the batch as the model saw it."""
        batch = self._standardised(without_absent(self.screened(batch)))
        encoding = self.model(batch) if self.history is None else encode_causally(self.model, batch, self.history)
        if self.mixes and not self.training:  # for the report; a model's loss gets its own details alone
            encoding = replace(encoding, details=encoding.details | self._layer_weights(batch.valid))
        return self.heads(encoding.vectors, relevance), encoding, batch

    def screened(self, batch: Batch) -> Batch:
        if not self.left_out:
            return batch
        return replace(
            batch,
            features={name: batch.features[name] for name in self.standardisers},
            present={name: batch.present[name] & (name not in self.left_out) for name in self.standardisers},
            steps=OnDemand(self.step_standardisers, batch.steps.__getitem__),
            lengths={name: batch.lengths[name] for name in self.step_standardisers},
        )

    def _layer_weights(self, valid: Tensor) -> dict[str, Tensor]:
        return {
            f"weight.{modality}.{extractor}.layer {number}": weight.expand(valid.shape)
            for modality, mix in self.mixes.items()
            for extractor, weights in cast(LayerMix, mix).weights().items()
            for number, weight in enumerate(weights)
        }

    def _mixed(self, name: str, raw: Tensor, present: Tensor, of_steps: bool = False) -> Tensor:
        """Standardised, and then with one layer's width."""
        z_scores = partial((self.step_standardisers if of_steps else self.standardisers)[name], raw, present)
        return self.mixes[name](z_scores, of_steps) if name in self.mixes else z_scores()

    def _standardised(self, raw: Batch) -> Batch:
        lengths = {name: values * raw.present[name] for name, values in raw.lengths.items()}

        def steps_of(name: str) -> Tensor:
            present = step_mask(lengths[name], raw.steps[name].shape[2])
            steps = self._mixed(name, raw.steps[name], present, of_steps=True)
            return self._drop(steps, like=steps[:, :, :1])  # one draw for all steps, or pooling would undo it

        steps, features = OnDemand(raw.steps, steps_of), {}
        for name, vectors in raw.features.items():
            vectors = self._mixed(name, vectors, raw.present[name])
            features[name] = self._drop(vectors, like=vectors)
            if name in self.attended:
                kept = features[name][..., vectors.shape[-1] - self.attended[name] :]
                features[name] = torch.cat([self.poolings[name](steps[name], lengths[name]), kept], dim=-1)

        def with_columns(name: str) -> Tensor:
            if name not in self.columns_in_steps:
                return steps[name]
            real = step_mask(lengths[name], steps[name].shape[2])[..., None]
            return torch.cat([steps[name], features[name][..., None, -self.columns_in_steps[name] :] * real], dim=-1)

        return replace(raw, features=features, steps=OnDemand(steps, with_columns), lengths=lengths)

    def _drop(self, features: Tensor, like: Tensor) -> Tensor:
        if not self.training or not self.input_dropout:
            return features
        # Dropout, but `rand` is several times faster on the CPU than the `bernoulli` that nn.Dropout uses.
        kept = torch.rand_like(like).ge_(self.input_dropout)
        return features.mul_(kept).div_(1 - self.input_dropout)
