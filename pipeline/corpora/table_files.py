"""Finds a corpus's tables: those of `corpus.files`, the one of the usual name, or those named after their split."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.config.rendering import inline
from scmm.pipeline.corpora.corpus import Source, find_table
from scmm.pipeline.formats.tables import SUFFIXES, is_table
from scmm.pipeline.formats.values import plain, plain_code
from scmm.pipeline.runtime.console import some
from scmm.pipeline.storage.walking import walk

SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# These only suggest a split, so they are asked about.
_SPLIT_HINTS = {
    **dict.fromkeys(("tr", "trn"), "train"),
    **dict.fromkeys(("va", "vl", "dv", "devel", "validate"), "dev"),
    **dict.fromkeys(("te", "ts", "tst", "eval", "evaluation", "holdout", "heldout"), "test"),
}
_SHARD = re.compile(r"(.+)-(\d{5})-of-(\d{5})(?:-[0-9a-f]+)?")  # as Hugging Face writes them
_DEEPEST = 3  # data/train/0000.parquet

TableFiles = dict[Path, str]  # each with the word for its split, or an empty one


def split_named(value: str, names: Mapping[str, str | None]) -> str | None:
    """Train, dev or test. None where `names` leaves its rows out, and empty where nothing says what it means."""
    meanings = SPLIT_WORDS | {plain_code(name): split for name, split in names.items()}
    return meanings.get(plain_code(value).casefold(), "")


def split_like(value: str) -> str | None:
    """The split that a value such as Test1 or train_set suggests."""
    is_a_name = sum(word not in ("data", "set", "split") for word in plain(value).split()) <= 2
    # Two letters in a longer name are more often a language, as in labels_tr.
    hints = [hint for hint in _SPLIT_HINTS if len(hint) > 2 or hint == plain(value)]
    words = _words_of_splits(value, hints) if is_a_name else []
    return (SPLIT_WORDS | _SPLIT_HINTS)[words[0]] if words else None


def find_tables(source: Source, usual_stem: str) -> tuple[TableFiles, list[str]]:
    """The tables, and notes for the user."""
    root, given = source.root, source.settings.files
    if given:
        return _given_tables(source, given if isinstance(given, dict) else {"": given}), []
    if path := find_table([file for file in root.iterdir() if is_table(file)], root, usual_stem):
        return {path: ""}, []
    tables = [file for file in walk(root) if len(file.relative_to(root).parts) <= _DEEPEST and is_table(file)]
    files = _named_after_splits(tables, source)
    _refuse_unread_splits(files, tables, source)
    if not files:
        advice = f" To read {_listed(tables, root)}, write this {source.place}:\n  files: " if tables else ""
        raise ScmmError(
            f"{root} has no {usual_stem}.csv, nor tables named after their split, such as train.csv. A table may be "
            f"{', '.join(SUFFIXES)}.{advice}{inline(_listed(tables[:1], root)) if tables else ''}"
        )
    notes = [f"These tables are named after their split: {_listed(list(files), root)}."]
    if others := [file for file in tables if file not in files and any(file.parent == one.parent for one in files)]:
        notes.append(f"Tables that are not read, unless corpus.files names them: {_listed(others, root)}.")
    if set(files.values()) == {"train"}:
        notes.append("There is only a train table. To draw all three splits from it, set corpus.files to its name.")
    return files, notes


def _given_tables(source: Source, names: dict[str, str]) -> TableFiles:
    files: TableFiles = {}
    for split, name in names.items():
        path = source.root / name.replace("\\", "/")
        if not (path.is_file() and is_table(path)):
            tables = _listed(list(filter(is_table, walk(source.root))), source.root) or "none"
            raise ScmmError(f"corpus.files: {source.root} has no table {name}. Its tables are: {tables}.")
        if path in files:
            raise ScmmError(f"corpus.files: {name} is both {files[path]} and {split}. Give each split its own table.")
        files |= dict.fromkeys(_with_other_shards(path), split)
    return files


def _named_after_splits(tables: list[Path], source: Source) -> TableFiles:
    """Those nearest to the root. Which of two tables of one split is meant, or whether both are, is not guessed."""
    named = {file: words for file in tables if (words := _words_in(file.relative_to(source.root)))}
    depth = min((len(file.parts) for file in named), default=0)
    by_split = defaultdict(list)
    for file in (file for file in named if len(file.parts) == depth):
        for word in named[file]:
            by_split[SPLIT_WORDS[word]].append(file)
    files: TableFiles = {}
    for split in (split for split in dict.fromkeys(SPLIT_WORDS.values()) if split in by_split):
        shards = _with_other_shards(by_split[split][0])
        if shards != by_split[split] or len(named[shards[0]]) > 1:
            firsts = {name: _listed(found[:1], source.root) for name, found in by_split.items()}
            raise ScmmError(
                f"{source.root}: the {split} split could be {_listed(by_split[split], source.root)}. Say which tables "
                f"are meant in corpus.files, with a line like this {source.place}:\n  files: {inline(firsts)}"
            )
        files |= dict.fromkeys(shards, named[shards[0]][0])
    return files


def _refuse_unread_splits(files: TableFiles, tables: list[Path], source: Source) -> None:
    """A split that is missing would be drawn anew or go unscored, though a table such as devel.csv may hold it."""
    read = {SPLIT_WORDS[word]: file for file, word in reversed(files.items())}
    unread: dict[str, Path] = {}
    suffixes = {file.suffix for file in files or tables}  # eval_results.json is no fellow of train.csv
    for file in (file for file in tables if file not in files and file.suffix in suffixes):
        path = file.relative_to(source.root)
        split = split_like(path.stem) or split_like(path.parent.name)
        if split == "test" and "test" in read and not _words_in(path):  # eval.csv beside test.csv
            split = "dev"
        if split and split not in read:
            unread.setdefault(split, file)
    if unread:
        names = {split: _listed([file], source.root) for split, file in (read | unread).items()}
        raise ScmmError(
            f"{source.root}: {_listed(list(unread.values()), source.root)} may hold a split. Say which tables are "
            f"meant in corpus.files, with a line like this {source.place}:\n  files: {inline(names)}"
        )


def _words_in(path: Path) -> list[str]:
    """Those of a split in the file's name, or else its folder's whole name."""
    return _words_of_splits(path.stem) or [word for word in SPLIT_WORDS if word == plain(path.parent.name)]


def _words_of_splits(name: str, others: Collection[str] = ()) -> list[str]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)  # PublicTest
    words = (word.removesuffix("set") for word in re.findall(r"[^\W\d_]+", plain(name)))
    return [word for word in dict.fromkeys(words) if word in SPLIT_WORDS or word in others]


def _with_other_shards(path: Path) -> list[Path]:
    if path.suffix == ".parquet" and path.stem.isdecimal() and split_like(path.parent.name):  # train/0000.parquet
        return sorted(file for file in path.parent.glob("*.parquet") if file.stem.isdecimal())
    if not (shard := _SHARD.fullmatch(path.stem)):
        return [path]
    beside = ((file, _SHARD.fullmatch(file.stem)) for file in sorted(path.parent.glob(f"*{path.suffix}")))
    shards = [(file, other[2]) for file, other in beside if other and other.group(1, 3) == shard.group(1, 3)]
    if not len(shards) == len({number for _, number in shards}) == int(shard[3]):
        raise ScmmError(
            f"{path} is one of {int(shard[3])} shards, and its folder has {some(number for _, number in shards)}. "
            "Download them again, and keep one of each."
        )
    return [file for file, _ in shards]


def _listed(files: list[Path], root: Path) -> str:
    return some(file.relative_to(root).as_posix() for file in files)
