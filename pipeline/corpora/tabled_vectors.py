"""Says which row of the manifest the lines of a table of features belong to."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.corpora.clip_names import Finder, Owner
from scmm.pipeline.formats.feature_tables import SUFFIXES, FeatureTable, read_feature_table
from scmm.pipeline.runtime.console import progress, say, some
from scmm.pipeline.storage.walking import walk

_SAME_TIME = 0.011  # seconds, for times that were rounded
_FEWEST_TO_TELL = 12  # rows; with fewer, a feature may follow the labels by chance
_MEASURED = re.compile(r"AU\d+_[rc]|.*_sma.*")  # by OpenFace or openSMILE


def from_tables(
    path: Path, modality: str, manifest: Manifest, causes: dict[str, str]
) -> Iterator[tuple[str, np.ndarray]]:
    """Each row's frames, from a table or a folder of them. `causes` is told of the rows that lost some."""
    suspects: dict[str, dict[str, float]] = defaultdict(dict)
    left_out: dict[str, None] = {}
    for file, table, owners in _tables(path, modality, manifest):
        left_out |= dict.fromkeys(table.left_out)
        lines = defaultdict(list)
        for line, name in enumerate(table.names):
            lines[name].append(line)
        unmeasured = [place for place, name in enumerate(table.columns) if not _MEASURED.fullmatch(name)]
        for name in owners or lines:
            if not owners.get(name):
                yield name, table.values[:0]
            for owner in owners.get(name, ()):
                frames, cause = _frames(table, np.array(lines[name], int), owner, f"{file}, {name}")
                if cause:
                    causes[owner.id] = cause
                if len(frames):
                    for place in np.compress((frames == frames[0]).all(0)[unmeasured], unmeasured):
                        suspects[table.columns[place]][owner.id] = float(frames[0, place])
                yield owner.id, frames
    _refuse_labels(suspects, manifest, path)
    if left_out:
        say(f"{path.name}: these columns are no features, and are left out: {some(left_out, 20)}.")


def _tables(
    path: Path, modality: str, manifest: Manifest
) -> Iterator[tuple[Path, FeatureTable, dict[str, list[Owner]]]]:
    """Each with a name for every line, the first one's order of columns, and the rows that each name stands for."""
    folder, found = (path, walk(path)) if path.is_dir() else (path.parent, [path])
    files = {file: file.relative_to(folder).with_suffix("").as_posix() for file in found if _is_table(file)}
    finder = Finder(manifest, path)
    by_file, first = finder.owners(files.values()), None
    with progress(f"Reading {modality}", len(files), "file") as bar:
        for file, own_name in files.items():
            table = read_feature_table(file, (*manifest.classes, *manifest.columns))
            if len(set(table.names)) <= 1 and (by_file[own_name] or not table.names):
                if file == path and not by_file[own_name] and len(table.values):
                    raise ScmmError(f"{path} has no column id, name or file, to say which clip a row is of. Add one.")
                table, owners = replace(table, names=[own_name] * len(table.values)), {own_name: by_file[own_name]}
            else:
                _refuse_unordered(table, file)
                owners = finder.owners(dict.fromkeys(table.names), table.has_ids)
            if len(table.values) and any(owners.values()):
                first = first or (file, table.columns)
                table = _in_order_of(*first, table, file)
            yield file, table, owners
            bar.update()


def _is_table(file: Path) -> bool:
    return file.suffix.lower() in SUFFIXES


def _refuse_unordered(table: FeatureTable, file: Path) -> None:
    if table.places.keys().isdisjoint(("frame", "start")):
        names, counts = np.unique(table.names, return_counts=True)
        for name in names[counts > 1]:
            raise ScmmError(f'{file} has "{name}" twice. Remove one, or if they are frames, add a column frame.')


def _in_order_of(first: Path, columns: tuple[str, ...], table: FeatureTable, file: Path) -> FeatureTable:
    if table.columns == columns:
        return table
    if differing := sorted(set(table.columns) ^ set(columns)):
        raise ScmmError(f"{first} and {file} differ in the columns {some(differing)}. Extract both in the same way.")
    places = {name: place for place, name in enumerate(table.columns)}
    return replace(table, columns=columns, values=table.values[:, [places[name] for name in columns]])


def _frames(table: FeatureTable, lines: np.ndarray, owner: Owner, origin: str) -> tuple[np.ndarray, str]:
    """In order of time, of one face, and without failed frames. Then what was lost, if the user should know."""
    places, cause = table.places, ""
    if owner.span and len(lines):
        if "start" not in places or ("end" not in places and len(lines) == 1):
            raise ScmmError(
                f"{origin}: {owner.id} is only a part of this recording, and the features have no times to cut it by. "
                "Extract them for each utterance, under its id."
            )
        start, end, starts = owner.span.start or 0, owner.span.end or np.inf, places["start"][lines]
        if "end" in places:
            ends = places["end"][lines]
            is_exact = np.isclose(starts, start, 0, _SAME_TIME) & np.isclose(ends, end, 0, _SAME_TIME)
            lines = lines[is_exact if is_exact.any() else (starts >= start - _SAME_TIME) & (ends <= end + _SAME_TIME)]
        else:
            lines = lines[(starts >= start) & (starts < end)]
        if not len(lines):
            return table.values[:0], f"it has no features from {start:g} to {end:g} s"
    order = [places[name][lines] for name in ("face", "end", "start", "frame") if name in places]
    if order and len(lines) > 1:
        if np.unique(order, axis=1).shape[1] < len(lines):
            raise ScmmError(f"{origin}: two rows have the same time. Was it extracted twice? Remove one.")
        lines = lines[np.lexsort(order)]
    if "success" in places and not len(lines := lines[places["success"][lines] == 1]):
        return table.values[:0], "no face was tracked in any frame"
    if "face" in places and len(faces := np.unique(places["face"][lines])) > 1:
        confidence = places["confidence"][lines] if "confidence" in places else np.ones(len(lines))
        kept = max(faces, key=lambda face: ((own := places["face"][lines] == face).sum(), confidence[own].sum()))
        lines = lines[places["face"][lines] == kept]
        cause = f"it has {len(faces)} faces, and face {kept:g}, which is seen longest, may not be the speaker's"
    return table.values[lines], cause


def _refuse_labels(suspects: dict[str, dict[str, float]], manifest: Manifest, path: Path) -> None:
    """`suspects` has, by column and id, the values that stay the same through a row's frames."""
    for task in manifest.classes:
        labels = {row.id: row.labels[task] for row in manifest.utterances if task in row.labels}
        is_rating = manifest.task(task).kind == "continuous"
        for column, values in suspects.items():
            pairs = [(value, labels[name]) for name, value in values.items() if name in labels and np.isfinite(value)]
            if len(pairs) < _FEWEST_TO_TELL or (count := len({label for _, label in pairs})) < 2:
                continue
            is_code = 3 * count <= len(pairs) and len(set(pairs)) == len(dict(pairs)) == count
            if is_code or (is_rating and all(abs(value - float(label)) < 1e-3 for value, label in pairs)):
                raise ScmmError(f"{path}: the column {column} gives away {task} in every row. Remove it.")
