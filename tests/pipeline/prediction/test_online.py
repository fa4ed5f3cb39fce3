import threading

import numpy as np
import pytest

import scmm
from scmm.extractors.media.picture import decode_picture
from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import Span
from tests.extractors import tiny
from tests.pipeline.prediction.conftest import evaluated, shares
from tests.workspace import text_rows

CAUSAL = {"train": {"causal": True, "history": 3}, "model.scmm": {"speakers": 3, "positions": True}}
pytestmark = pytest.mark.slow


@pytest.fixture(params=["frozen", "finetuned"])
def causal(recorded, request):
    if request.param == "finetuned":
        words = sorted({word for row in recorded.turns for word in row["text"].split()} | set("abc"))
        block = {"weights": str(tiny.bert(recorded.root / "bert", words)), "context": "past", "window": 32, "epochs": 1}
        recorded.set({"text": {"extractor": "finetuned", "finetuned": block}})
    return recorded.set(CAUSAL).run()


def test_online_equals_offline_and_no_later_utterance_changes_either(causal):
    predictor, expected = scmm.Predictor(causal.folders.model), evaluated(causal)
    conversation = predictor.online()
    found = [
        conversation.add(row["text"], row["speaker"], media=causal.recording, start=row["start"], end=row["end"])
        for row in causal.turns
    ]
    np.testing.assert_allclose(shares(found), expected, atol=1e-5)
    assert len(conversation._history) == 4 and all(len(turns) < 6 for turns in conversation._turns.values())

    table = causal.root / "corpus/utterances.csv"
    row = causal.turns[6]
    table.write_text(table.read_text().replace(f"{row['speaker']},{row['text']}", "Z,fear fear fear joy joy joy"))
    altered = evaluated(causal.run())
    np.testing.assert_allclose(altered[:6], expected[:6], atol=1e-6)
    assert np.abs(altered[6] - expected[6]).max() > 1e-4


def test_arrays_serve_as_a_file_does_and_bad_input_leaves_the_history_alone(recorded):
    predictor, span = scmm.Predictor(recorded.set(CAUSAL).run().folders.model), Span(2, 3.5)
    expected = predictor.online().add("joy", media=recorded.recording, start=2, end=3.5)
    waveform = next(decode_sound(recorded.recording, [span], 16_000))[1]
    frames = [frame for _, frame in decode_picture(recorded.recording, [span], 2)][:-1]
    conversation = predictor.online()
    for bad in ({"waveform": np.zeros((2, 9))}, {"frames": frames[0]}, {"media": "absent.mp4"}):
        with pytest.raises(scmm.ScmmError):
            conversation.add("fear", **bad)
    np.testing.assert_allclose(shares([conversation.add("joy", waveform=waveform, frames=frames)]), shares([expected]))
    assert conversation.add().modalities == conversation.add(None, None).modalities == ()
    mended = conversation.add("It\x92s", 0)
    assert (mended.text, mended.speaker) == ("It’s", "0")
    with pytest.warns(UserWarning, match="cannot be decoded"):
        assert conversation.add("joy", media=recorded.root / "params.yaml").modalities == ("text",)


def test_a_model_that_looks_ahead_is_refused(recorded):
    with pytest.raises(scmm.ScmmError, match=r"train\.causal: true"):
        scmm.Predictor(recorded.run().folders.model).online()


@pytest.mark.parametrize("is_network", [False, True])
def test_sound_is_encoded_beside_the_picture_unless_by_a_network(recorded, monkeypatch, is_network):
    conversation = scmm.Predictor(recorded.set(CAUSAL).run().folders.model).online()
    monkeypatch.setattr(conversation._labeller.specs_of("audio")[0].kind, "uses_device", is_network)
    picture_begun, overlapped = threading.Event(), []

    def featurize(modality, rows, original=conversation._featurize):
        if modality == "video":
            picture_begun.set()
        elif modality == "audio":
            overlapped.append(picture_begun.wait(0.2 if is_network else 60))
        return original(modality, rows)

    monkeypatch.setattr(conversation, "_featurize", featurize)
    conversation.add("joy")
    assert overlapped == [not is_network]


def test_a_model_of_single_utterances_keeps_no_history(workspace):
    workspace.table(text_rows(24, 1)).set(CAUSAL).run()
    conversation = scmm.Predictor(workspace.folders.model).online()
    first, _, again = (conversation.add(text) for text in ("joy", "fear", "joy"))
    assert first.probabilities == again.probabilities and again.id == "utterance 3"
