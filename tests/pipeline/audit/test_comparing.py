from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from scmm.pipeline.audit.comparing import Comparer, _aligned, length_in_words, tokens


@pytest.mark.parametrize(
    ("text", "heard"),
    [
        ("Don’t—DON'T… go!", [" don't", " don't", " go"]),
        ("[LAUGHTER] Wh-what? I-I-I know <sigh>", [" What?", " I", " know."]),
        ("Schön, daß du da bist 😀", [" Schon", " dass", " du", " da", " bist."]),
        ("我们今天去吃饭，好吗？", ["我們", "今天", "去", "吃飯", "好", "嗎"]),
        ("她在哪里", ["他", "再", "哪裡"]),  # homophones
        ("Добар дан свима", [" Dobar", " dan", " svima"]),
        ("मुझे पानी चाहिए।", [" मुझे", " पानी", " चाहिए"]),
        ("ＯＫ，ありがとう", ["OK", "アリガトウ"]),
        ("ขอบคุณมาก", ["ขอบ", "คุณ", "มาก"]),
    ],
)
def test_the_same_words_are_found_whole_however_they_are_written(text, heard):
    assert Comparer([]).find(text, heard).share == pytest.approx(1)


@pytest.mark.parametrize(
    ("text", "heard"),
    [("我们今天去吃饭", "这个东西很好看"), ("Where is the monkey?", "Coffee tastes good"), ("a b", "")],
)
def test_other_words_are_not_found(text, heard):
    assert Comparer([]).find(text, heard.split()).share == 0


def test_a_common_word_counts_for_less_and_a_slip_for_most_of_its_word():
    comparer = Comparer([f"oh word{number}" for number in range(100)])
    assert comparer.find("oh word1", ["oh"]).share == pytest.approx(np.log(4) / (np.log(4) + np.log(400)))
    assert comparer.find("tickets", ["pickets"]).share == pytest.approx(6 / 7)


def test_words_that_lie_far_apart_are_not_one_find():
    heard = ["one", *["filler"] * 20, "two", "three"]
    match = Comparer([]).find("one two three four", heard)
    assert list(match.shares) == [21, 22] and match.unfound == (1, 1)


def test_lengths():
    assert [length_in_words(text) for text in ("Oh - my... God!", "我们今天吃饭", "?!")] == [3, 4, 0]
    assert tokens("मुझे पानी") == ("mujhe", "pani")


@given(arrays(float, array_shapes(min_dims=2, max_dims=2, max_side=4), elements=st.sampled_from([0, 0, 0.25, 1])))
def test_no_pairing_gains_more_than_the_one_that_is_found(gains):
    def worth(pairs):
        return sum(gains[pair] for pair in pairs) - 0.3 * (pairs[-1][1] - pairs[0][1] + 1 - len(pairs)) if pairs else 0

    pairings = (
        list(zip(rows, columns, strict=True))
        for count in range(min(gains.shape) + 1)
        for rows in combinations(range(gains.shape[0]), count)
        for columns in combinations(range(gains.shape[1]), count)
    )
    best = max(worth(pairs) for pairs in pairings if all(gains[pair] for pair in pairs))
    assert worth(_aligned(gains, 0.3)) == pytest.approx(best)
