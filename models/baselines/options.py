"""The baselines' blocks of params.yaml. docs/baselines.md says where each default comes from."""

from typing import Self

from pydantic import model_validator

from scmm.options import Options, option


class LinearOptions(Options):
    speaker_mean: float = option(
        0, "weight of the mean of the speaker's turns in the dialogue; a turn's own is 1", ge=0, le=100
    )
    dialogue_mean: float = option(0, "likewise of all its turns", ge=0, le=100)


class LateFusionOptions(Options):
    width: int = option(256, "of each modality's two layers", ge=1, le=8192)
    dropout: float = option(0.3, "between them", ge=0, lt=1)


class DialogueRnnOptions(Options):
    global_state: int = option(150, "D_g", ge=1, le=4096)
    party_state: int = option(150, "D_p", ge=1, le=4096)
    emotion_state: int = option(100, "D_e, in each direction", ge=1, le=4096)
    width: int = option(200, "of the dense layer before the heads", ge=1, le=8192)
    state_dropout: float = option(0.1, "on the global and party states", ge=0, lt=1)
    emotion_dropout: float = option(0.25, "on the emotion states", ge=0, lt=1)
    dropout: float = option(0.1, "before the heads", ge=0, lt=1)


class DialogueGcnOptions(Options):
    hidden: int = option(100, "of the GRU, in each direction", ge=1, le=4096)
    layers: int = option(2, "of the GRU", ge=1, le=16)
    width: int = option(100, "of the graph layers and the dense layer", ge=1, le=4096)
    window_past: int = option(10, "earlier turns that a turn is joined to", ge=0)
    window_future: int = option(10, "later turns", ge=0)
    speakers: int = option(9, "told apart in a dialogue; later ones count as the last", ge=1, le=32)
    bases: int = option(30, "matrices that the relations' weights are mixed from; 0: one each", ge=0, le=1000)
    nodal_attention: bool = option(True, "each node ends by attending to its whole dialogue")
    dropout: float = option(0.4, "", ge=0, lt=1)


class DagErcOptions(Options):
    width: int = option(300, "of every layer", ge=1, le=4096)
    layers: int = option(2, "over the graph", ge=1, le=16)
    own_turns: int = option(1, "ω: a turn looks back as far as this many of its speaker's turns", ge=1)
    dense_layers: int = option(2, "before the heads", ge=1, le=16)
    dropout: float = option(0.1, "", ge=0, lt=1)


class MmgcnOptions(Options):
    hidden: int = option(100, "of the text's LSTM, in each direction; a node is twice as wide", ge=1, le=4096)
    width: int = option(100, "of the graph layers", ge=1, le=4096)
    layers: int = option(4, "of GCNII", ge=1, le=256)
    alpha: float = option(0.1, "the first layer's share in each later one", ge=0, le=1)
    eta: float = option(0.5, "layer l's weights count log(eta / l + 1)", gt=0)
    speakers: int = option(9, "told apart in a dialogue; later ones count as the last", ge=1, le=1000)
    dropout: float = option(0.4, "", ge=0, lt=1)


class CogmenOptions(Options):
    width: int = option(100, "of every layer", ge=1, le=4096)
    layers: int = option(2, "of the Transformer", ge=1, le=48)
    heads: int = option(10, "of the Transformer", ge=1)
    feed_forward: int = option(4, "the Transformer's inner width, in multiples of width", ge=1, le=32)
    graph_heads: int = option(1, "of the graph Transformer", ge=1, le=64)
    window_past: int = option(5, "earlier turns that a turn is joined to", ge=0)
    window_future: int = option(5, "later turns", ge=0)
    speakers: int = option(9, "told apart in a dialogue; later ones count as the last", ge=1, le=32)
    dropout: float = option(0.5, "", ge=0, lt=1)

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        _check_heads("width", self.width, self.heads)
        return self


class EmoCapsOptions(Options):
    emotion_width: int = option(100, "of each modality's Emoformer and emotion vector", ge=1, le=4096)
    heads: int = option(4, "of an Emoformer's attention", ge=1)
    mapping_layers: int = option(5, "of an Emoformer's mapping network", ge=1, le=16)
    hidden: int = option(100, "of the LSTM, in each direction", ge=1, le=4096)
    layers: int = option(2, "of the LSTM", ge=1, le=16)
    width: int = option(100, "of the dense layer before the heads", ge=1, le=8192)
    dropout: float = option(0.25, "", ge=0, lt=1)

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        _check_heads("emotion_width", self.emotion_width, self.heads)
        return self


class MultOptions(Options):
    width: int = option(40, "d: every modality's steps are projected to this", ge=1, le=4096)
    heads: int = option(4, "of attention", ge=1)
    layers: int = option(2, "of each crossmodal and each self-attention Transformer", ge=1, le=48)
    feed_forward: int = option(2, "a Transformer's inner width, in multiples of its width", ge=1, le=16)
    kernel: int = option(5, "steps that the temporal convolution spans; odd", ge=1, le=99)
    dropout: float = option(0.1, "", ge=0, lt=1)

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        _check_heads("width", self.width, self.heads)
        if self.kernel % 2 == 0:
            raise ValueError(f"kernel ({self.kernel}) must be odd.")
        return self


def _check_heads(key: str, width: int, heads: int) -> None:
    if width % heads:
        raise ValueError(f"{key} ({width}) must be a multiple of heads ({heads}).")
