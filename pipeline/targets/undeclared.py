"""What the labels alone say of a task: what is plain is read, and what is ambiguous is refused with its way out."""

import json
import re
from collections import Counter
from collections.abc import Collection, Sequence

from rapidfuzz.distance import OSA

from scmm.errors import ScmmError
from scmm.pipeline.formats.values import parse_number
from scmm.pipeline.targets.class_names import BOTH, SEPARATOR, bare_name, class_name, compounds, look_alikes
from scmm.pipeline.targets.task import Cell

_MOST_NUMERIC_CLASSES = 20
_RARER, _SHORTEST_WORD = 10, 4  # how much rarer a misspelling is, and below what length one letter makes another word
_TWO_CLASS_NUMBERS = re.compile(r"(0|[1-9]\d{0,2}),(?!\1$)(0|[1-9]\d{0,2})")  # or a decimal comma
_NUMBER_AND_UNIT = re.compile(r"[+-]?\d+(?:[.,]\d+)? ?(\D.*)")
_EMPTY_LIST = re.compile(r"\[ ?]|set\(\)")
_SPREADSHEET_ERROR = re.compile(r"#(?:div/0|ref|value|num|null|spill)!|#name\?")
_TOTALS = ("total", "totals", "grand total", "sum")
_MEANINGS = {
    "continuous": "ratings",
    "multilabel": "several classes a row",
    "class": "one class a row: as written, or by votes such as joy;joy;fear",
}


def evident_kind(task: str, cells: Sequence[Cell], relabelled: Collection[str]) -> str:
    """Lists are never plain, since they may be votes, an annotator's doubt, or a class with a comma."""
    names: dict[str, Cell] = {}  # each with its first cell
    for cell in cells:
        if (name := class_name(cell.text)) not in relabelled:
            names.setdefault(class_name(bare_name(name)), cell)
    names = {name: cell for name, cell in names.items() if name not in relabelled}
    numbers = {name: number for name in names if (number := parse_number(name)) is not None}
    fractions = [name for name, number in numbers.items() if not number.is_integer()]
    may_be_lists = all(map(_TWO_CLASS_NUMBERS.fullmatch, fractions))
    count = len(set(numbers.values()))
    if count > _MOST_NUMERIC_CLASSES and not may_be_lists:
        return "continuous"
    for name in (name for name in names if name not in numbers and _is_list(name)):
        raise _ambiguous(task, names[name], "which looks like a list", "multilabel")
    if fractions:
        kinds = ("continuous", "multilabel") if may_be_lists else ("continuous",)
        raise _ambiguous(task, names[fractions[0]], "which looks like a rating", *kinds)
    if count > _MOST_NUMERIC_CLASSES:
        raise _ambiguous(task, names[next(iter(numbers))], f"one of {count:,} different whole numbers", "continuous")
    units = {name: match[1] for name in names if (match := _NUMBER_AND_UNIT.fullmatch(name))}
    for unit, count in Counter(units.values()).most_common(1):
        if count > _MOST_NUMERIC_CLASSES:
            sign = f'one of {count:,} different numbers before "{unit}", which a rating must be written without'
            raise _ambiguous(task, next(names[name] for name in units if units[name] == unit), sign, "continuous")
    return "class"


def _is_list(name: str) -> bool:
    is_of_names = len([part for part in SEPARATOR.split(name) if any(map(str.isalnum, part))]) > 1
    return is_of_names or "' '" in name or bool(_EMPTY_LIST.fullmatch(name))  # NumPy writes no commas


def _ambiguous(task: str, cell: Cell, sign: str, *kinds: str) -> ScmmError:
    lines = "".join(f"\n  {_declaring(task, kind)}" for kind in (*kinds, "class"))
    return ScmmError(
        f'{cell.origin}: {task} is "{cell.text[:60]}", {sign}. '
        f"Say in corpus.targets what is meant, with one of these lines under corpus in params.yaml:{lines}"
    )


def refuse_doubtful_classes(
    task: str, kind: str, cells: Sequence[Cell], classes: Sequence[Sequence[str]], given: Collection[str | None]
) -> None:
    """`classes` has each cell's. One that is two others, or nearly another, is more often a slip than a class."""
    counts = Counter(name for some in classes for name in some)
    if any(name in _TOTALS and counts[name] == 1 for name in classes[-1]):
        raise ScmmError(f'{cells[-1].origin}: {task} is "{cells[-1].text}", and no other row is. Remove totals.')
    ranked = sorted(counts, key=lambda name: (name not in given, -counts[name], len(name)))
    alikes, joined = _misspellings(counts) | look_alikes(ranked), compounds(ranked)
    for cell, some in zip(cells, classes, strict=True):
        if any(map(_SPREADSHEET_ERROR.fullmatch, some)):
            raise ScmmError(f'{cell.origin}: {task} is "{cell.text}", a spreadsheet\'s error. Fix or empty the cell.')
        for name in (name for name in some if name not in given and (name in alikes or name in joined)):
            meant = alikes.get(name) or joined[name][0]
            sign = f'is nearly the class "{meant}"' if name in alikes else f"holds {' and '.join(joined[name])}"
            lines = [f"relabel: {{{task}: {{{_quoted(name)}: {_quoted(meant)}}}}}  # read it as {meant}"]
            if kind == "class":
                kinds = ("multilabel", "class") if name in compounds(ranked, BOTH) else ("class",)
                lines += [_declaring(task, one) for one in kinds]
            else:
                lines.append(f"classes: {{{task}: [{', '.join(map(_quoted, sorted(counts)))}]}}  # it is a class")
            raise ScmmError(
                f'{cell.origin}: {task} has "{name}", which {sign}. '
                "Fix the label, or put one of these lines under corpus in params.yaml:\n  " + "\n  ".join(lines)
            )


def _misspellings(counts: Counter[str]) -> dict[str, str]:
    """Rare words that are one slip of the hand from a common one."""
    words = [name for name in counts if name.isalpha()]
    return {
        rare: common
        for common in words
        for rare in words
        if len(common) >= _SHORTEST_WORD and _RARER * counts[rare] <= counts[common] and OSA.distance(rare, common) == 1
    }


def _declaring(task: str, kind: str) -> str:
    return f"targets: {{{task}: {kind}}}  # {_MEANINGS[kind]}"


def _quoted(name: str) -> str:
    """For YAML."""
    return json.dumps(name, ensure_ascii=False)
