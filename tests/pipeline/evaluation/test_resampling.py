import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.statistics import WORLDS, World, by_bootstrap, by_jackknife, draw
from scmm.pipeline.cli import main
from scmm.pipeline.evaluation import resampling
from scmm.pipeline.evaluation.resampling import Answers, folds_of, jackknife, paired_p_value
from scmm.pipeline.targets.continuous import Continuous
from scmm.pipeline.targets.multi_label import MultiLabel
from scmm.pipeline.targets.sentiment import MoseiScore, SimsScore
from scmm.pipeline.targets.single_label import SingleLabel
from tests.workspace import read_csv, text_rows

CLASSES = SingleLabel("t", ("a", "b"))


def resampled(task, answers):
    return jackknife(task, folds_of(task, answers), 1 + max(some.dialogues.max() for some in answers))


def accuracy(shares, folds=None, turns=100):
    """`shares` is seeds × dialogues, and `folds` has each fold's dialogues."""
    shares = np.atleast_2d(shares)
    answers = []
    for seed, own in enumerate(shares):
        for fold, dialogues in enumerate(folds or [range(len(own))]):
            wrong = (np.arange(turns) >= np.round(turns * own[list(dialogues), None])).ravel().astype(int)
            answers.append(Answers(seed, fold, np.repeat(dialogues, turns), 0 * wrong, wrong))
    return resampled(CLASSES, answers)["accuracy"]


SHARES = np.array([0.31, 0.42, 0.45, 0.5, 0.58, 0.61, 0.66])


@pytest.mark.parametrize("folds", [None, [[one] for one in range(7)], [range(7)] * 3])
def test_equal_dialogues_get_students_interval_in_one_fold_in_their_own_or_in_every_fold(folds):
    expected = stats.ttest_1samp(SHARES, 0).confidence_interval()
    assert accuracy(SHARES, folds).interval == pytest.approx(tuple(expected), abs=1e-3)


def test_the_test_is_students_paired_one():
    other = SHARES + np.array([0.05, -0.02, 0.03, 0.06, -0.01, 0.04, 0.02])
    assert paired_p_value(accuracy(other), accuracy(SHARES)) == pytest.approx(stats.ttest_rel(other, SHARES).pvalue)


def test_seeds_that_differ_on_like_dialogues_get_students_interval_over_seeds():
    expected = stats.ttest_1samp(SHARES, 0).confidence_interval()
    assert accuracy(np.tile(SHARES[:, None], 50)).interval == pytest.approx(tuple(expected), abs=1e-3)


def test_folds_that_differ_on_like_dialogues_widen_the_interval():
    expected = stats.ttest_1samp(SHARES, 0).confidence_interval()
    found = accuracy(np.repeat(SHARES, 20), list(np.arange(140).reshape(7, 20))).interval
    assert found == pytest.approx(tuple(expected), abs=1e-3)


def test_one_dialogue_has_no_interval_and_no_p_however_many_seeds():
    one, other = accuracy([[0.2], [0.3], [0.25]]), accuracy([[0.8], [0.9], [0.85]])
    assert one.interval is None and paired_p_value(one, other) is None


@pytest.mark.parametrize("dialogues", [2, 4, 5, 6])
def test_a_difference_that_is_the_same_in_a_few_dialogues_is_no_surer_than_its_signs(dialogues):
    p = paired_p_value(accuracy([0.9] * dialogues), accuracy([0.5] * dialogues))
    assert p == pytest.approx(stats.binomtest(dialogues, dialogues).pvalue)


def test_the_same_answers_have_a_p_of_1():
    assert paired_p_value(accuracy([SHARES, SHARES]), accuracy(SHARES)) == 1


@pytest.mark.parametrize(("share", "right"), [(1, 200), (0, 0)])
def test_a_perfect_score_has_wilsons_interval(share, right):
    expected = stats.binomtest(right, 200).proportion_ci(method="wilson")
    assert accuracy([share] * 200, turns=1).interval == pytest.approx(tuple(expected), abs=1e-6)


def test_a_rare_class_that_was_never_found_still_counts_as_uncertain():
    labels = (np.arange(400) < 2).astype(int)
    found = resampled(CLASSES, [Answers(0, 0, np.arange(400), labels, 0 * labels)])
    assert found["macro_f1"].interval[1] > 0.75 and found["accuracy"].interval[0] > 0.97


def test_batches_change_nothing(monkeypatch):
    whole = accuracy([SHARES, SHARES**2])
    monkeypatch.setattr(resampling, "_MAX_BATCH_ELEMENTS", 25)
    assert accuracy([SHARES, SHARES**2]).left_out.tolist() == whole.left_out.tolist()


@pytest.mark.slow
@given(
    st.sampled_from([CLASSES, MultiLabel("t", ("a", "b")), Continuous("t"), MoseiScore("t"), SimsScore("t")]),
    st.lists(st.integers(1, 6), min_size=1, max_size=8),
    st.integers(1, 3),
    st.integers(1, 7),
    st.integers(0, 999),
)
def test_an_interval_has_its_score_and_some_width(task, sizes, seeds, folds, seed):
    random, dialogues = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    cells = ["a", "b"] if task.classes else ["-1", "0", "0.1"]
    labels, *predicted = map(task.encode, random.choice(cells, (1 + seeds, len(dialogues))))
    answers = [
        Answers(seed, fold, dialogues[rows], labels[rows], own[rows])
        for seed, own in enumerate(predicted)
        for fold in range(folds)
        if (rows := dialogues % folds == fold).any()
    ]
    for measure, one in resampled(task, answers).items():
        scores = [task.scores(task.totals(some.labels, some.predicted))[measure] for some in answers]
        assert one.score == pytest.approx(np.mean(scores))
        if one.interval:
            low, high = one.interval
            assert one.limits[0] <= low <= one.score <= high <= one.limits[1] and high - low > 1e-6
        else:
            assert len(sizes) == 1 or measure in ("pearson", "ccc") or one.score == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("world", "dialogues", "seeds", "folds"),
    [
        (World(), 4, 1, 1),
        (World(), 7, 1, 7),
        (WORLDS["seeds differ much"], 30, 2, 1),
        (WORLDS["rare classes"], 6, 3, 1),
    ],
)
def test_the_level_holds_in_simulation(world, dialogues, seeds, folds):
    rates = by_jackknife(draw(world, dialogues, seeds, folds, 200, np.random.default_rng(0)))
    assert rates.false_alarms <= 0.07 and rates.coverage >= 0.92


def test_the_simulation_finds_a_real_gain_and_the_bootstraps_false_alarms():
    random = np.random.default_rng(0)
    assert by_jackknife(draw(World(), 100, 1, 1, 40, random)).power > 0.9
    assert by_bootstrap(draw(World(), 2, 1, 1, 200, random), random).false_alarms > 0.15


@pytest.mark.slow
def test_every_score_of_every_kind_is_in_intervals_csv(workspace):
    rows = [row | {"valence": n % 7, "tags": ("a; b", "none", "b")[n % 3]} for n, row in enumerate(text_rows(24))]
    train = {"tasks": ["emotion", "valence", "tags"], "seeds": [0, 1]}
    targets = {"valence": "continuous", "tags": "multilabel"}
    workspace.table(rows).set({"corpus.targets": targets, "model.name": "linear", "train": train}).run()
    lines = read_csv(workspace.folders.results / "intervals.csv")
    assert list(lines[0]) == ["split", "task", "measure", "score", "low", "high"]
    assert {(line["split"], line["task"], line["measure"]): float(line["score"]) for line in lines} == {
        (split, task, measure): pytest.approx(score)
        for split, tasks in workspace.metrics.items()
        for task, scores in tasks.items()
        for measure, score in scores.items()
        if measure != "support"
    }
    assert all(float(line["low"]) <= float(line["score"]) <= float(line["high"]) for line in lines)

    tested = {(line["task"], line["measure"]): line for line in lines if line["split"] == "test"}
    ends = [float(tested["valence", "mae"][end]) for end in ("low", "high")]
    of_study = resampling.resample(
        workspace.folders.results / "predictions.csv", "test", {Continuous("valence"): "mae"}
    )
    assert of_study.interval == pytest.approx(ends)
    low, high = (100 * float(tested["emotion", "accuracy"][end]) for end in ("low", "high"))
    assert f"{low:.1f} to {high:.1f}" in (workspace.folders.results / "report.html").read_text()

    workspace.table([row for row in rows if row["dialogue"] == "d3"])
    assert main(["score", "corpus", "--model", "data/model", "--output", "out"]) == 0
    alone = read_csv(workspace.root / "out/intervals.csv")
    assert len(alone) == len(tested) and all(line["score"] and line["low"] == line["high"] == "" for line in alone)
