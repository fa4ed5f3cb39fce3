import numpy as np
import pytest

from scmm.pipeline.cli import main
from tests.media import moving_frames, write_media
from tests.tone_speech import spoken
from tests.workspace import read_csv

# Each row's id, its text, and what its clip holds.
TURNS = [
    ("good", "We won our apartment back!", "we won our apartment back"),
    ("host", "Tickets, please.", "tickets please women love"),
    ("cut", "Women love babies, quick.", "babies . ."),
    ("faint", "Oh!", "no"),
    ("other", "Seriously, good game though.", "coffee table guitar monkey"),
    ("silent", "Purple door, peephole, fountain.", ". ."),
    ("chinese", "我们今天去北京吃饭。", "我 们 今 天 去 北 京 吃 饭"),
    ("wordless", "", "umbrella"),
]


def audit(*options):
    assert main(["audit", *options]) == 0


def lines_of(workspace, name="clips.csv"):
    return {line["id"]: line for line in read_csv(workspace.root / "audit" / name)}


@pytest.fixture
def clips(workspace, tone_whisper):
    """A dialogue of train with one fault of each kind, and a row each for dev and test."""
    rows = []
    for name, text, held in [*TURNS, ("dev", "Oh!", "oh"), ("test", "Turkey sandwich.", "turkey sandwich")]:
        split, sound = name if name in ("dev", "test") else "train", spoken(held)
        frames = moving_frames(4)[len(rows) :][: round(len(sound) / 1_600)]
        frames = [(step / 10, frames[0][1] if name == "good" else frame) for step, (_, frame) in enumerate(frames)]
        file = f"{name} #1.webm"
        codec = {"video_codec": "libvpx", "codec_options": {"crf": "4", "b": "1M", "deadline": "realtime"}}
        write_media(workspace.root / "corpus" / file, frames, np.repeat(sound, 3), rate=48_000, **codec)
        speaker, emotion = "Ann" if name in ("good", "dev") else name, "joy" if split == "train" else "fear"
        rows.append({"id": name, "split": split, "dialogue": split, "text": text, "media": file})
        rows[-1] |= {"speaker": speaker, "emotion": "fear" if name == "host" else emotion}
    workspace.turns = rows
    return workspace.table(rows, {})
