"""params.yaml as a whole, from its sections."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, WrapValidator, create_model, model_validator

from scmm.extractors.catalog import MODALITIES, built_in
from scmm.extractors.fitted import FittedOptions
from scmm.models.catalog import CATALOG, PASSTHROUGH
from scmm.options import Options, option
from scmm.pipeline.config.common import ChoiceSection, Names, PluginOptions, Splits, as_list
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.config.modality_sections import (
    MediaSection,
    ModalitySection,
    PrecomputedOptions,
    TextSection,
    VideoSection,
    one_or_several,
)
from scmm.pipeline.config.train_section import TrainSection


class ModelSection(ChoiceSection):
    name: str


_NULL_IS_EMPTY = BeforeValidator(lambda given: () if given is None else as_list(given))
_Rate = Annotated[float, Field(ge=0, le=1)]


class EvaluateSection(Options):
    splits: Splits = option(("dev", "test"), "[dev] keeps test unseen while tuning", min_length=1)
    by: Annotated[Names, _NULL_IS_EMPTY] = option((), "also score by shift, position, length, speaker or any column")
    missing: Annotated[tuple[_Rate, ...], _NULL_IS_EMPTY] = option(
        (), "also score with these shares of the modalities withheld, as in [0.1, 0.5]"
    )


def _with_blocks(base: type[ChoiceSection], blocks: dict[str, Any], **fields: Any) -> Any:
    """The section `base`, with the key that chooses and a block for each choice: its Options and comment."""
    for name, (options, comment) in blocks.items():
        fields[name] = (options, option({}, comment, validate_default=True))
    return create_model(base.__name__, __base__=base, **fields)


def _modality(base: type[ModalitySection], modality: str, default: str) -> Any:
    extractors = sorted(built_in(modality).items(), key=lambda pair: pair[0] != default)
    blocks: dict[str, Any] = {name: (extractor.Options, extractor.summary) for name, extractor in extractors}
    blocks["precomputed"] = (PrecomputedOptions, "vectors from a file, joined by id")
    blocks["plugin"] = (PluginOptions, "your own scmm.Extractor")
    name: Any = Literal[(*blocks, "none")]
    names = Annotated[name, WrapValidator(one_or_several), PlainSerializer(lambda given: given)]
    return _with_blocks(base, blocks, extractor=(names, option(default, "one, or a list to join")))


def _models() -> Any:
    blocks: dict[str, Any] = {name: (model.options, model.summary) for name, model in CATALOG.items()}
    blocks["plugin"] = (PluginOptions, "your own scmm.Model")
    return _with_blocks(ModelSection, blocks, name=(Literal[tuple(blocks)], "scmm"))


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
        """Those with an extractor. A plugin may read others raw."""
        return tuple(name for name in MODALITIES if self.section(name).extractors)

    def section(self, modality: str) -> Any:
        """With the tasks of a fitted extractor filled in, and under `passthrough` only what gives answers."""
        section = getattr(self, modality)
        section = section.answering() if self.model.name == PASSTHROUGH else section
        for name in section.extractors:
            if isinstance(block := section.block(name), FittedOptions) and block.tasks is None:
                section = section.model_copy(update={name: block.model_copy(update={"tasks": self.train.tasks})})
        return section

    def fitted_blocks(self, modality: str) -> list[Any]:
        """The options of the modality's extractors that learn."""
        return [block for block in self.blocks_with_tasks(modality) if block.learns]

    @property
    def described(self) -> tuple[Any, ...]:
        """What a language model is told of after each turn."""
        return self.text.block("llm").describe if "llm" in self.text.extractors else ()

    def blocks_with_tasks(self, modality: str) -> list[Any]:
        section = self.section(modality)
        return [block for block in map(section.block, section.extractors) if isinstance(block, FittedOptions)]

    def sees_train_labels(self, modality: str) -> bool:
        """Whether a train row's vector comes from an extractor that learned that row's label."""
        return any(not getattr(block, "inner_folds", 0) for block in self.fitted_blocks(modality))

    @property
    def _is_saved_model(self) -> bool:
        """Its record has no modality's section."""
        return self.model_fields_set.isdisjoint(MODALITIES)

    @model_validator(mode="after")
    def _has_answers_to_pass_on(self) -> Self:
        if self.model.name != PASSTHROUGH or self._is_saved_model:
            return self
        opening = f"model.name is {PASSTHROUGH}, which scores an extractor's own answers"
        if not self.modalities:
            raise ValueError(f"{opening}. Only llm and finetuned have any, so choose one of those.")
        for block in (block for name in self.modalities for block in self.blocks_with_tasks(name)):
            if block.tasks != self.train.tasks:
                raise ValueError(f"{opening}. Set train.tasks to that extractor's tasks, [{', '.join(block.tasks)}].")
        if self.train.centre_by or self.train.multitask == "ram":
            raise ValueError(f"{opening} as they are. Set train.centre_by to null, and train.multitask to mtl.")
        return self

    @model_validator(mode="after")
    def _has_a_modality(self) -> Self:
        if not (self.modalities or self._is_saved_model or self.model.name == "plugin"):  # which may read raw input
            raise ValueError("text, audio and video all have the extractor none. Choose at least one.")
        return self

    @model_validator(mode="after")
    def _has_the_steps_that_its_model_needs(self) -> Self:
        entry = CATALOG.get(self.model.name)
        has_steps = any(self.section(modality).steps for modality in self.modalities)
        if entry and entry.needs_steps and not (has_steps or self._is_saved_model):
            keys = " or ".join(f"{modality}.steps" for modality in self.modalities)
            raise ValueError(f"model.name is {self.model.name}, which needs steps. Set {keys} to 50, say.")
        return self

    @model_validator(mode="after")
    def _causal_throughout(self) -> Self:
        if self.train.causal and "finetuned" in self.text.extractors and self.text.block("finetuned").context == "all":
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
# A worker is sent settings as a pickle, which finds each class by a name in its module.
FullConfig.__qualname__ = "FullConfig"
for _name in (*MODALITIES, "model"):
    _kind: Any = FullConfig.model_fields[_name].annotation
    _kind.__qualname__ = f"_{_name}_section"
    globals()[_kind.__qualname__] = _kind
