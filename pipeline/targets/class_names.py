"""Settles a task's classes, and checks every name in its cells against them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.config.common import normal_name
from scmm.pipeline.formats.values import is_blank
from scmm.pipeline.targets.task import Cell

MAX_CLASSES = 1_000
_FULL_WIDTH = re.compile("[０-９ａ-ｚ－．]+")  # as a Chinese or Japanese keyboard types them


def settle_classes(
    task: str,
    cells: Sequence[Cell],
    written: Sequence[Sequence[str]],
    declared: tuple[str, ...] | None,
    relabel: Mapping[str, str | None],
) -> tuple[tuple[str, ...], list[list[str]]]:
    """`written` has each cell's names. Returns the classes after `relabel`, and each cell's classes."""
    declared = tuple(map(normal_name, declared)) if declared else None  # an export keeps the spelling that it was given
    names = [[name for one in some if (name := class_name(one, declared or ()))] for some in written]
    if declared is None:
        # From train alone, so that no test label shapes the model.
        seen = {name for some, cell in zip(names, cells, strict=True) if cell.may_train for name in some}
        known, advice = sorted(seen), " Fix the label, or list all classes in corpus.classes."
    else:
        known, advice = list(declared), ""
    for name in relabel.keys() - {*known, *(name for some in names for name in some)}:
        raise ScmmError(f'params.yaml, corpus.relabel.{task}: there is no "{name}". {list_choices(name, known)}')
    classes = dict.fromkeys(filter(None, (relabel.get(name, name) for name in known)))
    if len(classes) > MAX_CLASSES:
        raise ScmmError(f"{task} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Is it a label?")
    settled = [[kept for name in some if (kept := relabel.get(name, name))] for some in names]
    for cell, some in zip(cells, settled, strict=True):
        for name in (name for name in some if name not in classes):
            what = f'is "{cell.text}"' if len(some) == 1 else f'has "{name}"'
            whose = "the train split" if declared is None else "this corpus"
            raise ScmmError(
                f"{cell.origin}: {task} {what}, which is not a class of {whose}. {list_choices(name, classes)}{advice}"
            )
    return tuple(classes), settled


def class_name(label: str, declared: tuple[str, ...] = ()) -> str:
    name = normal_name(label)
    if name in declared:
        return name
    name = _FULL_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), name).replace("−", "-")
    # pandas writes 1 as 1.0 in a column that has gaps.
    return "" if is_blank(name) else re.sub(r"^(-?\d+)[.,]0+$", r"\1", name)
