"""Computes vectors on this machine."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.extractors.fitted import Turn
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.extraction.decoding import Decoder
from scmm.pipeline.extraction.encoding import Encoder
from scmm.pipeline.extraction.messages import Job, Outcome, Piece
from scmm.pipeline.extraction.pool import Pool
from scmm.pipeline.runtime.environment import choose_device, requested_device


class LocalRunner:
    """A loaded extractor. Each method yields outcomes a few at a time, as they are finished."""

    def __init__(self, choice: Choice, workers: int, fitted: Path | None = None) -> None:
        self.choice, self.workers = choice, workers
        requested_device()
        self.place = choose_device() if choice.kind.uses_device else "cpu"
        kind: Any = choice.kind
        self.extractor = kind(choice.options, self.place, *([fitted] if fitted else []))
        self.extractor.device = self.place
        if not isinstance(getattr(self.extractor, "width", None), int):
            raise ScmmError(f"{kind.__name__} must set `width` to the length of its vectors.")

    def texts(self, texts: Iterable[tuple[str, str]]) -> Iterator[list[Outcome]]:
        self._use_every_core()
        encoder = Encoder(self.extractor)
        for key, text in texts:
            yield encoder.feed(Piece(key, 0, self.extractor.preprocess(text))) + encoder.feed(Outcome(key))
        yield encoder.flush()

    def dialogues(self, dialogues: Iterable[tuple[list[str], list[Turn]]]) -> Iterator[list[Outcome]]:
        """Each comes with a key for each of its turns."""
        self._use_every_core()
        for keys, turns in dialogues:
            (vectors,) = self.extractor.extract([turns])
            yield [Outcome(key, vector) for key, vector in zip(keys, vectors, strict=True)]

    def clips(self, jobs: Iterable[Job]) -> Iterator[list[Outcome]]:
        section = self.choice.section
        decoder = Decoder(self.choice.modality, section, self.extractor)
        return Pool(decoder, Encoder(self.extractor, section.pooling), self.workers, section.timeout).run(jobs)

    def _use_every_core(self) -> None:
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(self.workers)
