"""One extractor of a featurizer: from a manifest's rows, through the cache, to its part of the features."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Literal

import numpy as np

from scmm.pipeline.artifacts.manifest import Manifest, Problem, Utterance
from scmm.pipeline.extraction.cached_steps import CachedSteps
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.extraction.cluster import ClusterRunner
from scmm.pipeline.extraction.extracted import Part
from scmm.pipeline.extraction.face_tracks import SPEAKER, with_cached_tracks
from scmm.pipeline.extraction.frozen_states import frozen_states
from scmm.pipeline.extraction.held_out import interleaved
from scmm.pipeline.extraction.inputs import Clips, Keys, Texts
from scmm.pipeline.extraction.local import LocalRunner
from scmm.pipeline.extraction.messages import Outcome
from scmm.pipeline.extraction.probe import take_probe, tolerance_of
from scmm.pipeline.extraction.step_counts import STEPS_VERSION
from scmm.pipeline.extraction.vectors import Vectors
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import ray_address
from scmm.pipeline.storage.hashing import path_digest
from scmm.pipeline.storage.store import Store

# A live turn runs in this process, and neither touches the cache nor prints. It is the manifest's last row, and
# the others are only its context.
Where = Literal["pool", "ray", "live"]


class Member:
    """It loads its extractor when a vector is first missing, and keeps it."""

    def __init__(self, choice: Choice, folder: Path) -> None:
        """A fitted extractor has each fold's weights in `folder`."""
        self.choice, self.folder = choice, folder
        self.runners: dict[Path | None, LocalRunner] = {}
        # By fold: the weights of each inner fold, with the train rows that they never saw and so are to read.
        self.held_out: dict[int, dict[Path, list[int]]] = {}

    def fitted_weights(self, fold: int) -> Path | None:
        return self.folder / f"fold{fold}" if self.choice.is_fitted else None

    def runner(self, fold: int = 0) -> LocalRunner:
        return self._runner(self.fitted_weights(fold))

    def _runner(self, fitted: Path | None) -> LocalRunner:
        if fitted not in self.runners:
            self.runners[fitted] = LocalRunner(self.choice, fitted)
        return self.runners[fitted]

    @contextmanager
    def featurize(
        self, manifest: Manifest, root: Callable[[], Path], fold: int = 0, where: Where | None = None
    ) -> Iterator[Part]:
        """`root` gives the media's folder, and is called only if a vector is missing."""
        modality, rows, held_out = self.choice.modality, manifest.utterances, self.held_out.get(fold, {})
        where = where or ("ray" if ray_address() else "pool")
        inputs = (
            Texts(self.choice, manifest, fold, is_live=where == "live")
            if modality == "text"
            else Clips(modality, manifest, root, self.choice.faces)
        )
        own = {len(rows) - 1} if where == "live" else set(range(len(rows))).difference(*held_out.values())
        with ExitStack() as stack:
            parts = []
            for fitted, numbers in [(self.fitted_weights(fold), own), *held_out.items()]:
                parts.append(stack.enter_context(self._read(rows, set(numbers), inputs, fitted, where)))
                if held_out:  # one encoder in memory at a time
                    self.runners.clear()
            yield interleaved(parts) if held_out else parts[0]

    @contextmanager
    def _read(
        self, rows: list[Utterance], numbers: set[int], inputs: Texts | Clips, fitted: Path | None, where: Where
    ) -> Iterator[Part]:
        """The rows with these numbers. The others count as absent."""
        choice, wanted = self.choice, slice(-1 if (is_live := where == "live") else 0, None)
        keys = [[key if row in numbers else None for row, key in enumerate(column)][wanted] for column in inputs.keys]

        def compute(missing: list[str]) -> Iterator[list[Outcome]]:
            if is_live:
                yield from self._runner(fitted).run_in_process(inputs.jobs(missing))
                return
            runner = ClusterRunner(choice, fitted) if where == "ray" else self._runner(fitted)
            say(f"{choice.label}: running on {runner.place}. Licence: {choice.kind.licence or 'not stated'}.")
            with frozen_states(choice) as frozen:
                if frozen and isinstance(runner, LocalRunner):
                    yield from frozen.run(missing, inputs, runner)
                    return
            if isinstance(inputs, Texts):
                yield from runner.run(inputs.jobs(missing))
                return
            yield from with_cached_tracks(
                choice.faces, inputs.jobs(missing), lambda jobs: inputs.checked(runner.run(jobs))
            )

        def probe() -> np.ndarray | None:
            if where != "pool":
                return None
            runner = self._runner(fitted)
            choice.check_files_unchanged()
            return take_probe(choice, runner.run)

        def key_of(identity: dict) -> dict:
            return identity | {"fitted": path_digest(fitted)} if fitted else identity

        def store_of(kind: str, key_of: Callable[[dict], dict]) -> Store:
            return stack.enter_context(
                Store(None if is_live else stack.enter_context(choice.cache_entry(kind, key_of)))
            )

        with ExitStack() as stack:
            store, steps = store_of("vectors", key_of), None
            if choice.steps:
                counted = {"steps": [choice.steps, STEPS_VERSION]}
                steps = CachedSteps(store_of("steps", lambda identity: key_of(identity) | counted), keys[0])
            vectors = Vectors(store, None if is_live else choice.label, steps)
            vectors.fill(
                list(dict.fromkeys(key for column in keys for key in column if key)),
                compute,
                probe,
                tolerance_of(choice),
            )
            part = self._part(rows[wanted], keys, vectors)
            if isinstance(inputs, Texts):
                part.problems.extend(problem for row in rows[wanted] for problem in inputs.unknown.get(row.id, ()))
            yield part

    def _part(self, rows: list[Utterance], keys: Keys, vectors: Vectors) -> Part:
        modality, problems = self.choice.modality, []
        for row, key in zip(rows, keys[0], strict=True):
            if key in vectors.notes:
                problems.append(Problem(row.id, SPEAKER, vectors.notes[key]))
            elif key in vectors.problems:
                file = row.clips[modality].file if modality in row.clips else ""
                problems.append(Problem(row.id, modality, f"{file}: " * bool(file) + vectors.problems[key]))
            elif modality == "text" and not row.text:
                problems.append(Problem(row.id, modality, "the text is empty"))
        return Part(
            name=self.choice.name,
            present=np.array([key is not None and key not in vectors.problems for key in keys[0]]),
            problems=problems,
            width=vectors.width * len(keys),
            appended=vectors.width * (len(keys) - 1),
            blocks=lambda: map(np.hstack, zip(*map(vectors.blocks, keys), strict=True)),
            step_width=vectors.steps.width if vectors.steps else 0,
            steps=vectors.steps_of,
            step_counts=list(vectors.steps.lengths.values()) if vectors.steps else (),
            probe=vectors.probe,
            layers=vectors.layers,
        )
