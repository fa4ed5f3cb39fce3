"""The sections `text`, `audio` and `video` of params.yaml."""

from pathlib import Path
from typing import Any, Literal

from scmm.extractors.faces import FaceOptions
from scmm.options import Options, option
from scmm.pipeline.config.common import ChoiceSection, Names


class PrecomputedOptions(Options):
    file: Path | None = option(None, ".npy, a folder of ID.npy, .npz, .csd or .pkl; default: the corpus's pickle")
    key: str | None = option(None, "which array or field; default: the modality's")
    ids: Path | None = option(None, "for one .npy: a text file with an id a line")


class ModalitySection(ChoiceSection):
    extractor: str
    steps: int = option(0, "also keep up to this many vectors an utterance, in time order; 0: none", ge=0, le=2_000)

    def settings(self, **filters: Any) -> dict[str, Any]:
        """The keys that hold for every extractor, which are those of the class that the blocks were added to."""
        (plain,) = (base for base in type(self).__bases__ if issubclass(base, ModalitySection))
        return self.model_dump(mode="json", include=plain.model_fields.keys() - {"extractor"}, **filters)


class TextSection(ModalitySection):
    pooling: Literal["own", "attention"] = option("own", "the extractor's own vector, or learned over steps")
    columns: Names = option((), "further columns to embed and append, such as [topic, profile]")


class MediaSection(ModalitySection):
    pooling: Literal["mean", "max", "mean_std", "attention"] = option("mean", "over time; attention is learned")
    max_unusable: float = option(0.5, "stop if a larger share of a split's clips is unusable", ge=0, le=1)
    timeout: float = option(120, "seconds that the decoder may stall on a clip", gt=0)


class VideoSection(MediaSection):
    fps: float = option(2, "frames sampled a second, and at least one a clip", gt=0, le=60)
    faces: FaceOptions = option({}, "crop each frame to a face", validate_default=True)
