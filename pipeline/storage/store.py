"""Small values by key in SQLite, which makes them safe under a kill and under two runs at once."""

import sqlite3
import time
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Self, TypeVar

import xxhash

from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.entries import create_by_umask

_SECONDS_BETWEEN_COMMITS = 1.0
_KEYS_PER_QUERY = 500
_IN_MEMORY = Path(":memory:")
T = TypeVar("T")


class Store:
    """A value that fails its checksum counts as absent, and a damaged database is started afresh."""

    def __init__(self, folder: Path | None) -> None:
        """Without a folder, it is in memory."""
        self.path = folder / "store.sqlite" if folder else _IN_MEMORY
        self.connection: sqlite3.Connection | None = None
        self.pending: list[tuple[str, bytes, str]] = []
        self.committed_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.commit()
        finally:
            self._close()

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        found = {}
        remaining = iter(keys)
        while some := list(islice(remaining, _KEYS_PER_QUERY)):
            query = f"SELECT key, value, checksum FROM entries WHERE key IN ({','.join('?' * len(some))})"
            for key, value, checksum in self._run(lambda db: db.execute(query, some).fetchall()):  # noqa: B023
                key = key.decode("ascii", "replace")
                if isinstance(value, bytes) and checksum == _checksum(key, value).encode():
                    found[key] = value
        return found

    def put(self, key: str, value: bytes) -> None:
        self.pending.append((key, value, _checksum(key, value)))
        self.commit_if_due()

    def clear(self) -> None:
        self._run(lambda db: db.execute("DELETE FROM entries"))

    def commit_if_due(self) -> None:
        if time.monotonic() - self.committed_at > _SECONDS_BETWEEN_COMMITS:
            self.commit()

    def commit(self) -> None:
        rows, self.pending = self.pending, []
        if rows:
            self._run(lambda db: db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows))
        self.committed_at = time.monotonic()

    def _run(self, action: Callable[[sqlite3.Connection], T]) -> T:
        try:
            with self._connect() as connection:
                return action(connection)
        except sqlite3.DatabaseError as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                say(f"{self.path} is damaged ({error}), so what it held is computed again.")
                self.path.unlink(missing_ok=True)
            elif name != "SQLITE_READONLY_DBMOVED":  # which means that another run replaced it
                raise
        self._close()
        with self._connect() as connection:
            return action(connection)

    def _connect(self) -> sqlite3.Connection:
        if self.connection is None:
            if self.path != _IN_MEMORY:
                create_by_umask(self.path)
            # The default journal, since WAL does not work on the network file systems of clusters.
            self.connection = sqlite3.connect(self.path, timeout=300)
            self.connection.text_factory = bytes  # damaged text must fail its checksum, not its decoding
            self.connection.execute(
                "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB, checksum TEXT)"
            )
        return self.connection

    def _close(self) -> None:
        if self.connection is not None:
            self.connection.close()
            self.connection = None


def _checksum(key: str, value: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(key.encode() + value)
