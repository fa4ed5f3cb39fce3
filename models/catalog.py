"""The built-in models by name. Nothing here imports torch, so params.yaml is checked at once."""

from dataclasses import dataclass

from scmm.models.baselines.options import (
    CogmenOptions,
    DagErcOptions,
    DialogueGcnOptions,
    DialogueRnnOptions,
    EmoCapsOptions,
    LateFusionOptions,
    LinearOptions,
    MmgcnOptions,
    MultOptions,
)
from scmm.models.cmma_trunk.options import CmmaTrunkOptions
from scmm.models.scmm.options import ScmmOptions
from scmm.options import Options

PASSTHROUGH = "passthrough"


@dataclass(frozen=True)
class CatalogEntry:
    module: str
    class_name: str
    options: type[Options]
    summary: str
    needs_steps: bool = False
    weighs_modalities: bool = True  # and so may learn to overtrust a fitted extractor


MODELS = {
    "scmm": CatalogEntry("scmm.models.scmm.model", "SCMM", ScmmOptions, "SCMM (Yang et al. 2023)"),
    "cmma_trunk": CatalogEntry(
        "scmm.models.cmma_trunk.model", "CmmaTrunk", CmmaTrunkOptions, "a GRU a modality, then dense layers"
    ),
    "dialogue_rnn": CatalogEntry(
        "scmm.models.baselines.dialogue_rnn", "DialogueRnn", DialogueRnnOptions, "DialogueRNN (Majumder et al. 2019)"
    ),
    "dialogue_gcn": CatalogEntry(
        "scmm.models.baselines.dialogue_gcn", "DialogueGcn", DialogueGcnOptions, "DialogueGCN (Ghosal et al. 2019)"
    ),
    "dag_erc": CatalogEntry("scmm.models.baselines.dag_erc", "DagErc", DagErcOptions, "DAG-ERC (Shen et al. 2021)"),
    "mmgcn": CatalogEntry("scmm.models.baselines.mmgcn", "Mmgcn", MmgcnOptions, "MMGCN (Hu et al. 2021)"),
    "cogmen": CatalogEntry("scmm.models.baselines.cogmen", "Cogmen", CogmenOptions, "COGMEN (Joshi et al. 2022)"),
    "emocaps": CatalogEntry("scmm.models.baselines.emocaps", "EmoCaps", EmoCapsOptions, "EmoCaps (Li et al. 2022)"),
    "mult": CatalogEntry(
        "scmm.models.baselines.mult", "Mult", MultOptions, "MulT (Tsai et al. 2019), on steps", needs_steps=True
    ),
    "late_fusion": CatalogEntry(
        "scmm.models.baselines.late_fusion",
        "LateFusion",
        LateFusionOptions,
        "a small network a modality, and the mean of their answers",
        weighs_modalities=False,
    ),
    "linear": CatalogEntry(
        "scmm.models.baselines.linear", "Linear", LinearOptions, "the features, straight to the heads"
    ),
}
# With the one choice that learns nothing.
CATALOG = MODELS | {
    PASSTHROUGH: CatalogEntry(
        "scmm.models.passthrough", "Passthrough", Options, "the extractor's own answers; it trains nothing"
    ),
}
