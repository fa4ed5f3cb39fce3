"""What a manifest gives an extractor to read: each row's cache key, and the jobs that compute missing keys."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from scmm.errors import ScmmError
from scmm.extractors.faces.options import FaceOptions
from scmm.extractors.fitted import Turn
from scmm.extractors.media.span import Excerpt
from scmm.pipeline.artifacts.manifest import SPLITS, Clip, Manifest, Problem
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.extraction.messages import Job, Outcomes, TextJob
from scmm.pipeline.extraction.tokens import UNKNOWN_TOKENS, refuse_mostly_unknown, token_counts
from scmm.pipeline.storage.hashing import digest, file_digests, file_stamp

Keys = list[list[str | None]]  # by column, then by row; None where a row has no such input


class Texts:
    """The rows' text is the first column, and each of `text.columns` is a further one."""

    def __init__(self, choice: Choice, manifest: Manifest, fold: int, is_live: bool = False) -> None:
        """It refuses texts that the tokenizer mostly does not know, unless they are one live turn and its context."""
        rows = manifest.utterances
        columns = {"": [Turn(row.speaker if choice.reads_dialogues else "", row.text) for row in rows]}
        for name in choice.section.columns:
            columns[name] = [Turn("", row.extra.get(name, "") if row.text else "") for row in rows]
        self._counts = token_counts(choice, (one for own in columns.values() for one in own if one.text), not is_live)
        self.unknown: dict[str, list[Problem]] = defaultdict(list)  # by id
        for name, turns in columns.items() if self._counts else ():
            where = f'the column "{name}"' if name else "the text"
            counted = [(row, self._counts[turn]) for row, turn in zip(rows, turns, strict=True) if turn.text]
            if not is_live:
                refuse_mostly_unknown(choice, [(one.text, self._counts[one]) for one in turns if one.text], where)
            for row, count in (pair for pair in counted if pair[1].unknown):
                cause = f"{count.unknown:,} of the {count.total:,} tokens of {where} are unknown to the tokenizer"
                self.unknown[row.id].append(Problem(row.id, UNKNOWN_TOKENS, cause))

        self.keys: Keys = [
            [self.key_of(turn.text, [turn]) if turn.text else None for turn in turns] for turns in columns.values()
        ]
        self._jobs = {
            key: TextJob([key], [Turn("", turn.text)] if choice.reads_dialogues else turn.text)
            for keys, turns in zip(self.keys, columns.values(), strict=True)
            for key, turn in zip(keys, turns, strict=True)
            if key
        }
        for split in SPLITS if choice.reads_dialogues else ():  # a turn's key then covers its whole dialogue
            for dialogue in manifest.dialogues(fold, split):
                spoken = [row for row in dialogue if rows[row].text]
                turns = [columns[""][row] for row in spoken]
                whole = self.key_of(turns, turns)
                job = TextJob([f"{whole}.{turn}" for turn in range(len(turns))], turns)
                for number, key in zip(spoken, job.keys, strict=True):
                    self.keys[0][number], self._jobs[key] = key, job

    def any_in_parts(self, turns: Iterable[Turn]) -> bool:
        return bool(self._counts) and not all(self._counts[turn].fits for turn in turns)

    def key_of(self, content: object, turns: Iterable[Turn]) -> str:
        return digest([content, "in parts"] if self.any_in_parts(turns) else content)

    def jobs(self, missing: list[str]) -> list[TextJob]:
        """The longest first, since a batch is padded to its longest."""
        distinct = {job.keys[0]: job for job in map(self._jobs.__getitem__, missing)}
        return sorted(distinct.values(), key=lambda job: -len(job.content))


class Clips:
    def __init__(
        self, modality: str, manifest: Manifest, root: Callable[[], Path], faces: FaceOptions | None = None
    ) -> None:
        """To find who is talking, a row's picture is read with its sound, or else with its own file's."""
        self._root, self._stamps = root, dict[Path, str]()
        self._clips: dict[str, list[Clip]] = {}  # the modality's own, and then that sound
        self.keys: Keys = [[]]
        for row in manifest.utterances:
            clips, key = [row.clips[modality]] if modality in row.clips else [], None
            if clips and faces and faces.finds_speaker:
                clips.append(sound if (sound := row.clips.get("audio")) and sound.file else clips[0])
            if clips:
                self._clips[key := _key(clips)] = clips
            self.keys[0].append(key)

    def jobs(self, missing: list[str]) -> list[Job]:
        """A job a file, the largest first, so that no core is left with a long one at the end."""
        jobs: dict[str, Job] = {}
        for key in sorted(missing, key=lambda key: self._clips[key][0].span.end or math.inf):
            clip, *sound = self._clips[key]
            (path, span), *then = self._excerpts(clip)
            job = jobs.setdefault(key if then else clip.hash, Job(path, {}, clip.decoded, clip.rate, tuple(then)))
            job.spans[key] = span
            if sound:
                job.sounds[key] = self._excerpts(*sound)
        if "" in jobs:  # a live clip, which is neither hashed nor cached
            return list(jobs.values())
        read = {self._root() / piece.file: piece.hash for key in missing for piece in self._pieces(key)}
        self._stamps = {path: file_stamp(path) for path in read}
        for path, content in file_digests(read).items():
            if content != read[path]:  # its vectors would be cached under the old content
                raise ScmmError(f"{path} has changed since `prepare` read it. Run `dvc repro` again.")
        return sorted(jobs.values(), key=lambda job: -job.path.stat().st_size)

    def checked(self, results: Outcomes) -> Outcomes:
        """Hands each outcome on, to be cached, only if its files did not change while they were read."""
        with closing(results):
            for outcomes in results:
                for file in {piece.file for outcome in outcomes for piece in self._pieces(outcome.key)}:
                    if not (path := self._root() / file).exists() or file_stamp(path) != self._stamps[path]:
                        raise ScmmError(f"{path} changed while it was being read. Run again once it is complete.")
                yield outcomes

    def _pieces(self, key: str) -> list[Clip]:
        return [piece for clip in self._clips[key] for piece in clip.pieces]

    def _excerpts(self, clip: Clip) -> list[Excerpt]:
        return [(self._root() / piece.file, piece.span) for piece in clip.pieces]


def _key(clips: list[Clip]) -> str:
    keys = [digest([part for piece in clip.pieces for part in _identity(piece)]) for clip in clips]
    return keys[0] if len(keys) == 1 else digest(keys)


def _identity(piece: Clip) -> tuple[object, ...]:
    return piece.hash, piece.span.start, piece.span.end, piece.span.channel, piece.span.crop
