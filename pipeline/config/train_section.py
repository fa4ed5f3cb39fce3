"""The section `train` of params.yaml."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from scmm.errors import list_choices
from scmm.options import Options, option
from scmm.pipeline.config.common import Name, Names, PluginOptions, Seeds

Measure = Literal["weighted_f1", "macro_f1", "accuracy", "micro_f1", "pearson", "ccc", "mae"]


class FocalOptions(Options):
    gamma: float = option(2.0, "how much less the easy rows count", ge=0, le=10)


class TrainSection(Options):
    tasks: Names = option(("emotion",), "label columns to learn", min_length=1)
    seeds: Seeds = option((0,), "one model a seed; scores are their mean", min_length=1)
    epochs: int = option(55, "at most; the best on dev is kept", ge=1)
    patience: int = option(8, "stop after this many epochs without a better dev score", ge=1)
    select_from_epoch: int = option(1, "the first epoch that can be kept; patience counts from there", ge=1)
    select_by: Measure | tuple[Measure, ...] = option(
        "weighted_f1",
        "picks the epoch, on dev; a list has one a kind. Classes: weighted_f1, macro_f1, accuracy; "
        "continuous: pearson, ccc, mae; multilabel: micro_f1, macro_f1",
    )
    init_from: str | None = option(
        None, "a model folder or hf://USER/NAME, whose weights training starts from", min_length=1
    )
    batch_size: int = option(16, "dialogues a batch", ge=1)
    accumulate: int = option(1, "batches whose gradients add up to one step, where a larger one does not fit", ge=1)
    optimizer: Literal["adamw", "adam"] = option("adamw", "adam applies weight_decay as an L2 penalty")
    learning_rate: float = option(5e-4, "the optimizer's step size", gt=0)
    schedule: Literal["constant", "linear", "cosine"] = option("constant", "the last two warm up, then decay to 0")
    warmup: float = option(0.1, "with a schedule: the share of the epochs in which the rate rises", ge=0, lt=1)
    weight_decay: float = option(0.01, "pulls the weights towards 0", ge=0)
    clip_norm: float = option(1.0, "of the gradient; 0: no clipping", ge=0)
    averaging: float = option(0.99, "decay of the moving average of weights that is scored; 0: none", ge=0, lt=1)
    input_dropout: float = option(0.2, "on the standardised features", ge=0, lt=1)
    modality_dropout: float = option(0.1, "chance that a dialogue loses a modality, if there are several", ge=0, lt=1)
    screen_modalities: bool = option(
        True, "leave out a modality that adds little on train, unless dev is better with it"
    )
    text_swap: float | None = option(
        None, "share of rows given another's text vector; null: as a fitted extractor needs", ge=0, lt=1
    )
    centre_by: Literal["speaker"] | None = option(
        None, "speaker: subtract each one's own mean; it reads test speakers' other rows, so results are marked"
    )
    causal: bool = option(False, "no utterance sees a later one, as online use needs")
    history: int = option(8, "with causal: the earlier utterances that each one sees", ge=0, le=64)
    mixed_precision: bool = option(True, "on a GPU; the CPU trains in float32")
    loss: Literal["cross_entropy", "focal", "plugin"] = option("cross_entropy", "continuous tasks have squared error")
    focal: FocalOptions = option({}, "focal loss (Lin et al. 2017)", validate_default=True)
    plugin: PluginOptions = option({}, "your own scmm.Loss", validate_default=True)
    label_smoothing: float = option(0, "share of a label that is spread over all classes", ge=0, lt=1)
    class_weighting: float = option(0, "weigh a class by frequency^-this: 0 none, 1 balanced", ge=0, le=2)
    start_at_prior: bool = option(False, "the heads start from train's shares of the labels, and not at random")
    speaker_bias: bool = option(False, "the loss allows for each train speaker's usual labels, so none is memorised")
    multitask: Literal["mtl", "stl", "ram"] = option("mtl", "shared trunk, a model a task, or relevance-aware")
    task_weights: dict[Name, Annotated[float, Field(gt=0)]] = option({}, "in the loss; 1 for a task not named")
    relevance: Literal["predicted", "annotated"] = option("predicted", "for ram; annotated leaks the labels")

    @field_validator("init_from", mode="before")
    @classmethod
    def _path_is_text(cls, given: Any) -> Any:
        return str(given) if isinstance(given, Path) else given

    @field_validator("centre_by", mode="before")
    @classmethod
    def _none_is_null(cls, given: Any) -> Any:
        return None if given == "none" else given

    @field_validator("select_by", mode="before")
    @classmethod
    def _names_measures(cls, given: Any) -> Any:
        """pydantic would word the mistake once for each form of the value."""
        for name in (given or [given]) if isinstance(given, list | tuple) else [given]:
            if name not in get_args(Measure):
                raise ValueError(f'"{name}" is not a choice. {list_choices(name, get_args(Measure))}')
        return given

    @model_validator(mode="after")
    def _weights_name_tasks(self) -> Self:
        for task in self.task_weights.keys() - set(self.tasks):
            raise ValueError(f'task_weights has "{task}", which is not in tasks. {list_choices(task, self.tasks)}')
        return self

    @model_validator(mode="after")
    def _an_epoch_can_be_kept(self) -> Self:
        if self.select_from_epoch > self.epochs:
            raise ValueError(
                f"select_from_epoch is {self.select_from_epoch}, but there are only {self.epochs} epochs, so none "
                "could be kept. Lower it, or raise epochs."
            )
        return self

    @model_validator(mode="after")
    def _centring_looks_ahead(self) -> Self:
        if self.centre_by and self.causal:
            raise ValueError("centre_by reads a speaker's later utterances, which causal forbids. Choose one of them.")
        return self
