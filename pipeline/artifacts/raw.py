"""A modality's raw input: for each row of the manifest, its text, its waveform or its frames."""

import io
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.storage.cache import Codec, Failure
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.storage.store import Store

_CLIP, _FAILURE = b"c", b"p"


class RawInput(ABC):
    @abstractmethod
    def read(self, rows: Sequence[int]) -> list[Any]:
        """Of rows that have the modality."""

    @abstractmethod
    def digest(self, rows: Sequence[int]) -> str:
        """Changes with what `read` would give."""


@dataclass(frozen=True)
class HeldInput(RawInput):
    """Texts, or the last few clips of a live conversation."""

    values: Sequence[Any]

    def read(self, rows: Sequence[int]) -> list[Any]:
        """Copies, since a model may write to what it is given."""
        return [one.copy() if isinstance(one := self.values[row], np.ndarray) else one for row in rows]

    def digest(self, rows: Sequence[int]) -> str:
        return digest(self.read(rows))


@dataclass(frozen=True)
class CachedClips(RawInput):
    """Read as they are asked for. No file stays open, so a forked training or a loader's worker can read them too."""

    entry: Path  # of the cache, whose name covers the decoding
    keys: Sequence[str | None]  # each covers its clip's content and span

    def read(self, rows: Sequence[int]) -> list[Any]:
        keys = [str(self.keys[row]) for row in rows]
        with Store(self.entry) as store:
            stored = store.get(keys) if self.entry.is_dir() else {}
        clips = [clip.values for key in keys if key in stored and isinstance(clip := _decoded(stored[key]), RawClip)]
        if len(clips) < len(keys):
            raise ScmmError(f"Decoded clips vanished from {self.entry} while in use. Run again, to decode them anew.")
        return clips

    def digest(self, rows: Sequence[int]) -> str:
        return digest([self.entry.name, [self.keys[row] for row in rows]])


@dataclass(frozen=True, slots=True)
class RawClip:
    values: np.ndarray  # samples, or frames × height × width × 3
    note: str | None = None  # of the search for the speaker


def _encoded(value: RawClip | Failure) -> bytes:
    if isinstance(value, Failure):
        return _FAILURE + value.cause.encode()
    file = io.BytesIO()
    file.write(_CLIP + f"{value.note or ''}\n".encode())
    np.save(file, value.values)
    return file.getvalue()


def _decoded(stored: bytes) -> RawClip | Failure:
    if stored.startswith(_FAILURE):
        return Failure(stored[1:].decode())
    file = io.BytesIO(stored)
    note = file.readline()[1:-1].decode()
    return RawClip(np.load(file), note or None)


CLIPS: Codec[RawClip | Failure] = Codec(_encoded, _decoded)
