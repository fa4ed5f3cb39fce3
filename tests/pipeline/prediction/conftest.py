import numpy as np
import pytest

from tests.media import clock_frames, clock_sound, write_media
from tests.workspace import text_rows

SECONDS = 12
KNOWN_WORDS = ["joy", "anger", "fear", "good", "bad", *(f"word{number}" for number in range(4))]  # most of the corpus's


@pytest.fixture
def recorded(workspace):
    """A corpus in which each dialogue is one recording, with a turn a second."""
    for name, shift in (("a b#1.webm", 0), ("other.webm", 48_000)):
        sound = np.roll(clock_sound(SECONDS, 48_000), shift)
        write_media(workspace.root / "corpus" / name, clock_frames(SECONDS), sound, rate=48_000, video_codec="libvpx")
    rows = [
        row
        | {"media": "a b#1.webm" if row["split"] == "test" else "other.webm", "speaker": "ABC"[n * n // 3 % 3]}
        | {"start": n % SECONDS, "end": n % SECONDS + 0.9}
        for n, row in enumerate(text_rows(4, SECONDS))
    ]
    workspace.turns = rows[-SECONDS:]
    workspace.recording = workspace.root / "corpus/a b#1.webm"
    return workspace.table(rows, {"train": {"learning_rate": 0.01, "epochs": 4}})


def evaluated(workspace, task="emotion", where=lambda line: True):
    """The test rows' probabilities from `evaluate`, as the mean over seeds."""
    by_id = {}
    for line in workspace.predictions:
        if (line["split"], line["task"]) == ("test", task) and where(line):
            shares = [float(line[f"p.{name}"]) for name in workspace.manifest.classes[task]]
            by_id.setdefault(line["id"], []).append(shares)
    return np.array([np.mean(seeds, axis=0) for seeds in by_id.values()])


def shares(predictions, task="emotion"):
    return np.array([list(one.probabilities[task].values()) for one in predictions])
