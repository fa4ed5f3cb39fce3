"""Runs an extractor on this machine: in the pool, or for a live turn in this process."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, starmap
from typing import Any, Protocol

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.raw import Raw, RawFrames
from scmm.extractors.video.network import ImageNetwork
from scmm.pipeline.artifacts.step_counts import averaged_down
from scmm.pipeline.extraction.decoding import Decoded, Decoder
from scmm.pipeline.extraction.encoding import Encoder, RawEncoder, VectorEncoder, not_finite, with_steps
from scmm.pipeline.extraction.jobs import ClipInput, ClipJob, Outcome, Outcomes, Piece, TextJob, Vector
from scmm.pipeline.extraction.spec import ExtractorSpec
from scmm.pipeline.extraction.vectors import take_probe
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.pool import Fault, Pool, Worker
from scmm.pipeline.runtime.resources import choose_device, requested_device, use_threads, worker_count
from scmm.pipeline.storage.cache import Failure
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.files import replacing
from scmm.pipeline.storage.hashing import digest, library_versions

_SLOWEST_DECODING = 10  # reaching a clip an hour into a file takes a while, but far less than a tenth of an hour
_JOBS_AHEAD, _PIECES_AT_ONCE = 4, 8  # that a worker has in hand, and that it sends, while the parent runs a GPU


class Runner(Protocol):
    place: str

    def run(self, jobs: list[Any]) -> Outcomes: ...

    def probe(self) -> np.ndarray | None: ...


class LocalRunner:
    """A loaded extractor."""

    def __init__(self, spec: ExtractorSpec) -> None:
        requested_device()
        self.spec, self.place = spec, choose_device() if spec.kind.uses_device else "cpu"
        kind: Any = spec.kind
        self.extractor = kind(spec.options, self.place, *([spec.weights] if spec.weights else []))
        self.extractor.device = self.place
        if isinstance(self.extractor, ImageNetwork | RawFrames):
            self.extractor.fit = spec.section.fit
        if not isinstance(getattr(self.extractor, "width", None), int):
            raise ScmmError(f"{kind.__name__} must set `width` to the length of its vectors.")
        if not isinstance(layers := self.extractor.layers_to_mix, int) or layers < 1 or self.extractor.width % layers:
            raise ScmmError(f"{kind.__name__}.layers_to_mix is {layers!r}. Give a count that divides its `width`.")
        self.decoder = None if spec.modality == "text" else Decoder(spec.modality, spec.section, self.extractor)

    def start(self, uses_cache: bool, tell: Callable[[str], object] = say) -> None:
        """Tells the extractor's caveat, and settles what runs an image network. Both happen once."""
        if caveat := vars(self.extractor).pop("caveat", ""):
            tell(f"{self.spec.label} {caveat}.")
        if not isinstance(network := self.extractor, ImageNetwork) or network.forward:
            return
        failure = (
            _start_from_cache(self.spec, network) if uses_cache and network.suits_the_engine else network.start()[1]
        )
        if failure:
            tell(f"{self.spec.label} stays on PyTorch, since ONNX Runtime cannot run it: {failure}")

    def probe(self) -> np.ndarray | None:
        self.spec.check_files_unchanged()
        return take_probe(self.spec, self.on_every_core)

    def run(self, jobs: list[Any]) -> Outcomes:
        return self.on_every_core(jobs)

    def on_every_core(self, jobs: list[Any]) -> Outcomes:
        """Clips in the pool, and texts on PyTorch's threads."""
        self.start(uses_cache=True)  # before the workers fork, so that they share what it makes
        if self.decoder:
            return run_in_pool(self.decoder, self.encoder(), jobs, self.spec.section.timeout)
        use_threads(worker_count())
        return self.in_this_process(jobs)

    def in_this_process(self, jobs: list[Any]) -> Outcomes:
        if self.spec.reads_dialogues:
            for first in range(0, len(jobs), self.extractor.batch_size):
                yield from self._read_dialogues(jobs[first : first + self.extractor.batch_size])
            return
        yield from self.encoder().encode(chain.from_iterable(map(self._pieces, jobs)))

    def last_turns(self, jobs: list[TextJob]) -> Outcomes:
        """Of each dialogue, the last turn alone."""
        for job in jobs:
            (values,), (tokens,) = self.extractor.extract_last(list(job.values()))
            yield self._outcome(list(job)[-1], values, tokens)

    def encoder(self) -> Encoder:
        if isinstance(self.extractor, Raw):
            return RawEncoder(self.extractor)
        return VectorEncoder(self.extractor, self.spec.pooling, self.spec.steps)

    def _pieces(self, job: Any) -> Iterable[Piece | Outcome]:
        if self.decoder:
            return self.decoder.pieces(self.decoder.read(job))
        ((key, turn),) = job.items()
        return [Piece(key, 0, self.extractor.preprocess(turn.text)), Outcome(key)]

    def _read_dialogues(self, jobs: list[TextJob]) -> Iterator[Outcome]:
        dialogues, keys = [list(job.values()) for job in jobs], chain(*jobs)
        if not self.spec.steps:
            yield from starmap(self._outcome, zip(keys, chain(*self.extractor.extract(dialogues)), strict=True))
            return
        vectors, tokens = zip(*self.extractor.extract_with_tokens(dialogues), strict=True)
        yield from starmap(self._outcome, zip(keys, chain(*vectors), chain(*tokens), strict=True))

    def _outcome(self, key: str, values: np.ndarray, tokens: np.ndarray | None = None) -> Outcome:
        if not np.isfinite(values).all():
            return Outcome(key, not_finite())
        if tokens is None or not self.spec.steps:
            return Outcome(key, Vector(values))
        return Outcome(key, with_steps(Vector(values), averaged_down([tokens], len(tokens), self.spec.steps)))


class LiveRunner:
    """Starts no process, so that a turn is answered at once."""

    def __init__(self, loaded: LocalRunner) -> None:
        self.loaded, self.place = loaded, loaded.place

    def run(self, jobs: list[Any]) -> Outcomes:
        return self.loaded.last_turns(jobs) if self.loaded.spec.reads_dialogues else self.loaded.in_this_process(jobs)

    def probe(self) -> np.ndarray | None:
        self.loaded.start(uses_cache=False)
        return take_probe(self.loaded.spec, self.run)


def run_in_pool(decoder: Decoder, encoder: Encoder, jobs: Iterable[ClipJob], timeout: float) -> Outcomes:
    """The workers decode, and on a CPU they encode too. A GPU belongs to this process, and they only feed it."""
    feeds_device = encoder.extractor.device != "cpu"

    def work(worker: Worker) -> None:
        pieces = (one for job in worker.jobs() for one in decoder.pieces(_watched(decoder, job, worker, timeout)))
        if feeds_device:
            _send_pieces(pieces, worker)
        else:
            for outcome in encoder.encode(pieces):
                worker.finish(outcome.key, outcome)

    pool = Pool(work, _file_name, worker_count(), jobs_ahead=_JOBS_AHEAD * feeds_device)
    with closing(pool.run(jobs)) as messages:
        for message in messages:
            if not message:
                yield None
            elif isinstance(message.content, Fault):
                yield Outcome(message.key, Failure(f"the decoder {message.content.cause}", lasting=False))
            elif feeds_device:
                yield from chain.from_iterable(map(encoder.feed, message.content))
            else:
                yield message.content
    yield from encoder.flush()


def _file_name(clip: ClipInput) -> str:
    return clip.excerpts[0][0].name if clip.excerpts else "the probe"


def _watched(decoder: Decoder, job: ClipJob, worker: Worker, timeout: float) -> Decoded:
    """A hang or a crash is the fault of the first clip that is not decoded yet."""
    decoded, waiting = decoder.read(job), dict(job)
    while waiting:
        key, clip = next(iter(waiting.items()))
        reach = max((span.end or span.start or 0 for _, span in clip.excerpts), default=0)
        with worker.watching(key, timeout + reach / _SLOWEST_DECODING):
            key, content = next(decoded)
        if isinstance(content, Outcome):
            del waiting[key]
        yield key, content


def _send_pieces(messages: Iterator[Piece | Outcome], worker: Worker) -> None:
    held: list[Piece | Outcome] = []
    for message in messages:
        held.append(message)
        if isinstance(message, Outcome) or len(held) >= _PIECES_AT_ONCE:
            (worker.finish if isinstance(message, Outcome) else worker.tell)(message.key, held)
            held = []


def _start_from_cache(spec: ExtractorSpec, network: ImageNetwork) -> str:
    """Keeps the network's export to ONNX. It returns why the engine failed, if it did."""
    weights = [spec.identity.get(part) for part in ("extractor", "options", "files", "version", "int8")]
    key = digest([weights, library_versions([*network.libraries, "torch", "onnx", "onnxruntime"])])
    with use_entry("exports", key, spec.label, exclusive=True) as folder:
        file = folder / "network.onnx"
        exported, failure = network.start(file.read_bytes() if file.exists() else b"")
        if exported:
            with replacing(file) as draft:
                draft.write_bytes(exported)
    return failure
