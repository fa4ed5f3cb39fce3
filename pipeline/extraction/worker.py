"""The process that decodes clips, and on the CPU also runs the extractor."""

import gc
import sys
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from scmm.errors import explain
from scmm.pipeline.extraction.decoding import Decoder
from scmm.pipeline.extraction.encoding import Encoder
from scmm.pipeline.extraction.handover import Handover
from scmm.pipeline.extraction.messages import Outcome
from scmm.pipeline.runtime.processes import serve_only

READY = "ready"
T = TypeVar("T")


@dataclass(frozen=True)
class Decoded:
    """The decoder is done with this clip, so a later hang or crash is not its fault."""

    key: str


@dataclass(frozen=True)
class Failure:
    message: str
    is_bug: bool


def serve(pipe: Connection, stalled_since: Any, parent: int, decoder: Decoder, encoder: Encoder | Handover) -> None:
    """Asks for jobs until it gets None."""
    gc.freeze()  # or its collector would copy every page that it shares with the parent
    serve_only(parent)
    _use_one_thread()
    gc.set_threshold(700)  # Python's own. The command line sweeps rarely, and openSMILE's buffers would pile up
    try:
        while True:
            pipe.send(READY)
            if (job := pipe.recv()) is None:
                break
            for message in decoder.pieces(_timed(decoder.read(job), stalled_since)):
                if isinstance(message, Outcome):
                    pipe.send(Decoded(message.key))
                for result in encoder.feed(message):
                    pipe.send(result)
        for result in encoder.flush():
            pipe.send(result)
    except Exception as error:
        explanation = explain(error)
        pipe.send(Failure(explanation or traceback.format_exc(), is_bug=explanation is None))


def _timed(steps: Iterator[T], stalled_since: Any) -> Iterator[T]:
    """Shows the parent since when the decoder has been running; 0 while it is not."""
    stalled_since.value = time.monotonic()
    for step in steps:
        stalled_since.value = 0
        yield step
        stalled_since.value = time.monotonic()
    stalled_since.value = 0


def _use_one_thread() -> None:
    """There is a worker a core, and OpenMP's threads do not survive a fork."""
    threadpool_limits(1)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
