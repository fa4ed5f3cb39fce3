"""`train.speaker_bias` and `train.start_at_prior`."""

import numpy as np
import pytest

from scmm import ScmmError
from tests.pipeline.training.generated import with_vectors

pytestmark = pytest.mark.slow
LINEAR = {
    "model.name": "linear",
    "train": {"epochs": 12, "learning_rate": 0.05, "averaging": 0, "start_at_prior": True},
}


def test_a_voice_that_gives_away_trains_labels_misleads_no_more(workspace):
    """Each speaker of train has one label nine times in ten. In dev and test, the same voices have both."""
    random, is_train = np.random.default_rng(0), np.arange(900) % 3 == 0
    speakers = random.integers(4, size=900)
    labels = np.where(is_train & (random.random(900) < 0.8), speakers % 2, random.integers(2, size=900))
    audio = np.c_[labels + random.normal(0, 0.6, 900), np.eye(4)[speakers]]
    with_vectors(workspace, labels, [f"s{one}" for one in speakers], audio=audio).set(LINEAR)
    plain, biased = (
        workspace.set({"train.speaker_bias": is_on}).run().metrics["test"]["emotion"]["accuracy"]
        for is_on in (False, True)
    )
    assert plain < 0.7 and biased > 0.75  # the first value alone allows 0.8


def test_it_is_refused_without_speakers(workspace):
    with_vectors(workspace, np.arange(12) % 2, audio=np.eye(12)).set({"train.speaker_bias": True})
    with pytest.raises(ScmmError, match="speaker_bias needs speakers"):
        workspace.run()
