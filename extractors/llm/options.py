"""The block text.llm of params.yaml."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import field_validator

from scmm.errors import ScmmError, list_choices
from scmm.extractors.finetuning.tuned import TunedOptions
from scmm.extractors.inference import Precision
from scmm.options import option, recorded

PLACEHOLDER = re.compile(r"\{(\w+)\}")
_OF_THE_TURN = ("speaker", "text")
_PLACEHOLDERS = ("dialogue", "answer", "task", "classes", *_OF_THE_TURN)
_DEFAULT_PROMPT = (
    "Read the conversation, and judge its last line.\nThe {task} is {classes}.\n{dialogue}{answer}{speaker}'s {task}:"
)
_OF_TRAINING = (
    *("seed", "epochs", "select_by", "batch_size", "learning_rate", "layer_decay", "frozen_layers"),
    *("class_weighting", "inner_folds"),
)
_MEASUREMENT_FILES = (".npz", ".csv", ".tsv", ".xlsx")


def is_measurement_file(entry: object) -> bool:
    return str(entry).lower().endswith(_MEASUREMENT_FILES)


class LlmOptions(TunedOptions):
    model: str = option("HuggingFaceTB/SmolLM2-360M-Instruct", "any causal language model")
    prompt: str | None = option(None, "what follows {dialogue} is asked after each turn; null: that of docs/llm.md")
    describe: tuple[str | Path, ...] = option((), "put into words after a turn: columns, sound, or a file of measures")
    layer: int | None = option(None, "whose states are read; null: 70% of the way up, or with LoRA the last", ge=1)
    window: int = option(2048, "the most tokens in a turn's prompt", ge=16)
    precision: Precision = option("float32", "of the weights; bfloat16 halves their memory")
    lora_rank: int = option(0, "0: frozen; or it learns through LoRA adapters, by the keys below", ge=0, le=1024)
    epochs: int = option(3, "the best on dev is kept", ge=1)
    batch_size: int = option(1024, "tokens", ge=1)
    learning_rate: float = option(2e-4, "at its peak, after a tenth of the steps", gt=0)
    frozen_layers: int = option(0, "the lowest so many get no adapter, and run only once", ge=0)
    classes: dict[str, tuple[str, ...]] = recorded({}, "by task, from the corpus")
    multi_label: tuple[str, ...] = recorded((), "the tasks in which a row can have several classes")

    @field_validator("prompt")
    @classmethod
    def _has_its_placeholders(cls, prompt: str | None) -> str | None:
        names = PLACEHOLDER.findall(_DEFAULT_PROMPT if prompt is None else prompt)
        for name in (name for name in names if name not in _PLACEHOLDERS):
            raise ValueError(f"there is no placeholder {{{name}}}. {list_choices(name, _PLACEHOLDERS)}")
        if names.count("dialogue") != 1 or names.count("answer") > 1:
            raise ValueError("it needs {dialogue} once, where the turns go, and {answer} at most once.")
        for name in (name for name in names[: names.index("dialogue")] if name in _OF_THE_TURN):
            raise ValueError(f"{{{name}}} must follow {{dialogue}}, since all turns share what comes before it.")
        return prompt

    @field_validator("describe", mode="before")
    @classmethod
    def _files_are_paths(cls, given: Any) -> Any:
        entries = [] if given is None else given if isinstance(given, list | tuple) else [given]
        return [Path(one) if is_measurement_file(one) else str(one) for one in entries]

    @property
    def template(self) -> str:
        """The default is not in params.yaml, where its lines would break every row of `dvc exp show`."""
        return self.prompt or _DEFAULT_PROMPT

    @property
    def learns(self) -> bool:
        return self.lora_rank > 0

    @property
    def cached_layers(self) -> int | None:
        return self.frozen_layers if self.learns and self.frozen_layers else None

    @property
    def is_zero_shot(self) -> bool:
        return self.answers and not self.learns

    def for_tasks(self, tasks: Sequence[Any]) -> Self:
        for task in (task for task in tasks if self.is_zero_shot and not task.classes):
            raise ScmmError(
                f"{task.name} is continuous, and a frozen language model answers only with a class's name. "
                "Set text.llm.lora_rank, or choose another model.name than passthrough."
            )
        several = tuple(task.name for task in tasks if task.kind == "multilabel")
        return self.model_copy(update={"classes": {task.name: task.classes for task in tasks}, "multi_label": several})

    def without_training(self) -> "LlmOptions":
        return self.model_copy(update={key: LlmOptions.model_fields[key].default for key in _OF_TRAINING})

    def depth(self, layers: int) -> int:
        """How many of a model's layers run."""
        if self.is_zero_shot:
            return layers
        return self.layer or (layers if self.learns else max(1, round(0.7 * layers)))
