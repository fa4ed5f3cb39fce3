"""Cells that hold more than a label: a labelling tool's JSON, or several annotators' votes."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from scmm.errors import ScmmError
from scmm.pipeline.formats.label_studio import answer_in
from scmm.pipeline.formats.values import parse_number
from scmm.pipeline.targets.class_names import SEPARATOR, bare_name, class_name
from scmm.pipeline.targets.task import Cell

_Vote = TypeVar("_Vote", bound=Hashable)
_OBJECT = re.compile(r"""[\[\s]*\{\s*(["'])[^"']*\1\s*:""")
_NESTED_LIST = re.compile(r"\[\s*[\[(].*,", re.DOTALL)
_COUNT = re.compile(r"([^\W\d_][\w -]*?) ?[:=] ?(\d{1,9}(?:\.\d+)?)(?: ?[,;|] ?| |$)")
_TIE = re.compile(r"\w[\w -]*(?::[\w -]+)+")  # as CREMA-D writes it: A:N
_NUMBERS = re.compile(r"\[? ?[\d.e+-]+(?:[,;| ]+[\d.e+-]+){2,} ?]?")  # two may be the bounds of a class
_QUOTED = re.compile(r"""(["'])(.*?)\1""")
_MARK = re.compile(rf"[:=\[]|{SEPARATOR.pattern}")
_LONGEST_VOTES = 2_000  # characters


def winner(counts: Mapping[_Vote, float]) -> _Vote | None:
    """None on a tie."""
    most = max(counts.values(), default=0)
    leaders = [name for name, count in counts.items() if count == most]
    return leaders[0] if len(leaders) == 1 and most else None


def unpacked(
    task: str, cells: Sequence[Cell], kind: str | None, given: Collection[str], relabel: Mapping[str, str | None]
) -> tuple[list[Cell], set[str], list[str]]:
    """The cells as plain labels, the classes that were voted for and are now in no cell, and notes.

    `kind` is None unless the user has said it. The names that the user has `given` stay whole.
    """
    firsts: dict[str, Cell] = {}
    for cell in cells:
        firsts.setdefault(cell.text, cell)
    texts = {text: cell for text, cell in firsts.items() if _MARK.search(text) and class_name(text) not in given}
    for cell in (cell for text, cell in texts.items() if _NESTED_LIST.match(text)):
        raise _refusal(task, cell, "a list of lists. Write the labels alone, or give each annotator a row.")
    readings, notes = _answers(task, [cell for text, cell in texts.items() if _OBJECT.match(text)], kind)
    others = [cell for text, cell in texts.items() if text not in readings]
    votes = _votes(task, others, kind, {*given, *map(class_name, firsts)}) if others else {}
    for text, counts in votes.items():
        readings[text] = _most_voted(counts, relabel)
    if votes:
        voted = [readings[cell.text] for cell in cells if cell.text in votes]
        notes.append(
            f"In {task}, {len(voted):,} cells hold votes, and the class with most is the label. "
            f"Ties, which have none: {voted.count(''):,}."
        )
    losers = {name for counts in votes.values() for name in counts}
    losers -= {class_name(bare_name(readings.get(text, text))) for text in firsts if votes}
    plain = [cell._replace(text=readings[cell.text]) if cell.text in readings else cell for cell in cells]
    return plain, losers, notes


def answer_text(text: str, kind: str) -> str | None:
    """One cell's JSON as a plain label, or the cell itself if it has none. None where `unpacked` must judge it."""
    if not _OBJECT.match(text):
        return None if _NESTED_LIST.match(text) else text
    with suppress(ScmmError):
        return _answers("", [Cell(text, "", False)], kind)[0].get(text)
    return None


def _most_voted(counts: Mapping[str, float], relabel: Mapping[str, str | None]) -> str:
    """Classes that `relabel` merges pool their votes. The name is still one that it has yet to rename."""
    pooled: dict[str, float] = {}
    for name, count in counts.items():
        pooled[relabel.get(name) or name] = pooled.get(relabel.get(name) or name, 0) + count
    best = winner(pooled)
    return next((name for name in counts if (relabel.get(name) or name) == best), "")


def _answers(task: str, cells: Sequence[Cell], kind: str | None) -> tuple[dict[str, str], list[str]]:
    """Label Studio's, by the cell's text. Of a path through a taxonomy, the leaf is the class."""
    readings, notes = {}, set()
    paths: dict[str, tuple[str, ...]] = {}
    for cell in cells:
        regions = parsed if isinstance(parsed := _parsed(cell.text), list) else [parsed]
        answers = [answer_in(region) if isinstance(region, dict) else None for region in regions]
        if None in answers or not answers:
            if _counts_in(cell.text):
                continue
            raise _refusal(task, cell, "a JSON object that holds no plain answer. Write the label alone.")
        if len({frozenset(answer or ()) for answer in answers}) > 1:
            raise _refusal(task, cell, "whose JSON objects differ in their labels. Give each its own row.")
        for path in (chosen := answers[0] or []):
            if (other := paths.setdefault(path[-1].casefold(), path))[:-1] != path[:-1]:
                raise _refusal(task, cell, f"but {path[-1]} is also under {'/'.join(other[:-1])}. Rename one.")
        names = list(dict.fromkeys(path[-1] for path in chosen))
        if len(names) > 1 and kind != "multilabel":
            advice = f"Put this line under corpus in params.yaml:\n  targets: {{{task}: multilabel}}"
            raise _refusal(task, cell, f"a JSON object with several labels. {advice}")
        readings[cell.text] = "; ".join(names) or ("none" if kind == "multilabel" else "")
        if any("start" in region for region in regions):
            notes.add(f"In {task}, a region's labels are read as its whole row's. Its start and end are not used.")
    return readings, list(notes)


def _votes(
    task: str, cells: Sequence[Cell], kind: str | None, names: Collection[str]
) -> dict[str, Mapping[str, float]]:
    """By the cell's text. Only for a task that is said to have one class a row: all else has other meanings too."""
    counted = {cell: counts for cell in cells if (counts := _counts_in(cell.text))}
    telling = [cell for cell, counts in counted.items() if len(counts) > 1 or _OBJECT.match(cell.text)]
    joined = {cell: [*map(class_name, cell.text.split(":"))] for cell in cells if _TIE.fullmatch(cell.text)}
    ties = [cell for cell, parts in joined.items() if all(part and part in names for part in parts)]
    if kind != "class":
        for cell in telling:
            raise _undeclared(task, cell, "which has a number for each class")
        for cell in ties if kind is None else ():
            raise _undeclared(task, cell, "which looks like a tie")
        return {}
    votes: dict[str, Mapping[str, float]] = {cell.text: counted[cell] for cell in counted if telling}
    votes |= {cell.text: Counter(parts) for cell, parts in joined.items() if ties and cell.text not in votes}
    return votes | _lists(task, [cell for cell in cells if cell.text not in votes])


def _lists(task: str, cells: Sequence[Cell]) -> dict[str, Counter[str]]:
    """A name that recurs within a cell shows them to be votes, and not a set of classes or a class with a comma."""
    lists = {}
    for cell in cells:
        if _NUMBERS.fullmatch(cell.text):
            raise _refusal(task, cell, "which may be votes, counts or flags. Write the class, or a row for each vote.")
        if quoted := _QUOTED.findall(cell.text) if cell.text.startswith(("[", "(")) else []:
            names = [name if "\\" not in name else str(_parsed(mark + name + mark)) for mark, name in quoted]
        else:
            names = SEPARATOR.split(cell.text)
        if len(names) > 1 and any(map(str.isalpha, cell.text)):
            lists[cell.text] = Counter(filter(None, (class_name(bare_name(name.strip())) for name in names)))
    return lists if any(count > 1 for counts in lists.values() for count in counts.values()) else {}


def _counts_in(text: str) -> dict[str, float]:
    """From `{"joy": 2, "fear": 1}` or `joy: 2; fear: 1`."""
    if _OBJECT.match(text):
        pairs = list(parsed.items()) if isinstance(parsed := _parsed(text), dict) else []
    else:
        pairs = _COUNT.findall(text) if len(text) < _LONGEST_VOTES and not _COUNT.sub("", text) else []
    counts = {class_name(str(name)): 0 if count is None else parse_number(str(count)) for name, count in pairs}
    whole = {name: count for name, count in counts.items() if count is not None and count >= 0}
    return whole if len(whole) == len(pairs) else {}


def _parsed(text: str) -> Any:
    """JSON, or Python's spelling, which pandas saves."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text)
    return None


def _undeclared(task: str, cell: Cell, sign: str) -> ScmmError:
    return _refusal(
        task,
        cell,
        f"{sign}. Write the label alone, or for votes put this line under corpus in params.yaml:\n"
        f"  targets: {{{task}: class}}  # the class with most votes, and no label on a tie",
    )


def _refusal(task: str, cell: Cell, why: str) -> ScmmError:
    return ScmmError(f'{cell.origin}: {task} is "{cell.text[:80]}", {why}')
