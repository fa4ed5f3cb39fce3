"""What a manifest gives an extractor to read: each row's cache key, and the jobs that compute missing keys."""

import math
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from scmm.errors import ScmmError
from scmm.extractors.fitted import Turn
from scmm.pipeline.artifacts.manifest import SPLITS, Clip, Manifest
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.extraction.messages import Job, Outcomes, TextJob
from scmm.pipeline.storage.hashing import digest, file_digests, file_stamp

Keys = list[list[str | None]]  # by column, then by row; None where a row has no such input


class Texts:
    """The rows' text is the first column, and each of `text.columns` is a further one."""

    def __init__(self, choice: Choice, manifest: Manifest, fold: int) -> None:
        rows = manifest.utterances
        columns = [[row.text for row in rows]]
        columns += [[row.extra.get(name, "") if row.text else "" for row in rows] for name in choice.section.columns]
        self.keys: Keys = [[digest(text) if text else None for text in column] for column in columns]
        self._jobs = {
            key: TextJob([key], [Turn("", text)] if choice.reads_dialogues else text)
            for keys, texts in zip(self.keys, columns, strict=True)
            for key, text in zip(keys, texts, strict=True)
            if key
        }
        for split in SPLITS if choice.reads_dialogues else ():  # a turn's key then covers its whole dialogue
            for dialogue in manifest.dialogues(fold, split):
                spoken = [row for row in dialogue if rows[row].text]
                whole = digest(turns := [Turn(rows[row].speaker, rows[row].text) for row in spoken])
                job = TextJob([f"{whole}.{turn}" for turn in range(len(turns))], turns)
                for row, key in zip(spoken, job.keys, strict=True):
                    self.keys[0][row], self._jobs[key] = key, job

    def jobs(self, missing: list[str]) -> list[TextJob]:
        """The longest first, since a batch is padded to its longest."""
        distinct = {job.keys[0]: job for job in map(self._jobs.__getitem__, missing)}
        return sorted(distinct.values(), key=lambda job: -len(job.content))


class Clips:
    def __init__(self, modality: str, manifest: Manifest, root: Callable[[], Path]) -> None:
        clips = [row.clips.get(modality) for row in manifest.utterances]
        self.keys: Keys = [[_key(clip) if clip else None for clip in clips]]
        self._clips, self._root = {key: clip for key, clip in zip(self.keys[0], clips, strict=True) if clip}, root

    def jobs(self, missing: list[str]) -> list[Job]:
        """A job a file, the largest first, so that no core is left with a long one at the end."""
        jobs: dict[str, Job] = {}
        for key in sorted(missing, key=lambda key: self._clips[key].span.end or math.inf):
            clip = self._clips[key]
            job = jobs.setdefault(clip.hash, Job(self._root() / clip.file, {}, clip.decoded, clip.rate))
            job.spans[key] = clip.span
        if "" in jobs:  # a live clip, which is neither hashed nor cached
            return list(jobs.values())
        self._stamps = {content: (job.path, file_stamp(job.path)) for content, job in jobs.items()}
        now = file_digests(job.path for job in jobs.values())
        for content, job in jobs.items():
            if now[job.path] != content:  # its vectors would be cached under the old content
                raise ScmmError(f"{job.path} has changed since `prepare` read it. Run `dvc repro` again.")
        return sorted(jobs.values(), key=lambda job: -job.path.stat().st_size)

    def checked(self, results: Outcomes) -> Outcomes:
        """Hands each outcome on, to be cached, only if its file did not change while it was read."""
        with closing(results):
            for outcomes in results:
                for path, stamp in {self._stamps[self._clips[outcome.key].hash] for outcome in outcomes}:
                    if not path.exists() or file_stamp(path) != stamp:
                        raise ScmmError(f"{path} changed while it was being read. Run again once it is complete.")
                yield outcomes


def _key(clip: Clip) -> str:
    return digest([clip.hash, clip.span.start, clip.span.end, clip.span.channel, clip.span.crop])
