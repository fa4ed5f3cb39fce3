"""Unpacks a corpus that came as a tar archive into the cache, once."""

import gzip
import shutil
import stat
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from tqdm.utils import CallbackIOWrapper

from scmm.errors import ScmmError
from scmm.pipeline.runtime.console import progress, say
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.files import remove, replacing, write_text
from scmm.pipeline.storage.hashing import digest, path_digest

SUFFIXES = (".tar.gz", ".tgz", ".tar")
MAX_FILES = 2_000_000
# Media hardly compresses and tables shrink about tenfold, so more than this is no corpus.
MAX_GROWTH, ALWAYS_ALLOWED = 20, 1 << 30
_DEEPEST = 2  # MELD.Raw.tar.gz holds train.tar.gz
_BLOCK = 1 << 20


@contextmanager
def unpacked(archive: Path) -> Iterator[Path]:
    """The archive's content, without the one folder that usually wraps it."""
    key = path_digest(archive)
    with use_entry("corpora", key, f"{archive.name}, unpacked") as entry:
        root, seal = entry / "files", entry / "seal.txt"
        with use_entry("locks", key, f"unpacking {archive.name}", exclusive=True):
            if not seal.exists() or seal.read_bytes() != _seal_of(root).encode():
                say(f"Unpacking {archive} into {entry}.")
                remove(root)
                with replacing(root) as draft:
                    _Unpacker(archive, draft).run()
                write_text(seal, _seal_of(root))
        while len(inside := list(root.iterdir())) == 1 and inside[0].is_dir():
            root = inside[0]
        yield root


def _seal_of(root: Path) -> str:
    """Changes when a file is lost or written to, as on a scratch disk that is purged by age."""
    stamps = ((str(file.relative_to(root)), file.stat()) for file in root.rglob("*"))
    return digest(sorted([name, info.st_size, info.st_mtime_ns] for name, info in stamps if stat.S_ISREG(info.st_mode)))


class _Unpacker:
    """Writes plain files alone, and streams the inner archives, which so never take room on disk."""

    def __init__(self, archive: Path, target: Path) -> None:
        self.archive, self.target, self.size = archive, target, archive.stat().st_size
        self.files = self.written = 0

    def run(self) -> None:
        self.target.mkdir()
        with self.archive.open("rb") as file, progress("unpacking", self.size, "B") as bar:
            is_gzip = file.peek(2).startswith(b"\x1f\x8b")  # browsers unzip a download, and may keep its name
            try:
                self._unpack(CallbackIOWrapper(bar.update, file, "read"), is_gzip, PurePosixPath(), 1)
            except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise ScmmError(
                    f"{self.archive} is cut off or damaged ({error}), with {self.size:,} bytes. Download it again."
                ) from error

    def _unpack(self, source: Any, is_gzip: bool, folder: PurePosixPath, depth: int) -> None:
        stream = gzip.GzipFile(fileobj=source, mode="rb") if is_gzip else source
        with tarfile.open(fileobj=stream, mode="r|", tarinfo=_Header) as tar:
            for member in tar:
                name = folder / member.name
                if name.is_absolute() or ".." in name.parts or not (member.isfile() or member.isdir()):
                    raise self._refusal(f'has "{member.name}", which is a link, a device or a path outside it')
                is_inner = name.name.lower().endswith(SUFFIXES) and depth < _DEEPEST
                self._count(member.size)
                content = tar.extractfile(member)
                if content is None or any(part.startswith(("._", "__MACOSX")) for part in name.parts):
                    continue
                if is_inner:
                    self._unpack(content, not name.name.lower().endswith(".tar"), name.parent, depth + 1)
                else:
                    self._write(content, self.target / name)
        while rest := stream.read(_BLOCK):  # gzip's checksum is at the very end
            self._count(len(rest))

    def _count(self, size: int) -> None:
        self.files, self.written = self.files + 1, self.written + size
        if self.files > MAX_FILES:
            raise self._refusal(f"is past the limit of {MAX_FILES:,} files")
        if self.written > max(ALWAYS_ALLOWED, MAX_GROWTH * self.size):
            raise self._refusal(f"unpacks to more than the limit of {MAX_GROWTH} times its size")

    def _write(self, content: IO[bytes], path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            shutil.copyfileobj(content, file, _BLOCK)

    def _refusal(self, what: str) -> ScmmError:
        return ScmmError(f"{self.archive} {what}. If you trust it, unpack it and set corpus.root to the folder.")


class _Header(tarfile.TarInfo):
    """tarfile takes a missing or damaged header for the end of the archive, and says nothing."""

    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":  # the mark of a proper end
                raise
            raise tarfile.ReadError(str(error)) from error
