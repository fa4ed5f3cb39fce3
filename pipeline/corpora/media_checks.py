"""Clips that can be used but look wrong: of the wrong length, or in both train and test."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from pathlib import Path

import xxhash

from scmm.pipeline.artifacts.manifest import Clip, Manifest, Problem, Utterance
from scmm.pipeline.corpora.durations import durations_by_hash

# These follow the modality in a problem's kind, as in "audio length", which keeps them out of `max_unusable`.
LENGTH, LEAK, CORRECTION = "length", "leak", "correction"
# A length is wrong if it is off by more than both. MELD's well-cut clips are within 0.05 s of their rows.
_TOLERANCE_SECONDS, _TOLERANCE_SHARE = 0.5, 0.25
_SHORTEST_OVERLAP = 0.1  # seconds; neighbouring turns touch
EMPTY_FILE = xxhash.xxh3_128_hexdigest(b"")


def note_wrong_lengths(rows: list[Utterance], stated: Mapping[str, float], root: Path) -> None:
    """`stated` has the seconds that whole clips should last, by their rows' origins."""
    checked = [
        (row, modality, clip)
        for row in rows
        for modality, clip in row.clips.items()
        if clip.span.end is not None or row.origin in stated
    ]
    hashes = {clip.file: clip.hash for _, _, clip in checked}
    found = durations_by_hash({root / file: content for file, content in hashes.items()})
    lengths = dict(zip(hashes, (found[root / file] for file in hashes), strict=True))
    for row, modality, clip in checked:
        if (seconds := lengths[clip.file]) is None:
            continue
        start, end = clip.span.start or 0, clip.span.end
        if end is None:
            expected = stated[row.origin]
            error, claim = abs(seconds - expected), f"the row's times span {expected:.2f} s"
        else:  # one that starts past the end is masked, and listed, by its extractor
            expected = end - start
            error, claim = (end - seconds) * (start < seconds), f"the row runs from {start:g} to {end:g} s"
        if error > max(_TOLERANCE_SECONDS, _TOLERANCE_SHARE * expected):
            cause = f"{row.origin}: {clip.file} lasts {seconds:.2f} s, but {claim}. It is used as it is"
            row.problems.append((f"{modality} {LENGTH}", cause))


def note_leaks(manifest: Manifest) -> None:
    """Each test row whose media, by content and time, a train row has too."""
    for fold in range(manifest.fold_count):
        for row, modality, other in _leaks(manifest.utterances, manifest.splits(fold)):
            where = f" of fold {fold}" * (manifest.fold_count > 1)
            cause = f"{row.clips[modality].file} is also in train{where}, as {other.id} ({other.clips[modality].file})"
            if (problem := (f"{modality} {LEAK}", cause)) not in row.problems:  # several of its pieces may be
                row.problems.append(problem)


def leak_caveats(problems: list[Problem]) -> list[str]:
    count = len({problem.id for problem in problems if problem.modality.endswith(LEAK)})
    caveat = f"Train has the same media as {count:,} of the test utterances, so test scores may be too high."
    return [f"{caveat} problems.csv lists them."] if count else []


def _leaks(rows: list[Utterance], splits: list[str]) -> Iterator[tuple[Utterance, str, Utterance]]:
    trained: dict[tuple[object, ...], list[tuple[float, float, int]]] = defaultdict(list)
    for number, row in enumerate(rows):
        for modality, clip in _pieces(row) if splits[number] == "train" else ():
            for part in (_part(clip), "any"):
                trained[modality, clip.hash, part].append((*_times(clip), number))
    # For each file: its spans in order, and of those so far, the one that ends last.
    latest = {}
    for key, spans in trained.items():
        spans.sort()
        latest[key] = list(accumulate(((end, number) for _, end, number in spans), max))
    for row in (row for row, split in zip(rows, splits, strict=True) if split == "test"):
        for modality, clip in _pieces(row):
            start, end = _times(clip)
            margin = min(_SHORTEST_OVERLAP, (end - start) / 2)
            for part in ("any",) if _part(clip) is None else (_part(clip), None):
                key = (modality, clip.hash, part)
                earlier = bisect_left(trained.get(key, ()), (end - margin,))
                if earlier and clip.hash != EMPTY_FILE and latest[key][earlier - 1][0] > start + margin:
                    yield row, modality, rows[latest[key][earlier - 1][1]]
                    break


def _pieces(row: Utterance) -> list[tuple[str, Clip]]:
    return [(modality, piece) for modality, clip in row.clips.items() for piece in clip.pieces]


def _times(clip: Clip) -> tuple[float, float]:
    return clip.span.start or 0, clip.span.end or math.inf


def _part(clip: Clip) -> object:
    """Another channel or crop of a recording is another speaker's."""
    return clip.span.crop or clip.span.channel
