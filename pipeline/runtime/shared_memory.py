"""Carries a worker's arrays to its parent without a pipe, which would hold the worker up until the parent reads."""

import mmap
import pickle
from dataclasses import dataclass
from multiprocessing.sharedctypes import RawValue
from typing import Any

_RING_BYTES = 8 << 20  # over a second of a worker's frames


@dataclass(frozen=True, slots=True)
class Parcel:
    """A pickled message, with where its arrays lie in the ring. The places count all bytes that ever passed."""

    pickled: bytes
    places: list[tuple[int, int]]


class Ring:
    """Made before the fork. The worker packs, and the parent unpacks the parcels in the same order."""

    def __init__(self) -> None:
        self.memory = mmap.mmap(-1, _RING_BYTES)  # anonymous, so a killed run leaves nothing and /dev/shm may be small
        self.written, self.read = 0, RawValue("q", 0)

    def pack(self, message: Any) -> Parcel:
        places, size = list[tuple[int, int]](), len(self.memory)

        def stays_in_the_pickle(array: pickle.PickleBuffer) -> bool:
            content, room = array.raw(), size - self.written % size
            start = self.written + room * (len(content) > room)  # no array wraps around
            if len(content) > size or start + len(content) - self.read.value > size:
                return True
            self.written = start + len(content)
            self.memory[self._within(start, self.written)] = content
            places.append((start, self.written))
            return False

        return Parcel(pickle.dumps(message, 5, buffer_callback=stays_in_the_pickle), places)

    def unpack(self, parcel: Parcel) -> Any:
        """The arrays are copied, since the receiver may keep them."""
        arrays = [bytearray(memoryview(self.memory)[self._within(*place)]) for place in parcel.places]
        if parcel.places:
            self.read.value = parcel.places[-1][1]
        return pickle.loads(parcel.pickled, buffers=arrays)

    def _within(self, start: int, end: int) -> slice:
        return slice(first := start % len(self.memory), first + end - start)
