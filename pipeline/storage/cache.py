"""Look up, compute what is missing, store. Every cached value goes through here, whatever it means."""

import json
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from scmm.errors import ScmmError
from scmm.pipeline.runtime.console import progress, say
from scmm.pipeline.storage.store import Store

T = TypeVar("T")
# Keys with their values, as they are finished. None only shows that the work goes on. Closing it stops the work.
Results = Generator[tuple[str, T] | None, None, None]
_KEYS_AT_ONCE = 64  # a value can take megabytes


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a key has no value. Only a fact about the input is `lasting`, and only that is stored.

    What may pass, such as a stall or a crash, holds for this run alone.
    """

    cause: str
    lasting: bool = True


class Codec(NamedTuple, Generic[T]):
    encode: Callable[[T], bytes]
    decode: Callable[[bytes], T]


BYTES: Codec[bytes] = Codec(bytes, bytes)
JSON: Codec[Any] = Codec(lambda value: json.dumps(value).encode(), json.loads)


class Cache(Generic[T]):
    def __init__(self, store: Store, codec: Codec[T]) -> None:
        self.store, self.codec = store, codec
        self.passing: dict[str, T] = {}  # the failures that are not stored

    def fetch(self, keys: Iterable[str], compute: Callable[[list[str]], Results[T]], label: str = "") -> dict[str, T]:
        """Each key's value, for values that all fit in memory. `compute` is called only if some are missing."""
        found = self.get(distinct := list(dict.fromkeys(keys)))
        found.update(self._computed([key for key in distinct if key not in found], compute, label))
        return found

    def fill(self, keys: Iterable[str], compute: Callable[[list[str]], Results[T]], label: str = "") -> None:
        """Sees that `read` has each key's value. With a label, it says how many are cached."""
        missing = self.missing(distinct := list(dict.fromkeys(keys)))
        if label:
            tell_of_cache(label, len(distinct), len(missing))
        for _ in range(2):  # again, if the store turns out to be damaged meanwhile
            if missing:
                for _ in self._computed(missing, compute, label):
                    pass
                missing = self.missing(distinct)
        if missing:
            raise self._vanished()

    def read(self, keys: Sequence[str]) -> Iterator[T]:
        """After `fill`: their values in order, with a few in memory at a time."""
        for some in _in_blocks(keys):
            if (found := self.get(some)).keys() != set(some):
                raise self._vanished()
            yield from map(found.__getitem__, some)

    def get(self, keys: Sequence[str]) -> dict[str, T]:
        stored = {key: self.codec.decode(value) for key, value in self.store.get(keys).items()}
        return stored | {key: self.passing[key] for key in keys if key in self.passing}

    def found(self, keys: Sequence[str]) -> Iterator[tuple[str, T]]:
        """As `get`, with a few in memory at a time."""
        return (pair for some in _in_blocks(keys) for pair in self.get(some).items())

    def missing(self, keys: Sequence[str]) -> list[str]:
        stored = {key for some in _in_blocks(keys) for key in self.store.get(some)}
        return [key for key in keys if key not in stored and key not in self.passing]

    def put(self, key: str, value: T) -> None:
        if isinstance(value, Failure) and not value.lasting:
            self.passing[key] = value
        else:
            self.store.put(key, self.codec.encode(value))

    def commit(self, only_if_due: bool = False) -> None:
        self.store.commit_if_due() if only_if_due else self.store.commit()

    def _computed(
        self, missing: list[str], compute: Callable[[list[str]], Results[T]], label: str
    ) -> Iterator[tuple[str, T]]:
        """They are stored as they come, so that an interrupted run loses only a moment's work."""
        if not missing:
            return
        with closing(compute(missing)) as results, progress(label, len(missing), "input") as bar:
            for result in results:
                if result:
                    self.put(*result)
                    bar.update()
                    yield result
                self.commit(only_if_due=True)
        self.commit()

    def _vanished(self) -> ScmmError:
        return ScmmError(f"Values vanished from {self.store.path} during the run. Check the disk and run again.")


@contextmanager
def open_cache(entry: AbstractContextManager[Path] | None, codec: Codec[T]) -> Iterator[Cache[T]]:
    """`entry` is as `use_entry` gives it. Without one, the values are kept in memory."""
    with entry or nullcontext() as folder, Store(folder) as store:
        yield Cache(store, codec)


def tell_of_cache(label: str, total: int, missing: int) -> None:
    """Scripts read this phrase."""
    say(f"{label}: {total - missing:,} cached, {missing:,} to compute.")


def _in_blocks(keys: Sequence[str]) -> Iterator[Sequence[str]]:
    return (keys[first : first + _KEYS_AT_ONCE] for first in range(0, len(keys), _KEYS_AT_ONCE))
