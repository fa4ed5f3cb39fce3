"""The one way from a manifest to a modality's features: for the stage, `predict`, `score` and online use."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np

from scmm.extractors.fitted import Turn
from scmm.pipeline.artifacts.manifest import Manifest, Problem, Utterance
from scmm.pipeline.artifacts.raw import CLIPS, CachedClips, HeldInput, RawClip
from scmm.pipeline.artifacts.step_counts import STEPS_VERSION
from scmm.pipeline.extraction.faces import SPEAKER, WITHOUT_SPEAKER
from scmm.pipeline.extraction.inputs import Clips, Keys, Texts
from scmm.pipeline.extraction.jobs import Vector
from scmm.pipeline.extraction.result import Extracted, Part, RawPart
from scmm.pipeline.extraction.runners import LocalRunner, Runner
from scmm.pipeline.extraction.spec import ExtractorSpec
from scmm.pipeline.extraction.vectors import VectorCache
from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.cache import Cache, Failure, Results
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.storage.store import Store

Root = Callable[[], Path]  # gives the media's folder, and is called only if a vector is missing
_Causes = dict[str | None, str]  # by key


class Source(Protocol):
    """What gives one extractor's part of the features: a featurizer, or a file of vectors."""

    def featurize(self, manifest: Manifest, root: Root) -> AbstractContextManager[Part]: ...


@contextmanager
def featurize(
    sources: Sequence[Sequence[Source]], manifest: Manifest, root: Root, raw: "RawSource | None" = None
) -> Iterator[list[Extracted]]:
    """Joins a modality's extractors and its raw input. An extractor has one source or one a fold, as has the result."""
    with ExitStack() as stack:
        parts: dict[int, list[Part]] = {}
        # Files first, since a mistake in one is found in moments.
        for place, own in sorted(enumerate(sources), key=lambda pair: isinstance(pair[1][0], Featurizer)):
            parts[place] = [
                stack.enter_context(source.featurize(manifest.in_fold(fold) if fold else manifest, root))
                for fold, source in enumerate(own)
            ]
        ordered = [parts[place] for place in range(len(sources))]
        read = stack.enter_context(raw.read(manifest, root)) if raw else None
        present = np.all([part.present for own in ordered for part in own] + ([read.present] if read else []), axis=0)
        folds = range(max(map(len, ordered), default=1))
        yield [Extracted([own[fold % len(own)] for own in ordered], present, read) for fold in folds]


class Featurizer:
    """One extractor: from a manifest's rows, through the cache, to its part of the features."""

    def __init__(
        self,
        spec: ExtractorSpec,
        runner_of: Callable[[ExtractorSpec], Runner],
        live: bool = False,
        earlier: Sequence[Turn] = (),
    ) -> None:
        """`runner_of` is called only if a vector is missing.

        A `live` one reads one row, which follows the `earlier` turns, and neither caches nor prints.
        """
        self.spec, self.runner_of, self.live, self.earlier = spec, runner_of, live, earlier

    @contextmanager
    def featurize(self, manifest: Manifest, root: Root, only: Container[int] | None = None) -> Iterator[Part]:
        """Rows whose numbers are not in `only` count as absent."""
        spec, is_text = self.spec, self.spec.modality == "text"
        runner = cache(lambda: self.runner_of(spec))
        inputs = (
            Texts(spec, manifest, self.live, self.earlier)
            if is_text
            else Clips(spec.modality, manifest, root, spec.faces)
        )
        keys = [_of_rows(column, only) for column in inputs.keys]
        wanted = list(dict.fromkeys(key for own in keys for key in own if key))

        def compute(missing: list[str]) -> Results[Vector | Failure]:
            if not self.live:
                say(f"{spec.label}: running on {runner().place}. Licence: {spec.kind.licence or 'not stated'}.")
            return inputs.run(missing, runner().run)

        with self._store("vectors") as store, self._store("steps") as steps:
            vectors = VectorCache(spec, store, steps, keys[0])
            if not self.live and vectors.missing(wanted):
                vectors.follow(runner().probe())
            vectors.fill(wanted, compute, "" if self.live else spec.label)
            runner.cache_clear()  # so that one extractor is in memory at a time
            part = self._part(manifest.utterances, keys, vectors)
            if isinstance(inputs, Texts):
                part.problems.extend(one for row in manifest.utterances for one in inputs.unknown[row.id])
            yield part

    @contextmanager
    def _store(self, kind: str) -> Iterator[Store]:
        """Steps have an entry for each count, so the vectors' keys know nothing of them."""
        counted = {"steps": [self.spec.steps, STEPS_VERSION]} if kind == "steps" else {}
        is_kept = not self.live and (kind == "vectors" or self.spec.steps)
        entry = self.spec.cache_entry(kind, lambda identity: identity | counted) if is_kept else None
        with entry or nullcontext() as folder, Store(folder) as store:
            yield store

    def _part(self, rows: list[Utterance], keys: Keys, vectors: VectorCache) -> Part:
        distinct, width, layers = list(dict.fromkeys(key for own in keys for key in own if key)), 0, 1
        failures, notes = _Causes(), _Causes()
        for key, value in zip(distinct, vectors.read(distinct), strict=True):
            if isinstance(value, Failure):
                failures[key] = value.cause
            else:
                width, layers = len(value.values), value.layers
                notes |= {key: value.note} if value.note else {}
        usable = [[None if key in failures else key for key in own] for own in keys]
        shapes = list(vectors.step_shapes.values())
        return Part(
            name=self.spec.name,
            present=np.array([key is not None for key in usable[0]]),
            problems=_problems(self.spec.modality, rows, keys[0], notes, failures),
            width=width * len(keys),
            appended=width * (len(keys) - 1),
            blocks=lambda: map(np.hstack, zip(*(vectors.blocks(own, width) for own in usable), strict=True)),
            step_width=shapes[0][1] if shapes else 0,
            steps=lambda numbers: vectors.steps_of([str(usable[0][number]) for number in numbers]),
            step_counts=[count for count, _ in shapes],
            probe=vectors.probe,
            layers=layers,
        )


class RawSource:
    """A modality as a model reads it raw: the rows' text, or their clips, which are decoded into the cache."""

    def __init__(
        self, spec: ExtractorSpec, runner_of: Callable[[ExtractorSpec], Runner] = LocalRunner, live: bool = False
    ) -> None:
        """As for a `Featurizer`."""
        self.spec, self.runner_of, self.live = spec, runner_of, live

    @contextmanager
    def read(self, manifest: Manifest, root: Root, only: Container[int] | None = None) -> Iterator[RawPart]:
        """Clips whose rows are not in `only` count as absent. The others are safe from pruning meanwhile."""
        spec, rows = self.spec, manifest.utterances
        if spec.modality == "text":
            texts = [row.text for row in rows]
            yield RawPart(HeldInput(texts), np.array(list(map(bool, texts))), _problems("text", rows, texts, {}, {}))
            return
        inputs = Clips(spec.modality, manifest, root, spec.faces)
        keys = _of_rows(inputs.keys[0], only)
        wanted = list(dict.fromkeys(filter(None, keys)))

        def compute(missing: list[str]) -> Results[RawClip | Failure]:
            runner = self.runner_of(spec)
            if not self.live:
                say(f"{spec.label}: running on {runner.place}.")
            return inputs.run(missing, runner.run)

        with nullcontext() if self.live else use_entry("clips", digest(spec.identity), spec.label) as entry:
            with Store(entry) as store:  # closed before any training forks
                clips = _ClipCache(store)
                clips.fill(wanted, compute, "" if self.live else spec.label)
                held = {key: one.values for key, one in clips.found(wanted * self.live) if isinstance(one, RawClip)}
            yield RawPart(
                CachedClips(entry, keys) if entry else HeldInput([held.get(key or "") for key in keys]),
                np.array([key is not None and key not in clips.failures for key in keys]),
                _problems(spec.modality, rows, keys, clips.notes, clips.failures),
            )


class _ClipCache(Cache[RawClip | Failure]):
    """It checks each clip once, since a corpus's take gigabytes, and notes what is wrong with any."""

    def __init__(self, store: Store) -> None:
        super().__init__(store, CLIPS)
        self.checked, self.failures, self.notes = set[str](), _Causes(), _Causes()

    def missing(self, keys: Sequence[str]) -> list[str]:
        for key, value in self.found([key for key in keys if key not in self.checked]):
            self.checked.add(key)
            if isinstance(value, Failure):
                self.failures[key] = value.cause
            elif value.note:
                self.notes[key] = value.note
        return [key for key in keys if key not in self.checked]


def _problems(
    modality: str, rows: list[Utterance], keys: Sequence[str | None], notes: _Causes, failures: _Causes
) -> list[Problem]:
    found = (_problem(modality, row, notes.get(key), failures.get(key)) for row, key in zip(rows, keys, strict=True))
    return list(filter(None, found))


def _problem(modality: str, row: Utterance, note: str | None, failure: str | None) -> Problem | None:
    if note or failure == WITHOUT_SPEAKER["mask"]:
        return Problem(row.id, SPEAKER, note or WITHOUT_SPEAKER["mask"])
    if failure:
        file = row.clips[modality].file if modality in row.clips else ""
        return Problem(row.id, modality, f"{file}: {failure}" if file else failure)
    return Problem(row.id, modality, "the text is empty") if modality == "text" and not row.text else None


def _of_rows(keys: list[str | None], only: Container[int] | None) -> list[str | None]:
    return keys if only is None else [key if row in only else None for row, key in enumerate(keys)]
