from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import Clip, Utterance
from scmm.pipeline.formats.captions import Cue
from scmm.pipeline.prediction.diarization import Diarizer
from scmm.pipeline.speech.phrases import phrases_of, utterances_of
from scmm.pipeline.speech.speakers import _cheapest_path, speaker_numbers
from scmm.pipeline.speech.voices import VOICE
from scmm.pipeline.speech.words import Word


def words(text, start=0.0):
    """Each lasts 0.4 s, and | is a second's pause."""
    found = []
    for word in text.split():
        found += [Word(" " * word.isascii() + word, round(start, 1), round(start + 0.4, 1), 1)] * (word != "|")
        start += 1 if word == "|" else 0.4
    return found


def cut(segments, speech=((0, 99),), changes=(), speaker_of=lambda phrase: "A"):
    phrases = [one for one in phrases_of(segments, speech, changes) if one.words or len(speech) > 1]
    return [
        (cue.start, cue.end, cue.speaker, cue.text) for cue in utterances_of(phrases, list(map(speaker_of, phrases)))
    ]


def test_sentences_are_cut_apart_but_not_at_a_title_a_pause_or_the_end_of_a_segment():
    segments = [words("Hi! Ask Dr. Green... and | then"), words('go. "Why?" 好 。 走', 3.4)]
    assert [text for *_, text in cut(segments)] == ["Hi!", "Ask Dr. Green... and then go.", '"Why?"', "好。", "走"]


def test_initials_minus_signs_and_words_of_no_length_stay_in_their_sentences():
    segments = [[*words("- J. K. Rowling met the U.S. President. -5 degrees."), Word(" Hi.", 4, 4, 1)]]
    assert [text for *_, text in cut(segments)] == ["J. K. Rowling met the U.S. President.", "-5 degrees. Hi."]


def test_without_punctuation_a_segment_is_a_sentence():
    assert [text for *_, text in cut([words("我 们 走"), words("好 的", 1.2)])] == ["我们走", "好的"]


def test_a_mumble_within_a_sentence_does_not_break_it():
    assert cut([words("I think | we go.")], [(0, 0.9), (0.9, 2.6)]) == [(0, 2.6, "A", "I think we go.")]


def test_a_given_turn_goes_to_the_speaker_that_it_fits_and_a_far_one_to_nobody():
    diarizer = Diarizer(None, turns=[Cue(0, 30, "", "Ann"), Cue(10, 14, "", "Bob")])
    spans = [(10, 14), (5, 25), (31, 32), (500, 501)]
    rows = [Utterance("", "", "", 0, clips={"audio": Clip("", Span(*span))}) for span in spans]
    diarizer.name_speakers(rows, None)
    assert [row.speaker for row in rows] == ["Bob", "Ann", "Ann", ""]


def test_a_change_of_speaker_cuts_a_sentence_and_its_ends_are_those_of_the_speech():
    found = cut([words("so we could no way")], [(0.3, 1.7)], [1.2], lambda phrase: "AB"[phrase.start >= 1.2])
    assert found == [(0.2, 1.2, "A", "so we could"), (1.2, 1.8, "B", "no way")]


def test_speech_that_whisper_did_not_make_out_is_an_utterance_without_text():
    assert cut([words("Hi.")], [(0, 0.4), (2, 2.2), (3, 4.5)]) == [(0, 0.4, "A", "Hi."), (3, 4.5, "A", "")]


@given(
    st.lists(st.sampled_from(["word", "Word", "end.", "so,", "|"]), min_size=1, max_size=80).filter(
        lambda some: set(some) != {"|"}
    )
)
def test_no_word_is_lost_and_no_phrase_or_utterance_is_long(given_words):
    found = cut([spoken := words(" ".join(given_words))])
    assert " ".join(text for *_, text in found).split() == [word.text.strip() for word in spoken]
    assert all(0 < end - start <= 20.01 for start, end, *_ in found)
    assert all(phrase.end - phrase.start <= 3.5 for phrase in phrases_of([spoken], []))


def voices_of(speakers, seconds=2.0):
    """Two voices are about 0.45 apart, and two phrases of one 0.15."""
    random, voices = np.random.default_rng(0), np.zeros(len(speakers), VOICE)
    vectors = (
        0.55**0.5 * np.eye(256)[-1] + 0.3**0.5 * np.eye(256)[speakers] + random.normal(0, 0.024, (len(speakers), 256))
    )
    voices["vector"], voices["seconds"] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True), seconds
    return voices


@pytest.mark.parametrize("count", [3, 5, None])
def test_speakers_are_found_in_the_order_that_they_speak_and_none_is_divided(count):
    speakers = [7, 7, 2, 7, 4, 2, 2, 4, 4, 7] * 3
    assert speaker_numbers(voices_of(speakers), count, range(30)).tolist() == [0, 0, 1, 0, 2, 1, 1, 2, 2, 0] * 3


def test_a_laugh_takes_no_speakers_place_in_a_long_recording():
    voices = voices_of(speakers := [0, 1, 1] * 900)
    voices["vector"][[50, 2_000]] = np.eye(256)[9]
    numbers = speaker_numbers(voices, 2, range(2_700))
    assert (np.delete(numbers, [50, 2_000]) == np.delete(speakers, [50, 2_000])).all()


@pytest.mark.parametrize("seconds", [[], [2.0], [0.0, 0.0], [0.3, 0.0, 0.2]])
def test_hardly_any_speech(seconds):
    assert speaker_numbers(voices_of([0] * len(seconds), seconds), 4, range(len(seconds))).tolist() == [0] * len(
        seconds
    )


@given(arrays(int, (4, 3), elements=st.integers(0, 9)), arrays(int, 3, elements=st.integers(0, 9)))
def test_no_path_is_cheaper(costs, penalties):
    def cost(path):
        return costs[range(4), list(path)].sum() + penalties @ [a != b for a, b in pairwise(path)]

    assert cost(_cheapest_path(costs, penalties)) == min(map(cost, product(range(3), repeat=4)))
