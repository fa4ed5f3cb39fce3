"""Settles a task's classes, and checks every name in its cells against them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.config.common import normal_name
from scmm.pipeline.formats.values import is_blank, parse_number
from scmm.pipeline.targets.task import Cell

MAX_CLASSES = 1_000
SEPARATOR = re.compile("[,;|，；、｜]")
_FULL_WIDTH = re.compile("[０-９ａ-ｚ－．]+")  # as a Chinese or Japanese keyboard types them
_STRAY = " \"'`´“”„‘’‚«»「」,;，；、"  # on either side of a name
_STOPS = ".:。："  # after it
_OPENING, _CLOSING = "([{（【", ")]}）】"
_MOST_WORDS = 100  # in a cell that is searched for several classes
# What stands between two classes: where both apply, and where that is not plain.
BOTH = re.compile(r"( ?[+&/] ?| and | )")
_ANY_JOINT = re.compile(r"( ?[+&/] ?| and | or | - |[_.:\\] ?|(?<=\w)-| )")


def settle_classes(
    task: str,
    cells: Sequence[Cell],
    written: Sequence[Sequence[str]],
    declared: tuple[str, ...] | None,
    relabel: Mapping[str, str | None],
    joint: re.Pattern[str] | None = None,
) -> tuple[tuple[str, ...], list[list[str]]]:
    """`written` has each cell's names. Returns the classes after `relabel`, and each cell's classes.

    A name that is known ones with a `joint` between them is read as those.
    """
    declared = tuple(map(normal_name, declared)) if declared else None  # an export keeps the spelling that it was given
    given = {*(declared or ()), *relabel, *filter(None, relabel.values())}
    spellings = _spellings({one for some in written for one in some}, declared or (), given)
    names = [[name for one in some if (name := spellings[one])] for some in written]
    # From train alone, so that no test label shapes the model.
    seen = {name for some, cell in zip(names, cells, strict=True) if cell.may_train for name in some}
    if joint:
        whole = given if declared else given | (seen - compounds(seen, joint).keys())
        parts = {name: _parts(name, whole, joint) for name in set(spellings.values()) - whole}
        names = [[part for name in some for part in parts.get(name) or [name]] for some in names]
        seen = {part for name in seen for part in parts.get(name) or [name]}
    if declared is None:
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


def _spellings(labels: Iterable[str], declared: tuple[str, ...], given: Collection[str]) -> dict[str, str]:
    """Each label's class. A name that the user has `given` keeps its punctuation."""
    uses = Counter(map(bare_name, declared))
    by_bare_name = {bare: name for name in declared if uses[bare := bare_name(name)] == 1}
    spellings = {}
    for label in labels:
        if (name := class_name(label, declared)) not in given:
            bare = bare_name(name)
            name = by_bare_name.get(bare) or class_name(bare, declared)
        spellings[label] = name
    return spellings


def class_name(label: str, declared: tuple[str, ...] = ()) -> str:
    name = normal_name(label)
    if name in declared:
        return name
    name = _FULL_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), name).replace("−", "-")
    # pandas writes 1 as 1.0 in a column that has gaps.
    return "" if is_blank(name) else re.sub(r"^(-?\d+)[.,]0+$", r"\1", name)


def bare_name(name: str) -> str:
    """Without the quotes, brackets and stops around it. `c++`, `<5`, `:)`, `(0, 5]` and `anger (cold)` stay whole."""
    if re.fullmatch(r"\([\d.]+\)", name):  # a spreadsheet may show -1 so
        return name
    if name.startswith("<") and name.endswith(">"):  # as pandas writes <NA>
        name = name[1:-1] if name[1:-1].isalpha() else name
    # The first choice whose brackets are in pairs. Round ones may be part of the name.
    for opening, closing in ((_OPENING, _CLOSING), ("[{", "]}"), ("", "")):
        bare = name.lstrip(_STRAY + opening).rstrip(_STRAY + _STOPS + closing)
        if sum(map(bare.count, _OPENING)) == sum(map(bare.count, _CLOSING)):
            return bare if any(map(str.isalnum, bare)) and not SEPARATOR.search(bare) else name
    return name


def renaming_of(label: str, renamings: Mapping[str, str], classes: Collection[str]) -> str:
    """What `renamings` has for it, whatever stray punctuation it has, or else the label itself."""
    name = normal_name(label)
    return renamings.get(name if name in renamings or name in classes else class_name(bare_name(name)), label)


def compounds(names: Iterable[str], joint: re.Pattern[str] = _ANY_JOINT) -> dict[str, list[str]]:
    """Those that consist of several of the others, as `joy fear` may, with their parts."""
    whole: set[str] = set()
    found = {}
    for name in sorted(names, key=len):
        if parts := _parts(name, whole, joint):
            found[name] = parts
        else:
            whole.add(name)
    return found


def _parts(name: str, known: Collection[str], joint: re.Pattern[str]) -> list[str]:
    """Empty unless it is nothing but known names and joints. A known name may itself have a joint."""
    pieces = joint.split(name)  # words, with joints between them
    if len(pieces) > 2 * _MOST_WORDS:
        return []
    parts_before: dict[int, list[str]] = {0: []}
    for end in range(1, len(pieces) + 1, 2):
        for start in list(parts_before):
            if (part := "".join(pieces[start:end])) in known:
                parts_before[end + 1] = [*parts_before[start], part]
                break
    return parts_before.get(len(pieces) + 1, [])


def look_alikes(names: Iterable[str]) -> dict[str, str]:
    """Those that differ from an earlier one only in punctuation or spaces, or in how a number is written."""
    firsts: dict[object, str] = {}
    return {name: first for name in names if (first := firsts.setdefault(_essence(name), name)) != name}


def _essence(name: str) -> object:
    if not any(map(str.isalpha, name)):
        return name if (number := parse_number(name)) is None else number
    name = re.sub(r"(?<=\w)-(?=[^\W\d])|- | -(?!\d)", "", name)  # in `a-` and `joy -1` it is a sign
    return "".join(
        sign for sign in name if sign in "-#%" or not unicodedata.category(sign).startswith(("P", "Z", "Cf"))
    )
