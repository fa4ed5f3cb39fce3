"""The CMMA trunk's block of params.yaml."""

from scmm.options import Options, option


class CmmaTrunkOptions(Options):
    hidden: int = option(128, "of each modality's GRU, in each direction", ge=1, le=4096)
    width: int = option(256, "of the dense layers", ge=1, le=8192)
    layers: int = option(1, "dense layers after the concatenation", ge=1, le=16)
    dropout: float = option(0.5, "", ge=0, lt=1)
