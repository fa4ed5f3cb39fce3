"""Every key of params.yaml, with its default and its comment. A released default never changes."""

import unicodedata
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from scmm.errors import list_choices
from scmm.extractors.catalog import MODALITIES, built_in
from scmm.extractors.faces import FaceOptions
from scmm.extractors.fitted import FittedOptions
from scmm.models.catalog import MODELS
from scmm.options import Options, option

DEMO_ROOT = Path("data/demo")


def normal_name(name: str) -> str:
    """How tasks, classes and columns are compared: letter case, spacing and how an accent is stored do not count."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def _as_list(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    for value in values:
        if values.count(value) > 1:
            raise ValueError(f"{value} is listed twice.")
    return values


# YAML reads the classes 0 and 1 as numbers.
Name = Annotated[
    str, BeforeValidator(lambda name: normal_name(str(name)) if isinstance(name, str | int | float) else name)
]
Names = Annotated[tuple[Name, ...], BeforeValidator(_as_list), AfterValidator(_distinct)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Seeds = Annotated[tuple[Seed, ...], BeforeValidator(_as_list), AfterValidator(_distinct)]
Splits = Annotated[tuple[Literal["train", "dev", "test"], ...], BeforeValidator(_as_list), AfterValidator(_distinct)]


class SplitOptions(Options):
    by: Name = option("dialogue", "dialogue, speaker or any column: its groups stay whole")
    dev: float = option(0.1, "share of the groups for dev", gt=0, lt=1)
    test: float = option(0.2, "share of the groups for test, without folds", gt=0, lt=1)
    folds: int = option(0, "2 or more: cross-validate, ignoring the corpus's own split", ge=0, le=100)
    seed: Seed = 0

    @model_validator(mode="after")
    def _leaves_some_for_training(self) -> Self:
        if self.folds == 1:
            raise ValueError("folds is 1. Use 0 for one split, or 2 or more.")
        if not self.folds and self.dev + self.test >= 1:
            raise ValueError("dev and test leave nothing for train.")
        return self


class CorpusSection(Options):
    format: Literal["meld", "cmma", "iemocap", "mosei", "table", "pickle"] = "meld"
    root: Path = option(DEMO_ROOT, "only read; the default is a synthetic demo, generated when absent")
    classes: dict[Name, Names] = option({}, "a table's classes, {emotion: [joy, anger]}; default: train's")
    relabel: dict[Name, dict[Name, Name | None]] = option(
        {}, "merge or drop classes, {emotion: {excited: happy, other: null}}"
    )
    split: SplitOptions = option({}, "for a corpus without a split, and for folds", validate_default=True)


class PluginOptions(Options):
    file: Path | None = option(None, "a Python file of your own")
    name: str | None = option(None, "its class, if it has several")
    options: dict[str, Any] = option({}, "checked against that class's Options")


class PrecomputedOptions(Options):
    file: Path | None = option(None, ".npy, a folder of ID.npy, .npz, .csd or .pkl; default: the corpus's pickle")
    key: str | None = option(None, "which array or field; default: the modality's")
    ids: Path | None = option(None, "for one .npy: a text file with an id a line")


class _Choice(Options):
    """A section in which one key chooses among the blocks that follow it."""

    def block(self, name: str) -> Any:
        return getattr(self, name)

    @model_validator(mode="before")
    @classmethod
    def _null_is_none(cls, given: Any) -> Any:
        is_null = isinstance(given, dict) and given.get("extractor", "") is None
        return {**given, "extractor": "none"} if is_null else given


class ModalitySection(_Choice):
    extractor: str

    def settings(self, **filters: Any) -> dict[str, Any]:
        """The keys that hold for every extractor, which are those of the class that the blocks were added to."""
        (plain,) = (base for base in type(self).__bases__ if issubclass(base, ModalitySection))
        return self.model_dump(mode="json", include=plain.model_fields.keys() - {"extractor"}, **filters)


class TextSection(ModalitySection):
    columns: Names = option((), "further columns to embed and append, such as [topic, profile]")


class MediaSection(ModalitySection):
    pooling: Literal["mean", "max", "mean_std"] = option("mean", "over time")
    max_unusable: float = option(0.5, "stop if a larger share of a split's clips is unusable", ge=0, le=1)
    timeout: float = option(120, "seconds that the decoder may stall on a clip", gt=0)


class VideoSection(MediaSection):
    fps: float = option(2, "frames sampled a second, and at least one a clip", gt=0, le=60)
    faces: FaceOptions = option({}, "crop each frame to a face", validate_default=True)


class ModelSection(_Choice):
    name: str


class TrainSection(Options):
    tasks: Names = option(("emotion",), "label columns to learn", min_length=1)
    seeds: Seeds = option((0,), "one model a seed; scores are their mean", min_length=1)
    epochs: int = option(55, "at most", ge=1)
    patience: int = option(8, "stop after this many epochs without a better dev score", ge=1)
    select_by: Literal["weighted_f1", "macro_f1", "accuracy"] = option("weighted_f1", "picks the epoch, on dev")
    batch_size: int = option(16, "dialogues", ge=1)
    optimizer: Literal["adamw", "adam"] = option("adamw", "adam applies weight_decay as an L2 penalty")
    learning_rate: float = option(5e-4, "", gt=0)
    weight_decay: float = option(0.01, "", ge=0)
    clip_norm: float = option(1.0, "of the gradient; 0: no clipping", ge=0)
    averaging: float = option(0.99, "decay of the moving average of weights that is scored; 0: none", ge=0, lt=1)
    input_dropout: float = option(0.2, "on the standardised features", ge=0, lt=1)
    modality_dropout: float = option(0.1, "chance that a dialogue loses a modality, if there are several", ge=0, lt=1)
    text_swap: float | None = option(
        None, "share of rows given another's text vector; null: a fitted extractor's over-confidence", ge=0, lt=1
    )
    causal: bool = option(False, "no utterance sees a later one, as online use needs")
    history: int = option(8, "with causal: the earlier utterances that each one sees", ge=0, le=64)
    mixed_precision: bool = option(True, "on a GPU; the CPU trains in float32")
    class_weighting: float = option(0, "weigh a class by frequency^-this: 0 none, 1 balanced", ge=0, le=2)
    multitask: Literal["mtl", "stl", "ram"] = option("mtl", "shared trunk, a model a task, or relevance-aware")
    task_weights: dict[Name, Annotated[float, Field(gt=0)]] = option({}, "in the loss; 1 for a task not named")
    relevance: Literal["predicted", "annotated"] = option("predicted", "for ram; annotated leaks the labels")

    @model_validator(mode="after")
    def _weights_name_tasks(self) -> Self:
        for task in self.task_weights.keys() - set(self.tasks):
            raise ValueError(f'task_weights has "{task}", which is not in tasks. {list_choices(task, self.tasks)}')
        return self


class EvaluateSection(Options):
    splits: Splits = option(("dev", "test"), "[dev] keeps test unseen while tuning", min_length=1)


def _with_blocks(base: type[_Choice], key: str, default: str, blocks: dict[str, Any], *more: str) -> Any:
    """The section `base`, with a block for each choice. `blocks` has each one's Options and comment."""
    fields: dict[str, Any] = {key: (Literal[(*blocks, *more)], default)}
    for name, (options, comment) in blocks.items():
        fields[name] = (options, option({}, comment, validate_default=True))
    return create_model(base.__name__, __base__=base, **fields)


def _modality(base: type[ModalitySection], modality: str, default: str) -> Any:
    extractors = sorted(built_in(modality).items(), key=lambda pair: pair[0] != default)
    blocks: dict[str, Any] = {name: (extractor.Options, extractor.summary) for name, extractor in extractors}
    blocks["precomputed"] = (PrecomputedOptions, "vectors from a file, joined by id")
    blocks["plugin"] = (PluginOptions, "your own scmm.Extractor")
    return _with_blocks(base, "extractor", default, blocks, "none")


def _models() -> Any:
    blocks: dict[str, Any] = {name: (model.options, model.summary) for name, model in MODELS.items()}
    return _with_blocks(ModelSection, "name", "scmm", {**blocks, "plugin": (PluginOptions, "your own scmm.Model")})


def _section() -> Any:
    return Field({}, validate_default=True)


class Config(Options):
    corpus: CorpusSection = _section()
    text: TextSection = _section()
    audio: MediaSection = _section()
    video: VideoSection = _section()
    model: ModelSection = _section()
    train: TrainSection = _section()
    evaluate: EvaluateSection = _section()

    @property
    def modalities(self) -> tuple[str, ...]:
        return tuple(name for name in MODALITIES if self.section(name).extractor != "none")

    def section(self, modality: str) -> Any:
        """With the tasks of a fitted extractor filled in."""
        section = getattr(self, modality)
        block = getattr(section, section.extractor, None)
        if isinstance(block, FittedOptions) and block.tasks is None:
            return section.model_copy(update={section.extractor: block.model_copy(update={"tasks": self.train.tasks})})
        return section

    @model_validator(mode="after")
    def _has_a_modality(self) -> Self:
        if not self.modalities:
            raise ValueError("text, audio and video all have the extractor none. Choose at least one.")
        return self

    @model_validator(mode="after")
    def _causal_throughout(self) -> Self:
        if self.train.causal and self.text.extractor == "finetuned" and self.text.block("finetuned").context == "all":
            raise ValueError(
                "train.causal is true, but the text extractor reads ahead. Set text.finetuned.context to past."
            )
        return self


# Config with a block for each extractor and model, which are known only at run time.
FullConfig: type[Config] = create_model(
    "Config",
    __base__=Config,
    text=(_modality(TextSection, "text", "sbert"), _section()),
    audio=(_modality(MediaSection, "audio", "opensmile"), _section()),
    video=(_modality(VideoSection, "video", "resnet"), _section()),
    model=(_models(), _section()),
)
