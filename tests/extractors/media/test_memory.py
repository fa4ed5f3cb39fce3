"""FFmpeg reports a failed allocation as damage, so a starved decoder must not take damage at its word."""

import subprocess
import sys

import numpy as np
import pytest

from scmm.extractors import memory
from scmm.extractors.media.container import duration_of
from tests.extractors.media.test_picture import sample
from tests.media import moving_frames, write_media

STARVED = """
import hashlib, os, pathlib, resource, sys
from scmm.extractors.media import container
from scmm.extractors.media.picture import decode_picture
from scmm.extractors.media.span import Span

container._MEMORY_TO_OPEN = 8 << 20  # so that memory runs out while decoding
for megabytes in [4_000, *range(0, 30, 2)]:
    if not os.fork():
        limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (megabytes << 20)
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        try:
            digest = hashlib.sha256()
            for _, piece in decode_picture(pathlib.Path(sys.argv[1]), [Span()], 4):
                digest.update(piece if hasattr(piece, "shape") else repr(piece).encode())
            print(digest.hexdigest(), flush=True)
        except MemoryError:
            print("MemoryError", flush=True)
        os._exit(0)
    assert not os.wait()[1]
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_starved_decoder_gives_the_clean_frames_or_a_memory_error(tmp_path):
    frames = [(time, pixels.repeat(15, 0).repeat(20, 1)) for time, pixels in moving_frames(1)]
    path = write_media(tmp_path / "a.mp4", frames, codec_options={"preset": "veryfast"})
    run = subprocess.run([sys.executable, "-c", STARVED, path], capture_output=True, text=True, check=True)
    clean, *starved = run.stdout.split()
    assert len(starved) == 15 and "MemoryError" in starved and set(starved) <= {clean, "MemoryError"} != {clean}


def test_damage_is_not_believed_when_memory_is_short(tmp_path, monkeypatch):
    path = write_media(tmp_path / "a.mp4", moving_frames(2), codec_options={"g": "5"})
    content = np.frombuffer(path.read_bytes(), np.uint8).copy()
    content[len(content) // 3 :][:2_000] = 255
    path.write_bytes(content.tobytes())
    (garbage := tmp_path / "b.mp4").write_bytes(b"not media")
    assert sample(path, fps=10)[0] and duration_of(garbage) is None
    monkeypatch.setattr(memory, "_HEADROOM", 1 << 60)
    with pytest.raises(MemoryError):
        sample(path, fps=10)
    with pytest.raises(MemoryError):
        duration_of(garbage)
