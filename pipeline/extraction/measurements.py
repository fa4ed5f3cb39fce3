"""Gives a manifest's rows what `text.llm.describe` names, as further columns: from their sound, or from a file."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from unicodedata import normalize

import numpy as np

from scmm.errors import ScmmError, list_choices
from scmm.extractors.audio.prosody import MEASURES, SILENCE
from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.config.common import normal_name
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.extraction.featurizer import Featurizer, Root
from scmm.pipeline.extraction.runners import Runner
from scmm.pipeline.extraction.spec import ExtractorSpec, choose_extractor
from scmm.pipeline.extraction.wording import Wording
from scmm.pipeline.formats.arrays import named_values
from scmm.pipeline.formats.tables import read_table
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import find_file

SOUND_COLUMNS = tuple(f"sound.{name}" for name in MEASURES)
_KEY = "text.llm.describe"
_USUAL_LABELS = re.compile(
    r"(label|target|emotion|sentiment|valence|arousal|dominance|sarcasm|humou?r)s?|relevance\..*"
)

Cells = dict[str, str]  # of one row, by column


def with_described(
    entries: Sequence[str | Path],
    manifest: Manifest,
    root: Root,
    runner_of: Callable[[ExtractorSpec], Runner],
    labels: Collection[str] = (),
) -> tuple[Manifest, list[Wording]]:
    """The manifest with the columns of these entries, and for each fold their wording, fitted on its train split.

    `labels` names further columns that are labels, though nothing learns them.
    """
    names: list[str] = []
    for entry in entries:
        if isinstance(entry, Path):
            own, manifest = _with_file(manifest, find_file(entry, _KEY), labels)
            names += own
        elif _is_label(name := normal_name(entry), manifest, labels):
            raise ScmmError(f"params.yaml, {_KEY}: {name} is a label, which a prompt must not give away. Remove it.")
        elif name in manifest.columns:
            names.append(name)
        elif name == "sound":
            manifest = with_sound(manifest, root, runner_of)
            names += SOUND_COLUMNS
        else:
            choices = list_choices(name, [*manifest.columns, "sound"])
            raise ScmmError(f'params.yaml, {_KEY}: the corpus has no column "{name}". {choices}')
    rows, wordings = manifest.utterances, []
    for fold in range(manifest.fold_count):
        train, dev = (
            [rows[row] for own in manifest.dialogues(fold, split) for row in own] for split in ("train", "dev")
        )
        # Where speakers do not recur, their own quartiles would make "usual" mean one thing in train and another after.
        speakers_recur = not {row.speaker for row in train}.isdisjoint(row.speaker for row in dev if row.speaker)
        wordings.append(Wording.fit(names, train if speakers_recur else [replace(row, speaker="") for row in train]))
    described = [text for row in rows if (text := wordings[0].text(row)) != row.text]
    say(
        f"{_KEY}: {len(described):,} of {len(rows):,} turns get words" + "".join(f", as in: {t}" for t in described[:1])
    )
    return manifest, wordings


def with_sound(
    manifest: Manifest, root: Root, runner_of: Callable[[ExtractorSpec], Runner], live: bool = False
) -> Manifest:
    """A row whose sound is absent, unusable or silent gets no measurement."""
    if not any("audio" in row.clips for row in manifest.utterances):
        return manifest
    with Featurizer(_prosody(), runner_of, live).featurize(manifest, root) as part:
        measured = zip(np.concatenate(list(part.blocks())), part.present, strict=True)
    return _with_cells(
        manifest, [_cells(SOUND_COLUMNS, one) if has and one[0] > SILENCE else {} for one, has in measured]
    )


def _is_label(name: str, manifest: Manifest, declared: Collection[str]) -> bool:
    return name in (*manifest.classes, *declared) or bool(_USUAL_LABELS.fullmatch(name))


@cache
def _prosody() -> ExtractorSpec:
    return choose_extractor("audio", make_config({"audio": {"extractor": "prosody"}}).section("audio"))


def _with_file(manifest: Manifest, file: Path, labels: Collection[str]) -> tuple[list[str], Manifest]:
    if file.suffix.lower() == ".npz":
        given, by_id = named_values(file)
        names = list(map(normal_name, given))
        found = [(name, _cells(names, values)) for name, values in by_id]
    else:
        table = read_table(file, ["id"])
        names = [name for name in table.columns if name != "id"]
        found = [(row["id"], {name: row[name] for name in names}) for row in table.rows]
    for name in (name for name in names if _is_label(name, manifest, labels)):
        raise ScmmError(f"{file} has the column {name}, a label that a prompt must not give away. Remove it.")
    cells: dict[str, Cells] = {}
    for name, own in found:
        if cells.setdefault(normalize("NFC", name), own) is not own:
            raise ScmmError(f'{file} has the id "{name}" twice. Remove one.')
    ids = [normalize("NFC", row.id) for row in manifest.utterances]
    known = {row.split for row, name in zip(manifest.utterances, ids, strict=True) if name in cells}
    for row in (row for row in manifest.utterances if row.split not in known):
        raise ScmmError(f'{file} has no id of the {row.split} split, such as "{row.id}". Check its ids.')
    return names, _with_cells(manifest, [cells.get(name, {}) for name in ids])


def _cells(names: Sequence[str], values: np.ndarray) -> Cells:
    pairs = zip(names, values, strict=True)
    return {name: np.format_float_positional(value, trim="-") for name, value in pairs if np.isfinite(value)}


def _with_cells(manifest: Manifest, cells: Sequence[Cells]) -> Manifest:
    pairs = zip(manifest.utterances, cells, strict=True)
    return replace(manifest, utterances=[replace(row, extra=row.extra | own) for row, own in pairs])
