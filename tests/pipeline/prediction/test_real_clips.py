"""The default extractors on MELD's own clips."""

import shutil

import numpy as np
import pytest

import scmm
from tests.media import clock_frames, write_media
from tests.pipeline.prediction.conftest import evaluated, shares
from tests.workspace import read_csv, write_table

TINY = "openai/whisper-tiny"
pytestmark = pytest.mark.slow


def clip_of(shared, row):
    return next((shared / "meld-sample").rglob(f"*test/dia{row['Dialogue_ID']}_utt{row['Utterance_ID']}.mp4"))


@pytest.fixture(scope="module")
def rows(shared):
    return read_csv(next((shared / "meld-sample").rglob("test_sent_emo.csv")))


def test_raw_clips_give_the_probabilities_that_evaluate_gave(workspace, shared, rows, cache):
    (workspace.root / "corpus").mkdir()
    table = [
        {"split": split, "dialogue": split, "text": row["Utterance"], "emotion": "ab"[number % 2]}
        | {"media": shutil.copy(clip_of(shared, row), workspace.root / "corpus")}
        for number, (row, split) in enumerate(zip(rows, ["train"] * 4 + ["dev"] * 2 + ["test"] * 4, strict=False))
    ]
    workspace.settings = {"train": {"epochs": 3}}
    workspace.table(table, {}).run()
    shutil.rmtree(cache)
    write_table(workspace.root / "clips.csv", table[-4:])
    found = scmm.Predictor(workspace.folders.model).predict("corpus", "clips.csv")
    np.testing.assert_allclose(shares(found), evaluated(workspace), atol=1e-4)


def test_a_silent_film_without_a_transcript_is_labelled_in_parts(recorded):
    media = write_media(recorded.root / "mute.mp4", clock_frames(12))
    found = scmm.Predictor(recorded.run().folders.model).predict(media, whisper=TINY)
    assert [(one.start, one.end, one.modalities) for one in found] == [(n, n + 4, ("video",)) for n in (0, 4, 8)]
