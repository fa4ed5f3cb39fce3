"""`scmm.load`."""

import os
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.folders import WORKSPACE
from scmm.pipeline.loading.study import Study
from scmm.pipeline.loading.workspace import Workspace


def load(folder: str | os.PathLike[str] = ".") -> Workspace | Study:
    """Opens a workspace, or a study's folder such as `studies/baselines`. Files are read when they are asked for."""
    root = Path(os.path.expanduser(folder)).resolve()  # noqa: PTH111 - Path's own raises on an unknown user
    if (root / "params.yaml").is_file() or (root / WORKSPACE.manifest).is_file():
        return Workspace(root)
    if (root / "variants").is_dir() or (root / "runs.csv").is_file():
        return Study(root)
    if (root / "model.json").is_file():
        raise ScmmError(f"{root} is a model folder. Open it with scmm.Predictor, or load its workspace.")
    what = "has no params.yaml" if root.is_dir() else "is not a folder" if root.exists() else "does not exist"
    raise ScmmError(f"{root} {what}. Give scmm.load a folder that `scmm init` made, or studies/NAME in one.")
