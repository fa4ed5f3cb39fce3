"""Tells apart the orders in which published loaders read a pickled list of fields."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scmm.errors import ScmmError

NINE = ("ids", "speakers", "labels", "text", "audio", "video", "sentences", "train", "test")
_LAYERS = ("text", "text2", "text3", "text4")  # RoBERTa's last four
_TWELVE = (*NINE[:3], *_LAYERS, *NINE[4:])
_LAYOUTS = (  # the first that fits is taken
    NINE,
    (*NINE, "unused"),  # MMGCN's and M3NET's MELD
    _TWELVE,  # SDT's
    (*_TWELVE, "unused"),
    (*NINE[:5], "sentences", "train", "test", "sentiments"),  # DialogueRNN's and EmoCaps's MELD
    ("ids", "speakers", "text", "audio", "sentences", "train", "test", "labels"),  # EmoCaps's second MELD file
    ("speakers", "labels", *_LAYERS, "sentences", "train", "test", "dev"),  # COSMIC's, which M3NET reads too
    ("speakers", "labels", "sentiments", *_LAYERS, "sentences", "train", "test", "dev"),
    ("speakers", "labels", "sentences", "train", "test", "dev"),  # COSMIC's, before it adds vectors
    ("speakers", "labels", "sentiments", "sentences", "train", "test", "dev"),
    (*NINE[:7], "train", "dev", "test"),  # COGMEN's
)
_Collection = list | tuple | set | frozenset | np.ndarray


def name_fields(content: Any, path: Path) -> dict[str, Any]:
    if not isinstance(content, list | tuple):
        raise unknown_layout(path, f"it holds a {type(content).__name__}")
    candidates = [dict(zip(names, content, strict=True)) for names in _LAYOUTS if len(names) == len(content)]
    misfits = [_misfit(fields) for fields in candidates]
    if None not in misfits:
        raise unknown_layout(path, ", and ".join([f"it holds {len(content)} fields", *filter(None, misfits[:1])]))
    return candidates[misfits.index(None)]


def unknown_layout(path: Path, cause: str) -> ScmmError:
    return ScmmError(
        f"{path} is not a pickle of features: {cause}. Expected are the nine fields {', '.join(NINE)}, or a layout "
        "of COGMEN, COSMIC, DialogueRNN, EmoCaps, M3NET, MMGCN, MMSA or SDT. Save it as those nine."
    )


def is_text(entry: Any) -> bool:
    """A string, or a list of words."""
    words = entry if isinstance(entry, _Collection) else [entry]
    return all(isinstance(word, str | bytes) for word in words)


def _misfit(fields: dict[str, Any]) -> str | None:
    for name, field in fields.items():
        if name == "unused":
            if _lists_dialogues(field, fields["ids"]):
                return "its last field is a third list of dialogues"
        elif not isinstance(field, _Collection if name in ("train", "dev", "test") else dict):
            return f"its field for {name} is a {type(field).__name__}"
    if "video" in fields:  # the places of the lists are enough to tell these
        return None
    first = {name: _first_entry(field) for name, field in fields.items() if isinstance(field, dict)}
    for name, entry in first.items():
        if name in ("labels", "sentiments") and not isinstance(entry, int | float | np.number):
            return f"its field for {name} does not hold a number an utterance"
        if name == "sentences" and not is_text(entry):
            return "its field for sentences does not hold text"
        if name in (*_LAYERS, "audio") and (not isinstance(entry, _Collection) or is_text(entry)):
            return f"its field for {name} does not hold vectors"
    if len({len(first[name]) for name in _LAYERS if name in first}) > 1:
        return "its four layers of text differ in width"
    return None


def _lists_dialogues(field: Any, ids: dict[Any, Any]) -> bool:
    names = set(map(str, ids))
    return isinstance(field, _Collection) and any(str(key) in names for key in field)


def _first_entry(field: dict[Any, Any]) -> Any:
    dialogues = (entries for entries in field.values() if isinstance(entries, Sequence) or np.ndim(entries))
    return next((entry for entries in dialogues for entry in entries if entry is not None), None)
