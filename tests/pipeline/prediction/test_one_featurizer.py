"""The stage, `predict`, `score` and online use share one way from rows to features, and from those to answers."""

import shutil

import numpy as np
import pytest

import scmm
from scmm.pipeline.artifacts.blueprint import Blueprint
from scmm.pipeline.cli import main
from scmm.pipeline.extraction.result import Extracted
from scmm.pipeline.extraction.runners import LocalRunner
from scmm.pipeline.prediction import predictor as predictor_module
from scmm.pipeline.speech.transcriber import Transcript
from tests.media import clock_frames, write_media
from tests.pipeline.prediction.conftest import evaluated, shares
from tests.workspace import read_csv, text_rows, write_table

MODALITIES = ("text", "audio", "video")
pytestmark = pytest.mark.slow


def scored(workspace, corpus):
    assert main(["score", corpus, "--model", "data/model", "--output", "scored"]) == 0
    lines = read_csv(workspace.root / "scored/predictions.csv")
    return lines, [[float(line[f"p.{name}"]) for name in ("anger", "fear", "joy")] for line in lines]


@pytest.mark.parametrize("text", [{}, {"text.extractor": "bilstm", "text.bilstm.epochs": 1}])
def test_all_four_give_an_utterance_the_same_features_and_probabilities(workspace, cache, monkeypatch, text):
    noise = np.random.default_rng(0).normal(0, 0.1, 36 * 44_100)  # AAC codes noise with a random generator
    media = write_media(workspace.root / "corpus/talk.mp4", clock_frames(12), noise, rate=44_100)
    rows = [row | {"media": "talk.mp4", "start": n % 6 * 2 + n / 100} for n, row in enumerate(text_rows(4, 6))]
    rows = [row | {"end": row["start"] + 1.2} for row in rows]
    workspace.table(rows, {"train": {"causal": True, "history": 2}, "audio.pooling": "mean_std", **text}).run()
    write_table(workspace.root / "talk.csv", turns := rows[-6:])
    predictor, features, original = scmm.Predictor("data/model"), {}, Extracted.features

    def noted(extracted, width):
        features[width] = original(extracted, width)
        return features[width]

    def online():
        live = predictor.online()
        return [live.add(row["text"], row["speaker"], media=media, start=row["start"], end=row["end"]) for row in turns]

    monkeypatch.setattr(Extracted, "features", noted)
    ways = (lambda: shares(predictor.predict(media, "talk.csv")), lambda: scored(workspace, "corpus")[1])
    for way in (*ways, lambda: shares(online())):
        shutil.rmtree(cache, ignore_errors=True), features.clear()
        np.testing.assert_allclose(way(), evaluated(workspace), atol=1e-5)
        for staged in (workspace.features(modality).vectors for modality in MODALITIES):
            np.testing.assert_allclose(features[staged.shape[1]].vectors[-1], staged[-1], rtol=1e-6, atol=1e-6)
    assert not cache.exists()  # a live turn leaves nothing behind


def test_score_cuts_a_long_conversation_as_predict_does(recorded):
    recorded.run()
    rows = [recorded.turns[n % 12] | {"start": n / 20, "end": n / 20 + 0.04} for n in range(130)]
    write_table(recorded.root / "corpus/utterances.csv", rows)
    lines, found = scored(recorded, "corpus")
    expected = scmm.Predictor("data/model").predict(recorded.recording, "corpus/utterances.csv")
    np.testing.assert_allclose(found, shares(expected), atol=1e-5)
    assert {line["dialogue"] for line in lines} == {"d3"}


def test_a_second_predict_and_a_conversation_load_nothing(recorded, cache, monkeypatch):
    class Deaf:
        def __init__(self, *_):
            loaded.append("Transcriber")

        def transcribe(self, *_):
            return [Transcript()]

    def noting(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: loaded.append(owner.__name__) or original(*given))

    recorded.set({"train": {"causal": True, "seeds": [0, 1]}}).run()
    loaded = []
    noting(LocalRunner, "__init__"), noting(Blueprint, "build")
    monkeypatch.setattr(predictor_module, "Transcriber", Deaf)
    predictor = scmm.Predictor("data/model")
    for transcript in ("corpus/utterances.csv", None) * 2:
        shutil.rmtree(cache)
        predictor.predict(recorded.recording, transcript)
    predictor.online().add("joy", media=recorded.recording, end=1)
    assert sorted(loaded) == ["Blueprint"] * 2 + ["LocalRunner"] * 3 + ["Transcriber"]


def test_a_predictor_follows_a_folder_that_is_trained_anew(recorded, cache):
    recorded.set({"text.extractor": "bilstm", "text.bilstm.epochs": 1}).run()
    predictor, given = scmm.Predictor("data/model"), (recorded.recording, "corpus/utterances.csv")
    predictor.predict(*given)
    recorded.set({"text.bilstm.seed": 1}).run()
    shutil.rmtree(cache)
    np.testing.assert_allclose(shares(predictor.predict(*given)), evaluated(recorded), atol=1e-5)
