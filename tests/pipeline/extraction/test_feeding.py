"""The workers' way to a GPU, with a CPU in its place."""

import os
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scmm.extractors.media.span import Span
from scmm.pipeline.extraction.encoding import VectorEncoder
from scmm.pipeline.extraction.jobs import ClipInput, Outcome, Piece
from scmm.pipeline.extraction.runners import run_in_pool
from scmm.pipeline.runtime import shared_memory
from tests.pipeline.extraction.processes import wait_until

JOBS = [{str(number): ClipInput([(Path(f"{number}.mp4"), Span())])} for number in range(40)]


class NumberedFrames:
    """A decoder. The clip N has 11 frames that are full of N."""

    def __init__(self, before=lambda key: None):
        self.before, self.pieces = before, lambda decoded: (message for _, message in decoded)

    def read(self, job):
        (key,) = job
        self.before(key)
        yield from ((key, Piece(key, number, np.full((224, 224, 3), int(key), np.uint8))) for number in range(11))
        yield key, Outcome(key)


def fed(decoder, before_a_batch=lambda: None, timeout=60):
    def extract(batch):
        before_a_batch()
        return [[frame.mean(), os.getpid()] for frame in batch]

    network = SimpleNamespace(device="cuda", batch_size=16, width=2, layers_to_mix=1, extract=extract)
    return {one.key: one.value for one in run_in_pool(decoder, VectorEncoder(network), JOBS, timeout) if one}


@given(st.lists(st.tuples(st.integers(0, 1_200), st.booleans()), max_size=30))
def test_arrays_arrive_whole_however_full_the_ring_is(sends):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shared_memory, "_RING_BYTES", 1_000)
        ring = shared_memory.Ring()
    arrays = [np.random.default_rng(n).integers(256, size=size, dtype=np.uint8) for n, (size, _) in enumerate(sends)]
    waiting, arrived = [], []
    for array, (_, is_read) in zip(arrays, sends, strict=True):
        waiting.append(ring.pack([Piece("", 0, {"nested": array})]))
        while is_read and waiting:
            arrived += ring.unpack(waiting.pop(0))
    arrived += [piece for parcel in waiting for piece in ring.unpack(parcel)]
    assert [piece.item["nested"].tobytes() for piece in arrived] == [array.tobytes() for array in arrays]


def test_frames_do_not_pass_through_the_pipe():
    ring = shared_memory.Ring()
    for parcel in map(ring.pack, [*NumberedFrames().read(JOBS[1])] * 20):  # around the ring more than once
        assert len(parcel.pickled) < 2_000 and ring.unpack(parcel)
    assert ring.read.value >= 20 * 11 * 224 * 224 * 3


def test_the_parent_runs_the_network_on_each_clips_own_frames():
    vectors = {key: vector.values.tolist() for key, vector in fed(NumberedFrames()).items()}
    assert vectors == {str(number): [number, os.getpid()] for number in range(40)}


def test_workers_go_on_to_further_clips_while_the_network_runs(tmp_path):
    decoder = NumberedFrames(lambda key: (tmp_path / key).touch())
    assert len(fed(decoder, lambda: wait_until(lambda: len(list(tmp_path.iterdir())) >= 5))) == 40


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["hung", "crashed"])
def test_a_clip_that_stops_a_worker_costs_none_of_the_clips_that_it_has_in_hand(fault):
    def before(key):
        if key == "2":
            signal.signal(signal.SIGSEGV, signal.SIG_DFL)
            time.sleep(600) if fault == "hung" else os.kill(os.getpid(), signal.SIGSEGV)

    outcomes = fed(NumberedFrames(before), timeout=1)
    assert fault in outcomes.pop("2").cause
    assert {key: one.values[0] for key, one in outcomes.items()} == {str(n): n for n in range(40) if n != 2}
