"""The real Whisper, at its smallest."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import jiwer
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from scmm import ScmmError
from scmm.extractors.audio.whisper import Whisper, WhisperOptions
from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import Span
from scmm.pipeline.prediction.utterances import read_utterances
from scmm.pipeline.speech.recogniser import Recogniser
from scmm.pipeline.speech.transcriber import Transcriber
from scmm.pipeline.speech.voice_activity import VoiceDetector
from scmm.pipeline.speech.whisper import FastWhisper
from scmm.pipeline.speech.words import text_of
from tests.media import write_media
from tests.pipeline.prediction.test_real_clips import TINY, clip_of
from tests.workspace import read_csv

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def transcriber():
    return Transcriber(TINY, "en")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Whisper.locate(WhisperOptions(model=TINY)), tmp_path / "tiny")


def edit_json(file, **changes):
    """None removes a key."""
    edited = json.loads(file.read_bytes()) | changes
    file.unlink()
    file.write_text(json.dumps({key: value for key, value in edited.items() if value is not None}))


def cues_of(transcriber, path):
    return transcriber.transcribe([path], lambda *_: None)[0].cues


def test_a_local_folder_hears_what_transformers_hears_and_is_converted_once(shared, folder, cache, capsys):
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    speech = next(decode_sound(shared / "ravdess/audio/03-01-01-01-01-01-01.opus", [Span()], 16_000))[1]
    processor = WhisperProcessor.from_pretrained(folder)
    given = processor(speech, sampling_rate=16_000, return_tensors="pt")
    tokens = WhisperForConditionalGeneration.from_pretrained(folder).generate(**given, language="en")
    (words,) = FastWhisper(str(folder)).hear(speech, None)
    assert jiwer.wer(processor.decode(tokens[0], skip_special_tokens=True).rstrip("."), text_of(words).rstrip(".")) == 0

    FastWhisper(str(folder))
    assert capsys.readouterr().out.count("Converting") == 1
    next(cache.rglob("model.bin")).write_bytes(b"cut off")
    assert FastWhisper(str(folder)).hear(speech, "en") == [words]


def test_a_folder_that_lacks_weights_or_is_no_whisper_is_refused(folder, tmp_path):
    weights = load_file(folder / "model.safetensors")
    del weights["model.decoder.layers.0.fc1.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(ScmmError, match=r"lacks model.decoder.layers.0.fc1.weight"):
        FastWhisper(str(folder))
    (tmp_path / "empty").mkdir()
    with pytest.raises(ScmmError, match="cannot be loaded"):
        FastWhisper(str(tmp_path / "empty"))


def test_a_distilled_model_times_its_words_and_refuses_a_language_without_a_token(shared, folder):
    """It has its teacher's alignment heads, and like many a fine-tuned model no list of languages."""
    edit_json(folder / "generation_config.json", alignment_heads=[[2, 2], [7, 0], [3, 19]], lang_to_id=None)
    speech = next(decode_sound(shared / "ravdess/audio/03-01-01-01-01-01-01.opus", [Span()], 16_000))[1]
    (words,) = FastWhisper(str(folder)).hear(speech, None)
    assert "talking by the door" in text_of(words)
    assert 1 < words[1].start < words[-1].start < 2.5  # the sentence is spoken from 1 s to 2.3 s
    with pytest.raises(ScmmError, match='does not know the language "yue"'):
        Recogniser(str(folder), "Cantonese")


def test_whisper_times_the_speech_of_a_recording_longer_than_its_window(shared, transcriber, tmp_path):
    row = max(read_csv(shared / "meld-sample/test_sent_emo.csv"), key=lambda row: len(row["Utterance"]))
    speech = next(decode_sound(clip_of(shared, row), [Span()], 16_000))[1]
    path = write_media(tmp_path / "talk.wav", sound=np.concatenate([np.zeros(60 * 16_000), speech]))
    cues = cues_of(transcriber, path)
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
    assert not cues_of(transcriber, shared.parent / "cases" / "media" / "hum.flac")


def test_no_cue_lies_in_a_long_hum_between_speech(shared, transcriber, tmp_path):
    speech = next(decode_sound(shared / "ravdess" / "audio" / "03-01-01-01-01-01-01.opus", [Span()], 16_000))[1]
    path = write_media(tmp_path / "talk.wav", sound=np.concatenate([speech, sounds_without_speech(15)["hum"], speech]))
    first, second = cues_of(transcriber, path)
    assert first.end <= len(speech) / 16_000 <= second.start - 15
    assert "talking by the door" in first.text and "talking by the door" in second.text


def test_the_voice_detector_finds_what_sileros_streaming_model_finds(shared):
    detector, speech = VoiceDetector(), next(decode_sound(min((shared / "ami").glob("*.flac")), [Span()], 16_000))[1]
    from silero_vad import get_speech_timestamps, load_silero_vad

    expected = get_speech_timestamps(speech, load_silero_vad(onnx=True), min_speech_duration_ms=0, speech_pad_ms=0)
    assert len(expected) > 1
    assert detector.speech(speech) == [(one["start"] / 16_000, one["end"] / 16_000) for one in expected]


def test_the_voice_detector_needs_no_torchscript_and_leaves_torch_its_threads():
    code = (
        "import torch; from scmm.pipeline.speech.voice_activity import VoiceDetector; "
        "torch.jit.load = None; torch.set_num_threads(3); VoiceDetector(); print(torch.get_num_threads())"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("3\n", "")


@pytest.mark.parametrize(("last_word_end", "passes"), [(9.8, 1), (8.0, 2)])
def test_a_windows_tail_is_heard_again_only_if_it_could_hold_a_word(last_word_end, passes):
    ends = [last_word_end, 10.0]
    segments = (
        SimpleNamespace(end=end, words=[SimpleNamespace(word=" Hi", start=end - 0.1, end=end, probability=1)])
        for end in ends
    )
    whisper = object.__new__(FastWhisper)
    whisper.model = SimpleNamespace(
        model=SimpleNamespace(is_multilingual=True), transcribe=lambda *_, **__: (segments, None)
    )
    assert [words[0].end for words in whisper.hear(np.zeros(160_000, np.float32), None)] == ends[:passes]
    assert len(list(segments)) == 2 - passes
