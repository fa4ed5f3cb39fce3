"""A language in which each word is a tone of its own, and a stand-in for Whisper that hears it."""

import re
from itertools import groupby

import numpy as np

from scmm.pipeline.speech.words import Word
from tests.media import pitch, tone

WORDS = re.findall(
    r"[a-z]+|\S",
    "oh no we won our apartment back tickets please seriously good game though women love babies quick aim him there "
    "coffee table guitar monkey dinosaur wedding dress sandwich turkey purple door peephole fountain umbrella "
    "我们今天去北京吃饭",
)
TRADITIONAL = str.maketrans("们饭", "們飯")
WORD, PAUSE = 0.3, 0.1  # seconds


def spoken(text):
    """A dot is a second of silence."""
    sounds = [
        np.zeros(16_000) if word == "." else np.append(tone(300 + 100 * WORDS.index(word), WORD), np.zeros(1_600))
        for word in text.split()
    ]
    return np.concatenate([np.zeros(1_600), *sounds])


class ToneWhisper:
    """It answers in traditional signs, as Whisper may."""

    def __init__(self):
        self.heard = []  # each window's seconds

    def detect_language(self, waveform):
        return "en"

    def hear(self, waveform, language):
        self.heard.append(len(waveform) / 16_000)
        steps = waveform[: len(waveform) // 320 * 320].reshape(-1, 320).std(1) > 0.1
        words, first = [], 0
        for is_loud, run in groupby(steps):
            last = first + len(list(run))
            if is_loud and last - first > 8:
                name = WORDS[round((pitch(waveform[first * 320 : last * 320]) - 300) / 100) % len(WORDS)]
                words.append(Word(" " * name.isascii() + name.translate(TRADITIONAL), first / 50, last / 50, 1))
            first = last
        return [words] if words else []
