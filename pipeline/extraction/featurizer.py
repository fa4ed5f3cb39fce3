"""The one way from a manifest to a modality's features: for the stage, `predict`, `score` and online use."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.extraction.extracted import Extracted, Part
from scmm.pipeline.extraction.lineup import Lineup
from scmm.pipeline.extraction.member import Member, Where
from scmm.pipeline.extraction.precomputed import Precomputed


class Featurizer:
    """It loads each extractor when a vector is first missing, and keeps it unless told not to."""

    def __init__(self, lineup: Lineup, folder: Path, keeps_loaded: bool = True) -> None:
        """`folder` is where the lineup is saved, with the weights of its fitted extractors."""
        self.lineup, self.keeps_loaded = lineup, keeps_loaded
        choices = (source for source in lineup.sources if isinstance(source, Choice))
        self.members = [Member(choice, lineup.folder_of(choice, folder)) for choice in choices]

    @contextmanager
    def featurize(
        self, manifest: Manifest, root: Callable[[], Path], folds: Sequence[int] = (0,), where: Where | None = None
    ) -> Iterator[list[Extracted]]:
        """For each fold if an extractor is fitted, and otherwise once.

        `root` gives the media's folder, and is called only if a vector is missing.
        """
        with ExitStack() as stack:
            parts: dict[str, list[Part]] = {source.name: [] for source in self.lineup.sources}
            for source in self.lineup.sources:
                if isinstance(source, Precomputed):  # first, since a mistake in a file is found in moments
                    parts[source.name].append(stack.enter_context(source.read(manifest)))
            for member in self.members:
                for fold in folds if member.choice.is_fitted else folds[:1]:
                    parts[member.choice.name].append(stack.enter_context(member.featurize(manifest, root, fold, where)))
                    if not self.keeps_loaded:
                        member.runners.clear()
            present = np.all([part.present for own in parts.values() for part in own], axis=0)
            count = max(map(len, parts.values()))
            yield [Extracted([own[n % len(own)] for own in parts.values()], present) for n in range(count)]
