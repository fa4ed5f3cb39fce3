"""Pairs the subtitles in a folder with their recordings, and finds the one that a table's cell names."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.corpora.corpus import SOUND_SUFFIXES, VIDEO_SUFFIXES
from scmm.pipeline.formats.subtitles import SUFFIXES
from scmm.pipeline.formats.tables import Row
from scmm.pipeline.formats.text import composed
from scmm.pipeline.runtime.console import some
from scmm.pipeline.storage.walking import walk

_MEDIA = VIDEO_SUFFIXES + SOUND_SUFFIXES
# What tools put between a recording's name and .srt: talk.en, talk.pt-BR.sdh, talk.mp4.
_TAGS = re.compile(rf"(?:{'|'.join(map(re.escape, _MEDIA))})?(?:\.[a-z]{{2,3}}(?:[-_]\w+)*)?(?:\.(?:sdh|cc))?$", re.I)


@dataclass(frozen=True)
class Recording:
    """Its files are relative to the corpus."""

    name: str
    subtitles: tuple[Path, ...]
    media: tuple[Path, ...]

    def file(self, suffixes: tuple[str, ...]) -> str:
        found = [file.as_posix() for file in self.media if file.suffix.lower() in suffixes]
        if len(found) > 1:
            raise ScmmError(f"The recording {self.name} could be {' or '.join(found)}. Keep the one that is meant.")
        return found[0] if found else ""

    def chosen_subtitles(self, rows: list[Row]) -> Path:
        """Those that the rows name, or else those with no language. An .srt goes before its .vtt."""
        cells = {_path_in(row).name for row in rows}
        named = [file for file in self.subtitles if _key(file.name) in cells]
        untagged = [file for file in self.subtitles if _key(file.stem) == _key(self.name.rpartition("/")[2])]
        files = named or untagged or self.subtitles
        if len({file.stem for file in files}) > 1:
            raise ScmmError(
                f"The recording {self.name} has several subtitles: {some(file.name for file in files)}. "
                "Keep one, or write its name in the column recording."
            )
        return files[0]


class Recordings:
    def __init__(self, root: Path) -> None:
        files = [file.relative_to(root) for file in walk(root)]
        self._media: dict[str, list[Path]] = defaultdict(list)
        for file in (file for file in files if file.suffix.lower() in _MEDIA):
            self._media[_key(file.stem)].append(file)
        subtitles: dict[str, dict[Path, list[Path]]] = defaultdict(dict)  # by the recording's stem, and by folder
        for file in (file for file in files if file.suffix.lower() in SUFFIXES):
            subtitles[_key(self._stem(file))].setdefault(file.parent, []).append(file)
        if not subtitles:
            raise ScmmError(f"{root} has no .srt or .vtt file, which the format subtitles needs.")
        self.all: list[Recording] = []
        self._named: dict[str, list[Recording]] = defaultdict(list)
        for stem, folders in subtitles.items():
            for folder, own in folders.items():
                name, media = self._stem(own[0]), self._media.get(stem, [])
                beside = [file for file in media if file.parent == folder]
                if len(folders) > 1:  # namesakes, which only their folders tell apart
                    name, media = (folder / name).as_posix(), beside
                self.all.append(Recording(composed(name), tuple(own), tuple(beside or media)))
                for key in {stem, *(_key(file.stem) for file in own)}:
                    self._named[key].append(self.all[-1])

    def without_subtitles(self) -> list[str]:
        paired = {file for recording in self.all for file in recording.media}
        return [file.as_posix() for files in self._media.values() for file in files if file not in paired]

    def named_in(self, row: Row) -> Recording:
        if not row["recording"]:
            raise row.refuse("recording", "Fill it in on every row.")
        path = _path_in(row)
        stem = path.stem if path.suffix in _MEDIA + SUFFIXES else path.name
        found = [one for one in self._named.get(stem, ()) if _may_lie_in(one, path.parent.parts)]
        if len(found) > 1:
            found = [one for one in found if _key(one.subtitles[0].parent.as_posix()) == str(path.parent)] or found
        if len(found) > 1:
            raise row.refuse("recording", f"That could be {some(one.name for one in found)}: add its folder.")
        if not found and stem in self._media:
            raise row.refuse("recording", f"It has no subtitles: put {stem}.srt or .vtt beside it, or remove its rows.")
        if not found:
            names = [one.name for one in self.all]
            choices = list_choices(stem, names) if len(names) <= 20 else f"The corpus has {some(names)}."
            raise row.refuse("recording", f"No subtitles have that name. {choices}")
        return found[0]

    def _stem(self, subtitles: Path) -> str:
        stem = subtitles.stem
        return stem if _key(stem) in self._media else _TAGS.sub("", stem, count=1)


def _key(name: str) -> str:
    return composed(name).casefold()


def _path_in(row: Row) -> PurePosixPath:
    return PurePosixPath(_key(row["recording"]).replace("\\", "/"))


def _may_lie_in(recording: Recording, folders: tuple[str, ...]) -> bool:
    """A cell may give fewer folders than the file has, or more, as a path on another computer does."""
    return any(
        all(_key(own) == given for own, given in zip(file.parent.parts[::-1], folders[::-1], strict=False))
        for file in recording.subtitles + recording.media
    )
