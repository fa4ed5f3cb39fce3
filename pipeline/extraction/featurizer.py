"""The one way from a manifest to a modality's features: for the stage, `predict`, `score` and online use."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.manifest import Manifest, Problem
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.extraction.cluster import ClusterRunner
from scmm.pipeline.extraction.inputs import Clips, Keys, Texts
from scmm.pipeline.extraction.local import LocalRunner
from scmm.pipeline.extraction.messages import Outcome
from scmm.pipeline.extraction.probe import take_probe
from scmm.pipeline.extraction.vectors import Vectors
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import ray_address
from scmm.pipeline.storage.hashing import path_digest
from scmm.pipeline.storage.store import Store

# A live turn runs in this process, and neither touches the cache nor prints.
Where = Literal["pool", "ray", "live"]


@dataclass(frozen=True)
class Extracted:
    """Rows whose vectors are in the cache, to be read a block at a time."""

    vectors: Vectors
    keys: Keys
    present: np.ndarray
    problems: list[Problem]

    @property
    def width(self) -> int:
        return self.vectors.width * len(self.keys)

    def blocks(self) -> Iterator[np.ndarray]:
        return map(np.hstack, zip(*map(self.vectors.blocks, self.keys), strict=True))

    def features(self, width: int) -> Features:
        """All rows at once. `width` is for when no row has a vector that would tell it."""
        absent = np.zeros((len(self.present), width), np.float32)
        return Features(np.concatenate(list(self.blocks())) if self.present.any() else absent, self.present)


class Featurizer:
    """It loads its extractor when a vector is first missing, and keeps it."""

    def __init__(self, choice: Choice, folder: Path) -> None:
        """A fitted extractor has each fold's weights in `folder`."""
        self.choice, self.folder = choice, folder
        self.runners: dict[Path | None, LocalRunner] = {}

    def fitted_weights(self, fold: int) -> Path | None:
        return self.folder / f"fold{fold}" if self.choice.is_fitted else None

    def runner(self, fold: int = 0) -> LocalRunner:
        if (fitted := self.fitted_weights(fold)) not in self.runners:
            self.runners[fitted] = LocalRunner(self.choice, fitted)
        return self.runners[fitted]

    @contextmanager
    def featurize(
        self, manifest: Manifest, root: Callable[[], Path], fold: int = 0, where: Where | None = None
    ) -> Iterator[Extracted]:
        """`root` gives the media's folder, and is called only if a vector is missing."""
        choice, modality, fitted = self.choice, self.choice.modality, self.fitted_weights(fold)
        where = where or ("ray" if ray_address() else "pool")
        inputs = Texts(choice, manifest, fold) if modality == "text" else Clips(modality, manifest, root)

        def compute(missing: list[str]) -> Iterator[list[Outcome]]:
            jobs = inputs.jobs(missing)
            if where == "live":
                yield from self.runner(fold).run_in_process(jobs)
                return
            runner = ClusterRunner(choice, fitted) if where == "ray" else self.runner(fold)
            say(f"{choice.label}: running on {runner.place}. Licence: {choice.kind.licence or 'not stated'}.")
            with closing(runner.run(jobs)) as results:
                for outcomes in results:
                    if isinstance(inputs, Clips):
                        inputs.check_unchanged(outcome.key for outcome in outcomes)
                    yield outcomes

        def probe() -> np.ndarray | None:
            if where != "pool":
                return None
            runner = self.runner(fold)
            choice.check_files_unchanged()
            return take_probe(choice, runner.run)

        def key_of(identity: dict) -> dict:
            return identity | {"fitted": path_digest(fitted)} if fitted else identity

        with (
            nullcontext() if where == "live" else choice.cache_entry("vectors", key_of) as entry,
            Store(entry) as store,
        ):
            vectors = Vectors(store, None if where == "live" else choice.label)
            vectors.fill(list(dict.fromkeys(key for column in inputs.keys for key in column if key)), compute, probe)
            problems = []
            for row, key in zip(manifest.utterances, inputs.keys[0], strict=True):
                if key in vectors.problems:
                    file = row.clips[modality].file if modality in row.clips else ""
                    problems.append(Problem(row.id, modality, f"{file}: " * bool(file) + vectors.problems[key]))
                elif not key and modality == "text":
                    problems.append(Problem(row.id, modality, "the text is empty"))
            present = np.array([key is not None and key not in vectors.problems for key in inputs.keys[0]])
            yield Extracted(vectors, inputs.keys, present, problems)
