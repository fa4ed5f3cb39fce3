"""Each kind's measures, against scikit-learn and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import pearsonr
from sklearn import metrics

from scmm.pipeline.targets.continuous import Continuous
from scmm.pipeline.targets.kinds import kind_of
from scmm.pipeline.targets.multi_label import MultiLabel
from scmm.pipeline.targets.sentiment import MOSEI_SCALE
from scmm.pipeline.targets.single_label import SingleLabel

SEEDS = st.integers(0, 10**6)
EMOTIONS = MultiLabel("emotions", ("joy", "fear", "anger"))


def scores(task, labels, predicted):
    return task.scores(task.totals(np.array(labels, float), np.array(predicted, float)))


@given(SEEDS, st.sampled_from([0, 1e9]))
def test_continuous_measures_at_any_offset(seed, offset):
    x, noise = np.random.default_rng(seed).normal(size=(2, 30))
    y = 0.5 * x + noise + 0.3
    r = pearsonr(x, y).statistic
    expected = {
        "mae": metrics.mean_absolute_error(x, y),
        "pearson": r,
        "ccc": 2 * r * x.std() * y.std() / (x.var() + y.var() + (x.mean() - y.mean()) ** 2),
        "rmse": metrics.root_mean_squared_error(x, y),
    }
    found = scores(Continuous("valence"), [np.nan, *(x + offset)], [7, *(y + offset)])
    assert found == pytest.approx(expected, abs=1e-6)


def test_a_constant_answer_has_no_correlation():
    found = scores(Continuous("valence"), [1, 2, 4], [2.3] * 3)
    assert (found["pearson"], found["ccc"], found["mae"]) == (0, 0, pytest.approx(1.1))


def test_sentiment_score_has_the_accuracies_of_mosei():
    task = kind_of("sentiment_score", {"sentiment_score": MOSEI_SCALE})("sentiment_score")
    found = scores(task, [-3, -1, 0, 0, 1.333, 3], [-4.2, 0.2, -0.1, 0.4, 0.7, 2.2])
    assert [found[name] for name in ("acc2", "acc2_with_zero", "acc7")] == pytest.approx([3 / 4, 4 / 6, 4 / 6])


@given(SEEDS)
def test_a_macro_average_is_over_the_classes_that_the_rows_have(seed):
    task, random = SingleLabel("emotion", tuple("abcdef")), np.random.default_rng(seed)
    pairs = [(random.integers(0, classes, 9), random.integers(0, 6, 9)) for classes in (2, 5)]
    found = task.scores(np.array([[task.totals(*pair)] for pair in pairs]))
    for place, (labels, predicted) in enumerate(pairs):
        expected = metrics.precision_recall_fscore_support(
            labels, predicted, labels=np.unique(labels), average="macro", zero_division=0
        )
        assert [found[f"macro_{name}"][place, 0] for name in ("precision", "recall", "f1")] == pytest.approx(
            expected[:3]
        )


def test_a_class_that_no_row_has_leaves_a_perfect_macro_score():
    labels = EMOTIONS.encode(["joy", "joy; fear", "none"])
    assert scores(EMOTIONS, labels, labels)["macro_f1"] == 1


@given(SEEDS)
def test_multi_label_measures(seed):
    labels, predicted = np.random.default_rng(seed).random((2, 12, 3)) < [0.5, 0.3, 0.05]
    expected = {
        f"{mean}_f1": metrics.f1_score(labels, predicted, average=mean, zero_division=0)
        for mean in ("micro", "weighted")
    }
    present = np.flatnonzero(labels.any(0))
    expected["macro_f1"] = metrics.f1_score(labels, predicted, labels=present, average="macro", zero_division=0)
    expected["accuracy"] = metrics.accuracy_score(labels, predicted)
    expected["micro_precision"], expected["micro_recall"], *_ = metrics.precision_recall_fscore_support(
        labels, predicted, average="micro", zero_division=0
    )
    assert scores(EMOTIONS, [*labels, [np.nan] * 3], [*predicted, [1] * 3]) == pytest.approx(expected)


@given(SEEDS, st.sampled_from(["micro_f1", "macro_f1"]))
def test_no_threshold_is_better_than_the_chosen_ones(seed, measure):
    random = np.random.default_rng(seed)
    outputs = random.integers(1, 10, (20, 3)).astype(np.float32) / 10  # with ties
    labels = np.vstack([random.random((19, 3)) < outputs[:19], [1, 1, 1]]).astype(np.float32)

    def f1(predicted, columns):
        return 2 * (predicted * labels)[:, columns].sum() / (predicted + labels)[:, columns].sum()

    chosen = EMOTIONS.decide(outputs, EMOTIONS.thresholds(outputs, labels, measure))
    for columns in [[0, 1, 2]] if measure == "micro_f1" else [[0], [1], [2]]:
        assert f1(chosen, columns) == pytest.approx(max(f1(outputs > cut, columns) for cut in np.arange(0.05, 1, 0.1)))


def test_the_contrastive_classes_are_trains_fifths_and_equal_sets():
    groups = Continuous("v").groups(np.array([-5, 0, 1, 2, 5, 9, 50, np.nan]), np.arange(10.0))
    assert groups.tolist() == [0, 0, 0, 1, 2, 4, 4, -1]
    labels = EMOTIONS.encode(["joy", "joy; fear", "joy", "none", None, "anger"])
    first, second, third, *rest = EMOTIONS.groups(labels, labels[:4])
    assert first == third and len({first, second, rest[0], -1}) == 4 and rest[1:] == [-1, -1]


def test_a_missed_label_is_confused_with_the_wrong_ones():
    labels, predicted = EMOTIONS.encode(["joy; fear", "joy", "none"]), EMOTIONS.encode(["joy; anger", "none", "none"])
    assert EMOTIONS.confusions(labels, predicted) == [
        ("joy", "joy"),
        ("fear", "anger"),
        ("joy", "none"),
        ("none", "none"),
    ]
