"""The pickle of nine fields in which most researchers keep a corpus and its features."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.formats.unpickling import load_pickles
from scmm.pipeline.storage.files import check_format

FORMAT = 1  # of the supplement that follows the nine fields in an export
SUFFIXES = (".pkl", ".pickle")
UNLABELLED = -100  # the number that PyTorch's losses ignore
# In the order of their numbers.
CLASSES = {
    "meld": ("neutral", "surprise", "fear", "sadness", "joy", "disgust", "anger"),
    "iemocap": ("happy", "sad", "neutral", "angry", "excited", "frustrated"),
}
NINE = ("ids", "speakers", "labels", "text", "audio", "video", "sentences", "train", "test")
_TWELVE = (*NINE[:4], "text2", "text3", "text4", *NINE[4:])
_LAYOUTS = {9: NINE, 10: NINE, 12: _TWELVE, 13: _TWELVE}  # a last, further field goes unused
_MELD_STARTS = {"test": 1153, "dev": 1039, "train": 0}


@dataclass(frozen=True)
class Dialogue:
    key: Any  # in the file
    name: str  # as the corpus's own reader has it
    split: str
    turns: list[int]
    ids: list[str]


class Fields:
    def __init__(self, path: Path) -> None:
        self.path = path
        content, *further = load_pickles(path)
        if not isinstance(content, list | tuple) or len(content) not in _LAYOUTS:
            found = f"{len(content)} fields" if isinstance(content, list | tuple) else f"a {type(content).__name__}"
            raise self._not_the_layout(f"it holds {found}")
        self.fields = dict(zip(_LAYOUTS[len(content)], content, strict=False))
        for name, field in self.fields.items():
            if not isinstance(field, list | tuple | set | frozenset | np.ndarray if name in NINE[-2:] else dict):
                raise self._not_the_layout(f"its field for {name} is a {type(field).__name__}")
        self.supplement = next((part for part in further if isinstance(part, dict) and "scmm" in part), None)
        if self.supplement:
            check_format(path, self.supplement["scmm"], FORMAT)
        try:
            self.splits = {key: split for split in ("train", "test") for key in self.fields[split]}
            self.corpus = self._recognise()
            self.dialogues = self._name_dialogues()
        except (TypeError, ValueError) as error:
            raise self._not_the_layout(f"its ids cannot be read: {error}") from error

    def column(self, name: str, dialogue: Dialogue) -> Any:
        """A field's entry for each utterance of the dialogue."""
        entries = self.fields[name].get(dialogue.key, ())
        count = len(entries) if isinstance(entries, list | tuple) or np.ndim(entries) else 0
        if count != len(dialogue.ids):
            raise ScmmError(
                f"{self.path}, dialogue {dialogue.key}: there are {len(dialogue.ids)} ids, "
                f"but {count} entries in {name}."
            )
        return entries

    def vectors(self, key: str, ours: dict[str, list[str]]) -> Iterator[tuple[str, Any]]:
        """Each utterance's id and vector. `ours` has the ids of each dialogue of the corpus."""
        choices = [name for name in self.fields if name.startswith(("text", "audio", "video"))]
        if key not in choices:
            raise ScmmError(f'{self.path} has no vectors under the key "{key}". {list_choices(key, choices)}')
        for dialogue in self.dialogues:
            ids, own = dialogue.ids, ours.get(dialogue.name, [])
            # MELD's utterance numbers have gaps. A file that counts straight through them goes by position.
            if self.corpus == "meld" and dialogue.turns == list(range(len(own))):
                ids = own
            for name, vector in zip(ids, self.column(key, dialogue), strict=True):
                is_zero_meant = self.supplement and key in self.supplement["rows"].get(name, {}).get("present", ())
                yield name, vector if is_zero_meant or not _is_zero(vector) else ()

    def _recognise(self) -> str | None:
        keys = self.fields["ids"]
        if all(re.match(r"Ses0\d[FM]_", str(key)) for key in keys):
            return "iemocap"
        if all(isinstance(key, int) for key in keys) and all(
            (key >= _MELD_STARTS["test"]) == (split == "test") for key, split in self.splits.items()
        ):
            return "meld"
        return None

    def _name_dialogues(self) -> list[Dialogue]:
        given = {key: [str(name) for name in names] for key, names in self.fields["ids"].items()}
        are_unique = len({name for names in given.values() for name in names}) == sum(map(len, given.values()))
        dialogues = []
        for key, ids in given.items():
            name, split, turns = str(key), self.splits.get(key, ""), list(range(len(ids)))
            if self.corpus == "meld":
                part, start = next((part, start) for part, start in _MELD_STARTS.items() if key >= start or not start)
                name, split = f"{part}/dia{key - start}", split and part
                turns = [int(re.split(r"\D", one)[-1]) for one in ids]
                ids = [f"{name}_utt{turn}" for turn in turns]
            elif not are_unique:
                ids = [f"{name}_{one}" for one in ids]
            dialogues.append(Dialogue(key, name, split, turns, ids))
        return dialogues

    def _not_the_layout(self, cause: str) -> ScmmError:
        return ScmmError(
            f"{self.path} is not a pickle of features: {cause}. Expected are the nine fields {', '.join(NINE)}; "
            "MMGCN's ten; or SDT's twelve or thirteen."
        )


def _is_zero(vector: Any) -> bool:
    try:
        return vector is None or not np.asarray(vector, np.float64).any()
    except (TypeError, ValueError):  # the join says what is wrong with it
        return False
