"""Carries a worker's pieces to the parent, which runs the GPU, through shared memory."""

import mmap
import pickle
from dataclasses import dataclass
from multiprocessing.sharedctypes import RawValue

from scmm.pipeline.extraction.messages import Outcome, Piece

_RING_BYTES = 8 << 20  # over a second of a worker's frames
_MOST_PIECES = 8  # in a parcel


@dataclass(frozen=True, slots=True)
class Parcel:
    """Pickled messages, with where their arrays lie in the ring. The places count all bytes that ever passed."""

    pickled: bytes
    places: list[tuple[int, int]]


class Handover:
    """Made before the fork. The worker feeds it as it would an encoder, and the parent unpacks its parcels in order."""

    def __init__(self) -> None:
        self.ring = mmap.mmap(-1, _RING_BYTES)  # anonymous, so a killed run leaves nothing and /dev/shm may be small
        self.written, self.read = 0, RawValue("q", 0)
        self.held: list[Piece | Outcome] = []

    def feed(self, message: Piece | Outcome) -> list[Parcel]:
        self.held.append(message)
        return self.flush() if isinstance(message, Outcome) or len(self.held) >= _MOST_PIECES else []

    def flush(self) -> list[Parcel]:
        held, self.held, places = self.held, [], list[tuple[int, int]]()

        def stays_in_the_pickle(array: pickle.PickleBuffer) -> bool:
            """What finds no room goes through the pipe, which holds the worker up until the parent reads."""
            content, room = array.raw(), len(self.ring) - self.written % len(self.ring)
            start = self.written + room * (len(content) > room)  # no array wraps around
            if len(content) > len(self.ring) or start + len(content) - self.read.value > len(self.ring):
                return True
            self.written = start + len(content)
            self.ring[self._within(start, self.written)] = content
            places.append((start, self.written))
            return False

        return [Parcel(pickle.dumps(held, 5, buffer_callback=stays_in_the_pickle), places)] if held else []

    def unpack(self, parcel: Parcel) -> list[Piece | Outcome]:
        """The arrays are copied, since an extractor may keep them."""
        arrays = [bytearray(memoryview(self.ring)[self._within(*place)]) for place in parcel.places]
        if parcel.places:
            self.read.value = parcel.places[-1][1]
        return pickle.loads(parcel.pickled, buffers=arrays)

    def _within(self, start: int, end: int) -> slice:
        return slice(first := start % len(self.ring), first + end - start)
