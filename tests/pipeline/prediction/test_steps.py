"""Steps and several extractors in `predict`, `score` and online use."""

import shutil

import numpy as np
import pytest

import scmm
from scmm.pipeline.prediction.labeller import Labeller
from tests.extractors import tiny
from tests.pipeline.prediction.conftest import KNOWN_WORDS, evaluated, shares
from tests.pipeline.prediction.test_one_featurizer import scored
from tests.workspace import STEPS, steps_by_row, write_table

pytestmark = pytest.mark.slow
ATTENTION = {"steps": 4, "pooling": "attention"}


def test_all_four_give_the_same_steps_and_probabilities(recorded, cache, monkeypatch):
    bert = tiny.bert(recorded.root / "bert", KNOWN_WORDS)
    finetuned = {"weights": str(bert), "epochs": 1, "context": "past", "window": 24}
    text = {"extractor": ["finetuned", "plugin"], "finetuned": finetuned, **ATTENTION}
    audio = {"extractor": ["plugin", "whisper"], "plugin": {"file": STEPS, "name": "Tenths"}, **ATTENTION}
    audio["whisper.weights"] = str(tiny.whisper(recorded.root / "whisper"))
    train = {"causal": True, "history": 2, "epochs": 2, "text_swap": 0.3}
    recorded.set({"text": text, "audio": audio, "video": ATTENTION, "train": train}).run()
    write_table(recorded.root / "talk.csv", recorded.turns)
    predictor, seen, original = scmm.Predictor("data/model"), {}, Labeller.predict

    def noted(labeller, manifest, features_of, **more):
        seen.update({name: steps_by_row(one) for name, one in features_of(0).items()})
        return original(labeller, manifest, features_of, **more)

    def online():
        live, turns = (
            predictor.online(),
            ([row[key] for key in ("text", "speaker", "start", "end")] for row in recorded.turns),
        )
        return shares([live.add(*said, media=recorded.recording, start=start, end=end) for *said, start, end in turns])

    monkeypatch.setattr(Labeller, "predict", noted)
    ways = lambda: shares(predictor.predict(recorded.recording, "talk.csv")), lambda: scored(recorded, "corpus")[1]
    for way in (*ways, online):
        shutil.rmtree(cache, ignore_errors=True), seen.clear()
        np.testing.assert_allclose(way(), evaluated(recorded), atol=1e-3)
        for name in ("text", "audio", "video"):
            np.testing.assert_allclose(seen[name][-1], steps_by_row(recorded.features(name))[-1], rtol=2e-3)

    # Each extractor hears a live waveform at its own rate: Tenths finds two tenths in it, of which one is loud.
    assert predictor.online().add(waveform=np.repeat([0.5, 0], 4_410), sample_rate=44_100).modalities == ("audio",)
    np.testing.assert_allclose(seen["audio"][0][:, 0], [0.5, 0.5, 0, 0], atol=0.01)
    assert seen["text"][0].shape == (0, 96) and seen["video"][0].shape == (0, 6)

    (recorded.root / "corpus/mute.mp4").write_text("not media")
    write_table(recorded.root / "corpus/utterances.csv", [row | {"media": "mute.mp4"} for row in recorded.turns])
    live = predictor.online()
    expected = shares([live.add(row["text"], row["speaker"]) for row in recorded.turns])
    np.testing.assert_allclose(scored(recorded, "corpus")[1], expected, atol=1e-3)
