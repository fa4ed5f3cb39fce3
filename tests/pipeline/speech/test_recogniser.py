from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scmm import ScmmError
from scmm.pipeline.speech.recogniser import WINDOW, Recogniser, Stretch, dealt, packed
from scmm.pipeline.speech.transcriber import Transcriber
from scmm.pipeline.speech.words import Word, text_of
from tests.media import write_media
from tests.tone_speech import WORDS, spoken

TINY = "openai/whisper-tiny"


def stretches(texts):
    return [Stretch(text, len(sound) / 16_000, sound.copy) for text in texts for sound in [spoken(text)]]


@given(st.lists(st.floats(0.01, WINDOW), max_size=30))
def test_packing_keeps_the_order_and_never_overfills_a_window(lengths):
    windows = [[one.seconds for one in window] for window in packed(Stretch("", one, None) for one in lengths)]
    assert [one for window in windows for one in window] == lengths
    assert all(0 < sum(window) + 0.6 * (len(window) - 1) <= WINDOW + 1e-9 for window in windows)


def test_words_go_to_the_stretch_in_which_they_end():
    def said(*words):
        return [Word(f" {text}", start, end, 1) for text, start, end in words]

    heard = [
        said(("a", 0, 0.5), ("b", 0.5, 2.2), ("c", 2.2, 2.9)),  # b runs on into the gap, and c starts in it
        said(("d", 4.4, 4.58), ("e", 4.58, 5.6)),  # d is drawn into the end of the stretch before
    ]
    found = dealt(heard, [0, 2.6, 5.2], [2, 2, 2])
    assert [list(map(text_of, own)) for own in found] == [["a b"], ["c"], ["d e"]]
    assert [(word.start, word.end) for word in (found[0][0][1], found[1][0][0])] == [(0.5, 2), (0, 0.3)]


def test_many_clips_share_few_windows_and_an_interrupted_run_resumes(tone_whisper, monkeypatch):
    monkeypatch.setenv("SCMM_WORKERS", "1")
    texts = [" ".join(WORDS[first : first + 8]) for first in range(25)] * 2
    windows, recogniser = list(packed(stretches(texts))), Recogniser(TINY, "English")
    hearing = recogniser.hear(windows)
    next(hearing), hearing.close()
    assert recogniser.count_cached(windows) == 7 and len(windows) == 8

    tone_whisper.heard.clear()
    for _ in range(2):
        assert [text_of(*segments) for _, segments in Recogniser(TINY, "en").hear(windows)] == texts
    assert len(tone_whisper.heard) == 7
    assert (
        Recogniser(TINY, "zh").count_cached(windows)
        == Recogniser("openai/whisper-base", "en").count_cached(windows)
        == 0
    )


def test_a_window_whose_stretches_lie_otherwise_is_heard_anew(tone_whisper):
    first, second = stretches(["oh", "coffee table"])
    for window in ([replace(first, seconds=3), second], [first, second]):
        assert [text_of(*heard) for _, heard in Recogniser(TINY, None).hear([window])] == ["oh", "coffee table"]


def test_an_unknown_language_is_refused():
    with pytest.raises(ScmmError, match='no language "klingon"'):
        Recogniser(TINY, "klingon")


def test_a_long_recording_loses_no_word_at_a_windows_end_and_is_heard_once(tone_whisper, tmp_path):
    class Everywhere:
        def speech(self, part):
            return [(0, len(part) / 16_000)]

    words = np.random.default_rng(0).choice(WORDS[:30], 150).tolist()
    path = write_media(tmp_path / "a.wav", sound=spoken(" ".join(words)))
    (transcriber := Transcriber(TINY, None))._detector = Everywhere()
    cues = transcriber.transcribe([path], lambda *_: None)[0].cues
    assert " ".join(cue.text for cue in cues).split() == words and len(tone_whisper.heard) == 3
    assert (cues[0].start, cues[-1].end) == (0.1, 60)

    (again := Transcriber(TINY, None))._detector = None
    assert again.transcribe([path.rename(tmp_path / "moved.wav")], None)[0].cues == cues
