"""The block `video.faces` of params.yaml."""

from pathlib import Path
from typing import Any, Literal

from pydantic import model_validator

from scmm.options import Options, option


class FaceOptions(Options):
    detector: Literal["none", "yunet"] = option("none", "yunet follows one face; the whole frame where there is none")
    weights: Path | None = option(None, "a local copy, used in place of the download")
    choose: Literal["largest", "speaking"] = option("largest", "speaking tracks all faces, and turns on the detector")
    speaking_weights: Path | None = option(None, "a local copy of LR-ASD's, used in place of the download")
    without_speaker: Literal["frame", "mask"] = option("frame", "with speaking, where nobody on screen talks")

    @model_validator(mode="before")
    @classmethod
    def _speaking_needs_a_detector(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("choose") == "speaking" and given.get("detector", "none") == "none":
            return given | {"detector": "yunet"}
        return given

    @property
    def finds_speaker(self) -> bool:
        return self.choose == "speaking"

    @property
    def files(self) -> dict[str, Path]:
        """The local copies that are in use, by their names in a saved folder."""
        named = {"faces": self.weights, "speaking": self.speaking_weights if self.finds_speaker else None}
        return {name: path for name, path in named.items() if path}
