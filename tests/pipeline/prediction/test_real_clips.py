"""The default extractors and Whisper on MELD's own clips."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import scmm
from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import Span
from scmm.pipeline.prediction.speech import Transcriber
from scmm.pipeline.prediction.utterances import read_utterances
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


@pytest.fixture(scope="module")
def transcriber():
    return Transcriber(TINY, "en")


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


def test_whisper_times_the_speech_of_a_recording_longer_than_its_window(shared, rows, transcriber, tmp_path):
    row = max(rows, key=lambda row: len(row["Utterance"]))
    speech = next(decode_sound(clip_of(shared, row), [Span()], 16_000))[1]
    path = write_media(tmp_path / "talk.wav", sound=np.concatenate([np.zeros(60 * 16_000), speech]))
    cues = list(transcriber.cues(path))
    assert cues[0].start >= 60 and cues[-1].end <= 60.01 + len(speech) / 16_000
    heard, said = (set(text.lower().split()) for text in (" ".join(cue.text for cue in cues), row["Utterance"]))
    assert len(heard & said) > len(said) / 2


def sounds_without_speech(seconds):
    time = np.arange(seconds * 16_000) / 16_000
    notes = (pitch * 2 ** (time // 1 % 4 / 6) * harmonic for pitch in (220, 277, 330) for harmonic in (1, 2, 3))
    return {
        "hum": sum(0.01 / harmonic * np.sin(2 * np.pi * 50 * harmonic * time) for harmonic in (1, 2, 3)),
        "noise": np.random.default_rng(0).normal(0, 0.1, len(time)),
        "beeps": 0.5 * np.sin(2 * np.pi * 1_000 * time) * (time % 1 < 0.3),
        "chords": 0.05 * sum(np.sin(2 * np.pi * note * time) for note in notes) * np.exp(-3 * (time % 1)),
        "silence": 0 * time,
    }


def test_clips_without_speech_get_no_words(transcriber, tmp_path):
    for name, sound in sounds_without_speech(4).items():
        write_media(tmp_path / f"{name}.wav", sound=sound)
    assert [row.text for row in read_utterances(tmp_path, None, lambda: transcriber)] == [""] * 5


def test_the_shared_hum_gets_no_words(shared, transcriber):
    assert not list(transcriber.cues(shared.parent / "cases" / "media" / "hum.flac"))


def test_no_cue_lies_in_a_long_hum_between_speech(shared, transcriber, tmp_path):
    speech = next(decode_sound(shared / "ravdess" / "audio" / "03-01-01-01-01-01-01.opus", [Span()], 16_000))[1]
    path = write_media(tmp_path / "talk.wav", sound=np.concatenate([speech, sounds_without_speech(15)["hum"], speech]))
    first, second = transcriber.cues(path)
    assert first.end <= len(speech) / 16_000 <= second.start - 15
    assert "talking by the door" in first.text and "talking by the door" in second.text


def test_the_voice_detector_leaves_torch_its_threads():
    code = (
        "import torch; from scmm.pipeline.prediction.voice_activity import VoiceDetector; "
        "torch.set_num_threads(3); VoiceDetector(); print(torch.get_num_threads())"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("3\n", "")


def test_a_silent_film_without_a_transcript_is_labelled_in_parts(recorded):
    media = write_media(recorded.root / "mute.mp4", clock_frames(12))
    found = scmm.Predictor(recorded.run().folders.model).predict(media, whisper=TINY)
    assert [(one.start, one.end, one.modalities) for one in found] == [(n, n + 4, ("video",)) for n in (0, 4, 8)]
