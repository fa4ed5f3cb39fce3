"""One recording through the command `scmm predict`, with the real networks. `make newest` and `make oldest` run it."""

import os
import subprocess
import sys

import numpy as np
import pytest

from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import Span
from tests.media import clock_frames, clock_sound, write_media
from tests.workspace import read_csv, text_rows

pytestmark = [pytest.mark.slow, pytest.mark.smoke]


def test_a_recording_is_labelled_and_nothing_is_leaked(workspace, shared):
    write_media(workspace.root / "corpus/clock.mp4", clock_frames(2), clock_sound(2, 16_000))
    rows = [row | {"media": "clock.mp4", "start": n / 8, "end": n / 8 + 0.5} for n, row in enumerate(text_rows(4, 3))]
    workspace.settings = {"train": {"epochs": 1}}  # and so the default extractors
    workspace.table(rows, {}).run("prepare", "extract_text", "extract_audio", "extract_video", "train")
    speech = next(decode_sound(shared / "ravdess/audio/03-01-01-01-01-01-01.opus", [Span()], 16_000))[1]
    write_media(workspace.root / "talk.mp4", clock_frames(4), np.pad(speech, (0, 4 * 16_000 - len(speech))))

    # Where processes are not forked by default, as on macOS and from Python 3.14, a tracker reports what is left.
    script = "import multiprocessing; multiprocessing.set_start_method('spawn')\n"
    script += "from scmm.pipeline.cli import main; raise SystemExit(main())"
    arguments = ["predict", "talk.mp4", "--model=data/model", "--whisper=tiny", "--speakers=auto", "--output=out.csv"]
    # PyTorch 2.6 makes a temporary folder on import, and leaves it to Python to remove.
    environment = os.environ | {"PYTHONWARNINGS": "always::ResourceWarning,ignore:Implicitly cleaning up"}
    done = subprocess.run([sys.executable, "-c", script, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (row,) = read_csv(workspace.root / "out.csv")
    assert "talking by the door" in row["text"] and row["prediction.emotion"] in ("joy", "anger", "fear")
    assert not [line for line in done.stderr.splitlines() if "leaked" in line or "Warning:" in line], done.stderr
