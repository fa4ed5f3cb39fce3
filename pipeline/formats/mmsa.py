"""The pickles of MMSA (github.com/thuiar/MMSA) and MulT (github.com/yaohungt/Multimodal-Transformer).

Both have, for each split, padded arrays with a row a clip. They differ in their ids and labels.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.formats.arrays import unpadded
from scmm.pipeline.formats.fields import Fields, as_text
from scmm.pipeline.formats.unpickling import load_pickles

_SPLITS = {"train": "train", "valid": "dev", "test": "test"}
_ARRAYS = {"text": "text", "audio": "audio", "video": "vision", "vision": "vision"}
_NUMBERED = re.compile(r"(.+)_(\d{1,9})")
MULT_EMOTIONS = ("neutral", "happy", "sad", "angry")  # IEMOCAP's, in the order of MulT's evaluation


class Segment(NamedTuple):
    id: str
    video: str
    turn: int


def read_pickle(path: Path) -> "Fields | Mmsa":
    contents = load_pickles(path)
    is_mmsa = isinstance(contents[0], dict) and any(isinstance(contents[0].get(split), dict) for split in _SPLITS)
    return Mmsa(path, contents[0]) if is_mmsa else Fields(path, contents)


class Mmsa:
    def __init__(self, path: Path, content: dict[str, Any]) -> None:
        self.path = path
        if others := [str(name) for name in content if name not in _SPLITS and isinstance(content[name], dict)]:
            raise ScmmError(f"{path} has the split {others[0]}. MMSA's are {', '.join(_SPLITS)}: rename it.")
        self.splits = {ours: content[name] for name, ours in _SPLITS.items() if isinstance(content.get(name), dict)}

    def segments(self, split: str) -> list[Segment]:
        """MMSA's ids are `video$_$clip`. MulT's are a video, a start and an end, or absent."""
        ids = self.splits[split].get("id")
        if ids is None and _is_column(labels := self.splits[split].get("labels")):
            return [Segment(f"{split}_{place}", f"{split}_{place}", 0) for place in range(len(labels))]
        cells = [list(map(as_text, one if _is_column(one) else [one])) for one in ids] if _is_column(ids) else None
        if cells is None or set(map(len, cells)) not in (set(), {1}, {3}):
            raise ScmmError(
                f'{self.path}, {split}: "id" is needed, with one name a clip, as in video$_$3, '
                "or with its video, start and end."
            )
        if cells and len(cells[0]) == 3:
            if not self._numbers_its_clips:
                return self._in_order_of_time(split, cells)
            cells = [[_NUMBERED.sub(r"\1$_$\2", name)] for name, _, _ in cells]
        segments = []
        for place, [name] in enumerate(cells):
            video, _, clip = name.partition("$_$")
            segments.append(Segment(name, video, int(clip) if clip.isdecimal() and len(clip) < 10 else place))
        return segments

    @cached_property
    def _numbers_its_clips(self) -> bool:
        """Whether the name before the times is a clip's, as in video_3, and not its video's."""
        names = [
            (split, as_text(one[0]))
            for split, fields in self.splits.items()
            if _is_column(ids := fields.get("id"))
            for one in ids
            if _is_column(one) and len(one)
        ]
        numbered = {match[0]: (split, match[1]) for split, name in names if (match := _NUMBERED.fullmatch(name))}
        videos = set(numbered.values())
        return len(numbered) == len(names) and len(videos) == len({video for _, video in videos})

    def _in_order_of_time(self, split: str, cells: list[list[str]]) -> list[Segment]:
        try:
            order = sorted(range(len(cells)), key=lambda place: tuple(map(float, cells[place][1:])))
        except ValueError as error:
            raise ScmmError(f"{self.path}, {split}: an id must be a video, a start and an end ({error}).") from error
        segments, turns = {}, Counter[str]()
        for place in order:
            video, start, end = cells[place]
            segments[place] = Segment(f"{video}$_${start}-{end}", video, turns[video])
            turns[video] += 1
        return [segments[place] for place in range(len(cells))]

    def column(self, split: str, name: str) -> Any:
        """An entry a clip, or None if the file lacks it."""
        fields = self.splits[split]
        entries, counted = fields.get(name), "labels" if fields.get("id") is None else "id"
        if entries is not None and (found := len(entries) if _is_column(entries) else 0) != len(fields[counted]):
            count = f"{len(fields[counted]):,} {counted.removesuffix('s')}s"
            raise ScmmError(f"{self.path}, {split}: there are {count}, but {found:,} entries in {name}.")
        return entries

    def numbers(self, split: str, name: str) -> np.ndarray | None:
        """One a clip."""
        if (values := self._array(split, name)) is not None and values.size != len(values):
            raise ScmmError(f"{self.path}, {split}: {name} has the shape {values.shape}. It needs one number a clip.")
        return None if values is None else values.ravel()

    def emotions(self, split: str) -> np.ndarray | None:
        """Clips × `MULT_EMOTIONS`, from a pair for each: absent and present. None for any other labels."""
        values = self._array(split, "labels")
        return None if values is None or values.shape[1:] != (len(MULT_EMOTIONS), 2) else values.argmax(2) == 1

    def _array(self, split: str, name: str) -> np.ndarray | None:
        if (entries := self.column(split, name)) is None:
            return None
        try:
            values = np.asarray(entries)
            return values if values.dtype.kind == "f" else values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ScmmError(f"{self.path}, {split}: {name} must hold one number a clip.") from error

    def frames(self, key: str, modality: str) -> Iterator[tuple[str, Any]]:
        """Each clip's, without the padding. They are empty where all are zeros."""
        for split, fields in self.splits.items():
            ids = [segment.id for segment in self.segments(split)]
            if (clips := self.column(split, name := _ARRAYS.get(key, ""))) is None:
                choices = [one for one in ("text", "audio", "video") if _ARRAYS[one] in fields]
                raise ScmmError(
                    f'{self.path} has no "{key}" in {split}. Name another file or key in {modality}.precomputed, '
                    f"or set {modality}.extractor to none. {list_choices(key, choices)}"
                )
            lengths, tokens = self.numbers(split, f"{name}_lengths"), self._token_counts(split)
            if lengths is not None and not (lengths >= 0).all():
                raise ScmmError(f"{self.path}, {split}: {name}_lengths must hold a count of frames for each clip.")
            for row, (clip_id, clip) in enumerate(zip(ids, clips, strict=True)):
                if not isinstance(clip, np.ndarray) or clip.ndim != 2 or clip.dtype.kind not in "biuf":
                    yield clip_id, clip  # a single vector, or something that the join will refuse
                    continue
                if lengths is not None:
                    clip = unpadded(clip, int(min(lengths[row], len(clip))))
                elif tokens is not None and len(clip) == tokens[1] and (clip[0].any() or not clip[-1].any()):
                    # Aligned with the tokens, and not padded in front. BERT's states at its padding are not zeros.
                    clip = unpadded(clip[: tokens[0][row]])
                else:
                    clip = unpadded(clip)
                yield clip_id, clip if clip.any() else ()

    def _token_counts(self, split: str) -> tuple[np.ndarray, int] | None:
        """Each clip's, and what they are padded to. `text_bert` has a clip's token ids, mask and segment ids."""
        if (given := self.column(split, "text_bert")) is None or not len(given):
            return None
        try:
            masks = np.asarray(given, np.float32)[:, 1, :]
        except (TypeError, ValueError, IndexError) as error:
            raise ScmmError(f"{self.path}, {split}: text_bert must be clips × 3 × tokens.") from error
        return np.count_nonzero(masks, axis=1), masks.shape[1]


def _is_column(given: Any) -> bool:
    return isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.ndim > 0)
