"""A modality's extractors, in the order in which they are joined, and the folder that says how to build them again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.integrity import blaming
from scmm.pipeline.artifacts.upgrades import FORMAT, extractor_record
from scmm.pipeline.config.schema import Config
from scmm.pipeline.extraction.choice import Choice, choose_extractor, restore_extractor
from scmm.pipeline.extraction.extracted import Extracted
from scmm.pipeline.extraction.precomputed import Precomputed, choose_precomputed
from scmm.pipeline.extraction.step_counts import STEPS_VERSION
from scmm.pipeline.storage.files import read_json, write_json


@dataclass(frozen=True)
class Lineup:
    sources: tuple[Choice | Precomputed, ...]

    @property
    def fingerprint(self) -> dict[str, Any]:
        identities = [source.identity for source in self.sources]
        version = {"steps": STEPS_VERSION} if self.sources[0].steps else {}
        return {"extractor": identities if len(identities) > 1 else identities[0], **version}

    def folder_of(self, source: Choice | Precomputed, folder: Path) -> Path:
        """A lone extractor has the modality's folder to itself."""
        return folder / source.name if len(self.sources) > 1 else folder

    def save(self, folder: Path, extracted: Extracted) -> None:
        saved = {}
        for source, part in zip(self.sources, extracted.parts, strict=True):
            own = self.folder_of(source, folder)
            if isinstance(source, Choice):
                source.save(own, part.width, part.probe)
            else:
                write_json(own / "extractor.json", {"format": FORMAT, **source.identity, "width": part.width})
            saved[source.name] = read_json(own / "extractor.json")
        if len(saved) > 1:
            is_fitted = any(about.get("fitted") for about in saved.values())
            about = {"format": FORMAT, "extractor": list(saved), "width": extracted.width, "fitted": is_fitted}
            write_json(folder / "extractor.json", about | saved)


def choose_lineup(config: Config, modality: str) -> Lineup:
    """The modality must not be left out."""
    return Lineup(
        tuple(
            choose_precomputed(config, modality) if one.extractor == "precomputed" else choose_extractor(modality, one)
            for one in config.section(modality).one_by_one()
        )
    )


def restore_lineup(modality: str, folder: Path) -> Lineup:
    """From what `Lineup.save` wrote."""
    with blaming(file := folder / "extractor.json"):
        names = extractor_record(file, read_json(file))["extractor"]
        folders = {names: folder} if isinstance(names, str) else {name: folder / name for name in names}
    if "precomputed" in folders:
        raise ScmmError(f"{folder.parents[1]} was trained on precomputed {modality}, so it cannot read raw media.")
    return Lineup(tuple(restore_extractor(modality, own) for own in folders.values()))
