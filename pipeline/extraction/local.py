"""Computes vectors on this machine."""

import sys
from collections.abc import Callable, Iterable
from itertools import chain, islice, starmap
from pathlib import Path
from typing import Any

from scmm.errors import ScmmError
from scmm.extractors.video.network import ImageNetwork
from scmm.pipeline.extraction.choice import Choice
from scmm.pipeline.extraction.decoding import Decoder
from scmm.pipeline.extraction.encoding import Encoder, with_steps
from scmm.pipeline.extraction.exports import start_network
from scmm.pipeline.extraction.messages import Outcome, Outcomes, Piece, TextJob
from scmm.pipeline.extraction.pool import Pool
from scmm.pipeline.extraction.step_counts import averaged_down
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import choose_device, requested_device, worker_count


class LocalRunner:
    """A loaded extractor. It yields outcomes a few at a time, as they are finished."""

    def __init__(self, choice: Choice, fitted: Path | None = None) -> None:
        requested_device()
        self.choice, self.place = choice, choose_device() if choice.kind.uses_device else "cpu"
        kind: Any = choice.kind
        self.extractor = kind(choice.options, self.place, *([fitted] if fitted else []))
        self.extractor.device = self.place
        if isinstance(self.extractor, ImageNetwork):
            self.extractor.fit = choice.section.fit
        if not isinstance(getattr(self.extractor, "width", None), int):
            raise ScmmError(f"{kind.__name__} must set `width` to the length of its vectors.")
        if not isinstance(layers := self.extractor.layers_to_mix, int) or layers < 1 or self.extractor.width % layers:
            raise ScmmError(f"{kind.__name__}.layers_to_mix is {layers!r}. Give a count that divides its `width`.")
        self.decoder = None if choice.modality == "text" else Decoder(choice.modality, choice.section, self.extractor)

    def start(self, uses_cache: bool, tell: Callable[[str], object] = say) -> None:
        """Settles what runs an image network, once."""
        is_waiting = isinstance(self.extractor, ImageNetwork) and not self.extractor.forward
        if is_waiting and (notice := start_network(self.choice, self.extractor, uses_cache)):
            tell(notice)

    def run(self, jobs: Iterable[Any]) -> Outcomes:
        """On every core: clips in a pool of workers, and texts on PyTorch's threads."""
        self.start(uses_cache=True)  # before the workers fork, so that they share what it makes
        if self.decoder:
            return Pool(self.decoder, self._encoder(), worker_count(), self.choice.section.timeout).run(jobs)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(worker_count())
        return self.run_in_process(jobs)

    def run_in_process(self, jobs: Iterable[Any]) -> Outcomes:
        if self.choice.reads_dialogues:
            remaining = iter(jobs)
            yield from map(self._read_dialogues, iter(lambda: list(islice(remaining, self.extractor.batch_size)), []))
            return
        encoder = self._encoder()
        for job in jobs:
            if self.decoder:
                yield from map(encoder.feed, self.decoder.pieces(self.decoder.read(job)))
            else:
                (key,) = job.keys
                yield encoder.feed(Piece(key, 0, self.extractor.preprocess(job.content))) + encoder.feed(Outcome(key))
        yield encoder.flush()

    def _read_dialogues(self, jobs: list[TextJob]) -> list[Outcome]:
        dialogues, keys = [job.content for job in jobs], [key for job in jobs for key in job.keys]
        if not (most := self.choice.steps):
            return list(starmap(Outcome, zip(keys, chain(*self.extractor.extract(dialogues)), strict=True)))
        vectors, tokens = zip(*self.extractor.extract_with_tokens(dialogues), strict=True)
        turns = zip(keys, chain(*vectors), chain(*tokens), strict=True)
        return [with_steps(key, vector, averaged_down([some], len(some), most)) for key, vector, some in turns]

    def _encoder(self) -> Encoder:
        return Encoder(self.extractor, self.choice.pooling, self.choice.steps)
