"""The one way from a manifest to a modality's features: for the stage, `predict`, `score` and online use."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np

from scmm.extractors.fitted import Turn
from scmm.pipeline.artifacts.manifest import Manifest, Problem, Utterance
from scmm.pipeline.artifacts.step_counts import STEPS_VERSION
from scmm.pipeline.extraction.faces import SPEAKER, WITHOUT_SPEAKER
from scmm.pipeline.extraction.inputs import Clips, Keys, Texts
from scmm.pipeline.extraction.jobs import Vector
from scmm.pipeline.extraction.result import Extracted, Part
from scmm.pipeline.extraction.runners import Runner
from scmm.pipeline.extraction.spec import ExtractorSpec
from scmm.pipeline.extraction.vectors import VectorCache
from scmm.pipeline.runtime.console import say
from scmm.pipeline.storage.cache import Failure, Results
from scmm.pipeline.storage.store import Store

Root = Callable[[], Path]  # gives the media's folder, and is called only if a vector is missing


class Source(Protocol):
    """What gives one extractor's part of the features: a featurizer, or a file of vectors."""

    def featurize(self, manifest: Manifest, root: Root) -> AbstractContextManager[Part]: ...


@contextmanager
def featurize(sources: Sequence[Sequence[Source]], manifest: Manifest, root: Root) -> Iterator[list[Extracted]]:
    """Joins a modality's extractors. Each has one source, or one for each fold, and so has the result."""
    with ExitStack() as stack:
        parts: dict[int, list[Part]] = {}
        # Files first, since a mistake in one is found in moments.
        for place, own in sorted(enumerate(sources), key=lambda pair: isinstance(pair[1][0], Featurizer)):
            parts[place] = [
                stack.enter_context(source.featurize(manifest.in_fold(fold) if fold else manifest, root))
                for fold, source in enumerate(own)
            ]
        ordered = [parts[place] for place in range(len(sources))]
        present = np.all([part.present for own in ordered for part in own], axis=0)
        yield [Extracted([own[fold % len(own)] for own in ordered], present) for fold in range(max(map(len, ordered)))]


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
        failures: dict[str | None, str] = {}
        notes: dict[str | None, str] = {}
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
            problems=[
                problem
                for row, key in zip(rows, keys[0], strict=True)
                if (problem := self._problem(row, notes.get(key), failures.get(key)))
            ],
            width=width * len(keys),
            appended=width * (len(keys) - 1),
            blocks=lambda: map(np.hstack, zip(*(vectors.blocks(own, width) for own in usable), strict=True)),
            step_width=shapes[0][1] if shapes else 0,
            steps=lambda numbers: vectors.steps_of([str(usable[0][number]) for number in numbers]),
            step_counts=[count for count, _ in shapes],
            probe=vectors.probe,
            layers=layers,
        )

    def _problem(self, row: Utterance, note: str | None, failure: str | None) -> Problem | None:
        modality = self.spec.modality
        if note or failure == WITHOUT_SPEAKER["mask"]:
            return Problem(row.id, SPEAKER, note or WITHOUT_SPEAKER["mask"])
        if failure:
            file = row.clips[modality].file if modality in row.clips else ""
            return Problem(row.id, modality, f"{file}: {failure}" if file else failure)
        return Problem(row.id, modality, "the text is empty") if modality == "text" and not row.text else None


def _of_rows(keys: list[str | None], only: Container[int] | None) -> list[str | None]:
    return keys if only is None else [key if row in only else None for row, key in enumerate(keys)]
