"""Extractors that give steps and take no time, loaded as a user's plugin would be."""

import numpy as np

import scmm


class Letters(scmm.Extractor):
    """For each word, its length and the code of its last letter."""

    uses_device = False
    width = 2

    def extract(self, batch):
        return [[[len(word), ord(word[-1])] for word in text.split()] for text in batch]


class Tenths(scmm.Extractor):
    """For each tenth of a second, its mean, and that times 1e9 and 1e-9. It fails on silence."""

    uses_device = False
    width, sample_rate, window, batch_size = 3, 8_000, 0.5, 3

    def extract(self, batch):
        means = (wave[: len(wave) // 800 * 800].reshape(-1, 800).mean(1) if wave.any() else [np.nan] for wave in batch)
        return [np.outer(some, [1, 1e9, 1e-9]) if len(some) else np.zeros(3) for some in means]
