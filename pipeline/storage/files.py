"""Writes files whole or not at all, and checks the format version of what it reads."""

import csv
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")
# It has none of the ( | ! that a formula needs to call a function, a program or another file.
_HARMLESS_NAME = re.compile(r"[-+@]+(?:[\w.\[/][-\w.\[\]/:#@ ]*)?|[-+/]+")
_PROSE_COLUMNS = ("text", "utterance", "cause", "heard")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write a file or folder at, which becomes `target` only if the block ends well.

    The name is fixed, so the next run clears what a killed one left. One writer at a time is assumed.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.partial")
    remove(draft)
    try:
        yield draft
        if target.is_dir():
            stale = target.with_name(f".{target.name}.stale")
            remove(stale)
            target.rename(stale)
            remove(stale)
        draft.replace(target)
    finally:
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def copy(source: Path, target: Path) -> None:
    """Copies content alone: DVC and Hugging Face hand out links and read-only files."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(
            source, target, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns(".*", "__pycache__")
        )
    else:
        shutil.copyfile(source, target)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(require(path).read_text(encoding="utf-8"))
    except ValueError as error:
        raise damaged(path, error) from error


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A cell that a spreadsheet would run as a formula gets a leading apostrophe, unless it is a harmless name."""
    prose = [name.lower() in _PROSE_COLUMNS for name in header]
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row, chain(prose, repeat(True))) for row in rows)


def _inert(cell: Any, is_prose: bool = False) -> Any:
    if not isinstance(cell, str) or _NUMBER.fullmatch(cell) or (not is_prose and _HARMLESS_NAME.fullmatch(cell)):
        return cell
    return f"'{cell}" if _FORMULA.match(cell if is_prose else cell.lstrip("'")) else cell


def unescaped(cell: str, column: str) -> str:
    """A name without the apostrophe that `write_csv` gave it. In prose, one may be a quotation mark."""
    is_escaped = cell[0] == "'" and column.lower() not in _PROSE_COLUMNS and _FORMULA.match(cell.lstrip("'"))
    return cell[1:] if is_escaped else cell


def require(path: Path) -> Path:
    if not path.exists():
        raise ScmmError(f"{path} does not exist yet. Run `dvc repro`, or `dvc pull` if it was pushed.")
    return path


def damaged(path: Path, cause: object) -> ScmmError:
    return ScmmError(f"{path} is damaged ({cause}). Copy it again, or run `dvc repro` to write it anew.")


def check_format(path: Path, found: Any, supported: int) -> None:
    if str(found) != str(supported):
        raise ScmmError(f"{path} has format {found}, and this scmm reads format {supported}. Upgrade scmm.")
