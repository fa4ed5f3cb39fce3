"""Study tables for continuous, multi-label and mixed tasks."""

import re

import numpy as np
import pytest
from scipy.stats import bootstrap

from scmm.pipeline.evaluation.resampling import resample
from scmm.pipeline.targets.continuous import Continuous
from scmm.pipeline.targets.multi_label import MultiLabel
from tests.pipeline.studies.studying import KINDS, LINEAR, rows_of_every_kind, run_in_process
from tests.workspace import read_csv, write_table

RANDOM = np.random.default_rng(0)
# Dialogues × turns. A dialogue's turns share their error, so resampling rows would give too narrow an interval.
VALUES = RANDOM.normal(size=(60, 1)) + 0.3 * RANDOM.normal(size=(60, 5))
GUESSES = VALUES + RANDOM.normal(size=(60, 1))
SETS = RANDOM.random((60, 5, 3)) < 0.4
ANSWERS = SETS ^ (RANDOM.random((60, 1, 3)) < 0.3)
VALENCE, FEELINGS = Continuous("valence"), MultiLabel("feelings", ("a", "b", "c"))


def f1(drawn, axis):
    return np.mean(2 * (SETS & ANSWERS)[drawn].sum(axis) / (SETS[drawn].sum(axis) + ANSWERS[drawn].sum(axis)))


REFERENCES = {
    "mae": lambda drawn: abs(VALUES - GUESSES)[drawn].mean(),
    "pearson": lambda drawn: np.corrcoef(VALUES[drawn].ravel(), GUESSES[drawn].ravel())[0, 1],
    "micro_f1": lambda drawn: f1(drawn, None),
    "macro_f1": lambda drawn: f1(drawn, (0, 1)),
}


@pytest.mark.parametrize(
    "measures",
    [
        {VALENCE: "mae"},
        {VALENCE: "pearson"},
        {FEELINGS: "micro_f1"},
        {FEELINGS: "macro_f1"},
        {VALENCE: "pearson", FEELINGS: "micro_f1"},
    ],
)
def test_the_interval_is_scipys_over_dialogues(tmp_path, measures):
    arrays = {VALENCE: (VALUES, GUESSES), FEELINGS: (SETS, ANSWERS)}
    rows = [
        {"id": f"{at}", "dialogue": at[0], "split": "test", "task": task.name, "seed": 0, "fold": 0}
        | {"label": task.text(arrays[task][0][at]), "prediction": task.text(arrays[task][1][at])}
        for task in measures
        for at in np.ndindex(VALUES.shape)
    ]
    write_table(tmp_path / "p.csv", rows)

    def score(drawn):
        return np.mean([REFERENCES[measure](drawn) for measure in measures.values()])

    expected = bootstrap([np.arange(60)], score, n_resamples=2_000, method="percentile", rng=1).confidence_interval
    found, width = resample(tmp_path / "p.csv", "test", measures), expected.high - expected.low
    assert found.score == pytest.approx(score(np.arange(60)))
    # A percentile bootstrap is somewhat too narrow, so there is more room on the outside.
    low, high = found.interval
    assert -0.08 < (expected.low - low) / width < 0.16 and -0.08 < (high - expected.high) / width < 0.16


@pytest.mark.slow
@pytest.mark.parametrize(
    ("train", "measures", "caption"),
    [
        ({"select_by": "mae"}, {"valence": "mae"}, "MAE for valence .* lower is better"),
        ({}, {"feelings": "micro_f1"}, "Micro F1 in % for feelings"),
        (
            {"select_by": ["macro_f1", "ccc"], "multitask": "stl"},
            {"emotion": "macro_f1", "valence": "ccc", "feelings": "macro_f1"},
            "The mean of Macro F1 and CCC in %",
        ),
    ],
)
def test_the_variant_that_learns_heads_the_table(workspace, train, measures, caption):
    workspace.table(rows_of_every_kind(24)).set(LINEAR | KINDS)
    workspace.set({"train": {"tasks": list(measures), "epochs": 4, **train}})
    folder = run_in_process(workspace, variants={"still": {"train.learning_rate": 1e-9}, "learns": {}})
    learns, still = read_csv(folder / "table.csv")
    assert learns["variant"] == "learns" and re.search(caption, (folder / "table.md").read_text())
    means = [float(learns[f"test.{task}.{measure}"]) for task, measure in measures.items()]
    assert float(learns["ci_low"]) < float(learns["test"]) == pytest.approx(np.mean(means))
    assert float(learns["test"]) < float(learns["ci_high"]) and 0 < float(learns["p"]) <= 1
    assert float(learns["difference"]) == pytest.approx(float(learns["test"]) - float(still["test"]))
    assert (float(learns["difference"]) < 0) == (learns["measure"] == "mae")
