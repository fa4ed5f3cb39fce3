import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scmm import Extractor
from scmm.pipeline.extraction.encoding import VectorEncoder
from scmm.pipeline.extraction.jobs import Outcome, Piece


class Unchanged(Extractor):
    width = 5
    batch_size = 3

    def extract(self, batch):
        return batch


@given(st.lists(st.integers(1, 30), min_size=1, max_size=8), st.sampled_from(["mean", "max", "mean_std"]))
def test_pooling_over_windows_equals_numpy_over_all_steps(lengths, pooling):
    steps = np.random.default_rng(0).normal(-100, 1, (sum(lengths), 5))
    windows = np.split(steps, np.cumsum(lengths)[:-1])
    encoder = VectorEncoder(Unchanged(None, "cpu"), pooling)
    messages = [*(Piece("clip", number, window) for number, window in enumerate(windows)), Outcome("clip")]
    (outcome,) = encoder.encode(messages)
    expected = {"mean": steps.mean(0), "max": steps.max(0), "mean_std": np.r_[steps.mean(0), steps.std(0)]}
    np.testing.assert_allclose(outcome.value.values, expected[pooling], rtol=1e-6)
