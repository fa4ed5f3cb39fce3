"""Which rows count as seen by another model, and which recur by chance."""

import numpy as np
import pytest

from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import Clip, Manifest, Utterance
from scmm.pipeline.artifacts.seen_rows import SEEN_FILE, MarkedCorpus, Marks, Seen, read_seen, write_seen

LONG = "I have never in my whole life seen such a large sandwich."
SHORT = [[f"word {number}"] for number in range(40)]


def corpus(vectors=None, **splits):
    """Each split is a list of dialogues, whose turns are texts or clips."""
    rows = [
        Utterance(
            f"{number}.{turn}",
            split,
            f"{split}{number}",
            turn,
            "",
            *((one,) if isinstance(one, str) else ("", {"audio": one})),
        )
        for split, dialogues in splits.items()
        for number, dialogue in enumerate(dialogues)
        for turn, one in enumerate(dialogue)
    ]
    return MarkedCorpus(Manifest(rows, {}), vectors or {})


def shared(source, target):
    return target.shared(0, "test", source.seen(0, Seen()).train, ["train"])


def clip(start=None, end=None, content="abc"):
    return Clip("any.wav", Span(start, end), content)


@pytest.mark.parametrize(
    ("trained", "tested", "ids"),
    [
        ([["Hm.", LONG]], [["Other."], [LONG.upper().replace(".", "!")]], ["1.0"]),
        (
            [["So where were you?", "At the shop.", "And what did you buy there?", "Oh"]],
            [["Hm", "So where were you?", "At the shop.", "And what did you buy there?"]],
            ["0.1"],
        ),
        ([["Good morning", "Is it?", "Not really"]], [["Good morning", "Is it?", "Not really"]], ["0.0"]),
        (
            [["Yes.", "No.", "What?"], *SHORT],
            [["Yes.", "No.", "Maybe."], ["What?"], *([f"new {n}"] for n in range(20))],
            [],
        ),
        (SHORT, SHORT[:5], [f"{number}.0" for number in range(5)]),
        (SHORT + SHORT, SHORT[:5], []),
        ([[clip()]], [[clip(content="other"), clip(), clip(3, 4)]], ["0.1", "0.2"]),
        ([[clip(10, 15.2)]], [[clip(8, 10), clip(10.3, 14), clip(15.2, 17), clip()]], ["0.1", "0.3"]),
    ],
    ids=["long", "passage", "dialogue", "chance", "many", "stock phrases", "file", "spans"],
)
def test_rows_are_matched_by_content(trained, tested, ids):
    source, target = ([[f"{name} {number}"] for number in range(15)] for name in ("old", "new"))
    assert shared(corpus(train=trained + source), corpus(test=tested + target)) == ids


def test_what_a_corpus_repeats_between_its_own_splits_is_no_leak_of_the_other_model():
    both = corpus(train=[[LONG], *SHORT], test=[[LONG], *SHORT])
    assert shared(both, both) == []


@pytest.mark.parametrize("modality", ["text", "audio"])
def test_a_corpus_of_vectors_alone_is_matched_by_them(modality):
    vectors = np.random.default_rng(0).normal(size=(8, 10))
    vectors[0] = 0
    source = corpus({modality: vectors[:6]}, train=[[""]] * 6)
    assert shared(source, corpus({modality: vectors}, test=[[""]] * 8)) == [f"{row}.0" for row in range(1, 6)]


def test_the_record_is_read_back_and_holds_no_word(tmp_path):
    by_fold = [corpus(train=[[LONG]], dev=SHORT).seen(0, Seen()), Seen(dev=Marks(frozenset({2**64 - 1})))]
    write_seen(tmp_path, by_fold)
    assert read_seen(tmp_path) == by_fold and b"sandwich" not in (tmp_path / SEEN_FILE).read_bytes()
    write_seen(tmp_path, [Seen()])
    assert read_seen(tmp_path) == [Seen()]
