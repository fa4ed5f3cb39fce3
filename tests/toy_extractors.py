"""Extractors that take no time, loaded as a user's plugin would be."""

import time
import zlib

import numpy as np

import scmm


class Words(scmm.Extractor):
    uses_device = False
    width = 64

    def extract(self, batch):
        words = [[zlib.crc32(word.encode()) % self.width for word in text.split()] for text in batch]
        return [np.bincount(some, minlength=self.width) for some in words]


class Sound(scmm.Extractor):
    """Seconds, mean, loudness, and the strongest frequency."""

    class Options(scmm.Options):
        pause: float = 0

    uses_device = False
    width = 4

    def extract(self, batch):
        time.sleep(self.options.pause * len(batch))
        return [self.describe(wave, len(wave) / self.sample_rate) for wave in batch]

    def describe(self, wave, seconds):
        return [seconds, wave.mean(), wave.std(), np.abs(np.fft.rfft(wave)).argmax() / seconds]


class Picture(scmm.Extractor):
    """Mean red, green and blue, height, width, and how much the picture changes from top to bottom."""

    uses_device = False
    width = 6

    def extract(self, batch):
        return [[*frame.mean((0, 1)), *frame.shape[:2], frame.std(0).mean()] for frame in batch]
