"""Lets a call run on a machine that sees neither this one's files nor its cache.

Every existing `Path` in the call stands for a file or folder that it reads, and that machine fetches each once. It
has a cache of its own, whose entries it fetches from this one's as they are used, and sends back when they change.
"""

import io
import os
import pickle
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from filelock import FileLock

from scmm.errors import ScmmError
from scmm.pipeline.runtime.pickling import PluginPickler
from scmm.pipeline.storage.entries import LABEL, entry_folder, use_entry
from scmm.pipeline.storage.files import remove, replacing
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.storage.linking import stamps

_BYTES_AT_ONCE = 32 << 20
_NOT_SENT = (LABEL, "scratch")  # of an entry


class Cargo(NamedTuple):
    """A file or a folder, as its home has it."""

    path: str
    files: list[tuple[str, int, int]]  # as `stamps` gives them

    @classmethod
    def of(cls, path: Path) -> "Cargo":
        """An entry's label changes with every use."""
        is_entry = path.parent.parent == entry_folder("kind", "key").parent.parent
        files = [one for one in stamps(path) or () if not (is_entry and one[0] == LABEL)]
        return cls(os.path.abspath(path), files)  # noqa: PTH100 - to resolve a link would change its name

    def pieces(self) -> Iterator[tuple[str, int]]:
        """Each one's file and offset."""
        return ((name, offset) for name, size, _ in self.files for offset in range(0, size or 1, _BYTES_AT_ONCE))

    def read(self, name: str, offset: int) -> bytes:
        with Path(self.path, name).open("rb") as file:
            file.seek(offset)
            return file.read(_BYTES_AT_ONCE)

    def stamp(self, copy: Path) -> None:
        """Gives a copy the original's times, by which a reader of steps knows its file."""
        for name, size, changed in self.files:
            if (copy / name).stat().st_size != size:
                raise ScmmError(f"{Path(self.path, name)} changed while it was being sent. Run again.")
            os.utime(copy / name, ns=(changed, changed))


class Home:
    """The machine that has the files and the cache. A `Visitor` calls its other methods."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch

    def pack(self, call: Callable[[], Any]) -> bytes:
        _Packer(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(call)
        return file.getvalue()

    def members(self, kind: str, key: str) -> dict[str, Cargo]:
        return _members(entry_folder(kind, key))

    def read(self, cargo: Cargo, name: str, offset: int) -> bytes:
        return cargo.read(name, offset)

    def receive(self, parcel: str, name: str, offset: int, content: bytes) -> None:
        _write(self.scratch / parcel / name, offset, content)

    def store(self, parcels: dict[str, Cargo], kind: str, key: str, label: str) -> None:
        """What was received becomes members of the entry."""
        with use_entry(kind, key, label, exclusive=True) as folder:
            for parcel, cargo in parcels.items():
                cargo.stamp(self.scratch / parcel)
                remove(member := folder / Path(cargo.path).name)
                (self.scratch / parcel).rename(member)


class Visitor:
    """On the other machine, whose processes share `folder`. `ask` calls a method of the `Home` by its name."""

    def __init__(self, folder: Path, ask: Callable[..., Any], fetched: Container[str], returned: Container[str]):
        """Entries of the kinds `fetched` come from the home's cache, and those of the kinds `returned` go back."""
        self.folder, self.ask, self.fetched, self.returned = folder, ask, fetched, returned

    def unpack(self, packed: bytes) -> Callable[[], Any]:
        visitor = self

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, fields: tuple[Any, ...]) -> Path:
                cargo = Cargo(*fields)
                return visitor._fetch(cargo, visitor.folder / "files" / digest(cargo) / Path(cargo.path).name)

        return Unpacker(io.BytesIO(packed)).load()

    @contextmanager
    def mirror(self, kind: str, key: str, label: str) -> Iterator[None]:
        """Around the use of an entry."""
        if kind not in self.fetched:
            yield
            return
        folder, theirs = entry_folder(kind, key), self.ask("members", kind, key)
        for name, cargo in theirs.items():
            self._fetch(cargo, folder / name)
        try:
            yield
        finally:
            own = _members(folder) if kind in self.returned else {}
            if new := [one for name, one in own.items() if name not in theirs or theirs[name].files != one.files]:
                self.ask("store", {self._send(cargo): cargo for cargo in new}, kind, key, label)

    def _fetch(self, cargo: Cargo, target: Path) -> Path:
        with FileLock(self.folder / f"{digest(str(target))}.lock"):
            if not target.exists():
                with replacing(target) as draft:
                    for name, offset in cargo.pieces():
                        _write(draft / name, offset, self.ask("read", cargo, name, offset))
                    if not cargo.files:
                        draft.mkdir()
                    cargo.stamp(draft)
        return target

    def _send(self, cargo: Cargo) -> str:
        parcel = uuid4().hex
        for name, offset in cargo.pieces():
            self.ask("receive", parcel, name, offset, cargo.read(name, offset))
        return parcel


class _Packer(PluginPickler):
    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        is_input = isinstance(value, Path) and value.expanduser().exists()
        return tuple(Cargo.of(value.expanduser())) if is_input else None


def _members(entry: Path) -> dict[str, Cargo]:
    return {one.name: Cargo.of(one) for one in entry.glob("[!.]*") if one.name not in _NOT_SENT}


def _write(file: Path, offset: int, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab" if offset else "wb") as opened:
        opened.write(content)
