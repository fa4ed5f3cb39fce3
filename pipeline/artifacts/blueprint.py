"""How to build a network, whether to train it or to load its weights."""

from dataclasses import dataclass, field, replace
from typing import Any

from scmm.errors import ScmmError
from scmm.extractors.catalog import MODALITIES
from scmm.models.catalog import CATALOG
from scmm.models.contract import Widths
from scmm.models.heads import LinearHeads, Relevance, RelevanceAwareHeads
from scmm.models.layout import Layout, mixed_width
from scmm.models.network import Network
from scmm.models.plugin_output import checked_output
from scmm.pipeline.artifacts.start import Start
from scmm.pipeline.config.loss_choice import LossChoice
from scmm.pipeline.config.model_choice import ModelChoice
from scmm.pipeline.config.train_section import TrainSection
from scmm.pipeline.targets.kinds import kind_of
from scmm.pipeline.targets.task import Task


@dataclass(frozen=True)
class Blueprint:
    model: ModelChoice
    settings: TrainSection
    widths: dict[str, int]  # by modality that has an extractor
    classes: dict[str, tuple[str, ...]]  # by task
    links: tuple[Relevance, ...]
    longest_dialogue: int = 0  # turns, in the corpus
    step_widths: dict[str, int] = field(default_factory=dict)  # by modality that keeps steps
    attended: dict[str, int] = field(default_factory=dict)  # by modality pooled by attention: `Features.appended`
    kinds: dict[str, str] = field(default_factory=dict)  # by task, where it is not `class`
    loss: LossChoice | None = None  # the user's own, which only training needs
    layouts: dict[str, Layout] = field(default_factory=dict)  # by modality with layers; the widths above count them all
    # For a model that reads steps alone, by modality: `Features.appended`, which then stand beside each step.
    columns_in_steps: dict[str, int] = field(default_factory=dict)
    start: Start | None = None  # `train.init_from`, which only training needs

    def task(self, name: str) -> Task:
        return kind_of(name, self.kinds)(name, self.classes[name])

    @property
    def modalities(self) -> tuple[str, ...]:
        """Those that the model is given, as features or raw."""
        return tuple(name for name in MODALITIES if name in self.widths or name in self.model.raw)

    @property
    def tasks(self) -> list[Task]:
        return [self.task(name) for name in self.settings.tasks]

    @property
    def task_groups(self) -> list[tuple[str, ...]]:
        """The tasks of each network."""
        tasks = self.settings.tasks
        return [(task,) for task in tasks] if self.settings.multitask == "stl" else [tasks]

    def build(self, tasks: tuple[str, ...], left_out: tuple[str, ...] = ()) -> Network:
        """A plugin may count on a modality, and MulT on its steps, so for them one that is left out is only absent."""
        if self.model.plugin or CATALOG[self.model.name].needs_steps:
            return self._build(tasks, left_out)
        parts = {part: getattr(self, part) for part in ("widths", "step_widths", "attended", "layouts")}
        kept: Any = {part: {name: one[name] for name in one if name not in left_out} for part, one in parts.items()}
        return replace(self, **kept)._build(tasks, left_out)

    def _build(self, tasks: tuple[str, ...], left_out: tuple[str, ...]) -> Network:
        seen, attended, columns = self._after_mixing()
        seen.update({name: seen.steps[name] + appended for name, appended in attended.items()})
        seen.steps.update({name: seen.steps[name] + appended for name, appended in columns.items()})
        seen.classes = {task: self.classes[task] for task in tasks}
        model = self.model.kind(self.model.options, seen)
        if not isinstance(getattr(model, "width", None), int):
            raise ScmmError(f"{type(model).__name__} must set `width` to the length of its vectors.")
        for name in ("reads", *(key for options in self.model.raw.values() for key, _ in options)):
            if getattr(model, name) != getattr(type(model), name):  # the clips were decoded before it was built
                raise ScmmError(f"{type(model).__name__} sets `{name}` in __init__. Set it in the body of the class.")
        if self.model.plugin:
            model.register_forward_hook(checked_output)
        makers = {task: self.task(task).head for task in tasks}
        if self.links:
            predicted = self.settings.relevance == "predicted"
            heads: LinearHeads = RelevanceAwareHeads(model.width, makers, self.links, predicted)
        else:
            heads = LinearHeads(model.width, makers)
        history = self.settings.history if self.settings.causal else None
        widths = Widths(self.widths, self.step_widths)
        return Network(
            model,
            heads,
            widths,
            self.settings.input_dropout,
            history,
            attended,
            self.layouts,
            left_out,
            columns,
            self.settings.batch_size if self.model.raw else None,
        )

    def _after_mixing(self) -> tuple[Widths, dict[str, int], dict[str, int]]:
        """The widths, `attended` and `columns_in_steps`, once each stack of layers has become one."""
        widths, attended = Widths(self.widths, self.step_widths), dict(self.attended)
        columns = dict(self.columns_in_steps)
        for name, layout in self.layouts.items():
            widths[name] = mixed_width(layout.vectors + layout.appended)
            if name in widths.steps:
                widths.steps[name] = mixed_width(layout.steps)
            for appended in (one for one in (attended, columns) if name in one):
                appended[name] = mixed_width(layout.appended)
        return widths, attended, columns


def relevance_links(columns: tuple[str, ...], settings: TrainSection) -> tuple[Relevance, ...]:
    """The links that RaM uses: the manifest's columns `relevance.SOURCE.TARGET` between tasks in training."""
    if settings.multitask != "ram":
        return ()
    pairs = ((source, target) for source in settings.tasks for target in settings.tasks if source != target)
    possible = (Relevance(f"relevance.{source}.{target}", source, target) for source, target in pairs)
    if links := tuple(link for link in possible if link.column in columns):
        return links
    raise ScmmError(
        "params.yaml, train.multitask: ram needs a column relevance.SOURCE.TARGET between two of train.tasks, "
        "as CMMA has for emotion and sentiment. Use mtl, or add both tasks."
    )
