"""Where the stages read and write."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Folders:
    data: Path
    model: Path
    results: Path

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
