"""The sections `text`, `audio` and `video` of params.yaml."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import model_validator

from scmm.extractors.faces.options import FaceOptions
from scmm.extractors.finetuning.tuned import TunedOptions
from scmm.options import Options, option
from scmm.pipeline.config.common import ChoiceSection, Names, as_list


class PrecomputedOptions(Options):
    file: Path | None = option(None, ".npy, .npz, .csv, .arff, .csd, .pkl or a folder; default: the corpus's pickle")
    key: str | None = option(None, "which array or field; default: the modality's")
    ids: Path | None = option(None, "for one .npy: a text file with an id a line")


def one_or_several(given: Any, checked: Callable[[Any], str]) -> str | tuple[str, ...]:
    """An extractor's name, or a list of them. A list of one is that name."""
    if isinstance(given, str) and "," in given:
        raise ValueError(f"several extractors go in brackets: [{given.strip('[]')}], without quotation marks.")
    names = tuple(checked("none" if name is None else name) for name in as_list(given))
    if not names:
        raise ValueError("this list is empty. To leave the modality out, write none.")
    if len(names) == 1:
        return names[0]
    if "none" in names:
        raise ValueError("none leaves the modality out, so it cannot be listed with others. Remove it.")
    for name in (name for name in names if names.count(name) > 1):
        raise ValueError(f"{name} is listed twice. An extractor has one block of options, so list it once.")
    return names


class ModalitySection(ChoiceSection):
    extractor: str | tuple[str, ...]
    steps: int = option(0, "also keep up to this many vectors an utterance, in time order; 0: none", ge=0, le=2_000)

    @property
    def extractors(self) -> tuple[str, ...]:
        """In the order in which they are joined. A modality that is left out has none."""
        if isinstance(self.extractor, str):
            return () if self.extractor == "none" else (self.extractor,)
        return self.extractor

    @property
    def reads_corpus(self) -> bool:
        """Whether an extractor needs the corpus's own text or media."""
        return any(name != "precomputed" for name in self.extractors)

    def one_by_one(self) -> list[Self]:
        """The section as it would be with each of its extractors alone."""
        return [self.model_copy(update={"extractor": name}) for name in self.extractors]

    def answering(self) -> Self:
        """With only the extractors that have answers of their own, set to give those and nothing else."""
        blocks = {
            name: block.model_copy(update={"answers": True, "inner_folds": 0})
            for name in self.extractors
            if isinstance(block := self.block(name), TunedOptions)
        }
        fields = type(self).model_fields
        plain = {key: fields[key].default for key in ("steps", "pooling", "columns") if key in fields}
        names = tuple(blocks) if len(blocks) > 1 else next(iter(blocks), "none")
        return self.model_copy(update={"extractor": names} | blocks | plain)

    @model_validator(mode="after")
    def _attention_has_steps(self) -> Self:
        if getattr(self, "pooling", None) == "attention" and self.extractors and not self.steps:
            raise ValueError("pooling is attention, which is learned over steps, but steps is 0. Set steps, say to 50.")
        return self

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
    fit: Literal["whole", "centre"] = option("whole", "what a network sees: all of a frame, or its weights' own crop")
    faces: FaceOptions = option({}, "crop each frame to a face", validate_default=True)
