"""The process that decodes clips, and on the CPU also runs the extractor."""

import ctypes
import os
import signal
import sys
import threading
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
from scmm.pipeline.extraction.messages import Outcome

READY = "ready"
_PR_SET_PDEATHSIG = 1
T = TypeVar("T")


@dataclass(frozen=True)
class Decoded:
    """The decoder is done with this clip, so a later hang or crash is not its fault."""

    key: str


@dataclass(frozen=True)
class Failure:
    message: str
    is_bug: bool


def serve(pipe: Connection, stalled_since: Any, parent: int, decoder: Decoder, encoder: Encoder | None) -> None:
    """Asks for jobs until it gets None. Without an encoder it sends the pieces themselves."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C for all
    _die_with(parent)
    _use_one_thread()
    try:
        while True:
            pipe.send(READY)
            if (job := pipe.recv()) is None:
                break
            for message in decoder.pieces(_timed(decoder.read(job), stalled_since)):
                if isinstance(message, Outcome):
                    pipe.send(Decoded(message.key))
                for result in encoder.feed(message) if encoder else [message]:
                    pipe.send(result)
        for result in encoder.flush() if encoder else ():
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


def _die_with(parent: int) -> None:
    if sys.platform == "linux":  # the kernel does it, even to a worker that hangs in C
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(1)
    else:

        def watch() -> None:
            while os.getppid() == parent:
                time.sleep(0.5)
            os._exit(1)

        threading.Thread(target=watch, daemon=True).start()


def _use_one_thread() -> None:
    """There is a worker a core, and OpenMP's threads do not survive a fork."""
    threadpool_limits(1)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
