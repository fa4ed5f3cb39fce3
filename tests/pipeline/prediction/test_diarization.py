"""`--speakers`, with the real voice encoder on two actors who take turns."""

import hashlib
import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import scmm
from scmm.extractors.media.joining import joined_sound
from scmm.extractors.media.span import Span
from scmm.pipeline.cli import main
from scmm.pipeline.speech.voices import _CHECKSUM, VoiceReader, locate_encoder
from scmm.pipeline.speech.whisper import FastWhisper
from tests.media import write_media
from tests.workspace import read_csv, write_table

pytestmark = pytest.mark.slow
TURNS = [("01", "01-01"), ("02", "02-01"), ("01", "02-02"), ("01", "01-02"), ("02", "01-01"), ("02", "02-02")]


@pytest.fixture
def talk(shared, recorded):
    """With each turn's start and end."""
    clips = (shared / f"ravdess/audio/03-01-01-01-{take}-{actor}.opus" for actor, take in TURNS)
    sounds = [joined_sound([(clip, Span())], 16_000) for clip in clips]
    ends = np.cumsum([len(sound) / 16_000 for sound in sounds]).round(2)
    recorded.run()
    return write_media(recorded.root / "talk.wav", sound=np.concatenate(sounds)), list(
        zip([0, *ends], ends, strict=False)
    )


def test_a_recording_is_cut_by_speaker_and_sentence_and_heard_once(talk, monkeypatch, capsys):
    path, turns = talk
    command = ["predict", str(path), "--model", "data/model", "--whisper", "openai/whisper-tiny"]
    assert main([*command, "--speakers", "2", "--output", "a.csv"]) == 0
    lines = read_csv(path.with_name("a.csv"))
    assert [line["speaker"] for line in lines] == [f"Speaker {int(actor)}" for actor, _ in TURNS]
    for line, (start, end) in zip(lines, turns, strict=True):
        assert start <= float(line["start"]) < float(line["end"]) <= end and "door" in line["text"]

    monkeypatch.setattr(FastWhisper, "__init__", None), monkeypatch.setattr(VoiceReader, "_voice", None)
    assert main([*command, "--speakers", "auto", "--output", "a.rttm"]) == 0
    (rttm := path.with_name("a.rttm")).write_text(
        rttm.read_text().replace("Speaker_1", "Ann").replace("Speaker_2", "Bob")
    )
    found = scmm.Predictor("data/model").predict(path, whisper="openai/whisper-tiny", speakers=rttm)
    assert [(one.speaker, one.text) for one in found] == [
        (("Ann", "Bob")[int(actor) - 1], line["text"]) for (actor, _), line in zip(TURNS, lines, strict=True)
    ]
    assert (
        main([*command, "--speakers", "a.rttm", "--output", "a.rttm"]) == 1
        and "would be lost" in capsys.readouterr().err
    )


def test_a_transcript_without_speakers_gets_them_and_one_with_speakers_keeps_its_own(talk, capsys):
    path, turns = talk
    rows, predictor = (
        [{"start": start, "end": end, "text": "joy"} for start, end in turns],
        scmm.Predictor("data/model"),
    )
    write_table(table := path.with_name("talk.csv"), rows)
    assert [one.speaker[-1] for one in predictor.predict(path, table, speakers=2)] == [actor[-1] for actor, _ in TURNS]
    assert main(["predict", str(path), "--model", "data/model", "--transcript", str(table), "--output", "a.rttm"]) == 1
    assert "needs speakers" in capsys.readouterr().err
    write_table(table, [row | {"speaker": "Zoe"} for row in rows])
    assert {one.speaker for one in predictor.predict(path, table, speakers="auto")} == {"Zoe"}
    assert "they are kept" in capsys.readouterr().err

    path.with_name("late.rttm").write_text("SPEAKER talk 1 3000 1500 <NA> <NA> Ann")
    for given, message in {
        0: "Give auto, a number from 1",
        "two": "Give auto",
        "late.rttm": "start after talk.wav ends",
    }.items():
        with pytest.raises(scmm.ScmmError, match=message):
            predictor.predict(path, table, speakers=given)


def test_the_voice_is_resemblyzers(shared, monkeypatch):
    monkeypatch.setitem(sys.modules, "webrtcvad", SimpleNamespace())  # only its trimming needs that
    with warnings.catch_warnings(action="ignore"):
        from resemblyzer import VoiceEncoder, normalize_volume

    speech = joined_sound([(shared / "ravdess/audio/03-01-01-01-01-01-01.opus", Span(1, 2.59))], 16_000)
    expected = VoiceEncoder("cpu", verbose=False).embed_utterance(normalize_volume(speech, -24))
    assert VoiceReader()._voice(speech)["vector"][0] @ expected > 0.995
    assert hashlib.sha256(locate_encoder().read_bytes()).hexdigest() == _CHECKSUM
