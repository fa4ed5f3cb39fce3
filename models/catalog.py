"""The built-in models by name. Nothing here imports torch, so params.yaml is checked at once."""

from dataclasses import dataclass

from scmm.models.cmma_trunk.options import CmmaTrunkOptions
from scmm.models.scmm.options import ScmmOptions
from scmm.options import Options


@dataclass(frozen=True)
class CatalogEntry:
    module: str
    class_name: str
    options: type[Options]
    summary: str


MODELS = {
    "scmm": CatalogEntry("scmm.models.scmm.model", "Scmm", ScmmOptions, "SCMM (Yang et al. 2023)"),
    "cmma_trunk": CatalogEntry(
        "scmm.models.cmma_trunk.model", "CmmaTrunk", CmmaTrunkOptions, "a GRU a modality, then dense layers"
    ),
}
