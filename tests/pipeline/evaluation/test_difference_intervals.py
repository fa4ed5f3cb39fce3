import numpy as np
import pytest
from scipy.stats import bootstrap

from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.evaluation.metrics import score_all
from scmm.pipeline.evaluation.predictions import Predictions
from scmm.pipeline.evaluation.resampling import difference_interval
from scmm.pipeline.report.withheld import _verdict
from scmm.pipeline.targets.single_label import SingleLabel


def answers(is_right):
    outputs = np.eye(2)[1 - is_right.ravel().astype(int)]
    rows = np.arange(is_right.size)
    return [Predictions("test", SingleLabel("t", ("a", "b")), 0, 0, rows, 0 * rows, outputs, np.zeros(0), None, {})]


def test_the_interval_is_scipys_over_whole_dialogues():
    random = np.random.default_rng(0)
    whole = random.random((60, 5)) < 0.8
    without = whole & (random.random((60, 1)) < 0.7)  # whole dialogues go wrong
    manifest = Manifest([Utterance("", "test", f"d{row // 5}", 0) for row in range(300)], {})

    def interval(*both):
        return difference_interval(*(score_all(answers(one), manifest, None)[0].resampled["accuracy"] for one in both))

    found, same = interval(whole, without), interval(whole, whole)
    expected = bootstrap([whole.mean(1) - without.mean(1)], np.mean, method="percentile", rng=0).confidence_interval
    assert found == pytest.approx(expected, abs=0.012) and same == (0, 0)
    assert interval(whole[:3], without[:3]) is None


def test_a_lower_error_is_the_better_side():
    intervals = [(0.1, 0.2), (-0.2, -0.1), (0, 0.1), ()]
    assert [_verdict("mae", one) for one in intervals] == [
        "hurts",
        "helps",
        "no clear effect",
        "too few dialogues to tell",
    ]
    assert _verdict("pearson", intervals[0]) == "helps"
