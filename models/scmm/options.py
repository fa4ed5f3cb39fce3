"""SCMM's block of params.yaml."""

from typing import Literal, Self

from pydantic import model_validator

from scmm.options import Options, option


class ScmmOptions(Options):
    width: int = option(128, "every modality is projected to this first", ge=2, le=8192)
    heads: int = option(4, "of attention", ge=1)
    feed_forward: int = option(2, "a Transformer's inner width, in multiples of width", ge=1, le=16)
    dropout: float = option(0.2, "", ge=0, lt=1)
    global_layers: int = option(1, "of the global context path", ge=1, le=48)
    biased_layers: int = option(2, "of the biased interaction path", ge=1, le=48)
    window_past: int = option(2, "w_p in Eq. 8", ge=0)
    window_future: int = option(2, "w_f in Eq. 8", ge=0)
    positions: bool = option(False, "add sinusoidal positions")
    speakers: int = option(0, "embed a dialogue's first N speakers; 0: none", ge=0, le=1000)
    direct_full: bool = option(True, "the direct and full paths; false ablates them")
    local_partial: bool = option(True, "the local and partial paths")
    global_biased: bool = option(True, "the global and biased paths")
    selection: Literal["adaptive", "linear"] = option("adaptive", "Eq. 9, or Table 5's ablation")
    selection_scale: float = option(1.0, "multiplies Eq. 9's scores; at the paper's 1 they barely move", gt=0, le=1_000)
    beta: float = option(1.0, "weight of the contrastive loss, Eq. 15", ge=0)
    contrastive: Literal["supcon", "printed"] = option("supcon", "the usual form, or Eq. 12 as printed")
    temperature: float = option(0.1, "τ in Eq. 12", gt=0)

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if self.width % 2 or self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be even, and a multiple of heads ({self.heads}).")
        if not (self.direct_full or self.local_partial or self.global_biased):
            raise ValueError("direct_full, local_partial and global_biased are all false. Keep at least one.")
        return self
