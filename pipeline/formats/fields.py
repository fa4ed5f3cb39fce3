"""The pickled lists of fields in which most researchers keep a corpus and its features."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.formats.layouts import is_text, name_fields, unknown_layout
from scmm.pipeline.formats.text import mended
from scmm.pipeline.storage.files import check_format

FORMAT = 1  # of the supplement that follows the nine fields in an export
SUFFIXES = (".pkl", ".pickle")
UNLABELLED = -100  # the number that PyTorch's losses ignore
# In the order of their numbers.
CLASSES = {
    "meld": ("neutral", "surprise", "fear", "sadness", "joy", "disgust", "anger"),
    "iemocap": ("happy", "sad", "neutral", "angry", "excited", "frustrated"),
}
MELD_SENTIMENTS = ("neutral", "positive", "negative")
_MELD_STARTS = {"test": 1153, "dev": 1039, "train": 0}


@dataclass(frozen=True)
class Dialogue:
    key: Any  # in the file
    name: str  # as the corpus's own reader has it
    split: str
    turns: list[int]
    ids: list[str]  # made from the turns' places, if the file has none


class Fields:
    def __init__(self, path: Path, contents: list[Any]) -> None:
        """`contents` has each pickle in the file."""
        self.path = path
        content, *further = contents
        self.supplement = next((part for part in further if isinstance(part, dict) and "scmm" in part), None)
        if self.supplement:
            check_format(path, self.supplement["scmm"], FORMAT)
        try:
            self.fields = name_fields(content, path)
            if self.fields.keys() >= {"dev", "video"}:
                self._check_dev_before_test()
            self.splits = {key: split for split in ("train", "dev", "test") for key in self.fields.get(split, ())}
            self.corpus = self._recognise()
            self.dialogues = self._name_dialogues()
        except (TypeError, ValueError) as error:
            raise unknown_layout(path, f"its ids cannot be read: {error}") from error

    def column(self, name: str, dialogue: Dialogue) -> Any:
        """A field's entry for each utterance of the dialogue."""
        entries = self.fields[name].get(dialogue.key, ())
        count = len(entries) if isinstance(entries, list | tuple) or np.ndim(entries) else 0
        if count != len(dialogue.ids):
            raise ScmmError(
                f"{self.path}, dialogue {dialogue.key}: there are {len(dialogue.ids)} "
                f"{'ids' if 'ids' in self.fields else 'speakers'}, but {count} entries in {name}."
            )
        return entries

    def sentences(self, dialogue: Dialogue) -> list[str]:
        sentences = []
        for entry in self.column("sentences", dialogue):
            if np.ndim(entry) and not is_text(entry):
                raise unknown_layout(self.path, "its field for sentences does not hold text")
            text = " ".join(map(as_text, entry)) if np.ndim(entry) else "" if entry is None else as_text(entry)
            sentences.append(text if self.supplement else mended(text).strip())
        return sentences

    def check_key(self, key: str, modality: str) -> None:
        choices = [name for name in self.fields if name.startswith(("text", "audio", "video"))]
        if key == modality and key not in choices:
            raise ScmmError(
                f"{self.path} has no {modality} vectors: it has {', '.join(choices) or 'labels and sentences only'}. "
                f"Name another file in {modality}.precomputed.file, or set {modality}.extractor to none."
            )
        if key not in choices:
            raise ScmmError(f'{self.path} has no vectors under the key "{key}". {list_choices(key, choices)}')

    def vectors(self, key: str, dialogue: Dialogue) -> list[Any]:
        """Empty for an utterance that has none."""
        if dialogue.key not in self.fields[key]:
            return [()] * len(dialogue.ids)
        kept = self.supplement["rows"] if self.supplement else {}  # an export says which zeros are meant
        return [
            vector if key in kept.get(name, {}).get("present", ()) or not _is_zero(vector) else ()
            for name, vector in zip(dialogue.ids, self.column(key, dialogue), strict=True)
        ]

    def _check_dev_before_test(self) -> None:
        """COGMEN lists train, dev, test, and other code train, test, dev."""
        train, second, third = (set(self.fields[split]) for split in ("train", "dev", "test"))
        if second and _are_meld_keys(train | (third - second), second):  # whose numbers say which are dev
            self.fields |= {"train": train | third, "test": second}
            del self.fields["dev"]
        elif second & third or (second and all(as_text(key).startswith("Ses05") for key in second)):
            raise unknown_layout(self.path, "it is unclear which of its last two lists of dialogues is test")

    def _recognise(self) -> str | None:
        keys = self.fields.get("ids", self.fields["speakers"])
        if all(re.match(r"Ses0\d[FM]_", as_text(key)) for key in keys):
            return "iemocap"
        test = set(self.fields["test"])
        if all(isinstance(key, int) for key in keys) and _are_meld_keys(self.splits.keys() - test, test):
            return "meld"
        return None

    def _name_dialogues(self) -> list[Dialogue]:
        named = self.fields.get("ids") or {key: range(len(turns)) for key, turns in self.fields["speakers"].items()}
        given = {key: list(map(as_text, names)) for key, names in named.items()}
        are_unique = len({name for names in given.values() for name in names}) == sum(map(len, given.values()))
        dialogues = []
        for key, ids in given.items():
            name, split, turns = as_text(key), self.splits.get(key, ""), list(range(len(ids)))
            if self.corpus == "meld":
                part, start = next((part, start) for part, start in _MELD_STARTS.items() if key >= start or not start)
                name, split = f"{part}/dia{key - start}", split if "dev" in self.fields else split and part
                turns = [int(re.split(r"\D", one)[-1]) for one in ids]
                ids = [f"{name}_utt{turn}" for turn in turns]
            elif not are_unique:
                ids = [f"{name}_{one}" for one in ids]
            dialogues.append(Dialogue(key, name, split, turns, ids))
        return dialogues


def as_text(value: Any) -> str:
    """Bytes are read as Python 2's strings are."""
    return mended(value.decode("latin1")) if isinstance(value, bytes) else str(value)


def _are_meld_keys(others: Iterable[Any], test: Iterable[Any]) -> bool:
    return all(
        isinstance(key, int | np.integer) and (key >= _MELD_STARTS["test"]) == is_test
        for keys, is_test in ((others, False), (test, True))
        for key in keys
    )


def _is_zero(vector: Any) -> bool:
    try:
        return vector is None or not np.asarray(vector, np.float64).any()
    except (TypeError, ValueError):  # the join says what is wrong with it
        return False
