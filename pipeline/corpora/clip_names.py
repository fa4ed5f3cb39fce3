"""Finds the manifest's rows by what another program called their clips: an id, a file's name, or a path."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from scmm.errors import ScmmError
from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.corpora.corpus import SOUND_SUFFIXES, VIDEO_SUFFIXES
from scmm.pipeline.formats.text import composed
from scmm.pipeline.runtime.console import some

_Parts = tuple[str, ...]
_MEDIA_SUFFIXES = SOUND_SUFFIXES + VIDEO_SUFFIXES


class Owner(NamedTuple):
    id: str
    span: Span | None = None  # where the name is that of a recording, from which the row is cut


class _Match(NamedTuple):
    fit: float  # how many parts of the path agree
    choices: list[list[Owner]]  # several if the name is ambiguous


class _Paths:
    """Paths by each of their endings."""

    def __init__(self, named: Iterable[tuple[str, Owner]]) -> None:
        self.whole: dict[_Parts, dict[str, Owner]] = defaultdict(dict)
        for name, owner in named:
            self.whole[_parts(name)].setdefault(owner.id, owner)
        # A row's sound and picture, in two folders, are one choice.
        self.endings: dict[_Parts, dict[frozenset[str], list[Owner]]] = defaultdict(dict)
        for parts, owners in self.whole.items():
            for first in range(len(parts)):
                self.endings[parts[first:]].setdefault(frozenset(owners), list(owners.values()))
        self.too_short = max((len(ending) for ending, choices in self.endings.items() if len(choices) > 1), default=0)

    def match(self, name: str) -> _Match:
        """Folders may differ, but only above those that it takes to tell this corpus's files apart."""
        parts = _parts(name)
        for ending in (parts[first:] for first in range(len(parts))):
            if ending in self.whole:
                return _Match(len(ending), [list(self.whole[ending].values())])
            if ending in self.endings and (ending == parts or len(ending) > self.too_short):
                return _Match(len(ending), list(self.endings[ending].values()))
        return _Match(0, [])


class Finder:
    def __init__(self, manifest: Manifest, origin: Path) -> None:
        self.origin, self.has_moved_clips = origin, manifest.corrections is not None
        self.exact = {composed(row.id): row.id for row in manifest.utterances}
        self.ids = _Paths((row.id, Owner(row.id)) for row in manifest.utterances)
        self.files = _Paths(
            (clip.file, Owner(row.id, clip.span if clip.span.start or clip.span.end else None))
            for row in manifest.utterances
            for clip in row.clips.values()
            if not clip.then
        )

    def owners(self, names: Iterable[str], are_ids: bool = False) -> dict[str, list[Owner]]:
        """The rows of each name. Where several names fit one row, it goes to those that fit best."""
        matches = {name: self._match(name, are_ids) for name in names}
        best: dict[str, float] = defaultdict(float)
        for fit, owners in matches.values():
            for owner in owners:
                best[owner.id] = max(best[owner.id], fit)
        return {name: [one for one in owners if best[one.id] == fit] for name, (fit, owners) in matches.items()}

    def _match(self, name: str, is_id: bool) -> tuple[float, list[Owner]]:
        exact = self.exact.get(composed(name))
        by_id = _Match(float("inf"), [[Owner(exact)]]) if exact else self.ids.match(name)
        by_file = self.files.match(name)
        if len(by_id.choices) == len(by_file.choices) == 1 and not (is_id or self.has_moved_clips):
            [[one, *_]], [others] = by_id.choices, by_file.choices
            is_file = not exact and (name.lower().endswith(_MEDIA_SUFFIXES) or by_file.fit > by_id.fit)
            if is_file and [other.id for other in others] != [one.id]:
                return by_file.fit, others
            if all(other.id != one.id for other in others):
                raise ScmmError(
                    f'{self.origin}: "{name}" fits the id {one.id}, and the clip of {others[0].id}. '
                    "Name the features by their files, with the suffix, or in a column id."
                )
        for match in (match for match in (by_id, by_file) if len(match.choices) == 1):
            return match.fit, match.choices[0]
        if choices := by_id.choices or by_file.choices:
            rows = some(owners[0].id for owners in choices)
            raise ScmmError(f'{self.origin}: "{name}" may be any of {rows}. Name it by its id, or with its folder.')
        return 0, []


def _parts(name: str) -> _Parts:
    """Of a path from any system, without the suffix of its media."""
    path = PurePosixPath(composed(name).replace("\\", "/"))
    return (path.with_suffix("") if path.suffix.lower() in _MEDIA_SUFFIXES else path).parts
