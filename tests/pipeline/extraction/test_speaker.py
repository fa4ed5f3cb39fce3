"""`video.faces.choose: speaking`, with the real networks on a clip in which a still face is the larger."""

import shutil

import numpy as np
import pytest

import scmm
from benchmarks.side_by_side import SMALL, write_side_by_side
from scmm.extractors.faces.detection import FaceDetector
from scmm.extractors.faces.options import FaceOptions
from scmm.pipeline.extraction.faces import SPEAKER
from tests.media import clock_frames, clock_sound, write_media
from tests.pipeline.prediction.conftest import evaluated, shares
from tests.workspace import text_rows, write_table

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pair(shared, yunet, tmp_path_factory):
    clips, path = shared / "meld-sample/train_splits", tmp_path_factory.mktemp("pair") / "pair.mp4"
    detector = FaceDetector(FaceOptions(weights=yunet))
    assert write_side_by_side(path, clips / "dia49_utt1.mp4", clips / "dia49_utt1.mp4", detector, talker_on_left=True)
    return path


@pytest.fixture
def speaking(workspace, pair, yunet, lr_asd):
    corpus = workspace.root / "corpus"
    write_media(corpus / "empty.mp4", clock_frames(1), clock_sound(1)), shutil.copy(pair, corpus)
    write_media(corpus / "mute.wav", sound=np.zeros(16_000))
    media = [
        {"media": "pair.mp4"},
        {"media": "empty.mp4"},
        {"video": "pair.mp4", "audio": "mute.wav"},
        {"media": "empty.mp4"},
    ]
    workspace.turns = [row | media[number % 4] for number, row in enumerate(text_rows(4))]
    faces = {"choose": "speaking", "weights": str(yunet), "speaking_weights": str(lr_asd)}
    return workspace.table(workspace.turns, {"audio.extractor": "none", "video": {"faces": faces, "max_unusable": 0}})


def test_the_talker_is_cropped_and_another_network_detects_nothing_again(speaking, monkeypatch, capsys):
    talker, empty, mute = speaking.run("prepare", "extract_video").features("video").vectors[:3, 3:5].tolist()
    assert talker[0] == talker[1] == pytest.approx(1.3 * SMALL, rel=0.15) and mute == talker and empty == [48, 64]
    log = capsys.readouterr().out
    assert "In 8 of the utterances nobody on screen talks, so whole frames are used." in log
    assert "In 4 of the utterances the clip has no sound" in log
    speaking.set({"video.faces": {"choose": "largest", "detector": "yunet"}}).run("extract_video")
    assert speaking.features("video").vectors[0, 3] > 1.3 * talker[0]

    monkeypatch.setattr("scmm.pipeline.extraction.faces.Tracker", None)
    changes = {"faces": {"choose": "speaking", "without_speaker": "mask"}, "fps": 5, "pooling": "max"}
    for _ in range(2):  # the second time, all is cached
        speaking.set({"video": changes}).run("extract_video")
        assert speaking.features("video").present.tolist() == [True, False] * 8
        masked = [one for one in speaking.problems("video") if "masked" in one.cause]
        assert len(masked) == 8 and {one.modality for one in masked} == {SPEAKER}
    assert "face tracks: 3 cached, 0 to compute." in capsys.readouterr().out


def test_the_model_folder_crops_the_same_in_predict_and_online(speaking, cache, capsys):
    speaking.set({"train.causal": True}).run()
    assert "In 8 of the utterances nobody on screen talks" in (speaking.folders.results / "report.html").read_text()
    shutil.rmtree(cache)
    write_table(speaking.root / "new.csv", speaking.turns[-4:])
    predictor = scmm.Predictor(speaking.folders.model)
    assert (speaking.folders.model / "extractors/video/files/speaking/finetuning_TalkSet.model").exists()
    np.testing.assert_allclose(shares(predictor.predict("corpus", "new.csv")), evaluated(speaking), atol=1e-5)
    assert "No video speaker for 2 of the utterances" in capsys.readouterr().err

    conversation, first = predictor.online(), speaking.turns[-4]
    answer = conversation.add(first["text"], first["speaker"], media="corpus/pair.mp4")
    np.testing.assert_allclose(shares([answer]), evaluated(speaking)[:1], atol=1e-5)
    with pytest.raises(scmm.ScmmError, match="sampled frames do not show"):
        conversation.add("joy", frames=[np.zeros((9, 9, 3), np.uint8)])
