"""Places decoded sound in time, to the sample."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import av

from scmm.extractors.media.container import frames_of

# Timestamps that jump by more than this mark lost sound, which becomes silence so that later times stay true.
_SHORTEST_GAP = 0.05
_SHORTEST_DELAY = 0.002  # a late start is exact; only later timestamps jitter
_LONGEST_HEAD = 1_000  # packets; an edit list can hide many


def copy_of(stream: av.AudioStream) -> av.AudioStream:
    """With all of its parameters and an unused decoder, which PyAV gives only to a stream of an output."""
    return av.open(io.BytesIO(), "w", format="null").add_stream_from_template(stream, opaque=True)


def new_decoder(stream: av.AudioStream) -> av.AudioCodecContext:
    """Flushing a used one would leave state behind, such as the generator of AAC's noise or AC-3's dither."""
    decoder = copy_of(stream).codec_context
    decoder.options = {"pkt_timebase": str(stream.time_base)}
    return decoder


def is_timed(frame: av.AudioFrame, decoder: av.AudioCodecContext) -> bool:
    """Ogg can misplace the Vorbis frame between a long block and a short one, whose size is no power of two."""
    return frame.pts is not None and (decoder.name != "vorbis" or frame.samples.bit_count() == 1)


@dataclass
class Timeline:
    """Ties timestamps to the count of samples from 0:00."""

    origin: float
    tick: float
    may_overlap: bool  # as the sound of joined parts does
    zero: float = 0.0  # the timestamp of sample 0, which an encoder's delay can move off the origin
    boundary: int = 0  # a sample at which a frame ends
    frame_size: int = 1

    def calibrate(self, stream: av.AudioStream, packets: Iterator[av.Packet]) -> list[av.Packet]:
        """Measures the third frame, which is clear of the encoder's delay. Returns the packets that it took."""
        decoder, clock, head, count = new_decoder(stream), Clock(self, 0), [], 0
        self.zero = self.origin
        for packet in islice(packets, _LONGEST_HEAD):
            head.append(packet)
            for frame in frames_of(decoder, packet):
                count += 1
                self.boundary += clock.advance(frame) + frame.samples
                if count >= 3 and frame.pts is not None and is_timed(frame, decoder):
                    self.zero = frame.pts * self.tick - (self.boundary - frame.samples) / frame.sample_rate
                    self.frame_size = frame.samples
                    return head
        return head

    def first_sample(self, frame: av.AudioFrame, timestamp: int) -> int:
        stamped = (timestamp * self.tick - self.zero) * frame.sample_rate
        # Matroska rounds timestamps to milliseconds, but frames of one size can only end at multiples of it.
        error = math.remainder(stamped + frame.samples - self.boundary, self.frame_size)
        return round(stamped - error if abs(error) <= 1.5 * self.tick * frame.sample_rate else stamped)


@dataclass
class Clock:
    """Follows the frames of one pass."""

    timeline: Timeline
    anchor: int
    expected: float | None = None  # the next frame's timestamp
    is_trimming: bool = False  # whether the last frame lay wholly in an overlap

    def advance(self, frame: av.AudioFrame) -> int:
        """How many samples are missing before the frame. Negative if it overlaps the last, or the anchor."""
        rate, timeline, is_first = frame.sample_rate, self.timeline, self.expected is None
        if self.expected is None:
            self.expected = timeline.zero + self.anchor if self.anchor else timeline.origin
        if frame.pts is None:
            gap = 0
        elif is_first and self.anchor:
            gap = timeline.first_sample(frame, frame.pts) - self.anchor * rate
        else:
            late = frame.pts * timeline.tick - self.expected
            overlaps = timeline.may_overlap and late < (0 if self.is_trimming else -_SHORTEST_GAP)
            gap = round(late * rate) if overlaps or late > (_SHORTEST_DELAY if is_first else _SHORTEST_GAP) else 0
            gap = max(gap, -frame.samples)
            self.is_trimming = gap == -frame.samples
        self.expected += (gap + frame.samples) / rate
        return gap
