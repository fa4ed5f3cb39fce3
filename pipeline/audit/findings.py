"""What else may be wrong with a corpus: dead clips, leaks between its splits, and labels that disagree."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scmm.pipeline.artifacts.manifest import MEDIA, SPLITS, Manifest, Utterance
from scmm.pipeline.audit.inspectors import Inspection
from scmm.pipeline.audit.verdicts import SILENCE
from scmm.pipeline.corpora.media_checks import EMPTY_FILE, LEAK
from scmm.pipeline.extraction.faces import WITHOUT_SPEAKER
from scmm.pipeline.runtime.console import some

KINDS = {
    "unusable": "Missing or unusable media",
    "silent": "Silent clips",
    "frozen": "Frozen pictures",
    "no speaker": "Nobody is seen to talk",
    "duplicate": "Duplicates across splits",
    "conflict": "Repeated texts with conflicting labels",
}
_STILL = 6  # grey levels by which a codec's noise changes a small copy of a still picture
_SAME_SOUND, _SAME_LENGTH = 0.95, 0.1  # the least correlation of two fingerprints, and the most seconds between lengths
_ROWS_AT_ONCE = 256

Inspections = Sequence[Inspection | None]


class Finding(NamedTuple):
    row: int
    kind: str
    detail: str


def find_all(manifest: Manifest, sounds: Inspections, pictures: Inspections) -> list[Finding]:
    rows = manifest.utterances
    return [*_of_clips(rows, sounds, pictures), *_duplicates(rows, sounds), *_conflicts(manifest)]


def shared_speakers(rows: Sequence[Utterance]) -> list[tuple[str, list[int]]]:
    """Each one who is in several splits, with their rows in each. The most frequent come first."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    names: dict[str, str] = {}
    for row in (row for row in rows if row.speaker):
        counts[names.setdefault(row.speaker.casefold(), row.speaker)][row.split] += 1
    shared = [(name, [own[split] for split in SPLITS]) for name, own in counts.items() if len(own) > 1]
    return sorted(shared, key=lambda pair: -sum(pair[1]))


def _of_clips(rows: Sequence[Utterance], sounds: Inspections, pictures: Inspections) -> Iterator[Finding]:
    expected = {modality for row in rows for modality in row.clips}
    for number, (row, sound, picture) in enumerate(zip(rows, sounds, pictures, strict=True)):
        causes = [(name, cause) for name, cause in row.problems if name in expected and name not in row.clips]
        causes += [
            (name, one.problem)
            for name, one in zip(MEDIA, (sound, picture), strict=True)
            if one and one.problem and not one.note
        ]
        if causes:
            yield Finding(number, "unusable", "; ".join(f"{name}: {cause}" for name, cause in causes))
        if sound and not sound.problem and sound.decibels < SILENCE:
            yield Finding(number, "silent", f"its sound never passes {SILENCE} dB")
        if picture and picture.frames > 1 and picture.motion <= _STILL:
            yield Finding(number, "frozen", f"its {picture.frames:,} frames are all the same")
        if picture and picture.note in WITHOUT_SPEAKER.values():
            yield Finding(number, "no speaker", str(picture.note))


def _duplicates(rows: Sequence[Utterance], sounds: Inspections) -> Iterator[Finding]:
    """The same media, or a sound that is the same but for its encoding, in a row of another split."""
    sides = np.unique([str(row.folds or row.split) for row in rows], return_inverse=True)[1]
    twins = dict(_alike_sounds(sounds, sides))
    firsts: dict[object, dict[int, int]] = defaultdict(dict)  # by media, and then by side
    keys = [
        [
            (name, *((one.hash, one.span) for one in clip.pieces))
            for name, clip in row.clips.items()
            if clip.hash != EMPTY_FILE
        ]
        for row in rows
    ]
    for number, own in enumerate(keys):
        for key in own:
            firsts[key].setdefault(sides[number], number)
    for number, row in enumerate(rows):
        same = (other for key in keys[number] for side, other in firsts[key].items() if side != sides[number])
        if (other := next(same, None)) is not None:
            yield Finding(number, "duplicate", f"it has the same media as {rows[other].id}, in {rows[other].split}")
        elif (other := twins.get(number)) is not None:
            yield Finding(number, "duplicate", f"it sounds the same as {rows[other].id}, in {rows[other].split}")
        elif overlap := next((cause for kind, cause in row.problems if kind.endswith(LEAK)), None):
            yield Finding(number, "duplicate", overlap)


def _alike_sounds(sounds: Inspections, sides: np.ndarray) -> Iterator[tuple[int, int]]:
    """Only sounds of about one length are compared."""
    usable = [
        (one.seconds, n, one.fingerprint)
        for n, one in enumerate(sounds)
        if one and one.decibels >= SILENCE and any(one.fingerprint)
    ]
    if not usable:
        return
    lengths, numbers, prints = map(np.array, zip(*sorted(usable), strict=True))
    prints = (prints / np.linalg.norm(prints, axis=1, keepdims=True)).astype(np.float32)
    for first in range(0, len(numbers), _ROWS_AT_ONCE):
        own = slice(first, first + _ROWS_AT_ONCE)
        near = slice(*np.searchsorted(lengths, [lengths[first] - _SAME_LENGTH, lengths[own][-1] + _SAME_LENGTH]))
        alike = prints[own] @ prints[near].T
        alike *= sides[numbers[own], None] != sides[numbers[near]]
        alike *= abs(lengths[own, None] - lengths[near]) < _SAME_LENGTH
        for place in np.flatnonzero(alike.max(1) >= _SAME_SOUND):
            yield int(numbers[own][place]), int(numbers[near][alike[place].argmax()])


def _conflicts(manifest: Manifest) -> Iterator[Finding]:
    """Letter case and spacing do not count. Punctuation does, since "What?" is not "What!"."""
    rows, repeats = manifest.utterances, defaultdict(list)
    for number, row in enumerate(rows):
        if row.text:
            repeats[" ".join(row.text.casefold().replace("’", "'").split())].append(number)
    tasks = [task for task, classes in manifest.classes.items() if classes]  # ratings always differ a little
    for numbers in (numbers for numbers in repeats.values() if len(numbers) > 1):
        counts = {task: Counter(filter(None, (rows[n].labels.get(task) for n in numbers))) for task in tasks}
        details = [
            f"{task}: {some(f'{label} ×{count:,}' for label, count in labels.most_common())}"
            for task, labels in counts.items()
            if len(labels) > 1
        ]
        yield from (Finding(number, "conflict", "; ".join(details)) for number in numbers if details)
