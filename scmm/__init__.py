"""The public Python names. Every other module of the package is internal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scmm.errors import ScmmError
    from scmm.extractors.contract import Extractor
    from scmm.models.contract import Batch, Encoding, Model, Widths
    from scmm.models.loss import Loss
    from scmm.models.scmm.model import SCMM
    from scmm.options import Options
    from scmm.pipeline.cli.run import run
    from scmm.pipeline.loading.opening import load
    from scmm.pipeline.prediction.answers import Prediction
    from scmm.pipeline.prediction.predictor import Predictor

__all__ = [
    "SCMM",
    "Batch",
    "Encoding",
    "Extractor",
    "Loss",
    "Model",
    "Options",
    "Prediction",
    "Predictor",
    "ScmmError",
    "Widths",
    "load",
    "run",
]

_HOMES = {
    "Batch": "scmm.models.contract",
    "Encoding": "scmm.models.contract",
    "Extractor": "scmm.extractors.contract",
    "Loss": "scmm.models.loss",
    "Model": "scmm.models.contract",
    "Options": "scmm.options",
    "Prediction": "scmm.pipeline.prediction.answers",
    "Predictor": "scmm.pipeline.prediction.predictor",
    "SCMM": "scmm.models.scmm.model",
    "ScmmError": "scmm.errors",
    "Widths": "scmm.models.contract",
    "load": "scmm.pipeline.loading.opening",
    "run": "scmm.pipeline.cli.run",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the command line starts without torch.
    if name not in _HOMES:
        raise AttributeError(f"module 'scmm' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
