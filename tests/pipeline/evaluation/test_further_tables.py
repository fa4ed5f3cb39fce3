"""Slices, missing rates and calibration in `scmm.load` and `scmm score`, for every kind of task."""

import pandas as pd
import pytest

import scmm
from scmm.pipeline.cli import main
from scmm.pipeline.prediction.labeller import Labeller
from tests.media import noise, write_media
from tests.pipeline.studies.studying import KINDS, LINEAR, rows_of_every_kind

pytestmark = pytest.mark.slow
SCORE = ["score", "corpus", "--model", "data/model", "--output", "out"]
TASKS = ["emotion", "valence", "feelings"]


@pytest.fixture
def corpus(workspace):
    write_media(workspace.root / "corpus/talk.wav", None, noise(10))
    rows = [
        row
        | {"media": "talk.wav", "start": number / 5, "end": number / 5 + 0.2, "room": ("007", "NA", "x")[number % 3]}
        for number, row in enumerate(rows_of_every_kind())
    ]
    train = {"tasks": TASKS, "screen_modalities": False, "class_weighting": 1}
    return workspace.table(rows, {"video.extractor": "none"}).set(LINEAR | KINDS).set({"train": train})


def test_score_gives_the_tables_that_load_has_of_test(corpus, capsys):
    corpus.set({"evaluate": {"by": ["shift", "room"], "missing": [0.25], "splits": ["test"]}}).run()
    data = scmm.load(".")
    assert set(data.slices.task) == set(data.robustness.task) == set(data.intervals.task) == set(TASKS)
    assert set(data.calibration.task) == set(data.reliability.task) == {"emotion", "feelings"}
    assert set(data.slices.value[data.slices.by == "room"]) == {"007", "NA", "x"}
    assert not data.robustness.score.equals(data.intervals.score)
    assert main([*SCORE, "--by", "shift", "--by", "Room", "--missing", "0.25"]) == 0
    printed = capsys.readouterr().out
    assert "room: 007" in printed and "missing 0.25" in printed
    for name in ("slices", "robustness", "calibration", "reliability"):
        ours, theirs = (pd.read_csv(corpus.root / folder / f"{name}.csv") for folder in ("results", "out"))
        pd.testing.assert_frame_equal(ours, theirs, atol=1e-4)
    assert main(SCORE) == 0 and not (corpus.root / "out/slices.csv").exists()
    corpus.set({"evaluate.by": []}).run("evaluate")
    with pytest.raises(scmm.ScmmError, match=r"Set evaluate\.by"):
        _ = data.slices


def test_score_masks_every_folds_input_and_refuses_mistakes_before_any_extraction(corpus, capsys, monkeypatch):
    corpus.set({"corpus.split.folds": 2, "train.seeds": [0]}).run(
        "prepare", "extract_text", "extract_audio", "extract_video", "train"
    )
    assert main([*SCORE, "--missing", "0.9"]) == 0
    assert "It withholds 50.0% on test." in capsys.readouterr().out
    monkeypatch.delattr(Labeller, "featurize")
    assert main([*SCORE, "--by", "rom"]) == main([*SCORE, "--missing", "30"]) == 1
    refusals = capsys.readouterr().err
    assert '--by: the corpus has no column "rom". Did you mean "room"' in refusals and "missing: this is" in refusals
