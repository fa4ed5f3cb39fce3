"""Puts a row's further columns into words after its text, for `text.llm.describe`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.formats.values import is_blank, parse_number

_EVERYONE = ""  # in place of a speaker's name
_FEWEST_OF_A_SPEAKER = 20  # train rows, to say what is usual for them
_MOST_CATEGORIES = 10  # a column with so few numbers, such as a season's, measures nothing
_COMPARATIVES = {
    **dict.fromkeys(("loudness", "intensity", "volume", "energy"), ("quieter", "louder")),
    **dict.fromkeys(("pitch", "f0"), ("lower", "higher")),
    **dict.fromkeys(("rate", "speed", "tempo"), ("slower", "faster")),
    "duration": ("shorter", "longer"),
}
_QUALIFIERS = {"sound", "speech", "speaking", "articulation", "mean", "median", "average", "avg", "db", "hz"}

Usual = dict[str, list[float]]  # by speaker: the first and the third quartile


@dataclass(frozen=True)
class Wording:
    columns: dict[str, Usual]  # a column of words has nothing that is usual

    @classmethod
    def fit(cls, names: Sequence[str], train: Sequence[Utterance]) -> "Wording":
        return cls({name: _usual(name, train) for name in names})

    def text(self, row: Utterance) -> str:
        """Such as `Hello. (louder and higher than usual; topic: work)`."""
        unusual, stated = [], []
        for name, usual in self.columns.items():
            if is_blank(cell := row.extra.get(name, "")):
                continue
            if not usual:
                stated.append(f"{name}: {cell}")
                continue
            if (value := parse_number(cell)) is None:
                raise ScmmError(f'{row.id}: {name} is "{cell}". Give a number, as train has, or leave it empty.')
            low, high = usual.get(row.speaker, usual[_EVERYONE])
            if not low <= value <= high:
                unusual.append(_comparatives(name)[value > high])
        if unusual:
            stated.insert(0, " and ".join(filter(None, (", ".join(unusual[:-1]), unusual[-1]))) + " than usual")
        return f"{row.text} ({'; '.join(stated)})" if stated and row.text else row.text


def _usual(name: str, train: Sequence[Utterance]) -> Usual:
    known = [row for row in train if not is_blank(row.extra.get(name, ""))]
    if not known:
        raise ScmmError(f'params.yaml, text.llm.describe: no train row has a value for "{name}". Add some, or drop it.')
    values = [parse_number(row.extra[name]) for row in known]
    if len(set(values) - {None}) <= _MOST_CATEGORIES or 2 * values.count(None) > len(values):
        return {}
    by_speaker: dict[str, list[float]] = defaultdict(list)
    for row, value in zip(known, values, strict=True):
        if value is not None:
            for speaker in dict.fromkeys((_EVERYONE, row.speaker)):
                by_speaker[speaker].append(value)
    return {
        speaker: np.quantile(own, [0.25, 0.75]).tolist()
        for speaker, own in by_speaker.items()
        if speaker == _EVERYONE or len(own) >= _FEWEST_OF_A_SPEAKER
    }


def _comparatives(name: str) -> tuple[str, str]:
    words = re.findall(r"[^\W_]+", name)
    quality = " ".join(word for word in words if word not in _QUALIFIERS)
    return _COMPARATIVES.get(quality, (f"lower in {' '.join(words)}", f"higher in {' '.join(words)}"))
