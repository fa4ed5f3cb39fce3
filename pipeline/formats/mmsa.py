"""MMSA's pickles (github.com/thuiar/MMSA): for each split, padded arrays with a row a clip."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.formats.arrays import unpadded
from scmm.pipeline.formats.fields import Fields, as_text
from scmm.pipeline.formats.unpickling import load_pickles

_SPLITS = {"train": "train", "valid": "dev", "test": "test"}
_ARRAYS = {"text": "text", "audio": "audio", "video": "vision", "vision": "vision"}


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

    def ids(self, split: str) -> list[str]:
        """`video$_$clip`."""
        ids = self.splits[split].get("id")
        if not _is_column(ids) or any(_is_column(one) for one in ids):
            raise ScmmError(f'{self.path}, {split}: MMSA\'s "id" is needed, with one name a clip, as in video$_$3.')
        return [as_text(one) for one in ids]

    def column(self, split: str, name: str) -> Any:
        """An entry a clip, or None if the file lacks it."""
        entries, count = self.splits[split].get(name), len(self.splits[split]["id"])
        if entries is not None and (found := len(entries) if _is_column(entries) else 0) != count:
            raise ScmmError(f"{self.path}, {split}: there are {count:,} ids, but {found:,} entries in {name}.")
        return entries

    def numbers(self, split: str, name: str) -> np.ndarray | None:
        """One a clip."""
        if (entries := self.column(split, name)) is None:
            return None
        try:
            values = np.asarray(entries).reshape(len(entries))
            return values if values.dtype.kind == "f" else values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ScmmError(f"{self.path}, {split}: {name} must hold one number a clip.") from error

    def frames(self, key: str, modality: str) -> Iterator[tuple[str, Any]]:
        """Each clip's, without the padding. They are empty where all are zeros."""
        for split, fields in self.splits.items():
            ids = self.ids(split)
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
