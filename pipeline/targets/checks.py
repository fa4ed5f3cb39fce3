"""Refuses the settings of `train` that none of the tasks would use."""

from collections.abc import Sequence

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.config.loss_choice import choose_loss
from scmm.pipeline.config.train_section import TrainSection
from scmm.pipeline.targets.kinds import KINDS
from scmm.pipeline.targets.selection import selection_name
from scmm.pipeline.targets.task import Task


def check_settings(settings: TrainSection, tasks: Sequence[Task]) -> None:
    _check_selection(settings, tasks)
    own = choose_loss(settings)
    if own:
        _check_kinds(own.kind.__name__, own.kind.kinds)
    built_in = [task for task in tasks if not (own and task.kind in own.kind.kinds)]
    if own and len(built_in) == len(tasks):
        raise ScmmError(
            f'{own.kind.__name__}.kinds has no task\'s kind. Set `kinds = ("{tasks[0].kind}",)` in that class.'
        )
    asked = {
        "loss": settings.loss == "focal",
        "label_smoothing": settings.label_smoothing,
        "class_weighting": settings.class_weighting,
    }
    for key in (key for key in asked if asked[key] and not any(task.classes for task in built_in)):
        why = f"{own.kind.__name__} replaces that" if own else "every task is continuous"
        raise ScmmError(
            f"params.yaml, train.{key}: it shapes the built-in loss of classes, and {why}. "
            f"Set it to {TrainSection.model_fields[key].default}."
        )


def _check_kinds(loss: str, kinds: str | Sequence[str]) -> None:
    for kind in [kinds] if isinstance(kinds, str) else kinds:
        if kind not in KINDS:
            raise ScmmError(f'{loss}.kinds has "{kind}", which is no kind. {list_choices(kind, KINDS)}')


def _check_selection(settings: TrainSection, tasks: Sequence[Task]) -> None:
    used = selection_name(tasks, settings.select_by).split("/")
    asked = [settings.select_by] if isinstance(settings.select_by, str) else settings.select_by
    for measure in (one for one in asked if one not in (*used, TrainSection.model_fields["select_by"].default)):
        choices = "; ".join(f"{task.name}: {', '.join(task.selectable)}" for task in tasks)
        raise ScmmError(
            f"params.yaml, train.select_by: no task would be selected by {measure}. Choose one for {choices}."
        )
    if "mae" in used and len(used) > 1:
        raise ScmmError(
            "params.yaml, train.select_by: mae is in the labels' unit, and cannot be averaged with "
            f"{next(one for one in used if one != 'mae')}. Use pearson or ccc."
        )
