"""Repeats the outputs and messages of some work's last run, if nothing that it looked at has changed."""

import io
import json
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TextIO
from zipfile import BadZipFile, ZipFile

import xxhash

from scmm.pipeline.storage.files import replacing
from scmm.pipeline.storage.walking import walk
from scmm.pipeline.storage.watching import stamp, watching

_ABOUT = "about.json"
_SHELL_BOOKKEEPING = ("_", "OLDPWD", "PWD", "SHLVL")


def run_or_replay(work: Callable[[], None], outputs: list[Path], record: Path) -> None:
    """`outputs` are relative paths of files or folders. Work that starts a process or uses the network always runs."""
    variables = sorted(pair for pair in os.environ.items() if pair[0] not in _SHELL_BOOKKEEPING)
    setting = [sys.executable, sys.version, sys.path, str(Path.cwd()), variables]
    key = xxhash.xxh3_128_hexdigest(json.dumps(setting).encode())
    with suppress(OSError, BadZipFile, KeyError):  # there is no record, or a damaged one
        if _replay(record, key):
            return
    with redirect_stdout(_Echo(sys.stdout)) as printed, watching() as watch:
        work()
    if inputs := watch.inputs(outputs):
        about = {"key": key, "inputs": [(*look, was) for look, was in inputs.items()], "printed": printed.getvalue()}
        with replacing(record) as draft, ZipFile(draft, "w") as archive:
            archive.writestr(_ABOUT, json.dumps(about))
            for file in (file for output in outputs for file in (walk(output) if output.is_dir() else [output])):
                archive.writestr(file.as_posix(), file.read_bytes())


def _replay(record: Path, key: str) -> bool:
    with ZipFile(record) as archive:
        about = json.loads(archive.read(_ABOUT))
        if about["key"] != key or any(stamp(how, path) != was for how, path, was in about["inputs"]):
            return False
        for name in set(archive.namelist()) - {_ABOUT}:
            with replacing(Path(name)) as draft:
                draft.write_bytes(archive.read(name))
    print(about["printed"], end="")
    return True


class _Echo(io.StringIO):
    """Keeps what is printed, and shows it at once."""

    def __init__(self, screen: TextIO) -> None:
        super().__init__()
        self.screen = screen

    def write(self, text: str) -> int:
        print(text, end="", file=self.screen, flush=True)
        return super().write(text)
