"""A small synthetic corpus in MELD's layout.

An utterance has three independent cues: kind or unkind words, a high or low voice, and a disc or stripes in
the picture. Together they give the emotion, so no two modalities can do without the third.
"""

import wave
from itertools import product
from pathlib import Path

import av
import numpy as np

from scmm.pipeline.corpora.assembly import SYNTHETIC_MARK
from scmm.pipeline.corpora.meld import FOLDERS
from scmm.pipeline.runtime.console import progress, say
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.files import replacing, write_csv

ROWS = {"train": 480, "dev": 96, "test": 208}
_EMOTIONS = dict(
    zip(
        product((True, False), repeat=3),  # kind words, high voice, disc
        ("joy", "surprise", "neutral", "sadness", "anger", "fear", "disgust", "neutral"),
        strict=True,
    )
)
_SENTIMENTS = {"joy": "positive", "surprise": "positive", "neutral": "neutral"}
_SPEAKERS = {"train": "ABCDEF", "dev": "GHI", "test": "JKL"}
_OPENINGS = ("Well,", "Honestly,", "I think", "You know,", "Listen,", "To me", "They say", "After all,")
_SUBJECTS = ("dinner", "film", "trip", "meeting", "concert", "game", "party", "lecture", "hotel", "book")
_VERDICTS = {
    True: ("wonderful", "excellent", "lovely", "fantastic", "delightful", "great"),
    False: ("terrible", "awful", "horrible", "dreadful", "miserable", "bad"),
}
_HEADER = ("Utterance", "Speaker", "Emotion", "Sentiment", "Dialogue_ID", "Utterance_ID")
_RATE, _FPS, _WIDTH, _HEIGHT = 16_000, 10, 128, 96


def generate_demo(root: Path, rows: dict[str, int] = ROWS) -> None:
    with use_entry("locks", "demo", "the demo corpus", exclusive=True):
        if root.exists():  # a parallel experiment was first
            return
        say(f"Generating the synthetic demo corpus in {root}.")
        random = np.random.default_rng(0)
        with replacing(root) as draft, progress("demo", sum(rows.values()), "clip") as bar:
            for split, count in rows.items():
                folder = draft / FOLDERS[split]
                folder.mkdir(parents=True)
                table, dialogue, turn = [], 0, 0
                cues = list(_EMOTIONS)
                for number in random.permutation(count):
                    kind, high, disc = cue = cues[number % len(cues)]
                    seconds = random.uniform(0.5, 0.9)
                    clip = folder / f"dia{dialogue}_utt{turn}"
                    _write_voice(clip.with_suffix(".wav"), high, seconds, random)
                    _write_picture(clip.with_suffix(".mp4"), disc, seconds, random)
                    words = [random.choice(options) for options in (_OPENINGS, _SUBJECTS, _VERDICTS[kind])]
                    speaker, emotion = f"Speaker {random.choice(list(_SPEAKERS[split]))}", _EMOTIONS[cue]
                    sentiment = _SENTIMENTS.get(emotion, "negative")
                    table.append(("{} the {} was {}.".format(*words), speaker, emotion, sentiment, dialogue, turn))
                    dialogue, turn = (dialogue + 1, 0) if turn >= random.integers(2, 8) else (dialogue, turn + 1)
                    bar.update()
                write_csv(draft / f"{split}_sent_emo.csv", _HEADER, table)
            (draft / SYNTHETIC_MARK).write_text(__doc__)


def _write_voice(path: Path, high: bool, seconds: float, random: np.random.Generator) -> None:
    time = np.arange(round(seconds * _RATE)) / _RATE
    pitch = random.uniform(240, 320) if high else random.uniform(95, 135)
    vibrato = 1 + 0.03 * np.sin(2 * np.pi * random.uniform(3, 7) * time)
    phase = 2 * np.pi * np.cumsum(pitch * vibrato) / _RATE
    voice = np.sum([np.sin(harmonic * phase) / harmonic for harmonic in range(1, 9)], axis=0)
    sound = random.uniform(0.1, 0.4) * voice * np.hanning(len(time)) + random.normal(0, 0.005, len(time))
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, _RATE, 0, "NONE", ""))
        file.writeframes((sound * 32_767).astype("<i2").tobytes())


def _write_picture(path: Path, disc: bool, seconds: float, random: np.random.Generator) -> None:
    down, across = np.mgrid[:_HEIGHT, :_WIDTH]
    dark, light = random.integers(0, 90, 3), random.integers(150, 256, 3)
    x, y, size = random.uniform(50, 70), random.uniform(38, 58), random.uniform(16, 30)
    with av.open(path, "w") as file:
        stream = file.add_stream("mpeg4", rate=_FPS)
        stream.width, stream.height, stream.thread_count = _WIDTH, _HEIGHT, 1
        for step in range(round(seconds * _FPS)):
            shape = np.hypot(across - x - step, down - y) < size if disc else (across + step) % size < size / 2
            pixels = np.where(shape[..., None], light, dark).astype(np.uint8)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        file.mux(stream.encode())
