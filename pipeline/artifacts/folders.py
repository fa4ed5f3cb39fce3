"""Where the stages read and write."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Folders:
    data: Path
    model: Path
    results: Path

    @staticmethod
    def under(root: Path) -> "Folders":
        return Folders(root / WORKSPACE.data, root / WORKSPACE.model, root / WORKSPACE.results)

    @property
    def fingerprints(self) -> Path:
        return self.data / "fingerprints"

    @property
    def manifest(self) -> Path:
        return self.data / "manifest.parquet"

    def features(self, modality: str) -> Path:
        return self.data / "features" / f"{modality}.safetensors"

    def extractor(self, modality: str) -> Path:
        return self.data / "extractors" / modality

    def problems(self, source: str) -> Path:
        """The list of `corpus`, or of a modality."""
        return self.data / "problems" / f"{source}.json"


# As dvc.yaml declares them.
WORKSPACE = Folders(Path("data"), Path("data/model"), Path("results"))
SCRATCH = WORKSPACE.data / ".runs"  # each `scmm.run` and `scmm study` has a folder of its own in it
DRAFT = SCRATCH / "draft"  # where `scmm.run` writes the outputs that then replace the workspace's
# The settings of the outputs, if `scmm.run` made them. DVC removes this folder before it runs the first stage.
RUN_SETTINGS = WORKSPACE.fingerprints / "params.yaml"


def settings_file(workspace: Path = Path()) -> Path:
    """The one that describes the workspace's outputs."""
    return workspace / (RUN_SETTINGS if (workspace / RUN_SETTINGS).exists() else "params.yaml")
