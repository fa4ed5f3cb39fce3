"""Audio and video features for a manifest."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache
from pathlib import Path

import numpy as np

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.features import write_features
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import Clip, Manifest, Problem, Utterance, read_problems
from scmm.pipeline.config.schema import CorpusSection
from scmm.pipeline.corpora.location import corpus_folder
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.extraction.messages import Job, Outcome
from scmm.pipeline.extraction.runners import start_runner
from scmm.pipeline.extraction.vectors import Vectors, cached_vectors
from scmm.pipeline.storage.hashing import digest, file_digests


def extract_media(
    choice: Choice, manifest: Manifest, corpus: CorpusSection, folders: Folders
) -> tuple[int, list[Problem]]:
    """Writes the feature file, and returns its width and the clips that could not be used."""
    modality, rows = choice.modality, manifest.utterances
    absent = [problem for problem in read_problems(folders.problems("corpus")) if problem.modality == modality]
    _check_share(choice, manifest, absent)  # before hours of work on a half-unpacked corpus
    with clip_vectors(choice, rows, corpus_folder(corpus)) as (vectors, keys, problems):
        present = np.array([key is not None and key not in vectors.problems for key in keys])
        if not present.any():
            example = f" For example, {problems[0].cause}." if problems else ""
            raise ScmmError(f"No utterance has usable {modality}.{example} Set {modality}.extractor to none.")
        _check_share(choice, manifest, absent + problems)
        ids = [row.id for row in rows]
        write_features(folders.features(modality), ids, present, vectors.width, [vectors.blocks(keys)])
    return vectors.width, problems


@contextmanager
def clip_vectors(
    choice: Choice, rows: list[Utterance], folder: AbstractContextManager[Path]
) -> Iterator[tuple[Vectors, list[str | None], list[Problem]]]:
    """The cache, filled; each row's key in it; and the unusable clips. `folder` is entered only if one is missing."""
    modality = choice.modality
    keys = [_key(row.clips[modality]) if modality in row.clips else None for row in rows]
    clips = {key: row.clips[modality] for key, row in zip(keys, rows, strict=True) if key}
    with cached_vectors(choice.identity, choice.label) as vectors, ExitStack() as stack:
        root = cache(lambda: stack.enter_context(folder))

        def compute(missing: list[str]) -> Iterator[list[Outcome]]:
            jobs = _jobs({key: clips[key] for key in missing}, root())
            yield from start_runner(choice).clips(jobs)

        vectors.fill(list(clips), compute)
        problems = [
            Problem(row.id, modality, f"{row.clips[modality].file}: {vectors.problems[key]}")
            for key, row in zip(keys, rows, strict=True)
            if key in vectors.problems
        ]
        yield vectors, keys, problems


def _key(clip: Clip) -> str:
    return digest([clip.hash, clip.span.start, clip.span.end, clip.span.channel, clip.span.crop])


def _jobs(clips: dict[str, Clip], root: Path) -> list[Job]:
    """A job a file, the largest first, so that no core is left with a long one at the end."""
    jobs: dict[str, Job] = {}
    for key, clip in sorted(clips.items(), key=lambda pair: pair[1].span.end or float("inf")):
        jobs.setdefault(clip.hash, Job(root / clip.file, {})).spans[key] = clip.span
    now = file_digests(job.path for job in jobs.values())
    for content, job in jobs.items():
        if now[job.path] != content:  # its vectors would be cached under the old content
            raise ScmmError(f"{job.path} has changed since `prepare` read it. Run `dvc repro` again.")
    return sorted(jobs.values(), key=lambda job: -job.path.stat().st_size)


def _check_share(choice: Choice, manifest: Manifest, problems: list[Problem]) -> None:
    """Counted in each split, since a corpus that lacks all of its test clips has only lost a fifth."""
    modality, limit = choice.modality, choice.section.max_unusable
    causes = {problem.id: problem.cause for problem in problems}
    expected = Counter(row.split for row in manifest.utterances if modality in row.clips or row.id in causes)
    for split, total in expected.items():
        lost = [causes[row.id] for row in manifest.utterances if row.split == split and row.id in causes]
        if len(lost) > limit * total:
            raise ScmmError(
                f"{len(lost):,} of the {total:,} {modality} clips in {split} are unusable, which is more than "
                f"{modality}.max_unusable ({limit:g}). Mend the corpus, or raise that share. The first:\n  "
                + "\n  ".join(lost[:5])
            )
